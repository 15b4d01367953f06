"""The decorator `decoder`, and a decoder written as a function of one source."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from lengthlab.corpus.sequences import Sequences, in_chunks
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.lazy import torch
from lengthlab.models.interface import Model, Predictor, Prefixes, teacher_forced
from lengthlab.plugins.components import FromFunction, Role, class_for, shown
from lengthlab.plugins.seeding import seed_global_generators

# Outputs are scored, and so reported as progress, this many at a time.
_CHUNK_SENTENCES = 100


class NextLogProbs:
    """Call it with the ids so far, for the next token's log-probabilities, [vocabulary].

    A prefix that continues the last one costs a step for each new token. Any other starts afresh.
    """

    def __init__(self, predictor: Predictor, source: list[int]) -> None:
        self.predictor, self.source = predictor, source
        self.prefixes: Prefixes | None = None
        self.prefix: list[int] = []

    def __call__(self, ids: Iterable[int]) -> torch.Tensor:
        wanted = list(map(int, ids))
        if self.prefixes is None or wanted[: len(self.prefix)] != self.prefix:
            self.prefixes, self.prefix = self.predictor.start(Sequences.of([self.source])), []
        only_row = torch.zeros(1, dtype=torch.int64, device=self.predictor.device)
        for token in wanted[len(self.prefix) :]:
            self.prefixes.extend(only_row, only_row + token)
        self.prefix = wanted
        return self.prefixes.log_probs(slice(0, 1))[0].cpu()


class _FunctionDecoder(Decoder, FromFunction):
    """A decoder that calls a function once for each test sentence."""

    offered = ("model", "source_ids", "max_length", "next_log_probs", "decode")

    @property
    def block_size(self) -> int:
        return _CHUNK_SENTENCES

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        for chunk in in_chunks(np.arange(len(task.sources)), _CHUNK_SENTENCES):
            written = [self._write(task, index) for index in chunk.tolist()]
            # The model scores the outputs itself, so a plug-in cannot store a wrong probability.
            targets = Sequences.of([output.tokens for output in written])
            scores = teacher_forced(task.model.predictor, task.sources.take(chunk), targets)
            for index, output, steps in zip(chunk.tolist(), written, scores, strict=True):
                counted = steps[:-1] if output.capped else steps  # The last is the end token's.
                yield index, [output._replace(log_prob=float(counted[:, 0].sum()))]

    def _write(self, task: DecodeTask, index: int) -> Hypothesis:
        """The function's output for one sentence, with no log-probability yet."""
        model, source = task.model, task.sources[index]
        seeds = np.random.default_rng([task.seed, task.place(index)])
        seed_global_generators(int(seeds.integers(2**31)))
        with torch.inference_mode():
            result = self.call(
                model=model,
                source_ids=list(source),
                max_length=self.max_length,
                next_log_probs=NextLogProbs(model.predictor, source),
                decode=partial(self._decode, model, source, seeds),
            )
        output = self._as_output(result, model.end_token)
        self.check([output], model.predictor)
        return output

    def _decode(
        self,
        model: Model,
        source: list[int],
        seeds: np.random.Generator,
        kind: str,
        **settings: Any,
    ) -> Sequence[Hypothesis]:
        """A built-in decoder's outputs for this source. Each call draws samples of its own."""
        built_in = decoder.parse({"kind": kind, "max_length": self.max_length, **settings})
        task = DecodeTask(model, Sequences.of([source]), int(seeds.integers(2**31)))
        [(_, outputs)] = built_in.settled_on(task).run(task)
        return outputs

    def _as_output(self, result: Any, end_token: int) -> Hypothesis:
        """What the function returned, as a Hypothesis."""
        if isinstance(result, Hypothesis):
            return Hypothesis(tuple(result.tokens), 0.0, result.capped)
        try:
            ids = tuple(map(operator.index, result))
        except TypeError:
            raise self.fault(
                f"returned {shown(result)}, not a list of ids or one of decode's outputs"
            ) from None
        if ids[-1:] == (end_token,):
            return Hypothesis(ids[:-1], 0.0)
        return Hypothesis(ids, 0.0, capped=len(ids) == self.max_length)


decoder = Role(
    "decoder", Decoder, partial(class_for, wrapper=_FunctionDecoder), "lengthlab.decoders"
)
