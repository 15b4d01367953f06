"""A test set as *blocks*: the groups of sentences that are decoded, and saved, together.

Batches never cross a block, and blocks depend only on the sources and the decoder. So a decode
rounds alike whether it runs at once, is resumed, or is shared among jobs.
"""

from itertools import chain

import numpy as np

from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder

# As many as one batch takes on a GPU.
_BLOCK_SOURCE_TOKENS = 16_000


def blocks_of(decoder: Decoder, sources: Sequences) -> list[np.ndarray]:
    """The sentences of each block, from the shortest sources to the longest."""
    if (most := decoder.block_size) is None:
        return [np.arange(len(sources))]
    # A search runs once for equal sources, so they stay together and count as one.
    equal: dict[object, list[int]] = {}
    for index, source in enumerate(sources):
        equal.setdefault(index if decoder.uses_seed else tuple(source), []).append(index)
    groups = list(equal.values())
    lengths = sources.lengths[[group[0] for group in groups]]
    return [
        np.sort(list(chain.from_iterable(groups[each] for each in block)))
        for similar in sorted_batches(lengths + 1, _BLOCK_SOURCE_TOKENS)
        for block in np.array_split(similar, -(-len(similar) // most))
    ]
