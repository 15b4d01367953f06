"""Beam search as a decoder."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lengthlab.config.base import AnyOf, Count
from lengthlab.config.recipes import BeamSize, CommonRecipe, LengthPenalty
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.splitting import by_sentence
from lengthlab.models.interface import Predictor

Reward = Annotated[float, Field(ge=-1_000, le=1_000)]
_BLOCK_HYPOTHESES = 8_000  # what a GPU searches at once


@decoder
class Beam(Decoder):
    """Beam search with the stop rule of either paper, and the remedies that change its ranking."""

    kind: Literal["beam"] = "beam"
    size: BeamSize = 4
    stop_rule: Literal["compete", "set-aside"] = "compete"
    length_penalty: LengthPenalty = 0.0
    penalty_form: Literal["fairseq", "gnmt"] = "fairseq"
    word_reward: Reward = 0.0
    tune_reward: AnyOf[Reward] = ()
    block_ngrams: Count = 0
    allow_empty: bool = True
    split: bool = False

    from_recipe = CommonRecipe.search_keys
    uses_seed = False

    @model_validator(mode="after")
    def _one_reward(self) -> Self:
        if self.word_reward and self.tune_reward:
            raise ValueError("allowed: word_reward or tune_reward, not both")
        return self

    @property
    def needs_dev(self) -> bool:
        return bool(self.tune_reward)

    @property
    def block_size(self) -> int | None:
        # A split source's notes are counted over its sentences, so it takes the whole set.
        return None if self.plugin or self.split else _BLOCK_HYPOTHESES // self.size

    def settled_on(self, task: DecodeTask) -> Self:
        if self.split:
            return self
        return Decoder.settled_on(self._tuned(task) if self.tune_reward else self, task)

    def run_settled(self, task: DecodeTask) -> Iterator[Decoded]:
        if self.split:
            return by_sentence(self.model_copy(update={"split": False}), task)
        return super().run_settled(task)

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        if self.split:
            raise self.fault("can split sources only as a study's remedy")
        beam = self._tuned(task) if self.tune_reward else self
        return beam.search(task.model.predictor, task.sources)

    def _tuned(self, task: DecodeTask) -> Self:
        if task.dev_bleu is None:
            raise self.fault("has no dev set here to choose a tune_reward on")
        beams = [
            self.model_copy(update={"word_reward": reward, "tune_reward": ()})
            for reward in sorted(self.tune_reward)
        ]
        scores = list(map(task.dev_bleu, beams))
        best = beams[int(np.argmax(scores))]
        task.notes.update(word_reward=best.word_reward, dev_bleu_by_reward=scores)
        return best

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        from lengthlab.decoders.search.batching import row_budget, search_distinct
        from lengthlab.decoders.search.beam import beam_search

        batch_size = row_budget(predictor, sources, self.max_length) // self.size
        return search_distinct(
            predictor, sources, batch_size, lambda batch: beam_search(predictor, batch, self)
        )
