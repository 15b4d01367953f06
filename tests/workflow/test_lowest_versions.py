"""The oldest release of each dependency that pyproject.toml allows."""

import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from support.project import FRESH, REPOSITORY, Project, lengthlab_command


def lowest_versions():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    for requirement in map(Requirement, listed):
        [lowest] = (bound.version for bound in requirement.specifier if bound.operator == ">=")
        if requirement.name != "torch":  # Its usual build is a download of several gigabytes.
            yield f"{requirement.name}=={lowest}"


@pytest.mark.slow
def test_a_study_and_the_commands_run_on_the_lowest_versions_allowed(tmp_path):
    site = tmp_path / "site"
    install = ["pip", "install", "--quiet", "--no-compile", "--target", site, *lowest_versions()]
    subprocess.run([sys.executable, "-m", *install], check=True)
    env = {**os.environ, "PYTHONPATH": str(site)}
    project = Project.with_own_files(
        tmp_path / "project", samples=3, remedies={"m": {"kind": "mbr"}}
    )
    project.config["plots"] = {"dpi": 50}
    project.run(env=env)
    assert '"numpy": "2.2.0"' in (project.results / "provenance.json").read_text()

    text = "my data/test.target"
    for arguments, expected in [
        (["--help"], "translate"),
        (["status", "--configfile", "mine.yaml"], "Nothing is left to do"),
        (["analyze", "--lang", "eng", "--hyp", text, "--ref", text, "--csv", "-"], "100"),
    ]:
        command = lengthlab_command(*arguments, python=FRESH)
        done = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
        assert expected in done.stdout, done.stderr
