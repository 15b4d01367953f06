"""A decoder written as a function of one source."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lengthlab.corpus.sequences import Sequences, in_chunks
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.models.interface import Model
from lengthlab.plugins.functions import FromFunction, class_for, shown
from lengthlab.plugins.seeding import seed_global_generators

# Outputs are scored, and so reported as progress, this many at a time.
_CHUNK_SENTENCES = 100


class _FunctionDecoder(Decoder, FromFunction):
    offered = ("model", "source_ids", "max_length", "next_log_probs", "decode")

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        from lengthlab.models.teacher_forcing import teacher_forced

        for chunk in in_chunks(np.arange(len(task.sources)), _CHUNK_SENTENCES):
            written = [self._write(task, index) for index in chunk.tolist()]
            # The model scores the outputs itself, so a plug-in cannot store a wrong probability.
            pairs = task.sources.take(chunk), Sequences.of(written)
            scores = teacher_forced(task.model.predictor, *pairs)
            for index, tokens, own in zip(chunk.tolist(), written, scores, strict=True):
                capped = len(tokens) == self.max_length
                counted = own[:-1] if capped else own  # The last row is the end token's.
                yield index, [Hypothesis(tokens, float(counted[:, 0].sum()), capped)]

    def _write(self, task: DecodeTask, index: int) -> tuple[int, ...]:
        import torch

        from lengthlab.decoders.search.stepping import NextLogProbs

        model, source = task.model, task.sources[index]
        seeds = np.random.default_rng([task.seed, index])
        seed_global_generators(int(seeds.integers(2**31)))
        with torch.inference_mode():
            result = self.call(
                model=model,
                source_ids=list(source),
                max_length=self.max_length,
                next_log_probs=NextLogProbs(model.predictor, source),
                decode=partial(self._decode, model, source, seeds),
            )
        return self._checked_ids(result, model)

    def _decode(
        self,
        model: Model,
        source: list[int],
        seeds: np.random.Generator,
        kind: str,
        **settings: Any,
    ) -> list[Hypothesis]:
        """A built-in decoder's outputs for this source. Each call draws samples of its own."""
        from lengthlab.decoders.registry import decoder

        built_in = decoder.parse({"kind": kind, "max_length": self.max_length, **settings})
        task = DecodeTask(model, Sequences.of([source]), int(seeds.integers(2**31)))
        [(_, outputs)] = built_in.run(task)
        return outputs

    def _checked_ids(self, result: Any, model: Model) -> tuple[int, ...]:
        try:
            ids = list(
                map(operator.index, result.tokens if isinstance(result, Hypothesis) else result)
            )
        except TypeError:
            raise self.fault(
                f"returned {shown(result)}, not a list of ids or one of decode's outputs"
            ) from None
        if ids[-1:] == [model.end_token]:
            ids.pop()
        if model.end_token in ids:
            raise self.fault("wrote more tokens after the end token")
        if unknown := [each for each in ids if not 0 <= each < model.predictor.vocabulary_size]:
            raise self.fault(f"wrote the id {unknown[0]}, which the model cannot write")
        if len(ids) > self.max_length:
            raise self.fault(f"wrote {len(ids)} tokens, over max_length ({self.max_length})")
        return tuple(ids)


def decoder_from(function: Callable[..., Any]) -> type[Decoder]:
    """The decoder that calls this function once for each test sentence."""
    return class_for(function, _FunctionDecoder)
