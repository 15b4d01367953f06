"""What an edit to a plug-in file reruns."""

import pytest
import yaml
from support.plugins import plugins_of
from support.project import REPOSITORY

from lengthlab.pipeline.plan import Plan
from lengthlab.plugins.files import Plugins

CONFIG = yaml.safe_load((REPOSITORY / "configs/ideas.yaml").read_text())
IDEAS = (REPOSITORY / "configs/ideas.py").read_text()


def folders(source):
    return set(Plan(CONFIG, plugins=Plugins({"ideas.py": source})).artifacts)


@pytest.mark.parametrize(
    ("old", "new", "redone"),
    [
        ("< share *", "<= share *", {"scores": 24}),
        ("share=0.8", "share=0.7", {"scores": 24}),
        ("< ratio *", "<= ratio *", {"decodes": 8, "scores": 8}),
        ("[::-1]", "[::-2]", {"views": 1, "models": 2, "stories": 4, "decodes": 12, "scores": 12}),
        ("** gamma", "** (2 * gamma)", {"models": 2, "stories": 4, "decodes": 12, "scores": 12}),
        ("Focal loss:", "Reworded:", {}),
        ("# [vocabulary]", "# a comment\n\n", {}),
        ("import lengthlab\n", "import re\nimport lengthlab\nWORD = re.compile('a')\n", {}),
    ],
)
def test_an_edit_redoes_just_what_uses_that_plug_in(old, new, redone):
    assert old in IDEAS
    stages = [folder.parts[2] for folder in folders(IDEAS.replace(old, new)) - folders(IDEAS)]
    assert {stage: stages.count(stage) for stage in stages} == redone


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


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("LIMIT = 1", "LIMIT = 0", True),
        ('"b"] = 3', '"b"] = 0', True),
        ('pop("a")', 'pop("b")', True),
        ("return 5", "return 0", True),
        ("weight=6", "weight=0", True),
        ("scale = 7", "scale = 0", True),
        ("import floor,", "import ceil as floor,", True),
        ("OTHERS = 4", "OTHERS = 0", False),
        ("log(OTHERS)", "OTHERS", False),
        ("floor, log", "floor, log, exp", False),
        (", 8)", ", 0)", False),
    ],
)
def test_the_hash_changes_exactly_when_running_the_whole_file_gives_another_value(
    old, new, matters
):
    def hash_and_value(source):
        plugin = plugins_of(source).of("measure")["mine"]
        whole = {"__name__": "ideas"}
        exec(plugin.source, whole)
        assert plugin.definition("") == whole["mine"]("")
        return plugin.digest, whole["mine"]("")

    before, after = map(hash_and_value, (SHARED, SHARED.replace(old, new)))
    assert [one != other for one, other in zip(before, after, strict=True)] == [matters, matters]


@pytest.mark.parametrize(
    "start",
    [
        "from functools import singledispatch\n@singledispatch\ndef f(x): return 0\n"
        "@f.register\ndef _(x: str): return VALUE\ndef value(): return f('')",
        "class Rules:\n  all = []\n  add = all.append\n"
        "@Rules.add\ndef one(): return VALUE\ndef value(): return Rules.all[0]()",
        "class Rule: pass\nclass One(Rule):\n  w = VALUE\n"
        "def value(): return Rule.__subclasses__()[0].w",
        "import io\nwith io.StringIO('0 1 2 3') as f:\n  ROWS = f.read().split()\n"
        "HEAD = [ROWS.pop(0) for _ in range(VALUE)]\ndef value(): return int(ROWS[0])",
        "W = 0\ndef setup(w):\n  global W\n  W = w\nREADY = setup(VALUE)\ndef value(): return W",
        "N = 0\nM = (N := VALUE) + 1\ndef value(): return N",
        "A = []\nB = A\nB += [VALUE]\ndef value(): return A[0]",
        "import os\nif True:\n  X = 0\n  os.environ['LENGTHLAB_TEST'] = 'VALUE'\n"
        "def value(): return int(os.environ.pop('LENGTHLAB_TEST'))",
    ],
)
def test_code_that_acts_at_a_distance_is_run_and_hashed(start):
    digests = set()
    for value in (1, 2):
        source = (
            start.replace("VALUE", str(value)) + "\n@lengthlab.measure\ndef mine(): return value()"
        )
        plugin = plugins_of(source).of("measure")["mine"]
        assert plugin.definition() == value
        digests.add(plugin.digest)
    assert len(digests) == 2


@pytest.mark.parametrize(
    "added",
    [
        "try:\n  import nltk\nexcept ImportError:\n  nltk = None",
        "with open('stop.txt') as file:\n  STOP = set(file)",
        "STOP = {'a'}\nSTOP |= {'b'}",
        "FLOOR = max(EPSILON, helper())",
        "assert other() == 1",
        "@lengthlab.measure\nclass Another(lengthlab.Measure):\n  by: int = 1",
    ],
)
def test_code_added_for_a_measure_leaves_a_loss_alone(added):
    source = (
        "EPSILON = 1e-6\ndef helper(): return 1\n@lengthlab.measure\ndef other(): return 1\n"
        "@lengthlab.loss\ndef mine(): return EPSILON + helper()\n"
    )
    assert len({plugins_of(source + each).of("loss")["mine"].digest for each in ("", added)}) == 1


def test_code_outside_the_hash_cannot_be_reached_in_secret():
    source = """
        HIDDEN = 1
        @lengthlab.measure
        def mine(output):
            return globals()["HIDDEN"]
    """
    with pytest.raises(KeyError, match="HIDDEN"):
        plugins_of(source).of("measure")["mine"].definition("")


def test_the_hash_of_a_plug_in_stays_the_same_in_later_versions():
    """Otherwise an upgrade, of lengthlab or of Python, would retrain its models."""
    assert plugins_of(SHARED).of("measure")["mine"].digest[:12] == "4505386b150e"
