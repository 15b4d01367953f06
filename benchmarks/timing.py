"""Side-by-side timing, and the table that it fills."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import torch

from lengthlab.lazy import pd  # limits.py measures memory, to which pandas would add 30 MB.

Work = Callable[[], object]
Key = TypeVar("Key")
OURS = "lengthlab"
ROUNDS = 3
TABLE = Path("results/benchmarks.csv")


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def fastest(options: Mapping[Key, Work]) -> Key:
    """The peer gets its best setting."""
    return min(options, key=lambda key: seconds(options[key]))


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


def _with_whole_counts(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({name: "Int64" for name in table if name.startswith("outputs_")})


def show_rows(rows: list[dict[str, Any]]) -> None:
    print(_with_whole_counts(pd.DataFrame(rows)).round(2).to_string(index=False))


def store_rows(rows: list[dict[str, Any]], path: Path = TABLE) -> None:
    """Replace the stored rows of this device, and keep those of any other."""
    table = pd.DataFrame(rows)
    if path.exists():
        stored = pd.read_csv(path)
        table = pd.concat([stored[~stored["device"].isin(table["device"])], table])
    _with_whole_counts(table).to_csv(path, index=False, float_format="%.2f")
