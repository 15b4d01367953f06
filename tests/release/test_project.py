"""Today's code on a project that release 4907db4 made."""

import json
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from support.project import FRESH, REPOSITORY, jobs_in
from support.release import released_project

import lengthlab
from lengthlab.measures.capped import CAP_METRICS
from lengthlab.pipeline.plan import Plan
from lengthlab.studies.claims import judge_study
from lengthlab.studies.exhibits import study_tables
from lengthlab.studies.results import Results

BOUNDS = r"(.*[ _])?(low|high)|p"


@pytest.fixture
def project(tmp_path):
    return released_project(tmp_path)


def stored_bytes(project):
    stages = ("models", "decodes", "resume")
    paths = (path for stage in stages for path in (project.results / stage).rglob("*"))
    return {path: path.read_bytes() for path in paths if path.is_file()}


def tables(project):
    paths = [*project.results.glob("*.csv"), *project.results.glob("tables/*/*.csv")]
    return {path.relative_to(project.results): pd.read_csv(path) for path in paths}


def without_judgements(frame):
    """Intervals from few sentences are wider now, or absent."""
    return without_v1(frame).loc[:, ~frame.columns.str.fullmatch(f"{BOUNDS}|status|verdict")]


def without_v1(frame):
    """It now needs greedy search."""
    return frame[frame.get("claim", frame.iloc[:, 0]) != "V1"]


def without_joins(frame):
    """The release's joins lost text, so that one model is trained again."""
    is_joined = frame.astype(str).apply(lambda cells: cells.str.contains("joined-|V4")).any(axis=1)
    return frame[~is_joined].reset_index(drop=True)


def as_released(scores):
    """Without the metrics that are new."""
    return without_joins(scores[~scores["metric"].isin([*CAP_METRICS, "looping", "loop_start"])])


def test_it_plans_no_preparation_training_or_decoding_but_for_its_joins(project):
    printed = project.run("-n", python=FRESH)
    planned = jobs_in(printed)
    assert not set(planned) & {"read", "clean", "tokenise", "learn_bpe", "encode", "gather"}
    assert [planned[rule] for rule in ("view", "train", "decode")] == [1, 1, 1]
    assert "In the corpus tales: joins now keep most of their text" in printed
    # Only the one corpus with Moses' tokens has its spacing learned.
    assert planned["learn_spacing"] == 1


def test_it_plans_no_more_training_or_decoding_with_its_text_deleted(project):
    shutil.rmtree(project.results / "text")
    planned = project.planned()
    assert "read" in planned
    assert (planned["train"], planned["decode"]) == (1, 1)


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """The project after a whole run of today's code. `before` is what the release left in it."""
    project = released_project(tmp_path_factory.mktemp("upgraded"))
    project.before = SimpleNamespace(
        stored=stored_bytes(project),
        tables=tables(project),
        figures=list(project.results.glob("figures/*/*")),
        scores=lengthlab.load(project.results).scores,
    )
    project.jobs = jobs_in(project.run())
    return project


def caveat_numbers(caveats):
    """Each caveat as its study and its numbers, as its words may change."""
    numbers = map(tuple, caveats["caveat"].str.findall(r"\d+"))
    return Counter(zip(caveats["study"], numbers, strict=True))


@pytest.mark.slow
def test_a_run_touches_nothing_stored_and_draws_every_figure_again(upgraded):
    stored, figures = upgraded.before.stored, upgraded.before.figures
    assert stored and stored.items() <= stored_bytes(upgraded).items()
    assert figures and all(figure.exists() for figure in figures)


@pytest.mark.slow
def test_scoring_its_decodes_anew_gives_its_tables(upgraded):
    assert upgraded.jobs["score"] == 26  # all of them
    released, today = upgraded.before.tables, tables(upgraded)
    verdicts = (without_joins(table[Path("claims.csv")])["verdict"] for table in (released, today))
    changed = {now for before, now in zip(*verdicts, strict=True) if now != before}
    assert changed == {"inconclusive", "not run"}  # The rules have only become more careful.
    for name, frame in released.items():
        if name.name == "caveats.csv":  # There may be more, but none is lost.
            assert Counter() < caveat_numbers(frame) <= caveat_numbers(today[name])
        elif name.name != "signatures.csv":  # It names the installed version of sacreBLEU.
            # New columns may only follow the released ones.
            kept = today[name].iloc[:, : frame.shape[1]]
            comparable = as_released if name.name == "scores.csv" else without_joins
            alike = (comparable(without_judgements(table)) for table in (kept, frame))
            pd.testing.assert_frame_equal(*alike, rtol=1e-8, obj=str(name))


@pytest.mark.slow
def test_with_no_widening_its_intervals_and_p_values_are_the_releases(upgraded, monkeypatch):
    monkeypatch.chdir(upgraded.folder)
    monkeypatch.setattr("lengthlab.studies.results.widened", lambda values, inputs: values)
    studies = [Results(design) for design in Plan(upgraded.config).designs]
    today = {
        Path("tables", study.design.section, f"{table.name}.csv"): table.frame
        for study in studies
        for table in study_tables(study)
    }
    today[Path("tables/_run/claim-parts.csv")] = pd.concat(judge_study(s)[1] for s in studies)

    compared = set()
    for name, frame in upgraded.before.tables.items():
        if columns := list(frame.columns[frame.columns.str.fullmatch(BOUNDS)]):
            ours, theirs = (without_joins(without_v1(table)) for table in (today[name], frame))
            np.testing.assert_allclose(ours[columns].astype(float), theirs[columns], atol=1e-7)
            compared |= set(columns)
    assert {"low", "high", "p"} <= compared


def test_without_a_manifest_only_its_scores_open(project):
    released = lengthlab.load(project.results)
    assert set(released.scores["test_set"]) == {"test"}
    with pytest.raises(lengthlab.LengthlabError, match="run snakemake"):
        released.outputs()


@pytest.mark.slow
def test_it_gains_its_manifest_and_then_opens_whole(upgraded):
    released, run = upgraded.before.scores, lengthlab.load(upgraded.results)
    assert released["low"].isna().all() and run.scores["low"].notna().any()
    alike = (as_released(scores).drop(columns=["low", "high"]) for scores in (run.scores, released))
    pd.testing.assert_frame_equal(*alike, rtol=1e-8)

    system = ["study", "corpus", "view", "recipe", "seed", "decoder"]
    outputs = run.outputs()
    outputs["words"] = outputs["length"] * outputs["draws"]
    sums = outputs.groupby(system)[["words", "draws"]].sum()
    lengths = released.query("metric == 'length' and slice == 'all' and decoder != 'reference'")
    expected = lengths.set_index(system)["value"]
    assert len(expected) > 20
    means = sums["words"] / sums["draws"]
    assert means[expected.index].tolist() == pytest.approx(expected.tolist())

    # This corpus has no BPE, so an output's text gives its ids back.
    for recipe in ("tears", "truth", "unigram"):
        ended = run.outputs(study="truth", recipe=recipe, decoder="beam-4").query("not capped")
        assert len(ended)
        tokens = run.model(study="truth", recipe=recipe).score(ended["source"], ended["text"])
        totals = tokens.groupby("sentence")["log_prob"].sum()
        assert totals.tolist() == pytest.approx(ended["log_prob"].tolist(), abs=1e-3)


def test_each_of_its_models_translates_as_its_decode_did(project):
    project.assert_translate_as_decoded("tales_*", 11)


@pytest.mark.parametrize(
    "folder", sorted(REPOSITORY.glob("results/published/*")), ids=lambda folder: folder.name
)
def test_each_published_folder_loads(folder):
    run = lengthlab.load(folder)
    assert run.scores["value"].dtype == float
    studies = yaml.safe_load((folder / "config.yaml").read_text())["studies"]
    # A probe has no paper's claims, but one that names a plain recipe judges the cure.
    judged = {
        name for name, study in studies.items() if study["kind"] != "probe" or "plain" in study
    }
    assert set(run.claims["study"]) == set(run.scores["study"]) & judged


def test_the_published_folders_stay_under_20_megabytes():
    files = filter(Path.is_file, REPOSITORY.glob("results/published/**/*"))
    assert 0 < sum(file.stat().st_size for file in files) < 20e6


def test_its_checkpoint_resumes_to_the_model_that_the_release_makes_of_it(project):
    project.config["run"] = ["unfinished"]
    project.run("models")
    [log] = project.results.glob("logs/train/*.log")
    assert "Resumed at update" in log.read_text()
    [ours], theirs = (
        project.results.glob("models/*patient*"),
        project.folder / "resumed-by-the-release",
    )
    project.assert_weights_as_the_release_resumed(ours)
    curves = (pd.read_csv(folder / "curve.csv") for folder in (ours, theirs))
    pd.testing.assert_frame_equal(*(curve.drop(columns="dev_bleu") for curve in curves), rtol=1e-3)
    assert json.loads((ours / "model.json").read_text())["training"]["updates"] == 120


@pytest.mark.slow
def test_its_models_decode_as_they_did(project):
    def decodes():
        arrays = {}
        for path in project.results.glob("decodes/*/*/outputs.npz"):
            with np.load(path) as archive:
                arrays[path] = dict(archive)
        return arrays

    released = {path: columns for path, columns in decodes().items() if "joined" not in str(path)}
    for stage in ("decodes", "scores"):
        shutil.rmtree(project.results / stage)
    project.run("scores")
    today = decodes()
    assert len(today) - 1 == len(released) > 20
    for path, columns in released.items():
        assert today[path].keys() == columns.keys()
        for name, values in columns.items():
            np.testing.assert_allclose(today[path][name], values, atol=1e-3, err_msg=str(path))
