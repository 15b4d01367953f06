"""R1 to R9."""

from collections.abc import Iterator

import numpy as np

from lengthlab.measures.repetition import ORDERS
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import Claim, Part, require
from lengthlab.studies.results import Results
from lengthlab.studies.truncation.design import TruncationStudy

SEARCH = "beam-4"
# The units of effects.
_SLOPE = "per 100 points of s, on a fitted line"
_MEAN = ", as a mean over all s"
_LENGTH, _UNIQUE = "share of the references' length", "share of 1-grams"


class Evidence:
    """One corpus and recipe of a truncation study."""

    def __init__(self, results: Results, setup: Key) -> None:
        self.results, self.setup = results, setup
        self.study: TruncationStudy = results.design.study

    def at(
        self,
        percent: int,
        decoder: str,
        metric: str,
        smoothing: float = 0.0,
        limit: int | None = None,
    ) -> np.ndarray:
        key = self.setup._replace(
            view=f"prefix-{percent}", decoder=decoder, label_smoothing=smoothing
        )
        return self.results.resampled(key, metric, limit=limit)

    def percents(self, decoder: str) -> list[int]:
        chosen = [s for s in sorted(self.study.percents) if s or decoder == "sample"]
        require(chosen)
        return chosen

    @property
    def low(self) -> int:
        low = self.percents(SEARCH)[0]
        require(low < 100)
        return low

    @property
    def wide(self) -> str:
        require(max(self.study.beams) > 1)
        return f"beam-{max(self.study.beams)}"

    @property
    def smoothing(self) -> float:
        """The label smoothing that is compared with none."""
        smoothed = sorted(value for value in self.study.label_smoothing if value)
        require(smoothed)
        return 0.1 if 0.1 in smoothed else smoothed[0]

    def slope(self, decoder: str, metric: str) -> np.ndarray:
        """By least squares, for 100 points of s, even if the study spans fewer."""
        percents = self.percents(decoder)
        require(len(percents) > 1)
        centred = (np.array(percents) - np.mean(percents)) / 100
        values = [self.at(s, decoder, metric) for s in percents]
        slope: np.ndarray = np.tensordot(centred, values, 1) / (centred @ centred)
        return slope

    def smoothing_effect(self, decoder: str, metric: str) -> np.ndarray:
        changes = [
            self.at(s, decoder, metric, self.smoothing) - self.at(s, decoder, metric)
            for s in self.percents(decoder)
        ]
        mean: np.ndarray = np.mean(changes, 0)
        return mean


def _r1(study: Evidence) -> Iterator[Part]:
    entropy, distinct, mass = (study.slope("sample", m) for m in ("entropy", "distinct", "mass"))
    yield Part("fall in entropy over s", -entropy, f"nats {_SLOPE}")
    yield Part("fall in distinct samples over s", -distinct, f"samples {_SLOPE}")
    yield Part("rise in mass over s", mass, f"probability {_SLOPE}")


def _r2(study: Evidence) -> Iterator[Part]:
    yield Part("rise in BLEU over s", study.slope(SEARCH, "bleu"), f"BLEU points {_SLOPE}")


def _r3(study: Evidence) -> Iterator[Part]:
    def gap(s: int) -> np.ndarray:
        return study.at(s, "beam-1", "length_ratio") - study.at(s, study.wide, "length_ratio")

    yield Part(f"length ratio, beam-1 minus {study.wide}, at s = 100", gap(100), _LENGTH)
    growth = gap(study.low) - gap(100)
    yield Part(f"that gap at s = {study.low} minus the gap at 100", growth, _LENGTH)


def _r4(study: Evidence) -> Iterator[Part]:
    ratio = study.at(study.low, "beam-1", "length_ratio")
    yield Part(f"greedy length ratio at s = {study.low}", ratio, _LENGTH, above=1)


def _r5(study: Evidence) -> Iterator[Part]:
    for n in ORDERS:
        slope = study.slope(SEARCH, f"unique_{n}")
        yield Part(f"rise in unique {n}-grams over s", slope, f"share of {n}-grams {_SLOPE}")
    gap = study.at(100, SEARCH, "unique_1") - study.at(100, "reference", "unique_1")
    yield Part("unique 1-grams minus the reference's at s = 100", gap, _UNIQUE, within=0.02)


def _r6(study: Evidence) -> Iterator[Part]:
    gain = study.at(study.low, study.wide, "unique_1") - study.at(study.low, "beam-1", "unique_1")
    yield Part(f"unique 1-grams, {study.wide} minus beam-1, at s = {study.low}", gain, _UNIQUE)


def _r7(study: Evidence) -> Iterator[Part]:
    for s in study.percents("sample"):
        excess = study.at(s, "sample", "length_ratio") - 1
        yield Part(f"length ratio minus 1 at s = {s}", excess, _LENGTH, within=0.05)
        reference = study.at(s, "reference", "unique_1", limit=study.study.sample_limit)
        gap = study.at(s, "sample", "unique_1") - reference
        yield Part(f"unique 1-grams minus the reference's at s = {s}", gap, _UNIQUE, within=0.02)


def _r8(study: Evidence) -> Iterator[Part]:
    change = study.smoothing_effect
    yield Part("rise in entropy", change("sample", "entropy"), f"nats{_MEAN}")
    yield Part("fall in mass", -change("sample", "mass"), f"probability{_MEAN}")
    yield Part(
        "rise in the samples' length ratio", change("sample", "length_ratio"), _LENGTH + _MEAN
    )


def _r9(study: Evidence) -> Iterator[Part]:
    for what, decoder, metric, unit, margin in (
        ("search's length ratio", SEARCH, "length_ratio", _LENGTH, 0.03),
        ("search's unique 1-grams", SEARCH, "unique_1", _UNIQUE, 0.02),
        ("the samples' unique 1-grams", "sample", "unique_1", _UNIQUE, 0.02),
    ):
        change = study.smoothing_effect(decoder, metric)
        yield Part(f"change in {what}", change, unit + _MEAN, within=margin)


CLAIMS = [
    Claim(
        "R1",
        "As s rises, entropy and distinct samples fall, and mass rises",
        "Figure 1",
        "figure-01",
        _r1,
    ),
    Claim(
        "R2", "BLEU rises with s", "Figure 2: to 34.7 (de-en) and 17.5 (zh-en)", "figure-02", _r2
    ),
    Claim(
        "R3", "Wider beams give shorter output, and more so at low s", "Figure 3", "figure-03", _r3
    ),
    Claim(
        "R4", "At low s, greedy output is longer than the reference", "Figure 3", "figure-03", _r4
    ),
    Claim(
        "R5",
        "Search output repeats more as s falls, and hardly at all in full translation",
        "Figures 4, 9, 10",
        "search-repetition",
        _r5,
    ),
    Claim("R6", "Wider beams repeat less", "Figures 4, 10", "search-repetition", _r6),
    Claim(
        "R7", "Samples show neither length bias nor repetition", "Figures 5, 6", "figure-05", _r7
    ),
    Claim(
        "R8",
        "Label smoothing raises entropy, lowers mass and lengthens samples",
        "Figures 7, 8, 11, 12",
        "smoothing-peakedness",
        _r8,
    ),
    Claim(
        "R9",
        "Label smoothing leaves search length, and all repetition, alone",
        "Figures 8, 12",
        "smoothing-degeneration",
        _r9,
    ),
]
