"""Run a decoder over a whole test set, in batches that fit in memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from lengthlab.config.decoders import Beam, Decoder, Exact, Sample
from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.decoders.search.beam import beam_search
from lengthlab.decoders.search.exact import exact_search
from lengthlab.decoders.search.sampling import sample
from lengthlab.models.interface import Predictor
from lengthlab.models.memory import Splitter

_MOST_ROWS = {"cpu": 2_000, "cuda": 8_000}
_MOST_SOURCE_TOKENS = {"cpu": 4_000, "cuda": 16_000}


def decode(
    predictor: Predictor, sources: Sequences, decoder: Decoder, seed: int = 0
) -> Iterator[Decoded]:
    """Yield every sentence once, in no fixed order."""
    rows = _row_budget(predictor, decoder)
    if isinstance(decoder, Sample):

        def draw(batch: np.ndarray, share: int) -> list[list[Hypothesis]]:
            seeds: list[tuple[int, ...]] = [(seed, index) for index in batch.tolist()]
            return sample(predictor, sources.take(batch), decoder, seeds, max(1, rows // share))

        yield from in_batches(predictor, sources, rows // decoder.count, draw, decoder.count)
        return

    # A search gives equal sources equal outputs, and short prefixes are often equal.
    twins: dict[tuple[int, ...], list[int]] = {}
    for index, source in enumerate(sources):
        twins.setdefault(tuple(source), []).append(index)
    distinct, groups = Sequences.of(list(twins)), list(twins.values())

    def search(batch: np.ndarray, _: int) -> list[list[Hypothesis]]:
        if isinstance(decoder, Exact):
            return [[best] for best in exact_search(predictor, distinct.take(batch), decoder)]
        assert isinstance(decoder, Beam)
        return [[best] for best in beam_search(predictor, distinct.take(batch), decoder)]

    if isinstance(decoder, Exact):
        batch_size = min(predictor.capacity // (4 * decoder.budget), rows // decoder.start_beam)
    else:
        assert isinstance(decoder, Beam)
        batch_size = rows // decoder.size
    for group, outputs in in_batches(predictor, distinct, batch_size, search):
        yield from ((index, outputs) for index in groups[group])


def _row_budget(predictor: Predictor, decoder: Decoder) -> int:
    return max(1, min(_MOST_ROWS[predictor.device.type], predictor.capacity // decoder.max_length))


def in_batches(
    predictor: Predictor,
    sources: Sequences,
    batch_size: int,
    run: Callable[[np.ndarray, int], list[list[Hypothesis]]],
    pieces_of_one: int = 1,
) -> Iterator[Decoded]:
    """`run` takes sentence indices, and by what factor memory is short."""
    splitter = Splitter()
    batch_size = max(1, batch_size)
    for similar in sorted_batches(sources.lengths + 1, _MOST_SOURCE_TOKENS[predictor.device.type]):
        for batch in np.array_split(similar, -(-len(similar) // batch_size)):

            @torch.inference_mode()
            def attempt(pieces: int, batch: np.ndarray = batch) -> list[list[Hypothesis]]:
                parts = np.array_split(batch, min(pieces, len(batch)))
                return [outputs for part in parts for outputs in run(part, pieces)]

            found = splitter.run(attempt, len(batch) * pieces_of_one)
            yield from zip(batch.tolist(), found, strict=True)


def best_outputs(predictor: Predictor, sources: Sequences, decoder: Decoder) -> list[Hypothesis]:
    """One output for each source, in order."""
    found = dict(decode(predictor, sources, decoder))
    return [found[index][0] for index in range(len(sources))]
