"""The time to build the DAG of both papers, and the memory of sampling as the test set grows."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from prepared import prepared_plan
from timing import seconds

from lengthlab.corpus.encoded import Encoded
from lengthlab.decoders.outputs import in_output_chunks, write_outputs
from lengthlab.decoders.sample import Sample
from lengthlab.models.opening import open_folder


def dag_seconds() -> float:
    configs = [f"configs/{name}.yaml" for name in ("riley-chiang", "string-editing", "varis-bojar")]
    command = [sys.executable, "-m", "snakemake", "--dry-run", "--quiet", "--config", "name=papers"]
    command += ["--configfile", *configs]
    times = [
        seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(3)
    ]
    return statistics.median(times)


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


if __name__ == "__main__" and sys.argv[1:]:
    sample_to_disk(int(sys.argv[1]))
elif __name__ == "__main__":
    print(f"A dry run of both papers takes {dag_seconds():.1f} s")
    for count in (10, 100):
        print(f"400 samples for each of {count} sentences peak at {peak_megabytes(count):.0f} MB")
