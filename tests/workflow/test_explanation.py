"""`explain` through the workflow, in a truncation study and in a probe."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.project import Project

import lengthlab
from lengthlab.pipeline.config import load_config
from lengthlab.report.findings import findings_text
from lengthlab.studies import explanation

EXPLAINED = 10  # of the 12 test sentences


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    study = {"percents": [30, 100], "beams": [4], "samples": 10, "examples": [1, 12]}
    study |= {"explain": {"limit": EXPLAINED}, "exact": {"limit": 11}}
    project = Project.with_own_files(tmp_path_factory.mktemp("explained"), **study)
    # Whole words, so that the outputs' lengths in words are those in pieces.
    project.config["corpora"]["talks"] |= {"merges": 0, "tokeniser": "spaces"}
    probe = {"kind": "probe", "corpora": ["talks"], "recipe": "tiny", "joins": [2], "beams": [4]}
    project.config["studies"]["p"] = {**probe, "examples": [1], "explain": {"limit": EXPLAINED}}
    project.config["plots"] = {"dpi": 50}
    project.run()
    return project


@pytest.mark.slow
@pytest.mark.parametrize("study", ["s", "p"])
def test_both_ratios_follow_from_the_stored_outputs(project, study):
    run = lengthlab.load(project.results)
    outputs = run.outputs(study=study, view="full", join=1, sentence=range(EXPLAINED))
    samples, beam, best = (
        outputs[outputs["decoder"] == name] for name in ("sample", "beam-4", "by-length")
    )
    lengths = samples.loc[samples.index.repeat(samples["draws"])].groupby("sentence")["length"]
    beam = beam.set_index("sentence")
    costs = -beam["log_prob"] / (beam["length"] + ~beam["capped"])
    modes = best.sort_values("log_prob").groupby("sentence")["length"].last()
    for _, rows in best.groupby("sentence"):
        assert sorted(rows["length"]) == list(range(len(rows)))

    scores = run.scores.query("study == @study and decoder == 'by-length' and slice == 'all'")
    scores = scores[scores["view"].isin(["full", "prefix-100"])].set_index("metric")["value"]
    foretold = np.maximum(0, lengths.mean() - costs * lengths.var())
    assert scores["mode_ratio_spread"] == pytest.approx(foretold.sum() / lengths.mean().sum())
    assert scores["mode_ratio_found"] == pytest.approx(modes.sum() / lengths.mean().sum())
    assert scores["length"] == pytest.approx(modes.mean())


@pytest.mark.slow
def test_it_is_stated_tabulated_and_drawn(project):
    text = " ".join(findings_text(project.results).split())
    assert text.count("of the samples' length. ") == 3
    assert "The model for 30% of the source: the mode is" in text
    table = pd.read_csv(project.results / "tables/s/explanation.csv")
    assert table[["view", "n"]].values.tolist() == [["prefix-30", 10], ["prefix-100", 10]]
    assert table["by exact search"].notna().all()
    for study in ("s", "p"):
        drawn = {file.stem for file in (project.results / "figures" / study).glob("*.png")}
        assert {"explanation", "best-of-each-length-talks-tiny"} <= drawn


@pytest.mark.slow
def test_one_seeds_verdicts_are_shown_as_tentative(project):
    claims = lengthlab.load(project.results).claims
    assert claims["tentative"].tolist() == (claims["verdict"] != "not run").tolist()
    page = (project.results / "report.html").read_text()
    assert page.count(", tentative</span>") == claims["tentative"].sum() > 0


@pytest.mark.parametrize(
    ("foretold", "found", "headline", "evidence"),
    [
        (0.8, 0.75, "about as the spread", "lose 20% (20% to 20%), which leaves 5% (5% to 5%) as"),
        (0.8, 0.4, "and more so than", "which leaves 40% (40% to 40%) as this model's own"),
        (0.6, 0.9, "and less so than", "this one loses 30% (30% to 30%) less than that"),
        (0.3, 0.0, "too widely to tell", "is empty for 100.0% of them"),
        (0.9, 1.0, "not clearly shorter", "The account foretells 90%"),
    ],
)
def test_the_finding_splits_the_loss_only_where_the_account_can(
    foretold, found, headline, evidence
):
    scores = {"mode_ratio_spread": foretold, "mode_ratio_found": found, "empty": float(not found)}
    study = SimpleNamespace(
        score=lambda metric: np.full((1, 9), scores[metric]), sentences=lambda _: 50
    )
    stated = explanation._causes(study)
    assert headline in stated.headline
    assert evidence in stated.evidence


def study_of(**settings):
    study = {"kind": "probe", "corpora": ["generated"], "recipe": "without-tears", **settings}
    return load_config({"name": "x", "studies": {"s": study}}).studies["s"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"explain": {"limit": 200}}, (50, 200)),
        ({"explain": True, "sample_limit": 30}, (50, 30)),
        ({"explain": {"limit": 200}, "samples": 12}, (12, None)),
        ({"explain": {"limit": 200}, "kind": "truncation"}, (1_000, None)),
    ],
)
def test_it_brings_samples_only_to_a_study_that_has_none(settings, expected):
    sample = study_of(**settings).plain_decoders()["sample"]
    assert (sample.count, sample.limit) == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"samples": 0}, "samples is 0, and explain needs at least 10"),
        ({"remedies": {"by-length": {"kind": "beam"}}}, "explain adds 'by-length'"),
    ],
)
def test_what_it_cannot_work_with_is_refused(settings, cause):
    with pytest.raises(lengthlab.LengthlabError, match=cause):
        study_of(explain=True, **settings)
