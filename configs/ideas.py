"""A measure and a decoder. ideas.yaml runs them, and docs/plugins.md explains them."""

import lengthlab


@lengthlab.measure
def cut_short(output_words, reference_words, share=0.8):
    """Whether the output has fewer than `share` of the reference's words."""
    return len(output_words) < share * len(reference_words)


@lengthlab.decoder
def patient_greedy(model, source_ids, next_log_probs, max_length, ratio=0.9):
    """Greedy search that may not end before it has `ratio` times the source's tokens."""
    output = []
    while len(output) < max_length:
        log_probs = next_log_probs(output)  # [vocabulary]
        if len(output) < ratio * len(source_ids):
            log_probs[model.end_token] = float("-inf")
        token = int(log_probs.argmax())
        if token == model.end_token:
            break
        output.append(token)
    return output
