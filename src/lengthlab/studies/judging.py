"""Every claim and cure that a study bears on, judged for each of its corpora and recipes."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lengthlab.results.scores import Key
from lengthlab.results.verdicts import PART_COLUMNS, Claim, judge
from lengthlab.studies.cures import CURES, Comparison
from lengthlab.studies.design import Design
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import Results

_KEY = ["study", "corpus", "recipe", "claim"]


def claims_of(design: Design[Any]) -> list[Claim]:
    """The papers' claims that this kind of study bears on."""
    return part_of(design, "claims", "CLAIMS") or []


def cures_of(design: Design[Any]) -> list[Claim]:
    """The cures that it bears on, if the study names a plain recipe to compare with."""
    return [CURES[name] for name in design.cures] if design.study.plain else []


def _with_evidence(results: Results, setup: Key) -> Iterator[tuple[Claim, Any]]:
    design = results.design
    for claim in claims_of(design):
        yield claim, part_of(design, "claims", "Evidence")(results, setup)
    for cure in cures_of(design) if setup.recipe != design.study.plain else ():
        yield cure, Comparison(results, setup)


def judge_study(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The study's rows of claims.csv, and of claim-parts.csv."""
    design = results.design
    verdicts, parts = [], []
    for setup in design.setups:
        for claim, evidence in _with_evidence(results, setup):
            key = (design.name, setup.corpus, setup.recipe, claim.name)
            verdict, found = judge(claim, evidence)
            seeds = len(design.study.seeds)
            verdicts.append((*key, verdict, seeds, claim.statement, design.test_set))
            parts += [(*key, *part.row(), design.test_set, part.unit) for part in found]
    return (
        pd.DataFrame(verdicts, columns=[*_KEY, "verdict", "seeds", "statement", "test_set"]),
        pd.DataFrame(parts, columns=[*_KEY, *PART_COLUMNS, "test_set", "unit"]),
    )
