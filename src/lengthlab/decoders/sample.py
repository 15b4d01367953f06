"""Sampling, which runs the model once for each distinct prefix.

Samples that have drawn the same tokens so far stand on one row of the frontier. When they draw
different tokens, the row forks into a branch for each.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from lengthlab.config.base import Count, Share
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, OutputChunk, Samples
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.search import (
    Extensions,
    Frontier,
    distinct_sources,
    in_batches,
    relative_probabilities,
    row_budget,
)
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
    """Draws for each source."""
    temperature: float = Field(1.0, ge=1e-6, le=1e6)
    """It divides the logits, before any of the three cuts below."""
    top_k: Count = 0
    """Keep the best so many tokens; 0 keeps all."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Keep the best tokens that hold this much probability."""
    epsilon: Share = 0.0
    """Keep the tokens that are at least this probable."""

    @property
    def is_ancestral(self) -> bool:
        """Whether it draws from the model as it is."""
        return self.temperature == 1 and self.top_p == 1 and not (self.top_k or self.epsilon)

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
        if self.is_ancestral:  # Only draws from the model itself estimate its entropy.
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

        def search(batch: np.ndarray, parts: int) -> list[Samples]:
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
    ) -> list[Samples]:
        """Each source's distinct samples, in the order first drawn, `round_size` at a time."""
        distinct, sentences_of = distinct_sources(sources)
        first_rows = np.empty(len(sources), np.int64)  # Equal sources start on one row.
        for row, sentences in enumerate(sentences_of):
            first_rows[sentences] = row
        endings: dict[int, list[_Ending]] = defaultdict(list)  # by length
        for done in range(0, self.count, round_size):
            size = min(round_size, self.count - done)
            shape = (size, self.max_length)
            uniforms = np.concatenate([generator.random(shape) for generator in generators])
            frontier = Frontier(predictor, distinct)
            for ending in _draw(frontier, first_rows.repeat(size), uniforms, self):
                # From their numbers in this round to those among all the batch's draws.
                numbers = ending.numbers // size * self.count + done + ending.numbers % size
                endings[ending.tokens.shape[1]].append(ending._replace(numbers=numbers))
        return _tallied(endings.values(), self)


class _Ending(NamedTuple):
    """Finished samples of one length."""

    numbers: np.ndarray  # [samples]
    tokens: np.ndarray  # [samples, length], without the end token
    log_probs: np.ndarray  # [samples]


def _tallied(endings_by_length: Iterable[list[_Ending]], settings: Sample) -> list[Samples]:
    """Each source's distinct samples. Source i drew the numbers from i * count on."""
    # 1. Within each length, keep the first draw of each sample, and count its draws.
    parts, columns = [], []
    for endings in endings_by_length:
        numbers, tokens, log_probs = map(np.concatenate, zip(*endings, strict=True))
        order = numbers.argsort()
        keys = np.column_stack([numbers // settings.count, tokens])[order].astype(np.int32)
        as_bytes = np.ascontiguousarray(keys).view(f"V{keys[0].nbytes}")
        _, firsts, draws = np.unique(as_bytes, return_index=True, return_counts=True)
        kept, length = order[firsts], tokens.shape[1]
        parts.append(Sequences.from_lengths(tokens[kept].ravel(), np.full(len(kept), length)))
        columns.append((numbers[kept], log_probs[kept], draws))
    sequences = Sequences.joined(parts)
    numbers, log_probs, draws = map(np.concatenate, zip(*columns, strict=True))
    capped = sequences.lengths == settings.max_length

    # 2. Deal them out to their sources, in the order drawn.
    order = numbers.argsort()
    first_of_source = np.flatnonzero(numbers[order] % settings.count == 0)
    return [
        Samples(sequences.take(rows), log_probs[rows], capped[rows], draws[rows])
        for rows in np.split(order, first_of_source[1:])
    ]


def _draw(
    frontier: Frontier, first_rows: np.ndarray, random_numbers: np.ndarray, settings: Sample
) -> Iterator[_Ending]:
    """A sample from each of `first_rows`. `random_numbers` is [samples, max_length]."""
    vocabulary_size = frontier.predictor.vocabulary_size
    uniforms = torch.from_numpy(random_numbers)
    # The samples under way, and the row that each stands on, both in the order of the rows.
    rows, samples = torch.from_numpy(first_rows).sort()
    while len(frontier):
        # 1. Each sample draws a token.
        step_uniforms = uniforms[samples, frontier.length]
        drawn, drawn_log_probs = _next_tokens(frontier, rows, step_uniforms, settings)
        log_probs = frontier.log_probs[rows] + drawn_log_probs

        # 2. Some end there. At the length limit, the others are cut off.
        ends = drawn == frontier.end_token
        if len(ended := ends.nonzero()[:, 0]):
            columns = samples[ended], frontier.tokens[rows[ended]], log_probs[ended]
            yield _Ending(*(column.numpy() for column in columns))
        going_on = (~ends).nonzero()[:, 0]
        if frontier.length + 1 == settings.max_length and len(going_on):
            tokens = torch.cat([frontier.tokens[rows], drawn[:, None]], 1)
            yield _Ending(*(column[going_on].numpy() for column in (samples, tokens, log_probs)))
            return

        # 3. Samples with the same row and token make one new row. For example, the (row, token)
        # pairs (0, 5), (0, 5), (0, 8), (1, 5) make three, and the samples' rows are [0, 0, 1, 2].
        pair_codes, order = (rows * vocabulary_size + drawn)[going_on].sort()
        going_on = going_on[order]
        codes, rows = pair_codes.unique_consecutive(return_inverse=True)
        samples = samples[going_on]
        row_log_probs = log_probs.new_empty(len(codes)).scatter_(0, rows, log_probs[going_on])
        frontier.extend(
            Extensions(codes // vocabulary_size, codes % vocabulary_size, row_log_probs)
        )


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
        drawn, shares = _inverse_cdf(weights, rows_in_block, sent_to(device, block_uniforms))
        tokens.append(drawn)
        if settings.is_ancestral:  # The share is the probability, which spares a softmax.
            token_log_probs.append(shares.log())
        else:
            token_log_probs.append(logits.log_softmax(-1)[rows_in_block, drawn])
    return on_host(torch.cat(tokens), torch.cat(token_log_probs))


def _sampling_weights(logits: Tensor, settings: Sample) -> Tensor:
    """What the draws are in proportion to, as [rows, segments, segment size].

    A segment has about sqrt(vocabulary) tokens, and zeros fill the last.
    """
    rows, size = logits.shape
    segment_size = 2 ** math.ceil(math.log2(size) / 2)
    weights = logits.new_empty(rows, size + -size % segment_size)
    weights[:, size:] = 0
    if settings.is_ancestral:
        relative_probabilities(logits, logits.amax(1, keepdim=True), out=weights[:, :size])
    else:
        weights[:, :size] = _sharpened(logits, settings)
    return weights.view(rows, -1, segment_size)


def _sharpened(logits: Tensor, settings: Sample) -> Tensor:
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


def _inverse_cdf(weights: Tensor, rows: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's token, and that token's share of its row's weight.

    The token is where the row's running sum passes the sample's uniform number. A running sum over
    the whole vocabulary is slow, so it first finds the segment. With the weights [.1, .2 | .3, .4]
    and the number 0.5, the edges [0, .3, 1] give the second; 2/7 of the way into it lies token 2.
    """
    _, segment_count, segment_size = weights.shape

    # 1. The segment.
    segment_ends = weights.sum(2).double().cumsum(1)
    edges = torch.nn.functional.pad(segment_ends, (1, 0)).index_select(0, rows)
    totals = edges[:, -1:]  # [samples, 1]
    wanted = uniforms[:, None] * totals
    segments = torch.searchsorted(edges, wanted, right=True) - 1
    start, stop = edges.gather(1, segments), edges.gather(1, segments + 1)
    share_of_segment = ((wanted - start) / (stop - start)).clamp(max=1 - 1e-12)

    # 2. The token. These are [samples, segment_size].
    token_weights = weights.flatten(0, 1).index_select(0, rows * segment_count + segments[:, 0])
    running_sums = token_weights.double().cumsum(1)
    places = torch.searchsorted(running_sums, share_of_segment * running_sums[:, -1:], right=True)
    shares = (token_weights.gather(1, places) / totals).clamp(max=1)
    return (segments * segment_size + places)[:, 0], shares[:, 0]
