"""What the findings of all studies share. Each word that judges is chosen by an interval."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lengthlab.report.titles import decoder_title, language_pair, listed
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.results.scores import Key, MissingResultError
from lengthlab.results.verdicts import Part, require
from lengthlab.studies.capped import CapEffect
from lengthlab.studies.design import Design
from lengthlab.studies.results import Results

LEAST_FINDINGS, MOST_FINDINGS = 3, 6
Stated = TypeVar("Stated")


class Finding(NamedTuple):
    """A few plain words, and the sentences that give their numbers and intervals."""

    headline: str
    evidence: str


TOO_FEW = Finding("Nothing can be concluded.", f"A finding needs {LEAST_INPUTS} test sentences.")


def possible(candidates: Iterable[Callable[[], Stated]]) -> list[Stated]:
    """What each states, leaving out those that are about something that the study lacks."""
    found = []
    for state in candidates:
        with suppress(MissingResultError):
            found.append(state())
    return found


def naming_the_cap(results: Results, state: Callable[[], Finding]) -> Finding:
    """The finding, and the cap or the loops if they shape a length ratio that it rests on."""
    results.ratios_read = []
    try:
        finding = state()
    finally:
        readings, results.ratios_read = list(dict.fromkeys(results.ratios_read)), None
    effects = [effect for reading in readings if (effect := CapEffect.on(results, reading))]
    if not effects:
        return finding
    greatest = max(effects, key=lambda effect: effect.size)
    headlines = [effect.headline(is_one_of_several=False) for effect in effects]
    is_shared = headlines == headlines[:1] * len(readings)
    cause = Finding(greatest.headline(is_one_of_several=not is_shared), greatest.evidence())
    return as_one([finding, cause])


def as_one(found: list[Finding]) -> Finding:
    """Their headlines, and then their evidence. There must be one at least."""
    require(found)
    return Finding(
        " ".join(each.headline for each in found), " ".join(each.evidence for each in found)
    )


def shown(values: np.ndarray, form: str = ".1%", unit: str = "") -> str:
    """[seeds, 1 + resamples] as an estimate with its interval, such as `6.0% (5.1% to 6.9%)`."""
    part = Part("", values)
    require(np.isfinite(part.estimate))
    estimate, low, high = (_rounded(each, form) for each in (part.estimate, *part.interval))
    interval = f"{low} to {high}" if _has_interval(values) else "too few sentences to judge"
    return f"{estimate}{unit} ({interval})"


def _rounded(value: float, form: str) -> str:
    """With up to two more digits, if rounding would hide which side of 0 it is on."""
    value = round(value, 9) + 0  # This is the noise of summing, and + 0 takes the sign off a zero.
    sign, decimals, kind = form.partition(".")[0], int(form[-2]), form[-1]
    for more in range(3):
        text = f"{value:{sign}.{decimals + more}{kind}}"
        if not value or re.search("[1-9]", text):
            break
    return text


def _has_interval(values: np.ndarray) -> bool:
    return not np.isnan(Part("", values).interval[0])


def side(values: np.ndarray) -> int:
    """1 or -1 if the interval and every seed lie on that side of 0, and otherwise 0.

    With too few sentences for an interval there is nothing to say, not even that it is unclear.
    """
    require(_has_interval(values))
    return {"holds": 1, "fails": -1, "unclear": 0}[Part("", values).status]


def by_sign(values: np.ndarray, positive: str, negative: str, unclear: str) -> str:
    """The words for its `side`."""
    if not side(values) and side(values.mean(0, keepdims=True)):
        return f"{unclear} (the seeds disagree)"
    return {1: positive, -1: negative, 0: unclear}[side(values)]


def length_verdict(ratio: np.ndarray) -> str:
    """To follow "the output is"."""
    return by_sign(ratio - 1, "too long", "too short", "not clearly too short or too long")


def length_fault(ratio: np.ndarray) -> str:
    """The same with its numbers, such as `6.0% too short (5.1% to 6.9%)`."""
    if sign := side(ratio - 1):
        return shown(sign * (ratio - 1), unit=" too long" if sign > 0 else " too short")
    return shown(ratio, unit=" of the right length")


def lengthens(change: np.ndarray, what: str = "the output") -> str:
    """What a change in the length ratio does, to follow its cause."""
    return by_sign(
        change, f"lengthens {what}", f"shortens {what}", "makes no clear difference to length"
    )


def raises_quality(change: np.ndarray) -> str:
    """What a change in BLEU does, to follow its cause."""
    return by_sign(
        change, "raises quality", "lowers quality", "makes no clear difference to quality"
    )


def bleu_change(change: np.ndarray) -> str:
    """Such as `changes by -2.0 points (-2.9 to -1.1)`, to follow "BLEU"."""
    return f"changes by {shown(change, '+.1f', ' points')}"


def search_note(design: Design[Any], recipe: str) -> str:
    """To follow a recipe's name. A length penalty hides a part of the fault that is measured."""
    penalty = design.recipes[recipe].length_penalty
    return f", whose beam search has a length penalty of {penalty:g}" if penalty else ""


def described_tests(design: Design[Any]) -> str:
    """Such as `1,000 test sentences of talks (German to English)`."""
    described = []
    for test in design.tests.values():
        languages = "" if test.corpus.settings.is_generated else f" ({language_pair(test)})"
        title = "a generated language" if test.title == "generated language" else test.title
        described.append(f"{sum(1 for _ in test.pairs()):,} test sentences of {title}{languages}")
    return listed(described)


class SystemFindings:
    """What can be said of any one system. A kind of study adds its own findings in a subclass."""

    def __init__(self, results: Results, key: Key) -> None:
        self.results, self.key, self.study = results, key, results.design.study
        self.test = results.design.tests[key.corpus]
        settings = self.test.corpus.settings
        self.unit, self.source_unit = settings.unit(settings.target), settings.unit(settings.source)
        self.beam = decoder_title(key.decoder)

    def at(
        self, metric: str, slice_name: str = "all", limit: int | None = None, **changes: Any
    ) -> np.ndarray:
        """[seeds, 1 + resamples], for the system whose key has these changes."""
        return self.results.resampled(self.key._replace(**changes), metric, slice_name, limit)

    def sentences(self, decoder: str) -> int:
        """How many that decoder ran on. It must have run."""
        require(count := self.results.sentences(self.key._replace(decoder=decoder)))
        return count

    def own(self) -> list[Callable[[], Finding]]:
        """The findings of its kind of study, the most telling first."""
        raise NotImplementedError

    def findings(self) -> list[Finding]:
        """Its first six, or else enough general ones to make three."""
        if self.results.sentences(self.key) < LEAST_INPUTS:
            return [TOO_FEW]
        own = self.own()
        found = possible(partial(naming_the_cap, self.results, state) for state in own)
        del found[MOST_FINDINGS:]
        general = (self.repetition, self.endings, self.mean_length)
        spare = possible(each for each in general if each not in own)
        return found + spare[: max(0, LEAST_FINDINGS - len(found))]

    def repetition(self, order: int = 1) -> Finding:
        repeated = 1 - self.at(f"unique_{order}")
        require(_has_interval(repeated))
        what = self.unit if order == 1 else f"{order}-grams"
        evidence = f"At {self.beam}, {shown(repeated)} of an output's {what} are repeats"
        if not self.test.has_references:
            return Finding("Repetition has no references to be judged by.", f"{evidence}.")
        natural = 1 - self.at(f"unique_{order}", decoder="reference")
        verdict = by_sign(repeated - natural, "more", "less", "neither clearly more nor less")
        return Finding(
            f"Beside the references, the output repeats itself {verdict}.",
            f"{evidence}, against {shown(natural)} in the references.",
        )

    def endings(self) -> Finding:
        empty, capped = self.at("empty"), self.at("capped")
        is_any = empty[:, 0].any() or capped[:, 0].any()
        return Finding(
            "Some outputs are empty or never end." if is_any else "No output is empty or endless.",
            f"At {self.beam}, {shown(empty)} are empty, and {shown(capped)} had to be cut off.",
        )

    def mean_length(self) -> Finding:
        length = self.at("length")
        return Finding(
            f"An output has about {length[:, 0].mean():.0f} {self.unit}.",
            f"At {self.beam}, the mean is {shown(length, '.1f')}.",
        )
