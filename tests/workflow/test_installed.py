import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support.project import REPOSITORY

from lengthlab import LengthlabError
from lengthlab.gpu_check.steps import CHECKS
from lengthlab.installed import init_project


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(LengthlabError, match=r"already holds config\.yaml"):
        init_project(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_both_papers_plan_together_without_torch_or_any_data(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('the DAG must not need torch')")
    init_project(tmp_path / "project")
    papers = ("riley-chiang", "string-editing", "varis-bojar")
    configs = [f"configs/{name}.yaml" for name in papers]
    dry_run = ["-n", "-q", "rules", "--config", "name=papers", "--configfile", *configs]
    command = [sys.executable, "-m", "snakemake", *dry_run]
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        command, cwd=tmp_path / "project", env=env, capture_output=True, text=True, check=True
    )
    assert ["train", str(132 + 7 + 29)] in [
        line.split() for line in (done.stdout + done.stderr).splitlines()
    ]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the built wheel installed in it."""
    folder = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, REPOSITORY], check=True)
    [wheel] = folder.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", folder / "site", wheel], check=True)
    return folder / "site"


@pytest.mark.slow
def test_the_wheel_rehearses_the_gpu_check_outside_the_checkout(site, tmp_path):
    env = {**os.environ, "PYTHONPATH": os.path.relpath(site, tmp_path)}
    command = [site / "bin/lengthlab", "gpu-check", "--rehearse", "--tests"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    [file] = tmp_path.iterdir()
    record = json.loads(file.read_text())

    # The steps ran the wheel's code, and not the checkout's.
    assert record["steps"]["tests"]["reason"] == "only a checkout has the tests"
    assert record["commit"] is None
    skipped = ["tests"] if find_spec("ctranslate2") else ["tests", "ctranslate2-speed"]
    steps = record["steps"]
    assert [name for name in steps if steps[name]["outcome"] != "passed"] == skipped
    assert [step.name for step in CHECKS if not steps[step.name]["checks"]] == []
    assert {row["task"] for row in record["speed"]} == {"train", "beam-4", "sample"}
    assert {row["target_met"] for row in record["speed"]} == {None}
    assert (record["card"], record["data"]) == ("none: a rehearsal", "generated")
    assert str(site.parent.parent) not in file.read_text()


@pytest.mark.slow
def test_the_wheel_finishes_a_study_outside_the_checkout(project, site):
    source = REPOSITORY / "src"
    needed = [path.relative_to(source) for path in (*source.rglob("*.py"), *source.rglob("*.html"))]
    assert needed and [path for path in needed if not (site / path).exists()] == []
    assert list((site / "lengthlab/files").rglob("*.pyc"))  # pip compiles the example plug-in.

    env = {**os.environ, "PYTHONPATH": str(site)}

    def python(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    program = "import lengthlab.cli as cli; print(cli.__file__); cli.main()"
    assert python("-c", program, "init", ".").startswith(str(site))
    assert not list(project.folder.rglob("*.pyc"))
    snakemake = ["-m", "snakemake", "--cores", "2", "--configfile", "mine.yaml"]
    console = python(*snakemake)
    assert "(100%) done" in console and "rule report:" not in console
    assert "figure-02-bleu" in (project.results / "report.html").read_text()

    # The findings come last even if the profile does not ask for the logger plug-in.
    (project.folder / "profiles/default/config.yaml").write_text("rerun-triggers: [mtime]")
    older_console = python(*snakemake, "--forcerun", "report")
    assert "rule report:" in older_console
    for text in (console, older_console):
        assert text.endswith(f"\nReport: {project.results / 'report.html'}\n")
