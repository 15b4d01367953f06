"""All that needs a card, in under 8 minutes: `make gpu-check`. One failure stops no other step."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from datetime import date
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.outputs import first_outputs, read_outputs
from lengthlab.models.interface import teacher_forced
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.decode import Decode
from lengthlab.storage import read_json
from lengthlab.store.versions import versions_in_use

REPOSITORY = Path(__file__).resolve().parents[1]
TEST_SECONDS, WORKFLOW_SECONDS, ALL_SECONDS = 130, 230, 430
COMPARED_SENTENCES = 4
TOLERANCE = 0.01  # in nats, for a whole output
TOY = {"dim": 16, "ff_dim": 32, "layers": 1, "max_steps": 10, "batch_tokens": 300}
Outcome = dict[str, Any]


def config_for(is_rehearsal: bool) -> dict[str, Any]:
    """The default recipe is the paper's. Its data is generated, so that no network is needed."""
    recipe = {"max_steps": 300, "dev_metric": "perplexity", "max_length": 60}
    study = {
        "kind": "probe",
        "corpora": "small",
        "recipe": "checked",
        "beams": [4, 20],
        "samples": 5 if is_rehearsal else 100,
        "exact": {"limit": 20, "budget": 20 if is_rehearsal else 1_000},
        "remedies": {
            "set-aside": {"kind": "beam", "stop_rule": "set-aside", "block_ngrams": 3},
            "mbr": {"kind": "mbr", "count": 16, "top_p": 0.9},
        },
    }
    sizes = {"train": {"generated": 300}, "test": {"generated": 8}} if is_rehearsal else {}
    return {
        "name": "gpu-check",
        "device": "cpu" if is_rehearsal else "auto",
        "corpora": {"small": {"base": "generated", **sizes}},
        "recipes": {"checked": recipe | (TOY if is_rehearsal else {})},
        "studies": {"check": study},
    }


def run(command: list[Any], folder: Path, seconds: float) -> tuple[bool, str]:
    """Whether the module succeeded in time, and what it printed."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = [sys.executable, "-m", *command]
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = process.communicate()[0] + f"\nlengthlab: stopped after {seconds} s"
    if process.returncode:
        print(output[-6_000:], file=sys.stderr)
    return process.returncode == 0, output


def tests(is_rehearsal: bool) -> Outcome:
    chosen = ["tests/models", "-k", "pretend"] if is_rehearsal else ["-m", "gpu", "-n", "8"]
    passed, output = run(["pytest", "-q", "--tb=short", *chosen], REPOSITORY, TEST_SECONDS)
    failed = re.findall(r"^(?:FAILED|ERROR) (\S+)", output, re.M)
    return {"passed": passed, "summary": output.strip().splitlines()[-1], "failed": failed}


def workflow(config: dict[str, Any], seconds: float) -> Outcome:
    Path("check.json").write_text(json.dumps(config))
    command = ["snakemake", "scores", "-s", REPOSITORY / "Snakefile", "--keep-going"]
    command += ["--configfile", "check.json", "--cores", "all", "--resources", "gpu=1"]
    passed, output = run(command, Path.cwd(), seconds)
    return {"passed": passed, "messages": sorted(set(re.findall("lengthlab: (.*)", output)))[-9:]}


def training(plan: Plan, is_rehearsal: bool) -> Outcome:
    [model] = plan.models
    record = read_json(model.folder / "model.json")["training"]
    return {
        "passed": (record["device"] == "cpu") == is_rehearsal,
        **{key: record[key] for key in ("device", "precision", "parameters", "updates")},
        "target_tokens_a_second": round(record["target_tokens"] / max(record["seconds"], 0.1)),
    }


def decoding(decode: Decode, is_rehearsal: bool, deadline: float) -> Outcome:
    """The CPU rescores the stored outputs of the first sentences, and decodes those itself."""
    record = read_json(decode.folder / "decode.json")
    timed = {"sentences": record["sentences"], "decode_seconds": record["seconds"]}
    if time.monotonic() > deadline:
        return {"passed": False, **timed, "error": "no time was left to compare with the CPU"}
    model = decode.model.files().open(decode.root)
    texts = [source for source, _ in islice(decode.test.pairs(), COMPARED_SENTENCES)]
    task = DecodeTask(model, model.codec.encode_sources(texts), decode.model.seed)
    on_cpu = first_outputs(decode.decoder.decode_all(task))
    same, errors = 0, []
    for chunk in read_outputs(Path(decode.path), range(len(texts))):
        first = chunk.take(chunk.first_rows)
        scores = teacher_forced(model.predictor, task.sources.take(first.sentence), first.sequences)
        for row, own in enumerate(scores):
            rescored = own[: len(own) - first.capped[row], 0].sum()
            errors.append(float(abs(rescored - first.log_prob[row])))
            same += on_cpu[first.sentence[row]].tokens == tuple(first.sequences[row])
    # Rounding may turn one near tie the other way.
    agrees = same >= len(texts) - 1 and all(each < TOLERANCE for each in errors)
    return {
        "passed": bool(agrees and (record["device"] == "cpu") == is_rehearsal),
        **timed,
        "outputs_as_on_cpu": f"{same} of {len(texts)}",
        "largest_log_prob_error": round(max(errors), 6),
    }


def attempted(name: str, step: Callable[[], Outcome]) -> Outcome:
    started = time.monotonic()
    try:
        outcome = step()
    except Exception as error:
        outcome = {"passed": False, "error": f"{type(error).__name__}: {error}"[:300]}
    outcome["seconds"] = round(time.monotonic() - started, 1)
    print(f"{name}: {json.dumps(outcome)}", flush=True)
    return outcome


def check(is_rehearsal: bool) -> dict[str, Any]:
    deadline, config = time.monotonic() + ALL_SECONDS, config_for(is_rehearsal)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        plan = Plan(config)
        steps = {
            "tests": partial(tests, is_rehearsal),
            "workflow": partial(workflow, config, WORKFLOW_SECONDS),
            "training": partial(training, plan, is_rehearsal),
            **{
                each.decoder_name: partial(decoding, each, is_rehearsal, deadline)
                for each in plan.decodes
            },
        }
        outcomes = {name: attempted(name, step) for name, step in steps.items()}
    return {
        "date": date.today().isoformat(),
        "card": "none: a rehearsal" if is_rehearsal else torch.cuda.get_device_name(),
        "data": "generated",
        **versions_in_use(),
        "passed": all(each["passed"] for each in outcomes.values()),
        "steps": outcomes,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, at toy size")
    parser.add_argument("--record", type=Path, help="default: results/gpu-check.json, on a card")
    options = parser.parse_args()
    if not (options.rehearse or torch.cuda.is_available()):
        sys.exit("torch sees no CUDA device; `make gpu-check REHEARSE=1` runs on the CPU")
    result = check(options.rehearse)
    if options.record or not options.rehearse:
        path = options.record or REPOSITORY / "results/gpu-check.json"
        path.write_text(json.dumps(result, indent=1) + "\n")
    sys.exit(0 if result["passed"] else "some steps failed")
