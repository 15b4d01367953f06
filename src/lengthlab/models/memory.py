"""Going on with smaller batches when a GPU runs out of memory."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from lengthlab.errors import LengthlabError

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class Splitter:
    """Remembers into how many parts a batch had to be cut."""

    def __init__(self) -> None:
        self.parts = 1

    def run(self, attempt: Callable[[int], Result], most_parts: int) -> Result:
        """Call `attempt(parts)`, which must start afresh each time, until it fits."""
        while True:
            parts = min(self.parts, most_parts)
            try:
                return attempt(parts)
            except torch.OutOfMemoryError:
                if parts == most_parts:
                    raise LengthlabError(
                        "out of GPU memory on a single sentence; "
                        "lower jobs_per_gpu or max_characters, or use a smaller model"
                    ) from None
            # Outside the handler, so that the failed attempt's tensors are already free.
            torch.cuda.empty_cache()
            self.parts = 2 * parts
            logger.info("Out of GPU memory; going on with batches cut in %d", self.parts)
