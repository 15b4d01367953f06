"""How every kind of study states its findings. Each word that judges is chosen by an interval.

Like a claim, a finding is a function of the evidence:

    def _length(study: Evidence) -> Statement:
        ratio = study.length_ratio()
        return Statement(
            f"The output is {length_verdict(ratio)}.", f"It is {length_fault(ratio)}.", [ratio]
        )

A kind lists these, the most telling first, and hands the list to `state`. Its function `findings`
yields each of the results after the name of the model that it is about. Its function `answer` is
the one statement that opens the study in the report: a headline with numbers, and no evidence.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lengthlab.report.glossary import language_pair, listed
from lengthlab.results.intervals import LEAST_INPUTS, estimate
from lengthlab.results.scores import MissingResultError
from lengthlab.results.verdicts import Part, require
from lengthlab.studies.design import Design
from lengthlab.studies.evidence import Evidence, LengthRatio

LEAST_FINDINGS, MOST_FINDINGS = 3, 6
AnyEvidence = TypeVar("AnyEvidence", bound=Evidence[Any])


class Statement(NamedTuple):
    """A few plain words, and the sentences that give their numbers and intervals.

    One with no words only adds its ratios to the statements that `as_one` joins it with.
    """

    headline: str
    evidence: str
    ratios: Sequence[LengthRatio] = ()  # those that it rests on, which the cap may have shaped


class Finding(NamedTuple):
    """A statement as a reader gets it, with the cap or the loops named where they are a cause."""

    headline: str
    evidence: str


_TOO_FEW = Finding("Nothing can be concluded.", f"A finding needs {LEAST_INPUTS} test sentences.")


def state(
    study: AnyEvidence,
    findings: Iterable[Callable[[AnyEvidence], Statement]],
    spare: Iterable[Callable[[AnyEvidence], Statement]] = (),
) -> list[Finding]:
    """The first six findings that the study allows, and enough spare ones to make three."""
    if study.results.sentences(study.key) < LEAST_INPUTS:
        return [_TOO_FEW]
    chosen = possible(study, findings)[:MOST_FINDINGS]
    if len(chosen) < LEAST_FINDINGS:
        chosen = (chosen + possible(study, spare))[:LEAST_FINDINGS]
    return [naming_the_cap(study, statement) for statement in chosen] or [_TOO_FEW]


def possible(
    study: AnyEvidence, findings: Iterable[Callable[[AnyEvidence], Statement]]
) -> list[Statement]:
    """What each finding states, unless it is about something that the study lacks."""
    made = []
    for finding in findings:
        with suppress(MissingResultError):
            made.append(finding(study))
    return made


def as_one(statements: list[Statement]) -> Statement:
    """Several statements joined: their headlines, and then their evidence. One must have words."""
    worded = [statement for statement in statements if statement.headline]
    require(worded)
    return Statement(
        " ".join(statement.headline for statement in worded),
        " ".join(statement.evidence for statement in worded),
        [ratio for statement in statements for ratio in statement.ratios],
    )


def naming_the_cap(study: Evidence[Any], statement: Statement) -> Finding:
    """The statement, and what the outputs that were cut off did to its length ratios."""
    headline, evidence, ratios = statement
    effects = [effect for effect in map(study.cap_effect, ratios) if effect]
    if not effects:
        return Finding(headline, evidence)
    greatest = max(effects, key=lambda effect: effect.size)
    if len(effects) == len(ratios) and len({effect.headline() for effect in effects}) == 1:
        cause = greatest.headline()
    else:
        cause = greatest.headline("one of these lengths")
    return Finding(f"{headline} {cause}", f"{evidence} {greatest.evidence()}")


# Phrases. Their values are [seeds, 1 + resamples].


def shown(values: np.ndarray, form: str = ".1%", unit: str = "") -> str:
    """An estimate with its interval, such as `6.0% (5.1% to 6.9%)`."""
    part = Part("", values)
    require(np.isfinite(part.estimate))
    low, high = (_rounded(bound, form) for bound in part.interval)
    interval = f"{low} to {high}" if has_interval(values) else "too few sentences to judge"
    return f"{_rounded(part.estimate, form)}{unit} ({interval})"


def percent(values: np.ndarray, form: str = ".0%") -> str:
    """A share with no interval, for an answer. It must rest on enough sentences to have one."""
    require(has_interval(values))
    return _rounded(estimate(values), form)


def _rounded(value: float, form: str) -> str:
    """A number in that format, with up to three more digits if it would otherwise read as 0."""
    value = round(value, 9) + 0  # This is the noise of summing, and + 0 takes the sign off a zero.
    sign, _, precision = form.partition(".")  # "+.1f" gives "+" and "1f"
    decimals, kind = int(precision[:-1]), precision[-1]
    for more in range(4):
        text = f"{value:{sign}.{decimals + more}{kind}}"
        if not value or re.search("[1-9]", text):
            break
    return text


def has_interval(values: np.ndarray) -> bool:
    """Whether the values rest on enough sentences to be judged."""
    return not np.isnan(Part("", values).interval[0])


def side(values: np.ndarray) -> int:
    """1 or -1 if the interval and every seed lie on that side of 0, and otherwise 0.

    With too few sentences for an interval there is nothing to say, not even that it is unclear.
    """
    require(has_interval(values))
    return {"holds": 1, "fails": -1, "unclear": 0}[Part("", values).status]


def by_sign(values: np.ndarray, positive: str, negative: str, unclear: str) -> str:
    """The words for the side of 0 that the values are on."""
    if sign := side(values):
        return positive if sign > 0 else negative
    if side(values.mean(0, keepdims=True)):
        return f"{unclear} (the seeds disagree)"
    return unclear


def length_verdict(ratio: LengthRatio) -> str:
    """Whether a length is wrong, in words that follow "the output is"."""
    return by_sign(ratio.values - 1, "too long", "too short", "not clearly too short or too long")


def length_fault(ratio: LengthRatio) -> str:
    """How wrong a length is, such as `6.0% too short (5.1% to 6.9%)`."""
    if sign := side(ratio.values - 1):
        return shown(sign * (ratio.values - 1), unit=" too long" if sign > 0 else " too short")
    return shown(ratio.values, unit=" of the right length")


def lengthens(change: np.ndarray, what: str = "the output") -> str:
    """What a change in the length ratio does, in words that follow its cause."""
    return by_sign(
        change, f"lengthens {what}", f"shortens {what}", "makes no clear difference to length"
    )


def raises_quality(change: np.ndarray) -> str:
    """What a change in BLEU does, in words that follow its cause."""
    return by_sign(
        change, "raises quality", "lowers quality", "makes no clear difference to quality"
    )


def more_or_less(change: np.ndarray) -> str:
    """A change in repetition, in words that follow "repeats itself"."""
    return by_sign(change, "more", "less", "neither clearly more nor less")


def bleu_change(change: np.ndarray) -> str:
    """Words that follow "BLEU", such as `changes by -2.0 points (-2.9 to -1.1)`."""
    return f"changes by {shown(change, '+.1f', ' points')}"


def search_note(design: Design[Any], recipe: str) -> str:
    """Words that follow a recipe's name if it has a length penalty, which hides some faults."""
    penalty = design.recipes[recipe].length_penalty
    return f", whose beam search has a length penalty of {penalty:g}" if penalty else ""


def described_tests(design: Design[Any]) -> str:
    """A study's test sets, such as `1,000 test sentences of talks (German to English)`."""
    described = []
    for test in design.tests.values():
        languages = "" if test.corpus.settings.is_generated else f" ({language_pair(test)})"
        title = "a generated language" if test.title == "generated language" else test.title
        inputs = "inputs" if test.text.definition.has_whole_inputs else "test sentences"
        described.append(f"{sum(1 for _ in test.pairs()):,} {inputs} of {title}{languages}")
    return listed(described)


# Findings that any system allows.


def repetition(study: Evidence[Any], order: int = 1) -> Statement:
    """The share of n-grams that are repeats, beside that in the references."""
    repeated = 1 - study.score(f"unique_{order}")
    require(has_interval(repeated))
    what = study.unit if order == 1 else f"{order}-grams"
    evidence = f"At {study.beam}, {shown(repeated)} of an output's {what} are repeats"
    if not study.test.has_references:
        return Statement("Repetition has no references to be judged by.", f"{evidence}.")
    natural = 1 - study.score(f"unique_{order}", decoder="reference")
    return Statement(
        f"Beside the references, the output repeats itself {more_or_less(repeated - natural)}.",
        f"{evidence}, against {shown(natural)} in the references.",
    )


def endings(study: Evidence[Any]) -> Statement:
    """The shares of outputs that are empty, and that reach the cap."""
    empty, capped = study.score("empty"), study.score("capped")
    is_any = empty[:, 0].any() or capped[:, 0].any()
    return Statement(
        "Some outputs are empty or never end." if is_any else "No output is empty or endless.",
        f"At {study.beam}, {shown(empty)} are empty, and {shown(capped)} had to be cut off.",
    )


def mean_length(study: Evidence[Any]) -> Statement:
    """The mean length of an output."""
    length = study.score("length")
    return Statement(
        f"An output has about {estimate(length):.0f} {study.unit}.",
        f"At {study.beam}, the mean is {shown(length, '.1f')}.",
    )
