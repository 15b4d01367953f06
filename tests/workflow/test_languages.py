"""Whole runs in other languages, and on odd files."""

import os
import subprocess
import sys
import venv
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from support.project import FRESH, TINY, Project, lengthlab_command

import lengthlab

# Each line is one choice from each list. The quotation marks are spaced against the usual rule.
PHRASES = {
    "tr": (["Ali", "Ayşe'nin kızı"], ["İzmir'de", "Van’a"], ["“evet” dedi.", "%5 « hayır » dedi!"]),
    "fa": (["بچه‌ها", "من"], ["کتاب‌ها را،", "هر روز"], ["می‌خوانم.", "« بازی » می‌کنند؟"]),
    "th": (["ฉันชอบ", "วันนี้"], ["น้ำ", "กิน ข้าว"], ["ที่บ้าน", "iPhone ใหม่"]),
}


def by_heart(folder, language, **corpus):
    targets = [" ".join(phrases) for phrases in product(*PHRASES[language])]
    sources = [" ".join(letters) for letters in product("ab", "cd", "ef")]
    rows = "".join("\t".join(pair) + "\n" for pair in zip(sources, targets, strict=True))
    (folder / "lines.tsv").write_text(rows * 2, encoding="utf-8")
    splits = {split: {"tsv": "lines.tsv"} for split in ("train", "dev", "test")}
    dropouts = ("dropout", "attention_dropout", "ff_dropout", "word_dropout")
    recipe = {**TINY, **dict.fromkeys(dropouts, 0), "dim": 32, "max_steps": 300, "max_length": 40}
    config = {
        "name": "mine",
        "corpora": {"c": {"source": "en", "target": language, **splits, **corpus}},
        "recipes": {"tiny": recipe},
        "studies": {"s": {"kind": "probe", "corpora": "c", "recipe": "tiny", "beams": 4}},
    }
    return Project(folder, config), sources, targets


def table(project, name):
    return pd.read_csv(project.results / f"tables/_run/{name}.csv")


def value(scores, metric):
    rows = scores.query("metric == @metric and slice == 'all' and decoder == 'beam-4'")
    return rows["value"].item()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "settings"),
    [("tr", {}), ("fa", {}), ("fa", {"word_rules": 1}), ("th", {"bleu_tokeniser": "char"})],
)
def test_a_model_that_knows_its_lines_by_heart_scores_100(tmp_path, language, settings):
    project, sources, targets = by_heart(tmp_path, language, **settings)
    scores = project.tabulate()
    for metric in ("bleu", "bleu_tokenised", "chrf", "accuracy"):
        assert value(scores, metric) == pytest.approx(100)
    assert value(scores, "length_ratio") == 1
    assert table(project, "ceilings")["ceiling"].tolist() == pytest.approx([100])
    caveats = table(project, "caveats")["caveat"]
    on_dev = caveats.str.contains("is scored on its dev set")
    seen = caveats.str.contains("also holds 16 of its 16 test sources")
    assert on_dev.sum() == seen.sum() == 1
    others = caveats[~on_dev & ~seen]
    if language == "th":
        assert "in characters" in others.item()
    else:
        assert others.empty
    assert lengthlab.load(project.results).outputs()["text"].tolist() == targets * 2
    [model] = project.results.glob("models/*")
    assert pd.read_csv(model / "curve.csv")["dev_bleu"].iloc[-1] == pytest.approx(100)

    # A model from version 0.1 has no record or spacing of its own, and finds its run's spacing.
    if settings.get("word_rules"):
        (model / "record.json").unlink()
        (model / "spacing.json").unlink()
    else:
        model = model.rename(tmp_path / "moved")
    program = lengthlab_command("translate", model, python=FRESH)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    # A line that is never answered ends the command, and so fails the test.
    with subprocess.Popen(["timeout", "120", *program], **pipes) as process:
        for source, target in zip(sources, targets, strict=True):
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == target + "\n"


@pytest.mark.slow
def test_models_of_the_first_word_rules_stay_and_come_back(tmp_path):
    raw = {"normalise_punctuation": True, "normalise_references": False}
    project, _, _ = by_heart(tmp_path, "tr", word_rules=1, **raw)
    project.config["recipes"]["tiny"]["max_steps"] = 2
    project.run()
    assert table(project, "ceilings")["ceiling"][0] < 99
    assert "so scores are too low: normalise_punct" in (project.results / "report.html").read_text()
    del project.config["corpora"]["c"]["word_rules"]
    assert "In the corpus c: word_rules was 1, and is now 2" in project.run("models")
    assert len(list(project.results.glob("models/*/weights.safetensors"))) == 2
    project.config["corpora"]["c"]["word_rules"] = 1
    assert not {"train", "decode", "score"} & set(project.planned())


@pytest.mark.slow
def test_blank_references_give_no_ratio_and_cannot_be_dev(tmp_path):
    project = Project.with_own_files(tmp_path, exact={"budget": 20})
    (tmp_path / "blank.tsv").write_text("a b\t\n" * 12)
    corpus = project.config["corpora"]["talks"]
    corpus["test"] = {"tsv": "blank.tsv"}
    project.run()
    metrics = set(project.scores()["metric"])
    assert "length" in metrics
    assert not {"length_ratio", "length_ratio_searched"} & metrics

    # The generated text is tokenised. Insisting on it silences that warning and redoes no work.
    assert table(project, "caveats")["caveat"].str.contains("train.target holds").any()
    corpus["train"]["as_is"] = True
    assert not {"read", "train", "decode", "score"} & set(project.planned())
    project.tabulate()
    assert not table(project, "caveats")["caveat"].str.contains("train.target holds").any()

    corpus["dev"] = corpus["test"]
    assert "every dev reference of talks is blank in blank.tsv" in project.run(succeeds=False)


def test_jobs_run_when_pythons_own_path_has_a_space(tmp_path):
    project = Project.with_own_files(tmp_path / "my projects")
    project.save()
    environment = project.folder / "lab(2)'s .venv"
    venv.create(environment, symlinks=True)
    command = [environment / "bin/python", *project.command("corpora")[1:]]
    libraries = [*sys.path, str(Path(lengthlab.__file__).parents[1])]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": os.pathsep.join(libraries)}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert list(project.results.glob("corpora/*/summary.json"))
