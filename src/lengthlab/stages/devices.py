"""A GPU for each local job. Snakemake only counts GPUs; it does not hand them out."""

from __future__ import annotations

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lengthlab.lazy import torch
from lengthlab.models.devices import share_card
from lengthlab.store.artifact import Job

logger = logging.getLogger(__name__)


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Count floats under 1e-38 as 0. Sharp attention makes many, and they slow Intel's CPUs."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def device_for(job: Job, can_use_gpu: bool = True) -> Iterator[torch.device]:
    """The job's device. A GPU stays locked for it until the block ends."""
    torch.set_num_threads(job.threads)
    with _without_subnormals(), _chosen_device(job, can_use_gpu) as device:
        yield device


@contextmanager
def _chosen_device(job: Job, can_use_gpu: bool) -> Iterator[torch.device]:
    config = job.settings
    if not can_use_gpu or config.device == "cpu" or job.gpus == 0:
        yield torch.device("cpu")
    elif not torch.cuda.is_available():
        with suppress(FileExistsError):
            (job.shared_folder / "no-gpu").touch(exist_ok=False)
            logger.warning("no GPU found, so training and decoding run on the CPU")
        yield torch.device("cpu")
    else:
        locks = Path(tempfile.gettempdir()) / f"lengthlab-gpus-{os.getuid()}"
        with gpu_slot(_usable_gpus(job.gpus), config.jobs_per_gpu, locks) as index:
            torch.cuda.set_device(index)
            # cuDNN's attention builds a plan for each new shape, and batches have hundreds.
            torch.backends.cuda.enable_cudnn_sdp(False)
            share_card(config.jobs_per_gpu)
            logger.info("Running on GPU %d, %s", index, torch.cuda.get_device_name(index))
            yield torch.device("cuda", index)


def _usable_gpus(limit: int | None) -> list[str]:
    """The first cards that CUDA_VISIBLE_DEVICES, the user's or SLURM's, lets torch see.

    A card is named by its UUID, as its index depends on that variable.
    """
    indices = range(torch.cuda.device_count())[:limit]
    return [str(torch.cuda.get_device_properties(index).uuid) for index in indices]


@contextmanager
def gpu_slot(cards: list[str], jobs_per_gpu: int, locks: Path) -> Iterator[int]:
    """Wait for a free slot, and yield its card's index. Idle cards fill before any is shared."""
    while True:
        for share in range(jobs_per_gpu):
            for index, card in enumerate(cards):
                lock = FileLock(locks / f"{card}.{share}")
                try:
                    lock.acquire(blocking=False)
                except Timeout:
                    continue
                try:
                    yield index
                finally:
                    lock.release()
                return
        time.sleep(1)
