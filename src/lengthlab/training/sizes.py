"""Training pairs that are too long: those to leave out, and a warning of those that may not fit."""

import logging

import numpy as np

from lengthlab.corpus.batches import pair_sizes
from lengthlab.corpus.encoded import Encoded
from lengthlab.errors import LengthlabError

logger = logging.getLogger(__name__)
# Training keeps each attention weight, its dropout mask and their product, in float32.
_BYTES_AN_ATTENTION_WEIGHT = 12


def rows_within(data: Encoded, max_pieces: int | None) -> np.ndarray | None:
    """The pairs with at most so many pieces on each side. None if that is all of them."""
    if max_pieces is None or (fits := pair_sizes(data) - 1 <= max_pieces).all():
        return None
    if not fits.any():
        raise LengthlabError(f"every training pair is over max_pieces ({max_pieces})")
    message = "%d of %d training pairs are over max_pieces (%d), and are left out"
    logger.info(message, np.count_nonzero(~fits), len(data), max_pieces, extra={"console": True})
    return np.flatnonzero(fits)


def warn_of_long_pair(data: Encoded, rows: np.ndarray | None, heads: int, memory: int) -> None:
    """A batch can be cut into parts, and a pair cannot. `heads` counts those of all layers."""
    sizes = pair_sizes(data)
    longest = int(sizes.argmax() if rows is None else rows[sizes[rows].argmax()])
    source, target = len(data.source[longest]), len(data.target[longest])
    # The encoder's self-attention, the decoder's, and the decoder's towards the source.
    needed = _BYTES_AN_ATTENTION_WEIGHT * heads * (source**2 + target**2 + source * target)
    if needed > memory / 2:
        logger.warning(
            "warning: a training pair of %d and %d pieces needs about %.1f GB for its attention "
            "alone, and this job has %.1f GB; the recipe's max_pieces leaves out such pairs",
            *(source, target, needed / 1e9, memory / 1e9),
        )
