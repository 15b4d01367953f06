"""configs/ideas.yaml made tiny, on the user's own files: four plug-ins and two test sets."""

import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import sacrebleu
import yaml
from support import manual
from support.project import FRESH, REPOSITORY, TINY, Project, translate

import lengthlab
from lengthlab import LengthlabError
from lengthlab.corpus.generated import generated_pairs

pytestmark = pytest.mark.slow

OTHER = list(generated_pairs(9, seed=7))
IDLE_VIEW = "\n\n@lengthlab.view\ndef idle(source, target):\n    return source, target\n"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.with_own_files(tmp_path_factory.mktemp("ideas"))
    folder, config = project.folder, project.config
    shutil.copy(REPOSITORY / "configs/ideas.py", folder / "my ideas.py")
    training = (REPOSITORY / "configs/training_ideas.py").read_text()
    (folder / "training.py").write_text(training + IDLE_VIEW)
    (folder / "other.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in OTHER))
    corpus = config["corpora"]["talks"]
    corpus |= {
        "tokeniser": "spaces",
        "merges": 0,
        "tests": {"usual": corpus.pop("test"), "2017": {"tsv": "other.tsv"}},
    }
    example = yaml.safe_load((REPOSITORY / "configs/ideas.yaml").read_text())
    config["plugins"] = ["my ideas.py", "training.py"]
    config["recipes"] = {"plain": {**TINY, "max_steps": 40}, "focal": example["recipes"]["focal"]}
    probe = {**example["studies"]["check"], "corpora": "talks", "samples": 5}
    config["studies"] = {
        "check": {**probe, "recipe": "plain"},
        "loss": {"kind": "truncation", "corpora": "talks", "recipe": "focal", "percents": 100},
    }
    config["studies"]["loss"] |= {"beams": 4, "samples": 0}
    config["plots"] = {"dpi": 50}
    project.console = project.run("--no-hooks", "--", "all", "publish")
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copied_to(tmp_path / "copy")


@pytest.fixture(scope="module")
def run(finished, tmp_path_factory):
    """Moved away from its config, corpus and plug-ins."""
    return lengthlab.load(
        shutil.copytree(finished.results, tmp_path_factory.mktemp("far") / "away")
    )


def test_each_test_set_has_its_own_scores_claims_and_figures(finished, run):
    scores = run.scores.query("metric == 'chrf' and decoder == 'patient' and view == 'backwards'")
    assert scores.set_index("test_set")["n"].to_dict() == {"2017": 9, "usual": 12}
    outputs = run.outputs(decoder="patient", view="backwards", test_set=2017)
    assert list(zip(outputs["source"], outputs["reference"], strict=True)) == OTHER
    expected = sacrebleu.corpus_chrf(list(outputs["text"]), [list(outputs["reference"])]).score
    assert scores.query("test_set == '2017'")["value"].item() == pytest.approx(expected)
    assert run.claims.groupby("test_set").size().to_dict() == {"2017": 9, "usual": 9}
    assert len(list(finished.results.glob("models/*"))) == 3
    for name in ("2017", "usual"):
        drawn = {path.stem for path in finished.results.glob(f"figures/check/{name}/*.png")}
        assert drawn >= {"decoders", "measures"}


def test_the_plug_in_measure_equals_counting_in_the_loaded_samples(run):
    system = {"view": "full", "decoder": "sample", "test_set": "usual", "study": "check"}
    samples = run.outputs(**system)
    assert set(samples.groupby("sentence")["draws"].sum()) == {5}
    assert samples["length"].tolist() == [len(text.split()) for text in samples["text"]]
    is_short = samples["length"] < 0.8 * samples["reference"].str.split().str.len()
    scores = run.scores.set_index([*system, "metric"]).sort_index()["value"]
    share = (is_short * samples["draws"]).sum() / 60
    assert 0 < share < 1
    assert scores[(*system.values(), "cut_short")] == pytest.approx(share)


def test_the_loss_and_the_view_each_give_another_model(finished):
    weights = {path.read_bytes() for path in finished.results.glob("models/*/weights.safetensors")}
    assert len(weights) == 3


@pytest.mark.parametrize("view", ["full", "backwards"])
def test_a_loaded_model_scores_its_outputs_as_its_decoders_did(run, view):
    outputs = run.outputs(recipe="plain", view=view, decoder=["beam-4", "patient"], test_set="2017")
    model = run.model(recipe="plain", view=view, trust_code=view == "backwards")
    tokens = model.score(outputs["source"], outputs["text"]).groupby("sentence")
    last = tokens.last()
    assert last["log_prob"].equals(last["end_log_prob"])
    totals = tokens["log_prob"].sum() - outputs["capped"] * last["log_prob"]
    assert totals.tolist() == pytest.approx(outputs["log_prob"].tolist(), abs=1e-3)


def test_a_model_with_a_plug_in_view_translates_alone_once_it_is_trusted(run, tmp_path):
    [stored] = run.folder.glob("models/*backwards*")
    model = shutil.copytree(stored, tmp_path / "model")
    sources = "\n".join(source for source, _ in OTHER)
    assert "pass --trust-code" in translate(model, sources).stderr
    expected = run.outputs(view="backwards", decoder="beam-4", test_set="2017")["text"]
    trusted = translate(model, sources, "--trust-code", python=FRESH)
    assert trusted.stdout.splitlines() == list(expected)


def test_full_and_prefix_100_are_one_view_to_filters_and_two_in_the_scores(run):
    assert set(run.scores["view"]) == {"full", "prefix-100", "backwards"}
    for name in ("full", "prefix-100"):
        assert set(run.outputs(view=name, decoder="beam-4")["view"]) == {"full", "prefix-100"}


def test_streaming_and_choosing_sentences_give_the_same_rows(run):
    whole = run.outputs(decoder="sample", test_set="usual", view="backwards")
    streamed = pd.concat(run.iter_outputs(decoder="sample", test_set="usual", view="backwards"))
    assert streamed.sort_values("sentence", kind="stable", ignore_index=True).equals(whole)
    some = run.outputs(decoder="sample", test_set="usual", view="backwards", sentence=[0, 7])
    assert set(some["sentence"]) == {0, 7}
    assert some.equals(whole.query("sentence in (0, 7)").reset_index(drop=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.outputs(decodr="sample"), "did you mean 'decoder'"),
        (lambda run: run.outputs(decoder=["sample", "beam-5"]), "unknown decoder 'beam-5'"),
        (lambda run: run.outputs(recipe="focal", decoder="sample"), "those have: beam-4"),
        (lambda run: run.outputs(sentence=[0, 12]), "sentence 12; allowed: 0 to 11"),
        (lambda run: run.outputs(slice="long"), "allowed: all"),
        (lambda run: run.model(recipe="plain"), r"2 models .* view \(full, backwards\)"),
        (lambda run: run.model(view="backwards"), "trust_code=True"),
        (lambda run: run.model(recipe="focal").score(["a", "b"], ["c"]), "2 sources for 1"),
    ],
)
def test_a_mistaken_request_says_what_there_is(run, call, message):
    with pytest.raises(LengthlabError, match=message):
        call(run)


def test_the_published_folder_has_scores_claims_and_the_plug_ins(finished, run):
    published = lengthlab.load(finished.folder / "results/published/mine")
    assert published.scores.equals(run.scores)
    assert published.claims.equals(run.claims)
    with pytest.raises(LengthlabError, match="published folder"):
        published.outputs()
    assert "def focal" in (published.folder / "plugins/training.py").read_text()
    used = json.loads((published.folder / "provenance.json").read_text())["plugins"]
    assert {plugin["name"] for plugin in used} == {
        "cut_short",
        "patient_greedy",
        "backwards",
        "focal",
    }


def test_the_manuals_script_plots_the_samples_lengths_without_torch(run, tmp_path):
    script, _ = manual.on_page("docs/python.md", "python")
    assert len(script.strip().splitlines()) <= 10
    shutil.copytree(run.folder, tmp_path / "results/ideas")
    (tmp_path / "torch.py").write_text("raise ImportError('reading outputs must not need torch')")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "lengths.png").stat().st_size > 5_000


def test_the_manuals_script_scores_a_reference(run, capsys):
    _, script = manual.on_page("docs/python.md", "python")
    exec(script, {"run": run, "samples": run.outputs(recipe="plain", decoder="sample")})
    assert "end_log_prob" in capsys.readouterr().out


def edit(project, old, new):
    path = project.folder / "my ideas.py"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_edited_measure_trains_nothing_and_its_error_names_the_line(project):
    edit(project, "< share * len(reference_words)", "< share / 0")
    # The decoder in the same file runs again too.
    assert project.planned("--", "scores") == {"decode": 4, "score": 12, "retire": 3, "scores": 1}
    output = project.run(succeeds=False)
    assert re.search(r"failed: my ideas\.py, line 9: ZeroDivisionError.*\n$", output)


def test_a_view_that_changes_nothing_and_a_measure_that_returns_nothing_are_warned_of(project):
    probe = {"kind": "probe", "corpora": "talks", "recipe": "plain", "beams": 4}
    project.config["studies"] = {"s": {**probe, "views": ["full", "idle"], "measures": "cut_short"}}
    edit(project, "return len(output_words)", "len(output_words)")
    warning = "The view idle of talks changes no training pair"
    before_training, _ = project.run().split("rule train:")
    assert warning in before_training
    page = (project.results / "report.html").read_text()
    assert warning in page
    assert "The metric cut_short has no value" in page
    assert set(project.scores()["view"]) == {"full", "idle"}
