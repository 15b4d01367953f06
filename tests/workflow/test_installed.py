import compileall
import os
import subprocess
import sys
import zipfile

import pytest
from support.project import REPOSITORY, Project

from lengthlab import LengthlabError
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
    command = [
        sys.executable,
        "-m",
        "snakemake",
        "-n",
        "-q",
        "rules",
        "--configfile",
        *configs,
        "--config",
        "name=papers",
    ]
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        command, cwd=tmp_path / "project", env=env, capture_output=True, text=True, check=True
    )
    assert ["train", str(132 + 7 + 29)] in [
        line.split() for line in (done.stdout + done.stderr).splitlines()
    ]


@pytest.mark.slow
def test_the_wheel_runs_a_study_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, REPOSITORY],
        check=True,
    )
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert compileall.compile_dir(tmp_path / "site", quiet=1)  # as pip does
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    program = "import lengthlab.cli as cli; print(cli.__file__); cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "init", tmp_path / "new"],
        env=env,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert not list(tmp_path.glob("new/**/*.pyc"))
    project = Project.with_own_files(tmp_path / "new")
    project.run("-s", project.folder / "Snakefile", env=env)
    assert "figure-02-bleu" in (project.results / "report.html").read_text()
