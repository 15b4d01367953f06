"""Going on in smaller pieces when a GPU runs out of memory."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from lengthlab.errors import LengthlabError

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class Splitter:
    """Remembers into how many pieces the work had to be cut."""

    def __init__(self) -> None:
        self.pieces = 1

    def run(self, attempt: Callable[[int], Result], most_pieces: int) -> Result:
        """Call `attempt(pieces)`, which must start afresh each time, until it fits."""
        while True:
            pieces = min(self.pieces, most_pieces)
            try:
                return attempt(pieces)
            except torch.OutOfMemoryError:
                if pieces == most_pieces:
                    raise LengthlabError(
                        "out of GPU memory on a single sentence; "
                        "lower jobs_per_gpu or max_characters, or use a smaller model"
                    ) from None
            # Outside the handler, so that the failed attempt's tensors are already free.
            torch.cuda.empty_cache()
            self.pieces = 2 * pieces
            logger.info("Out of GPU memory; going on with batches cut in %d", self.pieces)
