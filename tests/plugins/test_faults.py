"""A mistake in a plug-in is named by its file and line."""

import re

import pytest
from support.plugins import parsed, plugins_of

import lengthlab
from lengthlab import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.plugins.files import Plugins

DECORATED = "@lengthlab.measure\n"
MINE = "def mine(output):\n    return 1\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (DECORATED + "def mine(output)\n    return 1", "line 3: SyntaxError"),
        (
            "import nowhere\nX = nowhere.x\n" + DECORATED + "def mine(output): return X",
            "line 2: Mod",
        ),
        ("print(1 / 0)\n" + DECORATED + MINE, "line 2: ZeroDivisionError"),
        (DECORATED + "def mine(hyp): return 1", "line 3: .* 'hyp'; allowed: output, reference"),
        (DECORATED + "def mine(output, label=1): return 1", "line 3: .* setting named 'label'"),
        (DECORATED + "def mine(source='de'): return 1", "line 3: .* gives source a default"),
        (
            DECORATED + "class mine(lengthlab.Measure):\n def statistic(self): pass",
            "line 3: .* needs the",
        ),
        (
            DECORATED + "class mine(lengthlab.Measure):\n def __init__(self): pass",
            "line 3: .* __init__",
        ),
        ("import io\n" + DECORATED + "def mine(a: io.StringIO = None): return 1", "line 4: "),
        ("@lengthlab.measure()\n" + MINE, "line 3: .* no brackets"),
        (DECORATED + MINE + MINE, "line 3: .* defines twice"),
        ("if True:\n  @lengthlab.measure\n  def mine(output): return 1", "line 4: .* top level"),
        (DECORATED + "class mine: pass", "line 3: .* subclass of lengthlab.Measure"),
        (DECORATED + "def length(output): return 1", "line 3: .* name of a built-in"),
    ],
)
def test_a_faulty_definition(source, message):
    with pytest.raises(LengthlabError, match=rf"^ideas\.py, {message}"):
        parsed(lengthlab.measure, source)


def plan(source, study=None, recipe=None):
    study = {"kind": "probe", "corpora": "generated", "recipe": "r", **(study or {})}
    config = {"name": "x", "recipes": {"r": recipe or {}}, "studies": {"s": study}}
    return Plan(config, plugins=plugins_of(source)).summaries["tables"].fingerprint


LOSS = "@lengthlab.loss\ndef mine(log_probs, gamma=1.0): return log_probs"


@pytest.mark.parametrize(
    ("source", "study", "recipe", "message"),
    [
        (DECORATED + "def bleu(output): return 1", {"measures": "bleu"}, {}, "line 3: .* is taken"),
        (DECORATED + MINE, {"measures": "mien"}, {}, "studies.s.measures.0: .* mean 'mine'"),
        (DECORATED + MINE, {"measures": {"kind": "mine", "n": 2}}, {}, "unknown key 'n'"),
        (LOSS, {}, {"loss": "min"}, "recipes.r.loss: .* mean 'mine'"),
        (LOSS, {}, {"loss": {"kind": "mine", "gamma": "big"}}, "recipes.r.loss.gamma: .* number"),
        (LOSS, {"label_smoothing": [0, 0.1]}, {"loss": "mine"}, "line 3: .* would ignore"),
    ],
)
def test_a_faulty_use_stops_the_plan(source, study, recipe, message):
    with pytest.raises(LengthlabError, match=message):
        plan(source, study, recipe)


@pytest.mark.parametrize("default", ["1", "1.0"])
def test_a_setting_is_one_value_however_yaml_delivers_it(default):
    source = LOSS.replace("1.0", default)
    spellings = ({"kind": "mine", "gamma": each} for each in (2, 2.0, "2e0"))
    assert len({plan(source, recipe={"loss": each}) for each in spellings}) == 1
    explicit = {"kind": "mine", "gamma": 1}
    assert plan(source, recipe={"loss": explicit}) == plan(source, recipe={"loss": "mine"})


def test_other_settings_get_another_label_and_a_set_has_one_order():
    def measure(**settings):
        source = DECORATED + "def mine(mark='.', words: set[str] = frozenset()): return 1"
        return parsed(lengthlab.measure, source, {"kind": "mine", **settings})

    marks = ["?", "!", "ü", "../a", "a" * 99, "a" * 98]
    labels = {measure(mark=mark).label for mark in marks}
    assert len(labels) == len(marks)
    assert all(re.fullmatch(r"mine-mark-[\w.-]{1,55}", label, re.ASCII) for label in labels)
    assert measure(words=list("zyxwvutsr")).identity()["words"] == sorted("zyxwvutsr")


@pytest.mark.parametrize(
    "start",
    [
        "import lengthlab as ll\n@ll.measure\n",
        "from lengthlab import measure as m\n@m\n",
        "from lengthlab import *\n@measure\n",
        "import functools\n@lengthlab.measure\n@functools.cache\n",
    ],
)
def test_each_way_to_write_the_decorator(start):
    assert parsed(lengthlab.measure, start + MINE).call(output="") == 1


def test_a_file_saved_on_windows_is_the_same_plug_in(tmp_path):
    text = "import lengthlab\n" + DECORATED + "def mine(output):\n    return 'é' in output\n"
    digests = set()
    for content in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")):
        (path := tmp_path / "ideas.py").write_bytes(content)
        digests.add(Plugins.read([str(path)]).of("measure")["mine"].digest)
    assert len(digests) == 1


def test_a_neighbouring_module_and_a_name_in_two_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one.py", "two.py"):
        (tmp_path / name).write_text(DECORATED + MINE)
    with pytest.raises(LengthlabError, match=r"two\.py, line 2: .* already defined in one\.py"):
        Plugins.read(["one.py", "two.py"])
    (tmp_path / "one.py").write_text("def f():\n    from two import mine\n")
    with pytest.raises(LengthlabError, match=r"one\.py, line 2: edits to your module two"):
        Plugins.read(["one.py"])
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/util.py").touch()
    for line in ("from lib import util", "import sys; sys.path.insert(0, 'lib')"):
        (tmp_path / "one.py").write_text(line)
        with pytest.raises(LengthlabError, match=r"one\.py, line 1: .* would rerun nothing"):
            Plugins.read(["one.py"])
    with pytest.raises(LengthlabError, match=r"plugins: three\.py: No such file"):
        Plugins.read(["three.py"])


@pytest.mark.parametrize("name", ["n", "seed", "join", "seeds", "low", "digits_low", "digits_high"])
def test_a_measure_named_like_a_column_is_refused_at_planning(name):
    study = {"kind": "probe", "corpora": "generated", "recipe": "fairseq", "measures": name}
    plugins = plugins_of(DECORATED + MINE.replace("mine", name))
    with pytest.raises(LengthlabError, match=f"line 3: the measure {name} .* a column"):
        Plan({"name": "x", "studies": {"s": study}}, plugins=plugins)
