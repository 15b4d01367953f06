"""Judging a study's claims, and the cures C1 to C3, which all kinds of study share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from lengthlab.lazy import pd
from lengthlab.results.scores import MissingResultError
from lengthlab.results.verdicts import PART_COLUMNS, Claim, Condition, Part, judge, require
from lengthlab.studies.design import Design
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import Results

_SEARCH, _BLEU = "beam-4", "BLEU points"
_LEAST_RATIO = 1e-6  # so that a model that writes nothing has a finite error, and an interval
LEAST_PROVEN = 0.9  # Under this share, exact search's length is not taken for the mode's.


class CureEvidence(Evidence[Design[Any]]):
    """One corpus and recipe of a study, beside its plain recipe."""

    def both(self, view: str, metric: str, slice_name: str = "all") -> list[np.ndarray]:
        """This recipe's score and then the plain one's, each [seeds, 1 + resamples]."""
        # The plain recipe is judged at its own least smoothing, which may be another.
        plain = next(setup for setup in self.design.setups if setup.recipe == self.settings.plain)
        cured = self.key._replace(view=view)
        uncured = cured._replace(recipe=plain.recipe, label_smoothing=plain.label_smoothing)
        return [self.results.resampled(key, metric, slice_name) for key in (cured, uncured)]


def _c1(study: CureEvidence) -> Iterator[Part]:
    for lengths in ("0-10", "11-15", "16-20", "56-60"):
        accuracy = study.score("accuracy", f"length-{lengths}")
        yield Part(f"accuracy on lengths {lengths}", accuracy, "% of strings", above=90)


def _c2(study: CureEvidence) -> Iterator[Part]:
    # A bucket's view and its test slice have the same name.
    slices = study.results.slices[study.key.corpus]
    buckets = [name for name in slices if re.fullmatch(r"target-\d+-\d+", name)]
    for trained in buckets:
        model = study.key._replace(view=trained)
        require(model in study.design.systems)
        if model not in study.results.statistics:  # A gap.
            continue
        others = [name for name in buckets if name != trained and slices[name].any()]
        require(others)
        # Both are [other slices, 2 recipes, seeds, 1 + resamples].
        ratios, bleu = (
            np.array([study.both(trained, metric, tested) for tested in others])
            for metric in ("length_ratio", "bleu")
        )
        error, plain_error = np.abs(np.log(np.maximum(ratios, _LEAST_RATIO))).mean(0)
        cured_bleu, plain_bleu = bleu.mean(0)
        where = f"{trained} model on the other slices"
        what = f"{where}: half the plain model's length error minus its own"
        yield Part(what, plain_error / 2 - error, "absolute log of the length ratio")
        yield Part(f"{where}: its BLEU minus the plain model's", cured_bleu - plain_bleu, _BLEU)


def _c3(study: CureEvidence) -> Iterator[Part]:
    view = study.design.unchanged_view
    ratio, empty, proven = (
        study.score(metric, view=view, decoder="exact")
        for metric in ("length_ratio", "empty", "proven")
    )
    exact = study.key._replace(view=view, decoder="exact")
    searched = np.full_like(ratio, study.results.sentences(exact))
    bleu, plain_bleu = study.both(view, "bleu")
    yield Part(
        "the mode's length ratio minus 1", ratio - 1, "share of the references' length", within=0.1
    )
    yield Part("the share of empty modes", empty, "share of sentences", within=0.01)
    yield Part("BLEU at k = 4 minus the plain model's", bleu - plain_bleu, _BLEU, above=-1)
    yield Condition("the number of sentences searched", searched, "sentences", above=300)
    yield Condition("the share of modes proven", proven, "share of sentences", above=LEAST_PROVEN)


CURES = {
    "C1": Claim("C1", "String editing works at unseen lengths", "", "accuracy-by-length", _c1),
    "C2": Claim("C2", "A bucket's model follows the input's length", "", "figure-1", _c2),
    "C3": Claim("C3", "The mode is a good translation", "", "", _c3),
}


_KEY = ["study", "corpus", "recipe", "claim"]
_VERDICT = ["verdict", "seeds", "statement", "test_set", "tentative", "note"]


def claims_of(design: Design[Any]) -> list[Claim]:
    """The papers' claims that this kind of study bears on."""
    return part_of(design, "findings", "CLAIMS") or []


def cures_of(design: Design[Any]) -> list[Claim]:
    """The cures that this kind of study bears on, if it names a plain recipe to compare with."""
    return [CURES[name] for name in design.cures] if design.study.plain else []


def judge_study(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The study's rows of claims.csv, and of claim-parts.csv."""
    design = results.design
    evidence_class = part_of(design, "findings", "EVIDENCE") or Evidence
    verdicts, rows, seeds = [], [], len(design.study.seeds)
    for setup in design.setups:
        searched = setup._replace(decoder=_SEARCH)
        evidence: Evidence[Any] = evidence_class(results, searched)
        tests = [(claim, evidence) for claim in claims_of(design)]
        if setup.recipe != design.study.plain:
            tests += [(cure, CureEvidence(results, searched)) for cure in cures_of(design)]
        for claim, evidence in tests:
            key = (design.name, setup.corpus, setup.recipe, claim.name)
            verdict, parts = judge(claim, evidence)
            beside = _beside_verdict(claim, evidence) if parts else (False, "")
            verdicts.append((*key, verdict, seeds, claim.statement, design.test_set, *beside))
            rows += [(*key, *part.row(), design.test_set, part.unit) for part in parts]
    return (
        pd.DataFrame(verdicts, columns=[*_KEY, *_VERDICT]),
        pd.DataFrame(rows, columns=[*_KEY, *PART_COLUMNS, "test_set", "unit"]),
    )


def _beside_verdict(claim: Claim, evidence: Evidence[Any]) -> tuple[bool, str]:
    """Whether the verdict is tentative, from one seed's training; and the claim's note."""
    study, recipes = evidence.settings, evidence.design.recipes
    compared = [evidence.key.recipe]
    if study.plain and claim.name in CURES:
        compared.append(study.plain)
    is_tentative = len(study.seeds) == 1 and any(recipes[name].trains for name in compared)
    with suppress(MissingResultError):
        if claim.note:
            return is_tentative, claim.note(evidence)
    return is_tentative, ""
