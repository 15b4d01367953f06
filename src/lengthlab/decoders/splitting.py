"""The `split` remedy: cut a source into sentences, decode each, and join the outputs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, first_outputs


def sentences_of(text: str, language: str) -> list[str]:
    """At least one. It sees only the text, so it cannot know where a probe joined sentences."""
    from sentencex import segment

    return [each.strip() for each in segment(language, text) if each.strip()] or [text]


def by_sentence(decoder: Decoder, task: DecodeTask) -> Iterator[Decoded]:
    """An output's log-probability is the sum of its sentences', each given its own source."""
    codec = task.model.codec
    groups = [sentences_of(text, task.language) for text in task.texts]
    sentences = [sentence for group in groups for sentence in group]
    sources = codec.encode_sources(sentences)
    single = replace(task, sources=sources, texts=sentences, references=(), join=1, places=None)
    outputs = iter(first_outputs(decoder.run_within_limits(single)))
    task.notes["sentences_after_split"] = len(sentences)
    for index, group in enumerate(groups):
        parts = list(islice(outputs, len(group)))
        tokens = codec.joined([part.tokens for part in parts]) if parts[1:] else parts[0].tokens
        log_prob, capped = sum(part.log_prob for part in parts), any(p.capped for p in parts)
        yield index, [Hypothesis(tuple(tokens), log_prob, capped)]
