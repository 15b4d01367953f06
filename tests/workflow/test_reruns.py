"""What each kind of edit reruns, and the ways a stale number could get in."""

import os
import shutil
import subprocess

import pandas as pd
import pytest
import torch
import yaml
from support.project import FRESH, REPOSITORY, TINY, Project

from lengthlab.installed import init_project

COPIES = {"retire": 3, "tabulate": 1, "plot": 1, "report": 1}
FINAL = {"make_tables": 1, "draw_figures": 1, "write_report": 1, **COPIES}


def decodes(count, **more):
    return {"decode": count, "score": count, **FINAL, **more}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two models, each of its own recipe."""
    project = Project.with_own_files(tmp_path_factory.mktemp("first"), recipe=["tiny", "other"])
    project.config["recipes"]["other"] = {**TINY, "dropout": 0.2, "ff_dropout": 0.1}
    project.console = project.run("--verbose", python=FRESH)
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copied_to(tmp_path / "copy")


def test_the_first_run_shows_its_plan_and_says_once_that_it_has_no_gpu(finished):
    assert finished.console.count("no GPU found") == (not torch.cuda.is_available())
    assert (
        "Plan for results/mine: 2 models (2 to do), 2 decodes (2 to do); roughly"
        in finished.console
    )


def console_of(project, *arguments):
    project.save()
    return subprocess.run(project.command(*arguments), capture_output=True, text=True).stderr


def test_the_console_leaves_job_blocks_to_the_log_and_ends_with_the_answers(project):
    console = console_of(project, "--forcerun", "report")
    assert "Job stats" in console and "2 of 2 steps (100%) done" in console
    assert "rule report:" not in console and "Finished jobid" not in console
    assert "rule report:" in max(project.folder.glob(".snakemake/log/*")).read_text()
    answers = pd.read_csv(project.results / "tables/_run/answers.csv")["answer"]
    assert len(answers)
    for answer in answers:
        assert answer in " ".join(console.split())
    assert console.endswith(f"\nReport: {project.results / 'report.html'}\n")


def test_a_message_reaches_a_console_that_lacks_its_letters(tmp_path):
    project = Project.with_own_files(tmp_path)
    project.config["name"] = "Зала"
    console = project.run("-n", succeeds=False, env={**os.environ, "PYTHONIOENCODING": "latin-1"})
    assert r"'\u0417\u0430\u043b\u0430' cannot name a folder" in console


@pytest.mark.parametrize(
    ("arguments", "are_shown"), [([], True), (["-n"], False), (["--quiet", "all"], False)]
)
def test_with_nothing_to_do_the_findings_come_again(project, arguments, are_shown):
    assert ("Findings of study s" in console_of(project, *arguments)) == are_shown


def test_the_findings_of_other_settings_are_never_printed(project):
    project.config["studies"]["s"]["beams"] = [3]
    console = console_of(project, "--", "models")
    assert "(100%) done" in console and "Findings" not in console


def test_each_training_reports_its_loss_and_dev_score(finished):
    models = list(finished.results.glob("models/*"))
    assert len(models) == 2
    for model in models:
        last = pd.read_csv(model / "curve.csv").iloc[-1]
        scores = f"loss {last['train_loss']:.3f}, dev BLEU {last['dev_bleu']:.2f}"
        label = model.name.rpartition("_")[0]
        assert f"train {label}: Stopped by max_steps at update 20: {scores}" in finished.console


def test_the_scheduler_wakes_only_when_a_job_ends(finished):
    rounds = finished.console.count("Resources before job selection")
    assert 0 < rounds <= finished.console.count("Finished jobid") + 1


@pytest.mark.parametrize(
    ("edit", "jobs"),
    [
        ({"beams": [2, 3]}, decodes(2)),
        ({"samples": 5}, decodes(2)),
        ({"examples": [4]}, {**FINAL, "story": 2}),
        ({"seeds": [1, 2]}, decodes(2, train=2)),
        ({"percents": [20, 50]}, decodes(2, train=2, view=1, story=2)),
    ],
)
def test_a_larger_grid_runs_only_what_is_new(project, edit, jobs):
    project.config["studies"]["s"] |= edit
    assert project.planned() == jobs


def test_a_smaller_grid_leaves_the_tables_and_undoing_that_is_free(project):
    before = project.scores()
    project.config["studies"]["s"]["recipe"] = ["other"]
    assert project.planned() == FINAL
    assert set(project.tabulate(python=FRESH)["recipe"]) == {"other"}
    assert not (project.results / "report.html").exists()
    assert not (project.results / "figures").exists()
    project.config["studies"]["s"]["recipe"] = ["tiny", "other"]
    shutil.rmtree(project.folder / ".snakemake")
    assert project.planned() == COPIES
    assert project.tabulate(python=FRESH).equals(before)


def test_swapping_two_values_retrains_that_recipe_even_with_snakemakes_state_lost(project):
    project.config["recipes"]["other"] |= {"dropout": 0.1, "ff_dropout": 0.2}
    shutil.rmtree(project.folder / ".snakemake")
    assert project.planned() == decodes(1, train=1, story=1)


BELOW_THE_TEXT = {"learn_bpe": 1, "encode": 3, "gather": 1, "view": 1, "train": 2, "story": 2}


def test_other_merges_redo_the_corpus(project):
    project.config["corpora"]["talks"]["merges"] = 61
    assert project.planned() == decodes(2, **BELOW_THE_TEXT)


def move_an_older_file_into_place(path):
    """Of the same size, too."""
    older = path.with_name("older")
    older.write_text("".join(reversed(path.read_text().splitlines(keepends=True))))
    os.utime(older, (1, 1))
    older.replace(path)


def test_another_training_file_redoes_the_corpus(project):
    move_an_older_file_into_place(project.folder / "my data/train.target")
    text = {"read": 1, "clean": 1, "tokenise": 1, "learn_spacing": 1, "find_overlap": 1}
    assert project.planned() == decodes(2, **BELOW_THE_TEXT, **text)


def test_another_test_file_needs_no_training(project):
    move_an_older_file_into_place(project.folder / "my data/test.source")
    assert project.planned() == decodes(2, read=1, tokenise=1, encode=1, find_overlap=1, story=2)


def test_edits_that_change_no_result_run_nothing(project):
    config = project.config
    config["recipes"]["tiny"] |= {"layers": 1.0, "clip_norm": 1, "learning_rate": "1e-2"}
    config["resources"] = {"train": {"threads": 2, "mem_mb": 999}}
    config["corpora"]["talks"]["shards"] = 3
    (project.folder / "my data/dev.source").rename(project.folder / "moved")
    config["corpora"]["talks"]["dev"]["source"] = "moved"
    (project.folder / "my data/train.source").touch()
    (project.folder / "mine.yaml").write_text(
        "# A comment\n" + yaml.safe_dump(config, sort_keys=True)
    )
    assert project.planned(save=False) == {}


def test_a_touched_workflow_runs_nothing(project, tmp_path):
    for name in ("workflow", "profiles", "envs"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, copy_function=shutil.copyfile)
    shutil.copyfile(REPOSITORY / "Snakefile", tmp_path / "Snakefile")
    assert project.planned("-s", tmp_path / "Snakefile") == {}


def test_plot_settings_redo_the_figures_and_a_dry_run_leaves_no_trace(project):
    project.config["plots"] = {"dpi": 100}
    before = {path: path.stat().st_mtime_ns for path in project.results.rglob("*")}
    expected = {"draw_figures": 1, "write_report": 1, "retire": 2, "plot": 1, "report": 1}
    assert project.planned() == expected
    assert {path: path.stat().st_mtime_ns for path in project.results.rglob("*")} == before
    assert not any((project.folder / ".snakemake/lengthlab").iterdir())
    del project.config["plots"]
    assert project.planned() == {}


def test_a_published_folder_that_came_with_a_clone_is_made_again(project):
    published = project.folder / "results/published/mine"
    published.mkdir(parents=True)
    (published / "scores.csv").write_text("from another run")
    project.run("publish", python=FRESH)
    assert (published / "scores.csv").read_text() == (project.results / "scores.csv").read_text()
    assert project.planned() == {}
    for folder in (project.results, project.folder / ".snakemake"):
        shutil.rmtree(folder)
    assert project.planned("--", "publish")["train"] == 2


def test_a_failure_shows_its_cause_and_hides_the_outdated_numbers(project):
    (project.folder / "my data/test.target").write_text("one line\n")
    last_words = project.run(succeeds=False, python=FRESH).split("Error in rule read")[-1]
    assert (
        "lengthlab: read talks_test failed: unequal line counts: my data/test.source has 12 lines "
        "and my data/test.target has 1, not counting blank lines at the end "
        "(log: results/mine/logs/read/talks_test_"
    ) in last_words
    assert not (project.results / "scores.csv").exists()
    assert (project.results / "outdated/scores.csv").exists()


def test_the_users_own_hooks_and_rules_run_beside_ours(project):
    init_project(home := project.folder / "home")
    additions = """
onstart:
    print("my own start")

rule mine:
    input: rules.tabulate.output[0]
    output: "mine.csv"
    shell: "cp {input} {output}"
"""
    snakefile = home / "Snakefile"
    snakefile.write_text(snakefile.read_text() + additions)
    for recipes in (["tiny", "other"], ["other"], ["tiny", "other"]):
        project.config["studies"]["s"]["recipe"] = recipes
        assert "my own start" in project.run("-s", snakefile, "mine")
        assert set(pd.read_csv(project.folder / "mine.csv")["recipe"]) == set(recipes)


def test_a_bad_config_stops_before_any_job(project):
    project.config["studies"]["s"]["beam"] = [3]
    output = project.run(succeeds=False)
    assert "studies.s: unknown key 'beam' (did you mean 'beams'?)" in output
    assert "Traceback" not in output
    assert (project.results / "scores.csv").exists()


def test_a_key_given_twice_is_refused_with_both_lines(project):
    (project.folder / "mine.yaml").write_text("plots:\n  dpi: 100\n  palette: dark\n  dpi: 300\n")
    output = project.run("-n", succeeds=False, save=False)
    assert "mine.yaml, line 4: 'dpi' is already set on line 2" in output
