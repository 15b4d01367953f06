"""How `lengthlab gpu-check` runs its steps and keeps its record. test_installed.py rehearses it."""

import json
import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.project import REPOSITORY

from lengthlab import LengthlabError
from lengthlab.commands.gpu_check import run_steps
from lengthlab.gpu_check import workflow
from lengthlab.gpu_check.record import anonymous, require_replaceable, summary
from lengthlab.gpu_check.steps import Setup, Step
from lengthlab.pipeline.plan import Plan
from lengthlab.storage import read_json, write_json

REHEARSAL = Setup("cpu", is_rehearsal=True)
COMMAND = [str(Path(sys.executable).with_name("lengthlab")), "gpu-check"]


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests"))
    return tmp_path / "record.json"


def planted(name, seconds=300, is_optional=False):
    return Step(name, f"support.planted_steps:{name}", seconds, is_optional)


def outcomes(record):
    return {name: (step["outcome"], step["reason"]) for name, step in record["steps"].items()}


def test_a_step_that_goes_wrong_stops_no_other(out):
    steps = list(map(planted, ["disagrees", "raises", "dies", "quits", "passes"]))
    record = run_steps(steps, REHEARSAL, out, math.inf)
    assert outcomes(record) == {
        "disagrees": ("failed", "close"),
        "raises": ("failed", "RuntimeError: CUDA error in <path>"),
        "dies": ("failed", "its process died (Killed)"),
        "quits": ("failed", "its process died (exit status 0)"),
        "passes": ("passed", None),
    }
    assert record["steps"]["dies"]["checks"] == [{"check": "fine", "passed": True}]
    assert record["steps"]["disagrees"]["checks"][0]["error"] == "NaN"
    assert read_json(out) == record and not record["passed"]
    assert summary(record).endswith("1 of 5 steps passed. Failed: disagrees, raises, dies, quits.")


def test_a_missing_or_crashing_peer_and_a_missed_target_are_no_failure(out):
    steps = [planted("lacks_a_peer"), planted("dies", is_optional=True), planted("passes")]
    record = run_steps(steps, REHEARSAL, out, math.inf)
    assert record["passed"]
    assert [outcome for outcome, _ in outcomes(record).values()] == ["skipped", "skipped", "passed"]
    assert "pip install 'lengthlab[bench]'" in record["steps"]["lacks_a_peer"]["reason"]
    assert "2.00 times Marian; the target of 3 is missed" in summary(record)


def test_a_hang_ends_at_its_own_limit_or_at_the_deadline(out, tmp_path, monkeypatch):
    monkeypatch.setenv("CHILD_FILE", str(tmp_path / "child"))
    record = run_steps([planted("hangs", seconds=0.2), planted("passes")], REHEARSAL, out, math.inf)
    assert [outcome for outcome, _ in outcomes(record).values()] == ["out of time", "passed"]
    assert not record["passed"]
    record = run_steps([planted("hangs"), planted("passes")], REHEARSAL, out, time.monotonic() + 1)
    assert [outcome for outcome, _ in outcomes(record).values()] == ["out of time", "out of time"]


def test_an_interruption_leaves_a_record_and_no_process(out, tmp_path, monkeypatch):
    child_file, wait = tmp_path / "child", subprocess.Popen.wait
    monkeypatch.setenv("CHILD_FILE", str(child_file))

    def interrupted_once_it_hangs(process, timeout=None):
        if not any(str(word).endswith(":hangs") for word in process.args):
            return wait(process, timeout)
        while process.poll() is None and not (child_file.exists() and child_file.read_text()):
            time.sleep(0.05)
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess.Popen, "wait", interrupted_once_it_hangs)
    run_steps([planted("hangs"), planted("passes")], REHEARSAL, out, math.inf)
    record = read_json(out)
    assert outcomes(record) == {"hangs": ("interrupted", None), "passes": ("not run", None)}
    assert not record["passed"]
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(child_file.read_text()))
        for _ in range(600):
            if child.status() == psutil.STATUS_ZOMBIE:
                break
            time.sleep(0.05)
        assert child.status() == psutil.STATUS_ZOMBIE


def test_a_message_loses_its_paths_and_names(monkeypatch):
    monkeypatch.setenv("HOME", "/home/Ada King")
    monkeypatch.setattr("getpass.getuser", lambda: "ada")
    monkeypatch.setattr("platform.node", lambda: "node7.example.org")
    message = "ada@node7: '/opt/x.so' (in /home/Ada King), torchinductor_ada on node7.example.org"
    expected = "<name>@<name>: '<path>' (in <path>), torchinductor_<name> on <name>"
    assert anonymous(f"{message} is adaptive") == f"{expected} is adaptive"


def test_only_an_earlier_record_is_replaced_and_a_cards_not_by_a_rehearsal(tmp_path):
    card = REPOSITORY / "results/gpu-check.json"
    require_replaceable(card, is_rehearsal=False)
    with pytest.raises(LengthlabError, match="of a real card"):
        require_replaceable(card, is_rehearsal=True)
    contents = {
        "notes": b"mine",
        "list": b"[]",
        "other": b'{"steps": 1}',
        "binary": b"\xff\x00\xfe",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link").symlink_to("nowhere")
    for name in [*contents, "link", "."]:
        with pytest.raises(LengthlabError, match="is not a record"):
            require_replaceable(tmp_path / name, is_rehearsal=False)


def test_with_no_card_it_says_so_in_one_line_and_writes_nothing(tmp_path):
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(COMMAND, cwd=tmp_path, env=env, capture_output=True, text=True)
    [line] = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1 and "sees no GPU; --rehearse" in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_it_times_a_configs_corpus_once_that_is_prepared_as_it_says(project):
    shutil.rmtree(project.results / "corpora")
    command = [*COMMAND, "--rehearse", "--speed-only", "--config", "mine.yaml"]
    refused = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    remedy = shlex.split(refused.stderr.partition("first run: snakemake")[2])
    assert refused.returncode == 1 and remedy
    snakemake = [sys.executable, "-m", "snakemake", "-s", REPOSITORY / "Snakefile"]
    subprocess.run([*snakemake, *remedy], cwd=project.folder, check=True)
    subprocess.run(command, cwd=project.folder, check=True)
    record = read_json(project.folder / "gpu-rehearsal.json")
    [vocabulary] = project.results.glob("subwords/*/vocabulary.json")
    assert record["race_text"]["pieces"]["source"] == len(read_json(vocabulary)["pieces"])
    assert "training" not in record["steps"] and record["speed"]


@pytest.mark.slow
def test_a_run_fails_if_it_used_the_cpu_gave_up_its_graphs_or_learned_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert all(finding["passed"] for finding in workflow.whole_run(REHEARSAL))
    plan = Plan(json.loads(Path("config.yaml").read_text()))
    [model] = plan.models

    def training_passes(setup):
        return next(workflow.checked_run(plan, setup))["passed"]

    assert not training_passes(Setup("cuda", is_rehearsal=True))
    in_earnest = Setup("cpu", is_rehearsal=False)
    assert not training_passes(in_earnest)  # The toy model learns less than the paper's must.
    monkeypatch.setattr(workflow, "_MOST_PERPLEXITY", math.inf)
    assert training_passes(in_earnest)
    description = read_json(model.folder / "model.json")
    description["training"]["fallback"] = "capture failed"
    write_json(model.folder / "model.json", description)
    assert not training_passes(in_earnest)

    notes = plan.decodes[0].notes() | {"device": "cuda"}
    write_json(plan.decodes[0].folder / "decode.json", notes)
    failed = [found for found in workflow.checked_run(plan, REHEARSAL) if not found["passed"]]
    assert [finding["check"] for finding in failed] == ["the job of beam-4"]
