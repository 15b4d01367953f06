"""Made-up scores in which each claim is true (sign 1), reversed (-1), or has no effect (0)."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from lengthlab.pipeline.plan import Plan
from lengthlab.results.scores import MissingResultError
from lengthlab.results.verdicts import Part, judge
from lengthlab.studies.buckets import findings as buckets
from lengthlab.studies.editing import findings as editing
from lengthlab.studies.truncation import findings as truncation


def planted(study, value):
    """Results whose scores are `value(key, metric, slice)`, with a little noise in resamples."""
    base = {"corpora": ["generated"], "recipe": "without-tears", "seeds": [1, 2]}
    [design] = Plan({"name": "x", "studies": {"s": {**base, **study}}}).designs
    generator = np.random.default_rng(0)

    def resampled(key, metric, slice_name="all", limit=None):
        if key not in design.systems and key.decoder != "reference" and "routed" not in key.view:
            raise MissingResultError
        return value(key, metric, slice_name) + generator.normal(0, 1e-3, (2, 201))

    names = [f"{side}-{low}-{low + 9}" for side in ("source", "target") for low in range(1, 80, 10)]
    slices = {"generated": {name: np.ones(1, bool) for name in names}}
    results = SimpleNamespace(
        design=design, resampled=resampled, statistics=design.systems, slices=slices
    )
    return results, design.setups[0]


def truncation_world(sign):
    def value(key, metric, _):
        openness = 1 - int(key.view.removeprefix("prefix-")) / 100
        smoothed = sign * key.label_smoothing
        if key.decoder == "reference":
            return 0.9
        if key.decoder == "sample":
            return {
                "entropy": 20 + sign * 10 * openness + smoothed,
                "distinct": 50 + sign * 10 * openness,
                "mass": 0.5 - sign * 0.3 * openness - smoothed,
                "length_ratio": 1 + smoothed + 0.2 * (sign < 0),
                "unique_1": 0.9 + smoothed * (sign < 0),
            }[metric]
        width = int(key.decoder.removeprefix("beam-"))
        if metric == "length_ratio":
            return 1 + sign * (0.2 * openness - 0.01 * (width - 1) * (1 + openness))
        return 0.9 - sign * openness * 0.3 / width

    return value


@pytest.mark.parametrize("claim", truncation.CLAIMS, ids=lambda claim: claim.name)
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_riley_chiang(claim, sign):
    study = {"kind": "truncation", "label_smoothing": [0, 0.1], "percents": [0, 10, 50, 100]}
    verdict, _ = judge(
        claim, truncation.TruncationEvidence(*planted(study, truncation_world(sign)))
    )
    # These two claim that there is no effect.
    without_effect = "supported" if claim.name in ("R7", "R9") else "inconclusive"
    assert verdict == {1: "supported", -1: "contradicted", 0: without_effect}[sign]


def upper_edge(name):
    return int(re.findall(r"\d+", name)[-1])


def bucket_world(sign):
    def value(key, metric, slice_name):
        if metric == "accuracy":
            return 80 + sign * 15 if slice_name == "length-11-15" else 60 - sign * 30
        tested = upper_edge(slice_name)
        if key.view == "full":
            return 20 if metric == "bleu" else tested
        if not key.view[-1].isdigit():
            return 20.5 - sign
        trained = upper_edge(key.view)
        if metric == "length":
            pull = 0.5 + sign * (0.3 if key.view.startswith("target") else -0.3)
            return pull * trained + (1 - pull) * tested
        if key.view.startswith("joined"):
            return 18 + sign * (int(key.view.split("-")[2]) - 20) / 10
        return 20 - sign * abs(tested - trained) * (0.2 if tested > trained else 0.1)

    return value


@pytest.mark.parametrize("claim", editing.CLAIMS + buckets.CLAIMS, ids=lambda claim: claim.name)
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_varis_bojar(claim, sign):
    study = {"kind": "buckets", "beams": [1, 4]}
    evidence = buckets.BucketEvidence(*planted(study, bucket_world(sign)))
    evidence.mean_target_lengths = lambda bucket: (upper_edge(bucket), upper_edge(bucket))
    assert (
        judge(claim, evidence)[0] == {1: "supported", -1: "contradicted", 0: "inconclusive"}[sign]
    )


def test_a_claim_whose_systems_are_missing_is_not_run():
    study = {"kind": "truncation", "percents": [10, 100], "beams": [4], "samples": 0}
    evidence = truncation.TruncationEvidence(*planted(study, truncation_world(1)))
    ran = [claim.name for claim in truncation.CLAIMS if judge(claim, evidence)[0] != "not run"]
    assert ran == ["R2", "R5"]


def test_every_seed_must_agree():
    assert Part("", np.array([[3.0] * 50, [1.0] * 50])).status == "holds"
    assert Part("", np.array([[3.0] * 50, [-1.0] * 50])).status == "unclear"
    assert Part("", np.array([[3.0] * 50, [-3.0] * 50]), within=1).status == "unclear"
