"""What a run says that it lacks, before any job starts."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from support.project import Project
from support.server import serving

from lengthlab.pipeline.missing import lacks
from lengthlab.pipeline.run import RUN_VARIABLE, Run
from lengthlab.stages.download import Download
from lengthlab.stages.fetch import WarmStart


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(RUN_VARIABLE, "")
    return Project.with_own_files(tmp_path)


@pytest.fixture
def requests_for_locked_text(project):
    """The training text is behind a login. Yields the requests that its server gets."""
    requests = []
    with serving(lambda request: requests.append(request.path) or (401, b"")) as address:
        remote = {"url": f"{address}/train.tsv", "login": "SOME", "plain_http": True}
        project.config["corpora"]["talks"]["train"] = {"tsv": remote}
        yield requests


def planned(project):
    return Run.new(project.config, gpus=None, is_dry=True)


def said(project, **options):
    run = planned(project)
    outputs = {artifact.path for artifact in run.plan.artifacts.values()}
    return "\n".join(map(str, lacks(run, outputs, **options)))


def probe(project, recipe):
    project.config["recipes"] = {"other": recipe}
    project.config["studies"] = {"s": {"kind": "probe", "corpora": ["talks"], "recipe": "other"}}


def test_a_dry_run_names_a_login_and_only_a_run_that_needs_it_stops(
    project, requests_for_locked_text
):
    fault = "train.tsv needs a login: set SOME_USER and SOME_PASSWORD"
    printed = project.run("-n", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert any(line.startswith("Missing: ") and fault in line for line in printed.splitlines())
    assert not re.search(r"\| +(torch|transformers)$", printed, re.MULTILINE)
    assert not (project.folder / "results").exists()

    printed = project.run("--quiet", "all", succeeds=False)
    assert re.search(f"lengthlab: starting the run failed: .*{fault}", printed)
    assert not list(project.folder.glob("results/*/logs"))
    assert not requests_for_locked_text

    dev = planned(project).plan.corpora["talks"].text["dev"]
    assert fault not in project.run(dev.path)
    assert dev.is_finished


@pytest.mark.usefixtures("requests_for_locked_text")
def test_a_login_is_not_missed_if_it_is_set_or_the_file_is_here(project, monkeypatch):
    assert said(project).startswith("Missing: ")
    with monkeypatch.context() as patch:
        patch.setenv("SOME_USER", "someone")
        patch.setenv("SOME_PASSWORD", "opensesame")
        assert said(project) == "To download, on this host: train.tsv."

    artifacts = planned(project).plan.artifacts.values()
    [download] = (artifact for artifact in artifacts if isinstance(artifact, Download))
    download.folder.mkdir(parents=True)
    Path(download.path).touch()
    assert said(project) == ""

    Path("my data/train.tsv").write_bytes(b"a\tb\n")
    checksum = hashlib.sha256(b"a\tb\n").hexdigest()
    project.config["corpora"]["talks"]["train"]["tsv"]["checksum"] = f"sha256:{checksum}"
    assert said(project).startswith("Missing: ")
    project.config["mirror"] = "my data"
    assert said(project) == ""


def test_a_test_set_that_sacrebleu_lacks(project):
    project.config["corpora"]["talks"]["test"] = {"sacrebleu": ["wmt99"]}
    assert said(project).startswith("Missing: sacreBLEU has no test set 'wmt99' for de-en")


def test_a_hub_model_is_missing_only_offline_and_with_no_copy(project, monkeypatch, tmp_path):
    probe(project, {"pretrained": "lab/model"})
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert said(project).startswith("To fetch from the hub, on this host: lab/model.")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert said(project).startswith("Missing: lab/model: the hub cannot be reached")

    cached, commit = tmp_path / "hub/models--lab--model", "a" * 40
    for name, text in {"refs/main": commit, f"snapshots/{commit}/config.json": "{}"}.items():
        (cached / name).parent.mkdir(parents=True)
        (cached / name).write_text(text)
    assert said(project) == ""
    project.config["recipes"]["other"]["revision"] = "b" * 40
    assert said(project).startswith("Missing: lab/model")


def test_the_extra_is_missed_only_where_jobs_use_this_python(project, monkeypatch):
    probe(project, {"pretrained": "lab/model"})
    monkeypatch.setattr("lengthlab.models.pretrained.files.find_spec", lambda _: None)
    assert said(project).startswith("Missing: a pretrained model needs the extra")
    assert said(project, in_this_python=False) == ""


def test_a_model_to_start_from_is_not_needed_once_there_is_a_checkpoint(project, monkeypatch):
    project.config["recipes"]["tiny"]["start_from"] = "lost"
    monkeypatch.setattr(WarmStart, "digest", lambda _: "as it was pinned")
    assert said(project) == "Missing: the recipe tiny starts from lost, which is gone"
    [model] = planned(project).plan.models
    model.resume_folder.mkdir(parents=True)
    model.checkpoint.touch()
    assert said(project) == ""


def test_a_server_may_want_a_key(project, monkeypatch):
    probe(project, {"served": "model", "url": "https://127.0.0.1:1/v1"})
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert said(project).startswith("warning: OPENAI_API_KEY is not set")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert said(project) == ""


def test_a_small_disk_is_a_warning_about_the_work_that_is_left(project, monkeypatch):
    project.config["recipes"]["tiny"] |= {"dim": 512, "ff_dim": 2_048, "layers": 6}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e9, free=5e7))
    run = planned(project)
    [model], [decode] = run.plan.models, run.plan.decodes
    [lack] = lacks(run, {model.path, decode.path})
    assert not lack.is_fatal
    assert "has 50 MB free" in lack.text
    assert not lacks(run, {decode.path})
