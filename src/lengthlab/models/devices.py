"""A job's share of a GPU: its memory, smaller batches when that runs out, and copies to it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch

Result = TypeVar("Result")
logger = logging.getLogger(__name__)
_PAUSE_SECONDS = (5, 30, 120)
_jobs_on_card = 1


def share_card(jobs: int) -> None:
    """Say how many jobs use this process's card, itself among them."""
    global _jobs_on_card
    _jobs_on_card = jobs


def card_share(device: torch.device) -> int:
    """This job's bytes on the card. What is free now would change batches from run to run."""
    return int(torch.cuda.get_device_properties(device).total_memory) // _jobs_on_card


def cache_share(device: torch.device) -> int:
    """The bytes for keys and values. The rest is for the weights, and for the cache's growing."""
    return card_share(device) // 4


def once_it_fits(attempt: Callable[[], Result], what: str) -> Result:
    """Retry work that cannot be cut into parts, as the card's other jobs may free some memory."""
    pauses = _PAUSE_SECONDS if _jobs_on_card > 1 else (0,)
    for pause in pauses:
        with suppress(torch.OutOfMemoryError):
            return attempt()
        torch.cuda.empty_cache()
        logger.info("Out of GPU memory for %s; trying again in %d s", what, pause)
        time.sleep(pause)
    try:
        return attempt()
    except torch.OutOfMemoryError:
        raise LengthlabError(
            f"out of GPU memory for {what}; lower jobs_per_gpu, or use a smaller model"
        ) from None


class Splitter:
    """Cuts batches into more parts when memory runs out, and remembers how many it took."""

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
                        "lower jobs_per_gpu or max_pieces, or use a smaller model"
                    ) from None
            # Outside the handler, so that the failed attempt's tensors are already free.
            torch.cuda.empty_cache()
            self.parts = 2 * parts
            logger.info("Out of GPU memory; going on with batches cut in %d", self.parts)


def sent_to(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """The tensor on the device. The copy is queued from pinned memory, so the host never waits."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def on_host(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Tensors of one device, copied to the host with a single wait."""
    device = tensors[0].device
    if device.type != "cuda":
        return tensors
    copies = tuple(tensor.to("cpu", non_blocking=True) for tensor in tensors)
    torch.cuda.synchronize(device)
    return copies
