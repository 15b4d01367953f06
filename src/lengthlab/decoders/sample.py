"""Sampling, which runs the model once for each distinct prefix.

Samples that have drawn the same tokens so far stand on one row of the frontier. When they draw
different tokens, the row forks into a branch for each.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from lengthlab.config.base import Count, Share
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.search import Extensions, Frontier, distinct_sources, in_batches, row_budget
from lengthlab.lazy import torch
from lengthlab.models.devices import on_host, sent_to
from lengthlab.models.interface import Predictor, row_blocks

if TYPE_CHECKING:
    from torch import Tensor

SampleCount = Annotated[int, Field(ge=0, le=100_000)]
_BLOCK_SAMPLES = 32_000


@decoder
class Sample(Decoder):
    """`count` draws for each source, from the model as it is or from a sharpened version."""

    kind: Literal["sample"] = "sample"
    count: Annotated[SampleCount, Field(ge=1)] = 1
    temperature: float = Field(1.0, ge=1e-6, le=1e6)
    top_k: Count = 0
    top_p: float = Field(1.0, gt=0, le=1)
    epsilon: Share = 0.0

    @property
    def outputs_per_sentence(self) -> int:
        return self.count

    @property
    def block_size(self) -> int | None:
        return None if self.plugin else max(1, _BLOCK_SAMPLES // self.count)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        statistics = super().statistics(chunk)
        statistics["mass"] = np.add.reduceat(np.exp(chunk.log_prob), chunk.first_rows)
        statistics["distinct"] = np.diff(chunk.first_rows, append=len(chunk.draws)).astype(float)
        # Only draws from the model itself estimate its entropy.
        if self.temperature == 1 and self.top_p == 1 and not (self.top_k or self.epsilon):
            statistics["entropy"] = -statistics.pop("log_prob")
        return statistics

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        if self.plugin:  # A subclass's `search` takes no places.
            return super().run(task)
        return self.search(task.model.predictor, task.sources, task.seed, task.places)

    def search(
        self,
        predictor: Predictor,
        sources: Sequences,
        seed: int = 0,
        places: np.ndarray | None = None,
    ) -> Iterator[Decoded]:
        """A source's random numbers follow from the seed and its place, whatever its batch."""
        most_samples = row_budget(predictor, sources, self.max_length)

        def search(batch: np.ndarray, parts: int) -> list[list[Hypothesis]]:
            batch_places = batch if places is None else places[batch]
            generators = [np.random.default_rng((seed, place)) for place in batch_places.tolist()]
            round_size = max(1, most_samples // parts // len(batch))
            return self.search_batch(predictor, sources.take(batch), generators, round_size)

        return in_batches(predictor, sources, most_samples // self.count, search, self.count)

    def search_batch(
        self,
        predictor: Predictor,
        sources: Sequences,
        generators: list[np.random.Generator],
        round_size: int,
    ) -> list[list[Hypothesis]]:
        """Each source's distinct samples, in the order first drawn, `round_size` at a time."""
        distinct, sentences_of = distinct_sources(sources)
        first_rows = np.empty(len(sources), np.int64)  # Equal sources start on one row.
        for row, sentences in enumerate(sentences_of):
            first_rows[sentences] = row
        first_draws: list[dict[tuple[int, ...], Hypothesis]] = [{} for _ in generators]
        draw_counts: list[Counter[tuple[int, ...]]] = [Counter() for _ in generators]
        for done in range(0, self.count, round_size):
            size = min(round_size, self.count - done)
            shape = (size, self.max_length)
            uniforms = np.concatenate([generator.random(shape) for generator in generators])
            drawn = _draw(Frontier(predictor, distinct), first_rows.repeat(size), uniforms, self)
            for index, (first, counts) in enumerate(zip(first_draws, draw_counts, strict=True)):
                for sample in drawn[index * size : (index + 1) * size]:
                    first.setdefault(sample.tokens, sample)
                    counts[sample.tokens] += 1
        return [
            [
                Hypothesis(tokens, sample.log_prob, sample.capped, draws=counts[tokens])
                for tokens, sample in first.items()
            ]
            for first, counts in zip(first_draws, draw_counts, strict=True)
        ]


def _draw(
    frontier: Frontier, first_rows: np.ndarray, random_numbers: np.ndarray, settings: Sample
) -> list[Hypothesis]:
    """A sample from each of `first_rows`. `random_numbers` is [samples, max_length]."""
    vocabulary_size = frontier.predictor.vocabulary_size
    uniforms = torch.from_numpy(random_numbers)
    # The samples under way, and the row that each stands on, both in the order of the rows.
    rows, samples = torch.from_numpy(first_rows).sort()
    finished: list[Hypothesis] = []
    finished_index_of_sample = torch.empty_like(samples)
    while len(frontier):
        # 1. Each sample draws a token.
        step_uniforms = uniforms[samples, frontier.length]
        drawn, drawn_log_probs = _next_tokens(frontier, rows, step_uniforms, settings)

        # 2. Samples with the same row and token make one branch. For example, the (row, token)
        # pairs (0, 5), (0, 5), (0, 8), (1, 5) make three, and branch_of_sample is [0, 0, 1, 2].
        pair_codes, order = (rows * vocabulary_size + drawn).sort()
        samples, drawn_log_probs = samples[order], drawn_log_probs[order]
        codes, branch_of_sample = pair_codes.unique_consecutive(return_inverse=True)
        parents, tokens = codes // vocabulary_size, codes % vocabulary_size  # [branches]
        token_log_probs = drawn_log_probs.new_empty(len(codes))
        token_log_probs.scatter_(0, branch_of_sample, drawn_log_probs)
        branches = Extensions(parents, tokens, frontier.log_probs[parents] + token_log_probs)

        # 3. A branch that ends joins `finished`, and its samples note where.
        ends = (tokens == frontier.end_token) | (frontier.length + 1 >= settings.max_length)
        sample_ends = ends[branch_of_sample]
        finished_index_of_branch = len(finished) + _numbered(ends)
        ended_samples, their_branches = samples[sample_ends], branch_of_sample[sample_ends]
        finished_index_of_sample[ended_samples] = finished_index_of_branch[their_branches]
        finished += frontier.finish(branches.where(ends))

        # 4. The other branches become the new rows, and their samples move onto them.
        goes_on, sample_goes_on = ~ends, ~sample_ends
        row_of_branch = _numbered(goes_on)
        rows, samples = row_of_branch[branch_of_sample[sample_goes_on]], samples[sample_goes_on]
        frontier.extend(branches.where(goes_on))
    return [finished[index] for index in finished_index_of_sample.tolist()]


def _numbered(mask: Tensor) -> Tensor:
    """Count the true entries from 0: [T, F, T, T] gives [0, _, 1, 2]."""
    return mask.cumsum(0) - 1


def _next_tokens(
    frontier: Frontier, rows: Tensor, uniforms: Tensor, settings: Sample
) -> tuple[Tensor, ...]:
    """For each sample, a token and the model's own log-probability of it."""
    blocks = list(row_blocks(frontier.predictor, len(frontier)))
    # Samples are in the order of their rows, so each block of rows has a stretch of them.
    block_starts = rows.new_tensor([block.start for block in blocks[1:]])
    cuts = torch.searchsorted(rows, block_starts).tolist()
    device, tokens, token_log_probs = frontier.predictor.device, [], []
    logits_of = getattr(frontier.prefixes, "logits", frontier.prefixes.log_probs)
    for block, block_rows, block_uniforms in zip(
        blocks, rows.tensor_split(cuts), uniforms.tensor_split(cuts), strict=True
    ):
        logits = logits_of(block)  # [block, vocabulary]
        rows_in_block = sent_to(device, block_rows - block.start)
        weights = _sampling_weights(logits, settings)
        drawn = _inverse_cdf(weights, rows_in_block, sent_to(device, block_uniforms))
        tokens.append(drawn)
        if settings.temperature == 1:  # The weight is the probability, which spares a softmax.
            token_log_probs.append(weights[rows_in_block, drawn].log())
        else:
            token_log_probs.append(logits.log_softmax(-1)[rows_in_block, drawn])
    return on_host(torch.cat(tokens), torch.cat(token_log_probs))


def _sampling_weights(logits: Tensor, settings: Sample) -> Tensor:
    """The tempered probabilities, with 0 for what a cut-off removes. The best token stays."""
    tempered = logits if settings.temperature == 1 else logits / settings.temperature
    weights = tempered.softmax(-1)
    thresholds = []  # each [rows, 1]: the least weight that one cut-off keeps
    if settings.top_k:
        thresholds.append(weights.topk(min(settings.top_k, weights.size(1))).values[:, -1:])
    if settings.top_p < 1:
        descending = weights.sort(descending=True).values
        last_kept = (descending.cumsum(1) < settings.top_p).sum(1, keepdim=True)
        thresholds.append(descending.gather(1, last_kept.clamp(max=weights.size(1) - 1)))
    if settings.epsilon:
        thresholds.append(weights.amax(1, keepdim=True).clamp(max=settings.epsilon))
    if not thresholds:
        return weights
    return weights * (weights >= torch.stack(thresholds).amax(0))


def _inverse_cdf(weights: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
    """For each sample, the token at which its row's running sum passes its uniform number.

    A running sum over the whole vocabulary is slow. So it first finds a segment of about
    sqrt(vocabulary) tokens, and then the token in it. With the weights [.1, .2 | .3, .4] and the
    number 0.5, the segments' edges [0, .3, 1] give the second; 2/7 of the way into it lies token 2.
    """
    size = weights.size(1)
    segment_size = 2 ** math.ceil(math.log2(size) / 2)

    # 1. The segment. The last one holds what is left over, perhaps nothing.
    in_whole_segments = size // segment_size * segment_size
    segment_sums = [
        weights[:, :in_whole_segments].unflatten(1, (-1, segment_size)).sum(2),
        weights[:, in_whole_segments:].sum(1, keepdim=True),
    ]
    segment_ends = torch.cat(segment_sums, 1).double().cumsum(1)
    edges = torch.nn.functional.pad(segment_ends, (1, 0))[rows]  # [samples, segments + 1]
    wanted = uniforms[:, None] * edges[:, -1:]  # [samples, 1]
    segments = torch.searchsorted(edges, wanted, right=True) - 1
    start, stop = edges.gather(1, segments), edges.gather(1, segments + 1)
    share_of_segment = ((wanted - start) / (stop - start)).clamp(max=1 - 1e-12)

    # 2. The token. These are [samples, segment_size], with no weight past the vocabulary's end.
    tokens = segments * segment_size + torch.arange(segment_size, device=segments.device)
    token_weights = weights.take(rows[:, None] * size + tokens.clamp(max=size - 1))
    running_sums = (token_weights * (tokens < size)).double().cumsum(1)
    places = torch.searchsorted(running_sums, share_of_segment * running_sums[:, -1:], right=True)
    return tokens.gather(1, places)[:, 0]
