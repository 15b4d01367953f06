"""The time of two dry runs, and the memory of sampling as the test set grows.

With --quick-run, it gives the core time of `make run` instead.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import yaml
from prepared import prepared_plan

from lengthlab.benchmarks.timing import seconds
from lengthlab.corpus.encoded import Encoded
from lengthlab.decoders.outputs import in_output_chunks, write_outputs
from lengthlab.decoders.sample import Sample
from lengthlab.installed import init_project
from lengthlab.models.opening import open_folder


def dag_seconds() -> float:
    configs = [f"configs/{name}.yaml" for name in ("riley-chiang", "string-editing", "varis-bojar")]
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--quiet", "--config", "name=papers"]
    command += ["--configfile", *configs]
    times = [
        seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(3)
    ]
    return statistics.median(times)


def core_seconds(*arguments: str) -> float:
    """The CPU time of Snakemake and all its jobs, in a new project."""
    # Otherwise each job of a checkout would compile the library again.
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        init_project(Path(folder))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "snakemake", *arguments]
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def tenfold_dry_run_seconds() -> float:
    """Riley & Chiang's grid with ten times the seeds, which is 22,504 jobs."""
    config = yaml.safe_load(Path("configs/riley-chiang.yaml").read_text())
    study = config["studies"]["continuum"]
    study["seeds"] = list(range(1, 10 * len(study["seeds"]) + 1))
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(config, file)
        file.flush()
        return core_seconds("--dry-run", "--configfile", file.name)


def sample_to_disk(sentences: int) -> None:
    torch.set_num_threads(1)
    model = prepared_plan(None).models[-1]
    predictor = open_folder(model.folder, "cpu").predictor
    # Memory follows the longest batch. A batch holds five, so both sizes see the same batches.
    rows = np.arange(sentences) % 5
    sources = Encoded.open(model.corpus.tests["test"].encoded.folder).source.take(rows)
    with tempfile.TemporaryDirectory() as folder:
        samples = Sample(count=400, max_length=100).search(predictor, sources)
        write_outputs(Path(folder) / "outputs.npz", in_output_chunks(samples))


def peak_megabytes(sentences: int) -> float:
    child = subprocess.Popen([sys.executable, __file__, str(sentences)])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("sampling failed")
    return usage.ru_maxrss / 1024


if __name__ == "__main__" and sys.argv[1:] == ["--quick-run"]:
    print(f"The quick run takes {core_seconds('--cores', '1'):.0f} s of core time")
elif __name__ == "__main__" and sys.argv[1:]:
    sample_to_disk(int(sys.argv[1]))
elif __name__ == "__main__":
    print(f"A dry run of both papers takes {dag_seconds():.1f} s")
    print(f"One of ten times the first paper takes {tenfold_dry_run_seconds():.1f} s of core time")
    for count in (10, 100):
        print(f"400 samples for each of {count} sentences peak at {peak_megabytes(count):.0f} MB")
