"""CPU time and peak memory of each preparation job, on generated text with a growing vocabulary."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lengthlab.pipeline.run import Run

SHARD_PAIRS = 500_000  # about what CzEng's 128 shards hold
RULES = {
    "text": "read",
    "cleaned": "clean",
    "tokenised": "tokenise",
    "subwords": "learn_bpe",
    "encoded": "encode",
    "corpora": "gather",
    "views": "view",
}
JOB = "import sys; from lengthlab.pipeline.runner import run_job; run_job(*sys.argv[1:], 1)"


def write_czeng(path: Path, pairs: int) -> None:
    """Word ranks follow an unbounded Zipf law, so new words never stop appearing."""
    generator = np.random.default_rng(0)
    spellings = [str.maketrans("0123456789", letters) for letters in ("aeioklmnpr", "aeustvzdbj")]
    with path.open("w") as file:
        for _ in range(pairs // 10_000):
            for length in generator.integers(3, 18, 10_000):
                ranks = " ".join(map(str, generator.zipf(1.25, length) % 10**10))
                czech, english = (ranks.translate(spelling) + "." for spelling in spellings)
                file.write(f"id\t1\t1\t1\t{czech}\t{english}\n")


def run_measured(rule: str, output: str) -> dict[str, float | str]:
    job = subprocess.Popen([sys.executable, "-c", JOB, rule, output, "log"])
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"{rule} failed")
    seconds = usage.ru_utime + usage.ru_stime
    return {"rule": rule, "seconds": seconds, "peak_mb": usage.ru_maxrss / 1024}


def measure(pairs: int) -> list[dict[str, float | str]]:
    write_czeng(Path("czeng"), pairs)
    held_out = {"czeng": "czeng", "limit": 10}
    corpus = {"base": "czeng20-en-cs", "shards": -(-pairs // SHARD_PAIRS), "dev": held_out}
    corpus |= {"train": {"czeng": "czeng"}, "test": held_out}
    study = {"kind": "buckets", "corpora": "c", "recipe": "fairseq", "experiments": "target"}
    run = Run.new({"name": f"n{pairs}", "corpora": {"c": corpus}, "studies": {"s": study}}, None)
    rows: list[dict[str, float | str]] = []
    for stage, rule in RULES.items():
        outputs = [
            artifact.path
            for artifact in run.plan.artifacts.values()
            if artifact.stage == stage and getattr(artifact, "split", "train") == "train"
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            rows += pool.map(partial(run_measured, rule), outputs)
    words = len(
        {
            line.split(b"\t")[0]
            for path in run.plan.root.glob("tokenised/*/*.counts")
            for line in path.open("rb")
        }
    )
    print(f"{pairs:,} pairs: {words:,} distinct words", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=int, nargs="*", default=[200_000, 2_000_000])
    for pairs in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            jobs = pd.DataFrame(measure(pairs)).groupby("rule", sort=False)
            table = jobs.agg(
                jobs=("seconds", "size"), seconds=("seconds", "sum"), peak_mb=("peak_mb", "max")
            )
            print(
                table.round(1).to_string(),
                f"total {table['seconds'].sum():.0f} s",
                sep="\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
