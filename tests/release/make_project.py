"""Makes project.tar.xz and pinned.json. It runs only with the code of release 4907db4:

git worktree add ../release 4907db4
PYTHONPATH=../release/src python tests/release/make_project.py
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from hashlib import sha256
from importlib import import_module
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
SUBJECTS = {"Der Hund": "The dog", "Die Katze": "The cat", "Ein Bär": "A bear", "Anna": "Anna"}
VERBS = {"schläft": "sleeps", "singt": "sings", "wartet": "waits", "spielt": "plays"}
PLACES = {"im Garten": "in the garden", "am Fluss": "by the river", "zu Hause": "at home"}

CONFIG = """\
name: released
run: [continuum, lengths, editing, truth]
plots: {dpi: 50}
corpora:
  tales:
    source: de
    target: en
    merges: 120
    train: {source: data/train.de, target: data/train.en}
    dev: {source: data/dev.de, target: data/dev.en}
    test: {source: data/test.de, target: data/test.en}
  strings:
    base: copy
    train: {train_size: 200}
    dev: {test_size: 10}
    test: {test_size: 10}
  language:
    base: generated
    train: {generated: 300}
    dev: {generated: 10}
    test: {generated: 10}
recipes:
  tears: &tiny
    base: without-tears
    dim: 16
    ff_dim: 16
    layers: 1
    heads: 2
    dropout: 0.1
    batch_tokens: 400
    learning_rate: 0.02
    max_steps: 120
    check_every: 40
    max_length: 24
    precision: float32
  fair: {<<: *tiny, base: fairseq, warmup_steps: 10}
  patient: {base: tears, learning_rate: 0.002, max_steps: 120, check_every: 10}
studies:
  continuum:
    kind: truncation
    corpora: [tales]
    recipe: tears
    percents: [50, 100]
    beams: [1, 4]
    samples: 8
    exact: {limit: 6, budget: 100}
    remedies:
      reward: {kind: beam, tune_reward: [0, 1]}
      mbr: {kind: mbr, count: 4}
  lengths:
    kind: buckets
    corpora: [tales]
    recipe: fair
    edges: [8, 20]
    join_from: [8]
    join_to: 20
    min_pairs: 5
    min_sentences: 3
    tuning: {max_epochs: 1}
  editing: {kind: editing, corpora: [strings], recipe: fair}
  truth:
    kind: truncation
    corpora: [language]
    recipe: tears
    percents: [50]
    beams: [4]
    samples: 0
    baselines: [truth, unigram]
  unfinished:
    kind: truncation
    corpora: [tales]
    recipe: patient
    percents: [100]
    beams: [4]
    samples: 0
"""


def write_text(folder):
    draws = random.Random(0)

    def clause():
        tables = [SUBJECTS, VERBS, PLACES][: draws.randint(2, 3)]
        phrases = [draws.choice(list(table.items())) for table in tables]
        return [" ".join(side) for side in zip(*phrases, strict=True)]

    folder.mkdir()
    for split, size in {"train": 300, "dev": 10, "test": 16}.items():
        pairs = [[clause() for _ in range(draws.randint(1, 2))] for _ in range(size)]
        for side, (language, link) in enumerate({"de": ", und ", "en": ", and "}.items()):
            lines = [link.join(each[side] for each in clauses) + ".\n" for clauses in pairs]
            (folder / f"{split}.{language}").write_text("".join(lines), encoding="utf-8")


def make_project(folder):
    from lengthlab.installed import init_project

    init_project(folder)
    write_text(folder / "data")
    (folder / "released.yaml").write_text(CONFIG)
    (folder / "unfinished.yaml").write_text("run: [unfinished]\ncheckpoint_seconds: 0\n")
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "2", "--configfile", "released.yaml"]
    subprocess.run(snakemake, cwd=folder, check=True)

    unfinished = [*snakemake, "unfinished.yaml", "--", "models"]
    results = folder / "results/released"
    shutil.copytree(folder, backup := folder.with_name("backup"))
    with subprocess.Popen(unfinished, cwd=backup, start_new_session=True) as process:
        logs = backup / "results/released/logs/train"
        while not any("Update 70:" in log.read_text() for log in logs.glob("*patient*")):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    [checkpoint] = backup.glob("results/released/resume/*/checkpoint.safetensors")
    shutil.copytree(checkpoint.parent, results / "resume" / checkpoint.parent.name)

    # What the release itself makes of that checkpoint.
    for arguments in ([*snakemake, "--unlock"], unfinished):
        subprocess.run(arguments, cwd=backup, check=True)
    [resumed] = backup.glob("results/released/models/*patient*")
    shutil.copytree(resumed, folder / "resumed-by-the-release")


OTHER_LANGUAGES = {
    "tr-fa": ("tr", "fa", "moses"),
    "deu-eng": ("deu", "eng", "moses"),
    "jpn-tha": ("jpn", "tha", "spaces"),
}


def in_other_languages(source, target, tokeniser):
    corpus = {"base": "generated", "source": source, "target": target, "tokeniser": tokeniser}
    study = {"kind": "truncation", "corpora": ["c"], "recipe": "without-tears", "percents": [50]}
    return {"name": "other", "corpora": {"c": corpus}, "studies": {"s": study}}


def pinned():
    """Every default, and the folders that each shipped config plans."""
    from snakemake.utils import update_config

    from lengthlab.installed import workflow_files

    def module(name):
        return import_module(f"lengthlab.{name}")

    def classes(base):
        return [each for child in base.__subclasses__() for each in (child, *classes(child))]

    plan_class = module("studies.plan").Plan
    defaults = {
        each.__name__: json.loads(
            json.dumps(
                {key: f.default for key, f in each.model_fields.items() if not f.is_required()},
                default=lambda value: value.model_dump(),
            )
        )
        for each in classes(module("config.base").Settings)
    }
    paths = [workflow_files() / "config.yaml", *sorted(workflow_files().glob("configs/*.yaml"))]
    configs = {path.stem: yaml.safe_load(path.read_text()) for path in paths}
    update_config(configs["multi30k"], configs.pop("remedies"))
    configs |= {name: in_other_languages(*settings) for name, settings in OTHER_LANGUAGES.items()}
    folders = {}
    for name, config in configs.items():
        # Scores may be made again by any later version.
        kept = (each for each in plan_class(config).artifacts if "scores" not in each.parts)
        listing = "\n".join(sorted(map(str, kept)))
        folders[name] = sha256(listing.encode()).hexdigest()
    return {
        "defaults": defaults,
        "recipes": module("config.recipes").BASE_RECIPES,
        "corpora": module("config.builtin").BUILTIN_CORPORA,
        "folders": folders,
    }


def portable(member):
    """Logs and Snakemake's own state name the machine. The page and PDFs repeat the PNGs."""
    path = Path(member.name)
    if {".snakemake", "logs", "locks"} & set(path.parts) or path.suffix in (".html", ".pdf"):
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    (HERE / "pinned.json").write_text(json.dumps(pinned(), indent=1, sort_keys=True) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        make_project(project := Path(scratch) / "project")
        with tarfile.open(HERE / "project.tar.xz", "w:xz") as archive:
            archive.add(project, "project", filter=portable)
