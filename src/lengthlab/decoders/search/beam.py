"""Batched beam search, with the stop rule of either paper."""

import math

import torch

from lengthlab.config.decoders import Beam
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import EOS
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.decoders.search.candidates import CandidateFinder, Candidates
from lengthlab.decoders.search.frontier import Frontier
from lengthlab.decoders.search.scorers import Scorer
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Predictor, row_blocks


def beam_search(predictor: Predictor, sources: Sequences, beam: Beam) -> list[Hypothesis]:
    search = _compete if beam.stop_rule == "compete" else _set_aside
    found = search(predictor, Frontier(predictor, sources), beam)
    if None in found:
        raise LengthlabError("beam search found no output with a probability above zero")
    return [hypothesis for hypothesis in found if hypothesis]


def _compete(predictor: Predictor, frontier: Frontier, beam: Beam) -> list[Hypothesis | None]:
    """Finished hypotheses keep their places in the beam until better ones push them out."""
    count, size, scorer = len(frontier), beam.size, Scorer(beam)
    finder = CandidateFinder(predictor, count, beam)
    finished: list[Hypothesis] = []
    held_scores = frontier.log_probs.new_full((count, size), -math.inf)
    held = torch.full_like(held_scores, -1, dtype=torch.int64)  # indices into `finished`
    while len(frontier):
        length = frontier.length + 1
        candidates = finder.best(frontier, size)
        contenders = torch.cat([held_scores, scorer(candidates.log_probs, length)], 1)
        scores, picks = contenders.topk(size)
        is_new = (picks >= size) & (scores > -math.inf)
        chosen = Candidates(
            *(column.gather(1, (picks - size).clamp(min=0)) for column in candidates)
        )
        alive = is_new & (chosen.tokens != EOS) & (length < beam.max_length)

        held = held.gather(1, picks.clamp(max=size - 1))
        held_scores = scores.masked_fill(alive, -math.inf)
        sentences, slots = (is_new & ~alive).nonzero(as_tuple=True)
        held[sentences, slots] = len(finished) + torch.arange(len(slots), device=slots.device)
        finished += frontier.hypotheses(*chosen.where(is_new & ~alive))

        # What cannot beat the best finished hypothesis cannot push it out either. Under a length
        # bonus it could still crowd out one that can, so there only whole sentences are dropped.
        best = held_scores.amax(1, keepdim=True)
        hopeful = alive & (scorer.bound(chosen.log_probs, length) > best)
        alive = hopeful if scorer.is_plain else alive & hopeful.any(1, keepdim=True)
        frontier.extend(*chosen.where(alive))
    best, slots = held_scores.max(1, keepdim=True)
    winners = held.gather(1, slots).masked_fill(best == -math.inf, -1)[:, 0].tolist()
    return [finished[index] if index >= 0 else None for index in winners]


def _set_aside(predictor: Predictor, frontier: Frontier, beam: Beam) -> list[Hypothesis | None]:
    """fairseq's rule: an EOS among the top k is set aside, and k of those end the search."""
    count, size, scorer = len(frontier), beam.size, Scorer(beam)
    finder = CandidateFinder(predictor, count, beam)
    finished: list[list[tuple[float, Hypothesis]]] = [[] for _ in range(count)]
    tally = torch.zeros_like(frontier.sentences)
    while len(frontier) and frontier.length < beam.max_length:
        candidates = finder.best(frontier, 2 * size)
        possible = candidates.log_probs > -math.inf
        ending = (possible & (candidates.tokens == EOS))[:, :size]
        sentences, slots = ending.nonzero(as_tuple=True)
        scores = scorer(candidates.log_probs[sentences, slots], frontier.length + 1).tolist()
        ended = frontier.hypotheses(*candidates.where(ending))
        for sentence, score, hypothesis in zip(sentences.tolist(), scores, ended, strict=True):
            finished[sentence].append((score, hypothesis))
        tally += ending.sum(1)
        alive = possible & (candidates.tokens != EOS)
        alive &= (alive.cumsum(1) <= size) & (tally < size)[:, None]
        frontier.extend(*candidates.where(alive))

    if len(frontier):
        # At the limit EOS is forced, and its cost counts in the ranking.
        endings = [
            frontier.prefixes.log_probs(rows)[:, EOS]
            for rows in row_blocks(predictor, len(frontier))
        ]
        scores = scorer(frontier.log_probs + torch.cat(endings), frontier.length + 1).tolist()
        columns = (frontier.sentences, frontier.tokens, frontier.log_probs)
        rows = zip(scores, *(column.tolist() for column in columns), strict=True)
        for score, sentence, tokens, log_prob in rows:
            finished[sentence].append((score, Hypothesis(tuple(tokens), log_prob, True)))
    return [max(found, key=lambda entry: entry[0])[1] if found else None for found in finished]
