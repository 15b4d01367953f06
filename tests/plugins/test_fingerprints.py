"""What an edit to a plug-in's file, data or packages reruns."""

import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml
from support.plugins import parsed, plugins_of
from support.project import REPOSITORY, Project

import lengthlab
from lengthlab import LengthlabError
from lengthlab.measures.interface import Outputs, Sentence
from lengthlab.measures.metrics import Measures
from lengthlab.pipeline.estimate import describe
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.run import RUN_VARIABLE, Run
from lengthlab.plugins.files import Plugins

CONFIG = yaml.safe_load((REPOSITORY / "configs/ideas.yaml").read_text())
EXAMPLES = {path: (REPOSITORY / path).read_text() for path in CONFIG["plugins"]}
DECODED = {"decodes": 8, "scores": 24}
TRAINED = {"views": 1, "models": 3, "stories": 6, "decodes": 18, "scores": 18}


def folders(sources):
    return set(Plan(CONFIG, plugins=Plugins(sources)).artifacts)


@pytest.mark.parametrize(
    ("old", "new", "redone"),
    [
        ("< share *", "<= share *", DECODED),
        ("ratio=0.9", "ratio=0.7", DECODED),
        ("[::-1]", "[::-2]", TRAINED),
        ("** gamma", "** (2 * gamma)", TRAINED),
        ("Focal loss:", "Reworded:", {}),
        ("# [vocabulary]", "# a comment\n\n", {}),
    ],
)
def test_an_edit_redoes_all_that_its_file_defines(old, new, redone):
    edited = {path: source.replace(old, new) for path, source in EXAMPLES.items()}
    assert edited != EXAMPLES
    assert Counter(folder.parts[2] for folder in folders(edited) - folders(EXAMPLES)) == redone


def test_the_plan_warns_of_a_loss_or_view_beside_a_measure():
    assert "warning" not in describe(Plan(CONFIG, plugins=Plugins(EXAMPLES)))
    together = describe(Plan(CONFIG, plugins=Plugins({"all.py": "\n".join(EXAMPLES.values())})))
    for name in ("loss focal", "view backwards"):
        assert f"the {name} shares all.py with the measure cut_short" in together


@pytest.mark.parametrize(
    "source",
    [
        "OTHER = random.random()\nMINE = random.random()\ndef value(): return MINE",
        "def value(): return random.random()",
        "HIDDEN = 0.25\ndef value(): return globals()['HIDDEN']",
    ],
)
def test_a_measure_gives_what_it_gives_in_plain_python(source):
    source = f"import random\nrandom.seed(5)\n{source}\n"
    source += "@lengthlab.measure\ndef mine(output): return value()"
    measures = Measures([parsed(lengthlab.measure, source)])
    outputs = Outputs.references([Sentence("a", "b", ["b"])] * 2, "en")
    before = random.getstate()
    found = [value for _ in range(2) for value in measures.statistics(outputs)["mine/value"]]
    assert random.getstate() == before
    plain = {"lengthlab": lengthlab, "__name__": "ideas"}
    exec(source, plain)
    assert found == [plain["mine"]("b") for _ in range(4)]


SHARED = """
    from math import floor, log
    LIMIT = 1
    TABLE = {"a": 2}
    TABLE["b"] = 3
    POPPED = TABLE.pop("a")
    STEPS = []
    OTHERS = 4

    def step(function):
        STEPS.append(function)

    @step
    def first():
        return 5

    def helper():
        return floor(0.5 + LIMIT + sum(TABLE.values()) + sum(each() for each in STEPS))

    def scale():
        return log(OTHERS)

    @lengthlab.measure
    def mine(output, weight=6):
        scale = 7
        return weight * scale * helper()

    if __name__ == "__main__":
        print(scale(), 8)
"""


def test_the_hash_of_a_plug_in_stays_the_same_in_later_versions():
    """Otherwise an upgrade, of lengthlab or of Python, would retrain its models."""
    plugins = plugins_of(SHARED)
    assert plugins.of("measure")["mine"].digest[:12] == "9c03035a22e0"
    as_released = Plugins(plugins.sources, sliced=["measure mine"])
    assert as_released.of("measure")["mine"].digest[:12] == "4505386b150e"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(RUN_VARIABLE, "")
    project = Project.with_own_files(tmp_path, measures=["mine"])
    project.config["plugins"] = ["ideas.py"]
    Path("words.txt").write_text("a")
    return project


def write_measure(top, body):
    Path("ideas.py").write_text(
        f"import lengthlab, os\n{top}\n@lengthlab.measure\ndef mine(output, stem='words'):\n {body}"
    )


def scores_after_a_run(project):
    plan = Run.new(project.config, gpus=None).plan
    plan.config.studies["s"].measures[0].call(output="")
    return {folder for folder in plan.artifacts if "scores" in folder.parts}


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("WORDS = open('words' + '.txt').read()", "return len(WORDS)"),
        ("import pathlib", "return len(pathlib.Path(f'{stem}.txt').read_text())"),
        ("import numpy", "return numpy.loadtxt(f'{stem}.txt', str).size"),
        ("", "return os.stat('words.txt').st_size"),  # It is never opened, as with a C library.
    ],
)
def test_an_edit_to_a_data_file_reruns_and_undoing_it_does_not(project, top, body):
    write_measure(top, body)
    first = scores_after_a_run(project)
    assert scores_after_a_run(project) == first
    Path("words.txt").write_text("b c")
    assert not scores_after_a_run(project) & first
    Path("words.txt").write_text("a")
    assert scores_after_a_run(project) == first


def test_losing_a_data_file_reruns_nothing_even_after_an_edit(project):
    write_measure("", "return os.path.exists('words.txt')")
    scores_after_a_run(project)
    Path("words.txt").write_text("b c")
    edited = scores_after_a_run(project)
    Path("words.txt").unlink()
    assert scores_after_a_run(project) == edited


def test_a_runs_folder_alone_remembers_its_data_wherever_that_lies(project, tmp_path_factory):
    (far := tmp_path_factory.mktemp("far") / "words.txt").write_text("a")
    write_measure(f"import pathlib; DATA = pathlib.Path('{far.parent}')", "DATA / 'words.txt'")
    first = scores_after_a_run(project)
    project.config["name"] = "second"
    scores_after_a_run(project)
    shutil.rmtree("results/mine")
    far.write_text("b c")
    assert not {each.name for each in scores_after_a_run(project)} & {each.name for each in first}


def test_a_file_that_a_plug_in_writes_reruns_nothing(project):
    write_measure("", "open('words.txt', 'a').write('x'); return len(open('words.txt').read())")
    assert scores_after_a_run(project) == scores_after_a_run(project) == scores_after_a_run(project)


def test_a_data_file_that_changes_during_a_run_stops_it(project):
    write_measure("", "return len(open('words.txt').read())")
    Run.new(project.config, gpus=None)
    Path("words.txt").write_text("b c")
    [measure] = Run.current().plan.config.studies["s"].measures
    with pytest.raises(LengthlabError, match=r"words\.txt changed during the run"):
        measure.call(output="")


def test_another_version_of_a_package_reruns(project, tmp_path_factory, monkeypatch):
    site = tmp_path_factory.mktemp("site-packages")
    monkeypatch.syspath_prepend(os.fspath(site))
    (site / "stemmer.py").write_text("")
    (record := site / "stemmer.dist-info").mkdir()
    (record / "top_level.txt").write_text("stemmer\n")
    write_measure("", "import stemmer; return 1")
    found = []
    for version in ("1.0", "1.0+cpu", "1.1"):
        (record / "METADATA").write_text(f"Name: stemmer\nVersion: {version}\n")
        found.append(scores_after_a_run(project))
    assert found[0] == found[1] != found[2]
