"""`analyze` on real evaluations: many files, other languages, and files that hold no sentences."""

import gzip
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.project import REPOSITORY

from lengthlab import LengthlabError, analyze

CASES = REPOSITORY / "tests/cases"
REFERENCES = ["The cat sat on the mat.", "It rains.", "Birds sing in the trees."]
OUTPUTS = ["The cat sat.", "It rains on the hills all day long.", "Birds sing in the trees."]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ref", REFERENCES)
    write("hyp", OUTPUTS)


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def command(*arguments, stdin=b""):
    program = [sys.executable, "-c", "from lengthlab.cli import main; main()"]
    done = subprocess.run([*program, *arguments], input=stdin, capture_output=True)
    return done.stdout.decode(), done.stderr.decode()


def in_case(name, lang, **options):
    return analyze(CASES / name / "hyp.txt", str(CASES / name / "ref*.txt"), lang, **options)


@pytest.mark.parametrize(
    ("case", "lang", "code", "bleu"),
    [
        ("two-refs", "EN", "en", 75.06),
        ("three-letter-codes", "cmn", "zh", 50.65),
        ("ja-ko-bleu", "jpn_Jpan", "ja", 71.37),
        (None, "kor", "ko", None),
    ],
)
def test_it_equals_sacrebleus_command_line(case, lang, code, bleu):
    if case:
        shutil.copytree(CASES / case, ".", dirs_exist_ok=True)
    else:
        write("hyp.txt", ["나는 아침에 학교에서 책을 샀습니다.", "그들은 내일 서울에 갑니다."])
        write("ref.txt", ["나는 아침에 서점에서 책을 샀습니다.", "그들은 내일 부산으로 갑니다."])
    references = sorted(Path().glob("ref*.txt"))
    options = ["-i", "hyp.txt", "-l", f"de-{code}", "-m", "bleu", "chrf", "-w", "6"]
    printed = subprocess.check_output([sys.executable, "-m", "sacrebleu", *references, *options])
    result = analyze("hyp.txt", references, lang)
    for metric, theirs in zip(("bleu", "chrf"), json.loads(printed), strict=True):
        assert result[metric] == pytest.approx(theirs["score"], abs=1e-5)
        assert result["signatures"][metric] == theirs["signature"]
    assert bleu is None or round(result["bleu"], 2) == bleu
    assert result["warnings"] == []


def test_several_references_give_their_mean_length_and_match_by_any():
    result = analyze(["a b c", "d"], [["a b", "d"], ["a b c d e f", ""]], "en")
    assert (result["length_ratio"], result["accuracy"]) == (4 / 5, 50)
    assert result["reference"]["length"] == 5 / 2
    [square] = result["warnings"]
    assert "as many references as sentences" in square


def test_a_gap_in_one_reference_does_not_forgive_a_short_output():
    whole = ["a b c d e f g h i j", "k l m n o p q r s t", "u v w x y z"]
    outputs = ["a b c d", *whole[1:]]
    with_gap = analyze(outputs, [whole, ["", *whole[1:]]], "en")
    assert with_gap["bleu"] == pytest.approx(100 * np.exp(1 - 26 / 20))  # the brevity penalty


def test_a_terminals_escapes_are_spelled_out():
    write("hyp", ["\x1b[2J\x1b]0;owned\x07 " + "long " * 30, *OUTPUTS[1:]])
    printed, _ = command("analyze", "--hyp", "hyp", "--ref", "ref", "--lang", "en")
    _, refusal = command("analyze", "--hyp", "no\x1b[2Jfile", "--lang", "en")
    assert "\\x1b[2J" in printed and "\\x1b[2J" in refusal
    assert not {"\x1b", "\x07"} & set(printed + refusal)


def test_thai_is_counted_in_characters_and_so_is_its_bleu():
    result = in_case("thai-words", "th")
    assert (result["unit"], result["length_ratio"]) == ("characters", 47 / 41)
    assert (result["warnings"], "tok:char" in result["signatures"]["bleu"]) == ([], True)
    named = in_case("thai-words", "th", bleu_tokeniser="13a")
    assert ["--bleu-tokeniser char" in text for text in named["warnings"]] == [True]
    slipped = in_case("ja-ko-bleu", "jp")["warnings"]
    assert ("is its language jp?" in slipped[0], slipped[-1][-8:]) == (True, "write ja")


def test_spellings_that_are_the_same_words_give_a_ratio_of_one():
    assert in_case("unk-spellings", "en")["length_ratio"] == 1
    assert analyze(["It's John's dog."], ["It’s John’s dog."], "en")["length_ratio"] == 1


def test_lists_give_what_files_do():
    from_files = analyze("hyp", "ref", "en", src="ref")
    assert analyze(OUTPUTS, REFERENCES, "en", src=tuple(REFERENCES)) == from_files
    assert analyze({"mine": OUTPUTS}, [REFERENCES], "en", src=pd.Series(REFERENCES)) == from_files
    assert list(analyze({"a": OUTPUTS, "b": "ref"}, "ref", "en")["systems"]) == ["a", "b"]
    assert [case["line"] for case in from_files["worst"]["too_long"]] == [2]


@pytest.mark.parametrize("names", [["out/a.txt", "b.txt", "c.en"], ["hyp", "lost", "gone"], ["x*"]])
def test_names_of_files_are_never_scored_as_sentences(names):
    with pytest.raises(FileNotFoundError):
        analyze(names, "ref", "en")
    with pytest.raises(FileNotFoundError):
        analyze(map(Path, names), "ref", "en")
    assert analyze({"hyp": names}, {"ref": names}, "en")["accuracy"] == 100


def test_any_ordered_collection_will_do():
    groups = [[output, "a"] for output in OUTPUTS]
    lazily = analyze(map(iter, groups), iter(REFERENCES), "en", edges=np.array([4, 8]), samples=2)
    assert lazily == analyze(groups, REFERENCES, "en", edges=[4, 8], samples=2)
    assert analyze(["h*"], "ref", "en") == analyze("hyp", "ref", "en")


@pytest.mark.parametrize(
    ("hyp", "ref", "message"),
    [
        (set(OUTPUTS), REFERENCES, "hyp is a set"),
        (OUTPUTS, [], "ref is an empty list"),
        (OUTPUTS, [[line] for line in REFERENCES], "a list for each reference, not"),
        ([{"translation_text": line} for line in OUTPUTS], REFERENCES, "neither a file nor"),
    ],
)
def test_a_list_that_would_be_misread_is_refused(hyp, ref, message):
    with pytest.raises(LengthlabError, match=message):
        analyze(hyp, ref, "en")


def test_blank_lines_that_end_a_reference_are_named_as_the_cause():
    with pytest.raises(LengthlabError, match="blank lines at the end of short do not count"):
        analyze("hyp", write("short", [*REFERENCES[:2], ""]), "en")


def test_text_that_is_not_nfc_scores_as_if_it_were_and_says_so():
    result = analyze(["a b c cafe\u0301"], ["a b c caf\xe9"], "fr")
    assert result["bleu"] == 100
    assert ["hyp is not in Unicode's form NFC" in text for text in result["warnings"]] == [True]


def test_a_ratio_of_characters_to_words_is_called_that():
    result = analyze(["私は本を買った。"], None, "ja", src=["I bought a book."])
    assert (result["length_ratio"], result["source_unit"]) == (8 / 5, "words")
    assert ["characters over the source's words" in text for text in result["warnings"]] == [True]


def test_samples_count_their_mean_length_and_the_first_ones_bleu():
    groups = [[output, "", "a a a a a a"] for output in OUTPUTS]
    write("samples", [line for group in groups for line in group])
    result, first = analyze("samples", "ref", "en", samples=3), analyze("hyp", "ref", "en")
    assert result == analyze(groups, "ref", "en", samples=3)
    assert (result["n"], result["bleu"], result["distinct"]) == (3, first["bleu"], 3)
    assert (result["length"], result["empty"]) == pytest.approx(((first["length"] + 6) / 3, 1 / 3))
    assert [case["line"] for case in result["worst"]["looping"]] == [3, 6, 9]
    with pytest.raises(LengthlabError, match="pass --samples 3"):
        analyze("samples", "ref", "en")
    with pytest.raises(LengthlabError, match="need 6 lines for 2 samples"):
        analyze("samples", "ref", "en", samples=2)


def test_without_references_the_source_gives_the_ratio_or_there_is_none():
    with_source, alone = analyze("hyp", None, "en", src="ref"), analyze("hyp", lang="en")
    assert with_source["length_ratio"] == analyze("hyp", "ref", "en")["length_ratio"] == 19 / 16
    assert (with_source["ratio_to"], alone["ratio_to"]) == ("source", None)
    assert not {"bleu", "chrf", "accuracy"} & set(with_source)
    assert ("length_ratio" in alone, alone["length"]) == (False, 19 / 3)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ('<seg id="1">Hello.</seg>', "markup"),
        ('{"text": "Hello."}', "JSON"),
        ('  "Hello.",', "JSON"),
        ("H-0\t-0.41\tHello.", "fairseq's log"),
        ("H-0 -0.41 Hello.", "fairseq's log"),
        ("-0.41 Hello.", "a score"),
        ("['Hello.']", "printed from Python"),
        ("[{'translation_text': 'Hello.'}]", "printed from Python"),
        ("PRED 1: Hello.", "OpenNMT's log"),
        ("0 ||| Hello. ||| F0= -2.1 ||| -0.4", "an n-best list"),
        ("Hello there.\tHi there.", "a table"),
        ("-0.41\tHello.", "a table"),
        ('0,"Hello, you."', "CSV"),
    ],
)
def test_what_cannot_be_sentences_is_refused_unless_the_user_insists(line, kind):
    write("odd", ["", line, line])
    for files in (("odd", "ref"), ("hyp", "odd"), ("hyp", "ref", "odd")):
        with pytest.raises(LengthlabError, match=f"odd holds .* line 2: if that is {kind}.*as-is"):
            analyze(*files[:2], "en", *files[2:])
    assert analyze("odd", "ref", "en", as_is=True)["warnings"] == []


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("Anna does not know .", ["tokenised"]),
        ('"Hello"', ["quoted by the program that wrote it"]),
        ("<p>Hello.</p>", ["markup"]),
        ("Hallo.,Hello.", ["CSV"]),
        ("私 は 本 を 買い ました", ["tokenised"]),
        ("Hello.\tHi.", ["a table"]),
        ("Il a dit : « Oui ! » 1, 2 ou 3 ... {x} <b>", []),
    ],
)
def test_what_may_not_be_sentences_gets_a_warning(line, kinds):
    warnings = analyze(write("odd", [line] * 3), "ref", "en")["warnings"]
    assert [text.partition("if that is ")[2].partition(",")[0] for text in warnings] == kinds


def test_one_stray_tag_in_real_text_is_no_markup():
    lines = ['<seg id="6">Hello.', *REFERENCES * 30]
    assert analyze(lines, lines, "en")["bleu"] == 100


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("The c@@ at sat.", "BPE"),
        ("▁The ▁c at ▁sat .", "SentencePiece"),
        ("Hel ##lo.", "WordPiece"),
        ("Hel￭ lo ￭.", "OpenNMT's joiner"),
        ("The Ġc at Ġsat Ġon Ġit", "a tokeniser's pieces"),
        ("Anna doesn &apos;t know .", "escaped text"),
        ("Gr\\u00fc\\u00dfe", "escaped text"),
        ("<pad> Hello.</s>", "a model's special token"),
        ("Hello.<end_of_turn>", "a model's special token"),
        ("eng_Latn Hello.", "a model's tag for a language"),
    ],
)
def test_text_that_is_still_a_models_tokens_is_refused_unless_it_is_meant(line, kind):
    write("odd", [line] * 3)
    for files in (("odd", "ref"), ("hyp", "odd")):
        with pytest.raises(LengthlabError, match=f"^odd holds .* on line 1: if that is {kind}"):
            analyze(*files, "en")
    assert analyze("odd", "odd", "en", as_is=True)["accuracy"] == 100


@pytest.mark.parametrize("stray", ["c@@ at", "▁cat", "cat</s>"])
def test_one_stray_mark_only_gets_a_warning(stray):
    lines = [f"The {stray} sat.", *REFERENCES * 20]
    [warning] = analyze(write("odd", lines), [REFERENCES[0], *lines[1:]], "en")["warnings"]
    assert warning.startswith("odd holds")


def test_a_shells_expansion_gives_a_row_for_each_system_a_figure_and_a_page():
    for name, lines in {"ref": REFERENCES, "hyp": OUTPUTS, "=$a_$": ["<pad> a", "b", "c"]}.items():
        write(name, lines * 4)
    shutil.copy("ref", "ref2")
    files = ["--hyp", "hyp", "=$a_$", "--ref=ref", "ref2", "--src", "ref", "--lang", "eng"]
    printed, _ = command("analyze", *files, "--csv", "-", "--figure", "f.pdf", "--html", "page")
    table = pd.read_csv(io.StringIO(printed))
    systems = analyze(["hyp", "=$a_$"], ["ref", "ref2"], "en", "ref")["systems"].values()
    assert table["system"].tolist() == ["hyp", "'=$a_$"]
    assert table["chrf_low"].tolist() == pytest.approx([s["intervals"]["chrf"][0] for s in systems])
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    page = Path("page").read_text()
    assert all(part in page for part in ("nrefs:2", "image/png", "holds &#39;&lt;pad&gt;&#39;"))


def test_sentences_are_printed_in_any_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write("hyp", ["Grüße"] * 3)
    assert "Grüße" in command("analyze", "--hyp", "hyp", "--ref", "ref", "--lang", "de")[0]


def test_standard_input_may_be_compressed():
    packed = gzip.compress(Path("hyp").read_bytes())
    printed, _ = command("analyze", "--ref", "ref", "--lang", "en", "--json", stdin=packed)
    assert json.loads(printed) == analyze("hyp", "ref", "en")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("analyze --hyp hyp --src ref --src hyp --lang en", "--src is given twice"),
        ("probe m --src hyp --ref ref --ref hyp --src-lang en --lang en --out o", "given twice"),
        ("analyze --hyp hyp --lang en --html -", "--html needs a file"),
        ("analyze --hyp h* --lang en --csv hyp", "--csv would overwrite the input"),
    ],
)
def test_no_file_is_dropped_or_overwritten(arguments, message):
    assert message in command(*arguments.split())[1]
    assert Path("hyp").read_text().splitlines() == OUTPUTS
