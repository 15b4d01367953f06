import json
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu

from lengthlab import LengthlabError
from lengthlab.analysis import analyze

REFERENCES = [
    "The cat sat on the mat today.",
    "A <b>dog</b> runs far.",
    "Birds sing in the trees.",
    "It rains.",
]
OUTPUTS = ["The cat", "A <script>dog runs far.", "in the in the in the in the", ""]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"ref": REFERENCES, "hyp": OUTPUTS, "twin": OUTPUTS}.items():
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))


def test_one_system_and_its_worst_cases():
    result = analyze("hyp", "ref", "en", src="ref", edges=[5])
    assert result["bleu"] == pytest.approx(sacrebleu.corpus_bleu(OUTPUTS, [REFERENCES]).score)
    assert (result["n"], result["empty"]) == (4, 0.25)
    assert {name: bucket["n"] for name, bucket in result["buckets"].items()} == {
        "target-1-5": 1,
        "target-6-12": 3,
        "source-1-5": 3,
        "source-6-7": 1,
    }
    worst = {kind: [case["line"] for case in cases] for kind, cases in result["worst"].items()}
    assert worst == {"cut_short": [1], "too_long": [], "looping": [3], "empty": [4]}


def test_too_few_sentences_get_no_interval_and_odd_text_a_warning(tmp_path):
    (tmp_path / "twin").write_text("The cat .\n" * 4)
    (tmp_path / "src").write_text("猫が今日はマットの上にずっと座っていました\n" * 4)
    result = analyze(["hyp", "twin"], "ref", "en", src="src")
    assert (result["systems"]["twin"]["intervals"], "paired" in result["systems"]["twin"]) == (
        {},
        False,
    )
    assert [warning.split()[0] for warning in result["warnings"]] == ["src", "twin"]


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_an_unknown_word_counts_as_one_word(lang, tmp_path):
    (tmp_path / "hyp").write_text(
        "".join(f"<unk> {line.split(' ', 1)[1]}\n" for line in REFERENCES)
    )
    assert analyze("hyp", "ref", lang)["length_ratio"] == 1


def test_later_systems_are_tested_against_the_first(tmp_path):
    for path in tmp_path.iterdir():
        path.write_text(path.read_text() * 3)
    systems = analyze(map(Path, ["hyp", "twin", "ref"]), "ref", "en")["systems"]
    assert systems["twin"]["paired"]["chrf"] == {"difference": 0, "interval": [0, 0], "p": 1}
    assert systems["ref"]["paired"]["chrf"]["p"] < 0.01


@pytest.mark.parametrize("lines", [OUTPUTS[:3], [*OUTPUTS, "more"]])
def test_unequal_line_counts_are_refused(tmp_path, lines):
    (tmp_path / "hyp").write_text("\n".join(lines))
    with pytest.raises(LengthlabError, match=f"hyp has {len(lines)} lines and ref has 4"):
        analyze("hyp", "ref", "en")


def test_the_command_gives_json_and_an_escaped_page_without_torch(tmp_path):
    (tmp_path / "hyp").write_text("<script>\n" * 4)
    program = "import sys; sys.modules['torch'] = None; from lengthlab.cli import main; main()"
    arguments = "analyze --hyp hyp --ref ref --lang en --json --html page"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments.split()], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["length_ratio"] == pytest.approx(4 * 3 / (8 + 12 + 6 + 3))
    page = (tmp_path / "page").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_the_list_of_commands_imports_none_of_them():
    program = "import sys; sys.modules['numpy'] = None; from lengthlab.cli import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True)
    assert {"init", "status", "clean", "translate", "probe", "analyze"} <= set(printed.split())
