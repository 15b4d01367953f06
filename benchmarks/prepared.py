"""The text and the trained models that the benchmarks run on.

As a script, it prepares the first corpus of a config for `lengthlab gpu-check --config`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from lengthlab.commands.configs import read_config
from lengthlab.gpu_check.text import first_corpus
from lengthlab.pipeline.plan import Plan


def prepared_plan(mirror: str | None) -> Plan:
    """The Multi30k models at s = 10 and 100, trained first if they are missing."""
    config = yaml.safe_load(Path("configs/multi30k.yaml").read_text()) | {"mirror": mirror}
    config["studies"]["continuum"] |= {"percents": [10, 100], "label_smoothing": [0], "seeds": [1]}
    plan = Plan(config)
    needed = [artifact.path for artifact in (*plan.models, plan.decodes[0].test.encoded)]
    make_missing(config, needed)
    return plan


def make_missing(config: dict[str, Any], needed: list[str]) -> None:
    """Run the workflow for these files, unless they all exist."""
    if not all(Path(path).exists() for path in needed):
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(config, file)
            file.flush()
            options = ["--cores", "all", "--configfile", file.name]
            subprocess.run([sys.executable, "-m", "snakemake", *needed, *options], check=True)


if __name__ == "__main__":
    given = read_config([Path(sys.argv[1])])
    make_missing(given, [artifact.path for artifact in first_corpus(Plan(given))])
