"""Side-by-side timing."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

Work = Callable[[], object]
ROUNDS = 3


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def fastest(options: Mapping[str, Work]) -> str:
    """The peer gets its best setting. This also warms it up."""
    return min(options, key=lambda name: seconds(options[name]))


def race(ours: Work, theirs: Work) -> tuple[float, float]:
    """Median seconds of each, taking turns to go first."""
    times: dict[Work, list[float]] = {ours: [], theirs: []}
    for number in range(ROUNDS):
        for work in (theirs, ours) if number % 2 else (ours, theirs):
            times[work].append(seconds(work))
    return statistics.median(times[ours]), statistics.median(times[theirs])
