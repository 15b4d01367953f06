"""A user's folder, and Snakemake run in it.

A run is the real Snakemake with the real jobs, but on the warm Python of `support.warm`. Where the
processes themselves are the point, as with reruns, kills, imports or an installation, pass
`python=FRESH`, or start `Project.command` yourself. `Project.planned` always starts afresh.
"""

import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import yaml

from lengthlab.corpus.generated import generated_pairs
from support.warm import warm_python

REPOSITORY = Path(__file__).parents[2]
FRESH = sys.executable
COSTLY = {"train", "decode", "decode_shard"}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
TINY = {
    "dim": 16,
    "ff_dim": 32,
    "layers": 1,
    "heads": 2,
    "max_steps": 20,
    "batch_tokens": 300,
    "learning_rate": 0.01,
    "max_length": 12,
    "precision": "float32",
}


def write_pairs(paths, count, seed):
    """Generated sentences, as a source file and a target file."""
    sides = zip(*generated_pairs(count, seed), strict=True)
    for path, lines in zip(paths, sides, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")


def jobs_in(printed):
    """How many jobs of each rule Snakemake listed."""
    jobs = Counter(re.findall(r"^(?:local)?rule (\w+):", printed, re.M))
    assert jobs or "Nothing to be done" in printed, printed
    del jobs["all"]
    return dict(jobs)


class Project:
    def __init__(self, folder, config):
        self.folder, self.config = folder, config
        self.results = folder / "results" / config["name"]
        folder.mkdir(exist_ok=True)

    @classmethod
    def with_own_files(cls, folder, **study):
        """A one-model truncation study, on files in a folder with a space in its name."""
        files = {}
        for seed, (split, size) in enumerate({"train": 200, "dev": 8, "test": 12}.items()):
            files[split] = {side: f"my data/{split}.{side}" for side in ("source", "target")}
            write_pairs([folder / name for name in files[split].values()], size, seed)
        grid = {"percents": [50], "beams": [2], "samples": 0, **study}
        config = {
            "name": "mine",
            "corpora": {"talks": {"source": "de", "target": "en", "merges": 60, **files}},
            "recipes": {"tiny": dict(TINY)},
            "studies": {
                "s": {"kind": "truncation", "corpora": ["talks"], "recipe": "tiny", **grid}
            },
        }
        return cls(folder, config)

    def copied_to(self, folder):
        shutil.copytree(self.folder, folder)
        return Project(folder, yaml.safe_load(yaml.safe_dump(self.config)))

    def save(self):
        (self.folder / "mine.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))

    def command(self, *arguments, python=FRESH):
        where = ["-s", REPOSITORY / "Snakefile", "-d", self.folder]
        config = ["--configfile", self.folder / "mine.yaml"]
        return [python, "-m", "snakemake", *where, *config, "--cores", "2", *arguments]

    def run(self, *arguments, succeeds=True, env=None, save=True, python=None):
        """All that Snakemake prints."""
        if save:
            self.save()
        if python is None:
            python = FRESH if env else warm_python()
        command = self.command("--printshellcmds", *arguments, python=python)
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        output = done.stdout + done.stderr
        assert (done.returncode == 0) == succeeds, output
        return output

    def planned(self, *arguments, save=True):
        """How many jobs of each rule a run would start."""
        return jobs_in(self.run("-n", *arguments, save=save, python=FRESH))

    def tabulate(self, **options):
        self.run(f"results/{self.config['name']}/scores.csv", **options)
        return self.scores()

    def scores(self):
        return pd.read_csv(self.results / "scores.csv")


def only(project, pattern):
    [path] = project.results.glob(pattern)
    return path


def lengthlab_command(*arguments, python=None):
    return [python or warm_python(), "-c", "from lengthlab.cli import main; main()", *arguments]


def translate(model, text, *options, python=None):
    """The finished process of `lengthlab translate`."""
    command = lengthlab_command("translate", model, *options, python=python)
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8")


def lengthlab_says(project, *arguments, succeeds=True, save=True):
    if save:
        project.save()
    command = lengthlab_command(*arguments, "--configfile", "mine.yaml")
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stdout + done.stderr


def rename(config, section, old, new):
    config[section][new] = config[section].pop(old)
