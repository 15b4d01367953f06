"""Means over seeds with their intervals, as columns of a table."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pandas as pd

from lengthlab.results.scores import Key, MissingResultError
from lengthlab.results.verdicts import Part
from lengthlab.studies.results import Results

INTERVALS = "Under each value is its 95% interval, from resampling the test sentences."


def estimate_columns(
    results: Results, name: str, key: Key, metric: str, slice_name: str = "all"
) -> dict[str, float]:
    """The columns `name`, `name_low` and `name_high`, or none if the study lacks that score."""
    with suppress(MissingResultError):
        mean = Part(name, results.resampled(key, metric, slice_name))
        low, high = mean.interval
        return {name: mean.estimate, f"{name}_low": low, f"{name}_high": high}
    return {}


def with_intervals(frame: pd.DataFrame, estimates: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """The table, and after its own columns the intervals among each row's estimates."""
    found = pd.DataFrame(list(estimates), index=frame.index)
    return frame.join(found.drop(columns=frame.columns, errors="ignore"))
