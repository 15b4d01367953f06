import compileall
import os
import subprocess
import sys
import zipfile

import pytest
from support.project import REPOSITORY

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
    dry_run = ["-n", "-q", "rules", "--config", "name=papers", "--configfile", *configs]
    command = [sys.executable, "-m", "snakemake", *dry_run]
    env = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        command, cwd=tmp_path / "project", env=env, capture_output=True, text=True, check=True
    )
    assert ["train", str(132 + 7 + 29)] in [
        line.split() for line in (done.stdout + done.stderr).splitlines()
    ]


@pytest.mark.slow
def test_the_wheel_finishes_a_study_outside_the_checkout(project, tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, REPOSITORY]
    subprocess.run(build, check=True)
    [wheel] = tmp_path.glob("*.whl")
    site, source = tmp_path / "site", REPOSITORY / "src"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    needed = [path.relative_to(source) for path in (*source.rglob("*.py"), *source.rglob("*.html"))]
    assert needed and [path for path in needed if not (site / path).exists()] == []
    assert compileall.compile_dir(site / "lengthlab/files", quiet=1)  # as pip does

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
