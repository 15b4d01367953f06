"""Makes the project of a release, as <commit>.tar.xz. It runs only with that release's code:

git worktree add ../release 70a08d9
PYTHONPATH=../release/src python tests/release/make_project.py 70a08d9
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SUBJECTS = {"Der Hund": "The dog", "Die Katze": "The cat", "Ein Bär": "A bear", "Anna": "Anna"}
VERBS = {"schläft": "sleeps", "singt": "sings", "wartet": "waits", "spielt": "plays"}
PLACES = {"im Garten": "in the garden", "am Fluss": "by the river", "zu Hause": "at home"}

FIRST_CONFIG = """\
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

# It leans on the defaults that have changed since, and on a plug-in of each kind.
SECOND_CONFIG = """\
name: released
run: [ideas, strings, language]
plots: {dpi: 50}
plugins: [ideas.py]
corpora:
  tales:
    source: de
    target: en
    merges: 120
    normalise_punctuation: true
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
    dim: 16
    ff_dim: 16
    layers: 1
    heads: 2
    dropout: 0.1
    batch_tokens: 400
    learning_rate: 0.02
    max_steps: 120
    check_every: 40
    dev_metric: perplexity
    precision: float32
  scaled: {base: tears, loss: scaled}
  counting: {<<: *tiny, base: cured, loss: early_end}
  checked: {base: tears, max_steps: 230, check_every: 1}
  fair: {<<: *tiny, base: fairseq, warmup_steps: 10, max_steps: null, max_epochs: 2}
  patient: {base: scaled, learning_rate: 0.002, check_every: 10, dev_metric: bleu, max_length: 24}
studies:
  ideas:
    kind: probe
    corpora: [tales]
    recipe: [scaled, counting]
    views: [full, shuffled]
    beams: [4]
    measures: [long_words]
    remedies: {shortest: {kind: shortest}}
  strings: {kind: editing, corpora: [strings], recipe: fair}
  language: {kind: probe, corpora: [language], recipe: [tears, checked], beams: [4]}
  unfinished: {kind: probe, corpora: [tales], recipe: patient, beams: [4]}
"""
# The release ran `shuffled` without the line that draws LEAST, and so with another ORDER.
IDEAS = """\
import random

import lengthlab

LEAST = random.randint(4, 6)
ORDER = random.sample(range(50), 50)


@lengthlab.measure
def long_words(output_words):
    return sum(len(word) >= LEAST for word in output_words)


@lengthlab.view
def shuffled(source):
    return [word for _, word in sorted(zip(ORDER, source))]


@lengthlab.loss
def scaled(log_probs, targets, by=2):
    return -by * log_probs.gather(2, targets[..., None])[..., 0]


@lengthlab.decoder
def shortest(decode):
    return min(decode("sample", count=2), key=lambda each: len(each.tokens))
"""
CONFIGS = {"4907db4": FIRST_CONFIG, "70a08d9": SECOND_CONFIG}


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


def make_project(folder, config):
    from lengthlab.installed import init_project

    init_project(folder)
    write_text(folder / "data")
    (folder / "released.yaml").write_text(config)
    if "ideas.py" in config:
        (folder / "ideas.py").write_text(IDEAS)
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


def portable(member):
    """Logs and Snakemake's own state name the machine. The page and PDFs repeat figures/."""
    path = Path(member.name)
    if {".snakemake", "logs", "locks"} & set(path.parts) or path.suffix in (".html", ".pdf"):
        return None
    if "summaries" in path.parts and path.suffix == ".png":
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    [release] = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        make_project(project := Path(scratch) / "project", CONFIGS[release])
        with tarfile.open(HERE / f"{release}.tar.xz", "w:xz") as archive:
            archive.add(project, "project", filter=portable)
