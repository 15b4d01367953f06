"""The numbers that measures and decoders keep for each test sentence, and their stored form."""

from pathlib import Path

import numpy as np

# Each array has one row for each sentence.
Statistics = dict[str, np.ndarray]


def select(statistics: Statistics, rows: np.ndarray) -> Statistics:
    """The statistics of just these sentences."""
    return {name: values[rows] for name, values in statistics.items()}


def size(statistics: Statistics) -> int:
    """How many sentences they cover."""
    return len(next(iter(statistics.values()), []))


def save_statistics(path: Path, statistics: Statistics) -> None:
    """Write an .npz file, with nothing pickled."""
    np.savez_compressed(path, allow_pickle=False, **statistics)


def load_statistics(path: Path) -> Statistics:
    """Read what `save_statistics` wrote."""
    with np.load(path) as archive:
        return dict(archive)
