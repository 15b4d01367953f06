"""One plug-in of each kind. ideas.yaml runs them all, and docs/plugins.md explains them."""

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


@lengthlab.view
def backwards(source):
    """Each source's words, from the last to the first."""
    return source[::-1]


@lengthlab.loss
def focal(log_probs, targets, gamma=1.0):
    """Focal loss: a token counts less, the better the model already predicts it."""
    of_targets = log_probs.gather(2, targets[..., None])[..., 0]  # [sentences, positions]
    return -((1 - of_targets.exp()) ** gamma) * of_targets
