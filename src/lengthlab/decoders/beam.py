"""Beam search, with the stop rule of either paper, and the remedies that change it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lengthlab.config.base import AnyOf, Count
from lengthlab.config.recipes import BeamSize, CommonRecipe, LengthPenalty
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.candidates import CandidateFinder
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.search import Extensions, Frontier, row_budget, search_distinct
from lengthlab.decoders.splitting import Splitting
from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch
from lengthlab.models.interface import Predictor, row_blocks

if TYPE_CHECKING:
    from torch import Tensor

Reward = Annotated[float, Field(ge=-1_000, le=1_000)]
_BLOCK_HYPOTHESES = 8_000  # what a GPU searches at once


@decoder
class Beam(Splitting):
    """The best output that a beam of `size` hypotheses finds."""

    kind: Literal["beam"] = "beam"
    size: BeamSize = 4
    """The beam's size, k."""
    stop_rule: Literal["compete", "set-aside"] = "compete"
    """The recipe's unless set."""
    length_penalty: LengthPenalty = 0.0
    """The recipe's unless set."""
    penalty_form: Literal["fairseq", "gnmt"] = "fairseq"
    """The length, or GNMT's (5 + length) / 6, is raised to that power."""
    word_reward: Reward = 0.0
    """What each piece adds to an output's score."""
    tune_reward: AnyOf[Reward] = ()
    """Rewards to choose from, by tokenised BLEU on dev."""
    block_ngrams: Count = 0
    """No n-gram of so many pieces may be repeated."""
    allow_empty: bool = True
    """The recipe's unless set."""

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
        if self.tune_reward and not self.split:
            return self._tuned(task).settled_on(task)
        return super().settled_on(task)

    def _tuned(self, task: DecodeTask) -> Self:
        """This beam, with the word reward that has the highest BLEU on dev."""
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
        batch_size = row_budget(predictor, sources, self.max_length) // self.size
        return search_distinct(predictor, sources, batch_size, self.search_batch)

    def search_batch(self, predictor: Predictor, sources: Sequences) -> list[list[Hypothesis]]:
        """The best output for each source of one batch."""
        search = _compete if self.stop_rule == "compete" else _set_aside
        outputs = search(Frontier(predictor, sources), self)
        if None in outputs:
            raise LengthlabError("beam search found no output with a probability above zero")
        return [[output] for output in outputs if output]

    @property
    def ranks_by_log_prob(self) -> bool:
        """Whether the score is the log-probability, which can only fall as an output grows."""
        return not (self.length_penalty or self.word_reward)

    def score(self, log_probs: Tensor, length: int | Tensor) -> Tensor:
        """log-probability / penalty(length) + reward * length. The length counts the end token."""
        if self.ranks_by_log_prob:
            return log_probs
        base = (5 + length) / 6 if self.penalty_form == "gnmt" else length
        return log_probs / base**self.length_penalty + self.word_reward * length

    def score_bound(self, log_probs: Tensor, length: int) -> Tensor:
        """The most that any continuation of these unfinished hypotheses could score."""
        if self.ranks_by_log_prob:
            return log_probs
        lengths = torch.arange(length, self.max_length + 1)
        return self.score(log_probs[..., None], lengths).amax(-1)


def _compete(frontier: Frontier, beam: Beam) -> list[Hypothesis | None]:
    """The rule that finished hypotheses keep their places until better ones push them out.

    Unless a comment says otherwise, each tensor is [sentences, k]: a value for each slot of a beam.
    """
    k, finder = beam.size, CandidateFinder(frontier, beam.allow_empty, beam.block_ngrams)
    finished: list[Hypothesis] = []
    # For a slot that holds a finished hypothesis: its score, and its index in `finished`.
    finished_scores = frontier.log_probs.new_full((len(frontier), k), -math.inf)
    finished_indices = torch.full_like(finished_scores, -1, dtype=torch.int64)
    while len(frontier):
        length = frontier.length + 1

        # 1. The k finished slots and the k best extensions compete for the k slots.
        candidates = finder.best(k)
        contenders = torch.cat([finished_scores, beam.score(candidates.log_probs, length)], 1)
        scores, winners = contenders.topk(k)  # Winners from k up are extensions.
        is_extension = (winners >= k) & (scores > -math.inf)
        columns = (winners - k).clamp(min=0)
        extensions = Extensions(*(tensor.gather(1, columns) for tensor in candidates))
        finished_indices = finished_indices.gather(1, winners.clamp(max=k - 1))

        # 2. An extension finishes at the end token, or at the length limit.
        can_grow = (extensions.tokens != frontier.end_token) & (length < beam.max_length)
        goes_on, finishes = is_extension & can_grow, is_extension & ~can_grow
        finished_scores = scores.masked_fill(goes_on, -math.inf)
        sentences, slots = finishes.nonzero(as_tuple=True)
        finished_indices[sentences, slots] = len(finished) + torch.arange(len(slots))
        finished += frontier.finish(extensions.take((sentences, slots)))

        # 3. Prune what cannot beat the best finished hypothesis. Under a length bonus such a
        # hypothesis could still crowd out one that can, so there only whole sentences are dropped.
        best_finished = finished_scores.amax(1, keepdim=True)
        can_win = goes_on & (beam.score_bound(extensions.log_probs, length) > best_finished)
        goes_on = can_win if beam.ranks_by_log_prob else goes_on & can_win.any(1, keepdim=True)
        frontier.extend(extensions.where(goes_on))

    best_scores, best_slots = finished_scores.max(1, keepdim=True)  # [sentences, 1]
    best = finished_indices.gather(1, best_slots).masked_fill(best_scores == -math.inf, -1)
    return [finished[index] if index >= 0 else None for index in best[:, 0].tolist()]


def _set_aside(frontier: Frontier, beam: Beam) -> list[Hypothesis | None]:
    """fairseq's rule: an ending among the top k is set aside, and k of those end the search."""
    k, finder = beam.size, CandidateFinder(frontier, beam.allow_empty, beam.block_ngrams)
    finished: list[list[tuple[float, Hypothesis]]] = [[] for _ in range(len(frontier))]
    finished_counts = torch.zeros_like(frontier.sentences)  # [sentences]
    while len(frontier) and frontier.length < beam.max_length:
        # 1. Take 2k extensions, [sentences, 2k], so that k are left even if k of them end.
        candidates = finder.best(2 * k)
        possible = candidates.log_probs > -math.inf
        is_end = candidates.tokens == frontier.end_token

        # 2. Set aside the endings among the first k.
        finishes = (possible & is_end)[:, :k]
        sentences, slots = finishes.nonzero(as_tuple=True)
        endings = candidates.take((sentences, slots))
        scores = beam.score(endings.log_probs, frontier.length + 1).tolist()
        outputs = frontier.finish(endings)
        for sentence, score, output in zip(sentences.tolist(), scores, outputs, strict=True):
            finished[sentence].append((score, output))
        finished_counts += finishes.sum(1)

        # 3. Go on with the first k of the others, unless the sentence has its k endings.
        goes_on = possible & ~is_end
        goes_on &= (goes_on.cumsum(1) <= k) & (finished_counts < k)[:, None]
        frontier.extend(candidates.where(goes_on))

    if len(frontier):
        # At the limit the end token is forced, and its cost counts in the ranking.
        end_costs = [
            frontier.prefixes.log_probs(rows)[:, frontier.end_token].cpu()
            for rows in row_blocks(frontier.predictor, len(frontier))
        ]
        scores = beam.score(frontier.log_probs + torch.cat(end_costs), frontier.length + 1).tolist()
        tokens, log_probs = frontier.tokens.tolist(), frontier.log_probs.tolist()
        for row, sentence in enumerate(frontier.sentences.tolist()):
            output = Hypothesis(tuple(tokens[row]), log_probs[row], capped=True)
            finished[sentence].append((scores[row], output))
    return [max(scored, key=lambda pair: pair[0])[1] if scored else None for scored in finished]
