"""The steps that start other programs: the workflow, in a new project, and a checkout's tests."""

import csv
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.decoders.outputs import in_output_chunks, read_outputs
from lengthlab.errors import LengthlabError
from lengthlab.gpu_check.decoding import SENTENCES, compared, every_decoder
from lengthlab.gpu_check.steps import CannotRunError, Finding, Setup
from lengthlab.installed import init_project, workflow_files
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.train import training_record

_MAX_LENGTH = 40
_TOY_RECIPE = {"dim": 16, "ff_dim": 32, "layers": 1, "batch_tokens": 300, "max_steps": 30}
_TOY_RECIPE |= {"max_length": 10}
# An untrained model's is in the hundreds. On an H100, the paper's has reached 1.9.
_MOST_PERPLEXITY, _MOST_TOY_PERPLEXITY = 10, 200
_TRAINING_KEYS = ("device", "precision", "parameters", "updates", "seconds", "method", "fallback")


def _config(is_rehearsal: bool) -> dict[str, Any]:
    """The default recipe is the paper's. Its text is generated, so that no network is needed."""
    recipe: dict[str, Any] = {"max_steps": 300, "dev_metric": "perplexity"}
    recipe["max_length"] = _MAX_LENGTH
    corpus: dict[str, Any] = {"base": "generated"}
    if is_rehearsal:
        recipe |= {**_TOY_RECIPE, "learning_rate": 0.01}
        corpus |= {"train": {"generated": 300}, "test": {"generated": SENTENCES}}
    study = {"kind": "probe", "corpora": "small", "recipe": "checked", "beams": [4], "samples": 20}
    return {
        "name": "gpu-check",
        "device": "cpu" if is_rehearsal else "auto",
        "corpora": {"small": corpus},
        "recipes": {"checked": recipe},
        "studies": {"check": study},
    }


def _run(*arguments: str, folder: Path = Path()) -> subprocess.CompletedProcess[str]:
    """Run a module of Python's. Its output also goes to the step's log, as it comes."""
    command, lines = [sys.executable, "-m", *arguments], []
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, errors="replace", **pipes) as process:
        for line in process.stdout or ():
            print(line, end="")
            lines.append(line)
    return subprocess.CompletedProcess(command, process.returncode, "".join(lines))


def whole_run(setup: Setup) -> Iterator[Finding]:
    """Train, decode and score a model of the paper's size, and then decode it on the CPU too."""
    config = _config(setup.is_rehearsal)
    init_project(Path())
    Path("config.yaml").write_text(json.dumps(config))
    done = _run("snakemake", "scores", "--cores", "4", "--resources", "gpu=1")
    if done.returncode:
        causes = re.findall("lengthlab: (.*(?:failed|killed).*)", done.stdout)
        raise LengthlabError(causes[0] if causes else "the workflow failed")
    yield from checked_run(Plan(config), setup)


def checked_run(plan: Plan, setup: Setup) -> Iterator[Finding]:
    """The checks of a finished run. With no card in sight, a job would have used the CPU."""
    [model] = plan.models
    training = training_record(model.folder)
    with (model.folder / "curve.csv").open() as file:
        perplexity = float(list(csv.DictReader(file))[-1]["dev_perplexity"])
    allowed = _MOST_TOY_PERPLEXITY if setup.is_rehearsal else _MOST_PERPLEXITY
    is_on_device = (training["device"] == "cpu") == (setup.device == "cpu")
    yield {
        "check": "the training job",
        "passed": is_on_device and perplexity < allowed and setup.accepts(training["fallback"]),
        "dev_perplexity": perplexity,
        "dev_perplexity_allowed": allowed,
        **{key: training[key] for key in _TRAINING_KEYS},
    }

    on_cpu, on_card = (plan.decodes[0].open_model(device) for device in ("cpu", setup.device))
    for decode in plan.decodes:
        task, device = decode.task(on_cpu).take(np.arange(SENTENCES)), decode.notes()["device"]
        stored = read_outputs(Path(decode.path), range(SENTENCES))
        expected = in_output_chunks(decode.decoder.decode_all(task))
        finding = compared(f"the job of {decode.decoder_name}", decode.decoder, stored, expected)
        yield finding | {"passed": finding["passed"] and device == setup.device, "device": device}
    yield from every_decoder("trained", on_card, on_cpu, task.sources, decode.decoder.max_length)


def gpu_tests(setup: Setup) -> Iterator[Finding]:
    """The tests that need a card. A rehearsal runs a few on the pretend one."""
    if not (workflow_files() / "tests").is_dir():
        raise CannotRunError("only a checkout has the tests")
    chosen = ["tests/models", "-k", "pretend"] if setup.is_rehearsal else ["-m", "gpu", "-n", "8"]
    done = _run("pytest", "-q", "--tb=short", *chosen, folder=workflow_files())
    yield {
        "check": "pytest",
        "passed": done.returncode == 0,
        "summary": done.stdout.strip().splitlines()[-1],
        "failed": re.findall(r"^(?:FAILED|ERROR) (tests/\S+)", done.stdout, re.M),
    }
