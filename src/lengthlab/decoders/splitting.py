"""The remedy `split`: cut each source into sentences, decode each, and join the outputs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Self

from lengthlab.corpus.chats import as_typed, with_text
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, first_outputs


class Splitting(Decoder):
    """A decoder that gives one output for a source, and so can be given a sentence at a time."""

    split: bool = False
    """Decode a source sentence by sentence."""

    @property
    def splits_sources(self) -> bool:
        return self.split

    def settled_on(self, task: DecodeTask) -> Self:
        if not self.split:
            return super().settled_on(task)
        if len(task.texts) != len(task.sources):
            raise self.fault("can split sources only as a study's remedy")
        return self  # It is settled on the sentences, once they are split.

    def decode_block(self, task: DecodeTask) -> Iterator[Decoded]:
        if not self.split:
            return super().decode_block(task)
        return _by_sentence(self.model_copy(update={"split": False}), task)


def _by_sentence(decoder: Decoder, task: DecodeTask) -> Iterator[Decoded]:
    """An output's log-probability is the sum of its sentences', each given its own source."""
    codec = task.model.codec
    groups = [split_sentences(text, task.language) for text in task.texts]
    sentences = [sentence for group in groups for sentence in group]
    sources = codec.encode_sources(sentences)
    single = replace(task, sources=sources, texts=sentences, references=(), join=1, places=None)
    outputs = iter(first_outputs(decoder.decode_all(single)))
    task.notes["sentences_after_split"] = len(sentences)
    for index, group in enumerate(groups):
        parts = list(islice(outputs, len(group)))
        if len(parts) == 1:
            yield index, parts
        else:
            tokens = tuple(codec.joined([part.tokens for part in parts]))
            log_prob = sum(part.log_prob for part in parts)
            yield index, [Hypothesis(tokens, log_prob, any(part.capped for part in parts))]


def split_sentences(source: str, language: str) -> list[str]:
    """A source's sentences, at least one. It cannot know where a probe joined sentences."""
    from sentencex import segment

    sentences = filter(None, map(str.strip, segment(language, as_typed(source))))
    return [with_text(source, sentence) for sentence in sentences] or [source]
