"""Side-by-side timing."""

import math
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any, TypeVar

import torch

Work = Callable[[], object]
Key = TypeVar("Key")
OURS = "lengthlab"
ROUNDS = 3


def seconds(work: Work) -> float:
    """How long the work takes, with all that it queued on a card."""
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def fastest(options: Mapping[Key, Work]) -> Key:
    """The peer gets its best setting, among those that fit in memory."""

    def seconds_if_it_fits(key: Key) -> float:
        try:
            return seconds(options[key])
        except RuntimeError as error:
            if "out of memory" not in str(error):  # CTranslate2 has no class for it.
                raise
            return math.inf

    return min(options, key=seconds_if_it_fits)


def race(sides: Mapping[str, Work]) -> dict[str, list[float]]:
    """Each side's seconds in each round. Every other round runs them in reverse order."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(ROUNDS):
        for name in reversed(list(sides)) if number % 2 else sides:
            times[name].append(seconds(sides[name]))
    return times


def compared(times: Mapping[str, list[float]], peer: str, units: int) -> dict[str, Any]:
    """A row of the table: both median rates, their ratio, and its range over the rounds."""
    ratios = [theirs / ours for ours, theirs in zip(times[OURS], times[peer], strict=True)]
    ours, theirs = units / median(times[OURS]), units / median(times[peer])
    return {
        "peer": peer,
        "ours": ours,
        "theirs": theirs,
        "speedup": ours / theirs,
        "speedup_low": min(ratios),
        "speedup_high": max(ratios),
    }
