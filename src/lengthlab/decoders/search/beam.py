"""Batched beam search, with the stop rule of either paper."""

import math

import torch

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.outputs import Hypothesis
from lengthlab.decoders.search.candidates import CandidateFinder
from lengthlab.decoders.search.frontier import Frontier
from lengthlab.decoders.search.scorers import Scorer
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Predictor, row_blocks


def beam_search(predictor: Predictor, sources: Sequences, beam: Beam) -> list[Hypothesis]:
    """The best output that the beam finds for each source."""
    search = _compete if beam.stop_rule == "compete" else _set_aside
    found = search(predictor, Frontier(predictor, sources), beam)
    if None in found:
        raise LengthlabError("beam search found no output with a probability above zero")
    return [hypothesis for hypothesis in found if hypothesis]


def _compete(predictor: Predictor, frontier: Frontier, beam: Beam) -> list[Hypothesis | None]:
    """Finished hypotheses keep their places in the beam until better ones push them out.

    Unless a comment says otherwise, each tensor is [sentences, k]: a value for each slot of a beam.
    """
    k, scorer = beam.size, Scorer(beam)
    finder = CandidateFinder(predictor, len(frontier), beam)
    finished: list[Hypothesis] = []
    # For a slot that holds a finished hypothesis: its score, and its index in `finished`.
    finished_scores = frontier.log_probs.new_full((len(frontier), k), -math.inf)
    finished_indices = torch.full_like(finished_scores, -1, dtype=torch.int64)
    while len(frontier):
        length = frontier.length + 1

        # 1. The k finished slots and the k best extensions compete for the k slots.
        candidates = finder.best(frontier, k)
        contenders = torch.cat([finished_scores, scorer(candidates.log_probs, length)], 1)
        scores, winners = contenders.topk(k)  # Winners from k up are extensions.
        is_extension = (winners >= k) & (scores > -math.inf)
        extensions = candidates.gather((winners - k).clamp(min=0))
        finished_indices = finished_indices.gather(1, winners.clamp(max=k - 1))

        # 2. An extension finishes at the end token, or at the length limit.
        goes_on = (
            is_extension & (extensions.tokens != frontier.end_token) & (length < beam.max_length)
        )
        finishes = is_extension & ~goes_on
        finished_scores = scores.masked_fill(goes_on, -math.inf)
        sentences, slots = finishes.nonzero(as_tuple=True)
        new_indices = len(finished) + torch.arange(len(slots))
        finished_indices[sentences, slots] = new_indices
        finished += frontier.hypotheses(*extensions.where(finishes))

        # 3. Prune what cannot beat the best finished hypothesis. Under a length bonus such a
        # hypothesis could still crowd out one that can, so there only whole sentences are dropped.
        best_finished = finished_scores.amax(1, keepdim=True)
        can_win = goes_on & (scorer.bound(extensions.log_probs, length) > best_finished)
        goes_on = can_win if scorer.is_plain else goes_on & can_win.any(1, keepdim=True)
        frontier.extend(*extensions.where(goes_on))

    best_scores, best_slots = finished_scores.max(1, keepdim=True)  # [sentences, 1]
    best = finished_indices.gather(1, best_slots).masked_fill(best_scores == -math.inf, -1)
    return [finished[index] if index >= 0 else None for index in best[:, 0].tolist()]


def _set_aside(predictor: Predictor, frontier: Frontier, beam: Beam) -> list[Hypothesis | None]:
    """fairseq's rule: an ending among the top k is set aside, and k of those end the search."""
    k, scorer = beam.size, Scorer(beam)
    finder = CandidateFinder(predictor, len(frontier), beam)
    finished: list[list[tuple[float, Hypothesis]]] = [[] for _ in range(len(frontier))]
    finished_counts = torch.zeros_like(frontier.sentences)  # [sentences]
    while len(frontier) and frontier.length < beam.max_length:
        # 1. Take 2k extensions, [sentences, 2k], so that k are left even if k of them end.
        candidates = finder.best(frontier, 2 * k)
        possible = candidates.log_probs > -math.inf
        is_end = candidates.tokens == frontier.end_token

        # 2. Set aside the endings among the first k.
        finishes = (possible & is_end)[:, :k]
        sentences, slots = finishes.nonzero(as_tuple=True)
        scores = scorer(candidates.log_probs[sentences, slots], frontier.length + 1).tolist()
        hypotheses = frontier.hypotheses(*candidates.where(finishes))
        for sentence, score, hypothesis in zip(sentences.tolist(), scores, hypotheses, strict=True):
            finished[sentence].append((score, hypothesis))
        finished_counts += finishes.sum(1)

        # 3. Go on with the first k of the others, unless the sentence has its k endings.
        goes_on = possible & ~is_end
        goes_on &= (goes_on.cumsum(1) <= k) & (finished_counts < k)[:, None]
        frontier.extend(*candidates.where(goes_on))

    if len(frontier):
        # At the limit the end token is forced, and its cost counts in the ranking.
        endings = [
            frontier.prefixes.log_probs(rows)[:, frontier.end_token].cpu()
            for rows in row_blocks(predictor, len(frontier))
        ]
        scores = scorer(frontier.log_probs + torch.cat(endings), frontier.length + 1).tolist()
        columns = (frontier.sentences, frontier.tokens, frontier.log_probs)
        rows = zip(scores, *(column.tolist() for column in columns), strict=True)
        for score, sentence, tokens, log_prob in rows:
            finished[sentence].append((score, Hypothesis(tuple(tokens), log_prob, capped=True)))
    return [max(found, key=lambda entry: entry[0])[1] if found else None for found in finished]
