"""Every claim that a study bears on, judged for each of its corpora and recipes."""

from typing import Any

import pandas as pd

from lengthlab.results.verdicts import Claim, judge
from lengthlab.studies.buckets import claims as varis_bojar
from lengthlab.studies.results import Results
from lengthlab.studies.truncation import claims as riley_chiang

CLAIMS_BY_KIND: dict[str, tuple[list[Claim], Any]] = {
    "truncation": (riley_chiang.CLAIMS, riley_chiang.Continuum),
    "editing": (varis_bojar.EDITING_CLAIMS, varis_bojar.Buckets),
    "buckets": (varis_bojar.BUCKET_CLAIMS, varis_bojar.Buckets),
}
_KEY = ["study", "corpus", "recipe", "claim"]
_PART = ["part", "effect", "low", "high", "required", "status"]


def judge_study(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The verdicts, and their parts."""
    claims, evidence_class = CLAIMS_BY_KIND[results.design.study.kind]
    verdicts, parts = [], []
    for setup in results.setups():
        for claim in claims:
            key = (results.design.name, setup.corpus, setup.recipe, claim.name)
            verdict, found = judge(claim, evidence_class(results, setup))
            verdicts.append((*key, verdict, len(results.design.study.seeds), claim.statement))
            parts += [
                (
                    *key,
                    part.description,
                    part.estimate,
                    *part.interval,
                    part.requirement,
                    part.status,
                )
                for part in found
            ]
    return (
        pd.DataFrame(verdicts, columns=[*_KEY, "verdict", "seeds", "statement"]),
        pd.DataFrame(parts, columns=[*_KEY, *_PART]),
    )
