"""Run a search over a whole test set, in batches that fit in memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.models.devices import Splitter
from lengthlab.models.interface import Predictor, most_rows

_MOST_ROWS = {"cpu": 2_000, "cuda": 8_000}
_SOURCE_TOKENS = {"cpu": 4_000, "cuda": 16_000}
# A batch ends in steps with few rows, which cost a small model nearly as much as full ones. So its
# batches grow, for as long as the sources take no more than this share of its cache.
_SOURCE_SHARE, _MOST_SOURCE_TOKENS = 1 / 16, 16_000
# A truncated source says little of its output's length, so at least this much is expected.
_LEAST_EXPECTED_LENGTH = 40


def row_budget(predictor: Predictor, sources: Sequences, max_length: int) -> int:
    """How many hypotheses may be under way at once."""
    length = max_length
    # A GPU that runs out of memory only says so, and the batch is cut. A CPU's job is killed.
    if predictor.device.type == "cuda" and len(sources):
        length = min(max_length, max(_LEAST_EXPECTED_LENGTH, 2 * int(sources.lengths.mean())))
    limits = _MOST_ROWS[predictor.device.type], most_rows(predictor)
    return max(1, min(*limits, predictor.capacity // length))


def search_distinct(
    predictor: Predictor,
    sources: Sequences,
    batch_size: int,
    search: Callable[[Sequences], list[Hypothesis]],
) -> Iterator[Decoded]:
    """Search each distinct source once. Truncated sources are often equal."""
    sentences_of: dict[tuple[int, ...], list[int]] = {}
    for index, source in enumerate(sources):
        sentences_of.setdefault(tuple(source), []).append(index)
    distinct, groups = Sequences.of(list(sentences_of)), list(sentences_of.values())

    def run(batch: np.ndarray, _: int) -> list[list[Hypothesis]]:
        return [[best] for best in search(distinct.take(batch))]

    for group, outputs in in_batches(predictor, distinct, batch_size, run):
        yield from ((index, outputs) for index in groups[group])


def in_batches(
    predictor: Predictor,
    sources: Sequences,
    batch_size: int,
    run: Callable[[np.ndarray, int], list[list[Hypothesis]]],
    parts_per_sentence: int = 1,
) -> Iterator[Decoded]:
    """Call `run` on the indices of up to `batch_size` sources of similar length.

    When memory runs out, the batch is cut into parts, and `run` is told into how many. A sampler
    can cut even one sentence, into `parts_per_sentence`.
    """
    splitter = Splitter()
    batch_size = max(1, batch_size)
    affordable = min(_MOST_SOURCE_TOKENS, int(predictor.capacity * _SOURCE_SHARE))
    source_tokens = max(_SOURCE_TOKENS[predictor.device.type], affordable)
    for similar in sorted_batches(sources.lengths + 1, source_tokens):
        for batch in np.array_split(similar, -(-len(similar) // batch_size)):

            @torch.inference_mode()
            def attempt(parts: int, batch: np.ndarray = batch) -> list[list[Hypothesis]]:
                smaller = np.array_split(batch, min(parts, len(batch)))
                return [outputs for part in smaller for outputs in run(part, parts)]

            found = splitter.run(attempt, len(batch) * parts_per_sentence)
            yield from zip(batch.tolist(), found, strict=True)
