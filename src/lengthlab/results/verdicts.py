"""From resampled effects to a verdict. docs/claims.md gives the rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lengthlab.lazy import pd
from lengthlab.results.intervals import estimate, interval
from lengthlab.results.scores import MissingResultError

# The columns of claim-parts.csv that `Part.row` fills.
PART_COLUMNS = ["part", "effect", "low", "high", "required", "status"]
_AT_LEAST = "at least"  # Only a condition's requirement starts so.


@dataclass(frozen=True)
class Part:
    """An effect, [seeds, 1 + resamples], that must lie above `above` or inside ±`within`.

    One from fewer than ten sentences has NaN for its resamples, and so neither holds nor fails.
    """

    description: str
    effect: np.ndarray
    unit: str = ""
    above: float = 0.0
    within: float | None = None
    chances: int = 1  # how many parts could contradict its claim

    @property
    def requirement(self) -> str:
        return f"> {self.above:g}" if self.within is None else f"within ±{self.within:g}"

    @property
    def estimate(self) -> float:
        return estimate(self.effect)

    @property
    def interval(self) -> tuple[float, float]:
        return interval(self.effect.mean(0))

    @property
    def status(self) -> str:
        # Seeds are too few to resample, so each one's own estimate must agree with the interval.
        to_hold = np.array([*self.interval, *self.effect[:, 0]])
        # One failing part contradicts a claim, so each of several needs a wider interval to fail.
        to_fail = np.array([*interval(self.effect.mean(0), self.chances), *self.effect[:, 0]])
        if self.within is None:
            holds, fails = (to_hold > self.above).all(), (to_fail < self.above).all()
        else:
            holds = (abs(to_hold) < self.within).all()
            fails = (to_fail > self.within).all() or (to_fail < -self.within).all()
        if holds:
            return "holds"
        return "fails" if fails else "unclear"

    def row(self) -> tuple[Any, ...]:
        """Its values for PART_COLUMNS."""
        return self.description, self.estimate, *self.interval, self.requirement, self.status


@dataclass(frozen=True)
class Condition(Part):
    """What a verdict needs of the run: that each seed's own value is at least `above`."""

    @property
    def requirement(self) -> str:
        return f"{_AT_LEAST} {self.above:g}"

    @property
    def status(self) -> str:
        return "holds" if (self.effect[:, 0] >= self.above).all() else "unclear"


def is_condition(requirement: str) -> bool:
    """Whether a row of claim-parts.csv is a `Condition`, by its `required`."""
    return requirement.startswith(_AT_LEAST)


def unmet_conditions(parts: pd.DataFrame) -> pd.Series:
    """Which rows of claim-parts.csv make their claim inconclusive, whatever the others say."""
    return parts["required"].map(is_condition).astype(bool) & (parts["status"] != "holds")


@dataclass(frozen=True)
class Claim:
    """One of a paper's findings, or a cure, and the parts that test it."""

    name: str
    statement: str
    paper: str  # where the paper shows it, with any numbers; empty for a cure
    figure: str  # a part of the name of our figure, if one shows it
    parts: Callable[[Any], Iterator[Part]]
    note: Callable[[Any], str] | None = None  # what a reader should see beside the verdict


def judge(claim: Claim, evidence: Any) -> tuple[str, list[Part]]:
    """The claim's verdict on this evidence, and the parts that led to it."""
    try:
        parts = list(claim.parts(evidence))
    except MissingResultError:
        parts = []
    chances = sum(not isinstance(part, Condition) for part in parts)
    parts = [replace(part, chances=chances) for part in parts]
    statuses = {part.status for part in parts}
    if not parts:
        return "not run", parts
    if any(isinstance(part, Condition) and part.status != "holds" for part in parts):
        return "inconclusive", parts
    if "fails" in statuses:
        return "contradicted", parts
    return "supported" if statuses == {"holds"} else "inconclusive", parts


def require(condition: object) -> None:
    """Make a claim `not run`, or leave a finding out, unless the study meets the condition."""
    if not condition:
        raise MissingResultError
