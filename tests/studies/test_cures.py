"""C1 to C3 on made-up statistics, a little to each side of every margin."""

import numpy as np
import pytest
from support.planted import planted_results

from lengthlab.results.scores import where
from lengthlab.studies.claims import judge_study

BOTH = {"recipe": ["cured", "fairseq"], "plain": "fairseq", "seeds": [1, 2]}
STRINGS = [f"length-{span}" for span in ("0-10", "11-15", "16-20", "28-32", "56-60")]
BUCKETS = [f"target-{span}" for span in ("1-10", "11-20", "21-30")]


def verdict(results, cure):
    verdicts, _ = judge_study(results)
    [row] = where(verdicts, claim=cure).itertuples()  # The plain recipe gets none.
    assert row.recipe == "cured"
    return row.verdict


@pytest.mark.parametrize(
    ("weak", "accuracy", "slices", "expected"),
    [
        *((weak, 0.88, STRINGS, "contradicted") for weak in STRINGS if weak != "length-28-32"),
        ("length-56-60", 0.92, STRINGS, "supported"),
        ("length-56-60", 0.90, STRINGS, "inconclusive"),
        (None, None, STRINGS[:3], "not run"),
    ],
)
def test_c1(weak, accuracy, slices, expected):
    def world(key, tested):
        cured = accuracy if tested == weak else 0.95
        return {"accuracy": cured if key.recipe == "cured" else 0.1}

    study = {"kind": "editing", "corpora": "copy", **BOTH}
    assert verdict(planted_results(study, world, slices), "C1") == expected


@pytest.mark.parametrize(
    ("log_ratio", "quality", "expected"),
    [
        (0.18, 0.32, "supported"),
        (-0.18, 0.32, "supported"),
        (0.22, 0.32, "contradicted"),
        (-0.22, 0.32, "contradicted"),
        (-np.inf, 0.32, "contradicted"),  # It writes nothing on one slice.
        (0.18, 0.28, "contradicted"),
        (0.18, 0.30, "inconclusive"),
    ],
)
def test_c2(log_ratio, quality, expected, monkeypatch):
    def world(key, tested):
        # Too long on one slice and too short on another, which must not cancel.
        side = 1 if tested < key.view else -1
        if key.recipe == "fairseq":
            return {"ratio": 1.0 if tested == key.view else np.exp(0.4 * side)}
        if tested == key.view:  # Its own slice does not count.
            return {"ratio": 3.0, "quality": 0.1}
        if key.view != BUCKETS[1]:
            return {"quality": 0.4}
        return {"ratio": min(9, np.exp(log_ratio * side)), "quality": quality}

    monkeypatch.setattr("lengthlab.studies.claims.claims_of", lambda design: [])
    study = {"kind": "buckets", "experiments": "target", "edges": [10, 20, 30], **BOTH}
    results = planted_results(study, world, BUCKETS, noise=0.01)
    for statistics in results.statistics.values():
        statistics["length"] *= statistics["length"] > 10  # Noise about 0 is no length.
    assert verdict(results, "C2") == expected


def test_c2_needs_a_model_for_every_bucket(monkeypatch):
    monkeypatch.setattr("lengthlab.studies.claims.claims_of", lambda design: [])
    joins = {"experiments": "joined", "join_from": 10, "join_to": 30}
    study = {"kind": "buckets", "edges": [10, 20, 30], **joins, **BOTH}
    assert verdict(planted_results(study, lambda *_: {}, BUCKETS), "C2") == "not run"


@pytest.mark.parametrize("kind", ["truncation", "probe"])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "supported"),
        ({"ratio": 0.88}, "contradicted"),
        ({"ratio": 1.12}, "contradicted"),
        ({"empty": 15}, "contradicted"),
        ({"empty": 2}, "inconclusive"),
        ({"quality": 0.285}, "contradicted"),
        ({"unproven": 30}, "supported"),
        ({"unproven": 31}, "inconclusive"),
        ({"unproven": 31, "ratio": 0.5}, "inconclusive"),
        ({"limit": 299}, "inconclusive"),
    ],
)
def test_c3(kind, changes, expected, monkeypatch):
    given = {"ratio": 0.92, "quality": 0.295, "empty": 0, "unproven": 0, "limit": 300, **changes}

    def world(key, _):
        if key.recipe == "fairseq" or key.view == "prefix-10":
            return {"ratio": 0.5}
        return (
            {"ratio": given["ratio"]} if key.decoder == "exact" else {"quality": given["quality"]}
        )

    monkeypatch.setattr("lengthlab.studies.claims.claims_of", lambda design: [])
    grid = {"percents": [10, 100], "samples": 0} if kind == "truncation" else {}
    study = {"kind": kind, "beams": [4], "exact": {"limit": given["limit"]}, **grid, **BOTH}
    results = planted_results(study, world, sentences=400, noise=0.01)
    for key, statistics in results.statistics.items():
        if (key.recipe, key.decoder) == ("cured", "exact"):
            numbers = np.arange(given["limit"])
            statistics["empty"] = (numbers < given["empty"]).astype(float)
            statistics["proven"] = (numbers >= given["unproven"] * (key.seed == 2)).astype(float)
    assert verdict(results, "C3") == expected


def test_without_a_plain_recipe_no_cure_is_judged():
    study = {"kind": "editing", "corpora": "copy", "recipe": ["cured", "fairseq"]}
    verdicts, _ = judge_study(planted_results(study, lambda *_: {}, STRINGS))
    assert set(verdicts["claim"]) == {"V1"}
