"""Every claim that a study bears on, judged for each of its corpora and recipes."""

from typing import Any

import pandas as pd

from lengthlab.results.verdicts import PART_COLUMNS, Claim, judge
from lengthlab.studies.design import Design
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import Results

_KEY = ["study", "corpus", "recipe", "claim"]


def claims_of(design: Design[Any]) -> list[Claim]:
    """The claims that this kind of study bears on."""
    return part_of(design, "claims", "CLAIMS") or []


def judge_study(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The study's rows of claims.csv, and of claim-parts.csv."""
    design, evidence = results.design, part_of(results.design, "claims", "Evidence")
    verdicts, parts = [], []
    for setup in design.setups:
        for claim in claims_of(design):
            key = (design.name, setup.corpus, setup.recipe, claim.name)
            verdict, found = judge(claim, evidence(results, setup))
            seeds = len(design.study.seeds)
            verdicts.append((*key, verdict, seeds, claim.statement, design.test_set))
            parts += [(*key, *part.row(), design.test_set, part.unit) for part in found]
    return (
        pd.DataFrame(verdicts, columns=[*_KEY, "verdict", "seeds", "statement", "test_set"]),
        pd.DataFrame(parts, columns=[*_KEY, *PART_COLUMNS, "test_set", "unit"]),
    )
