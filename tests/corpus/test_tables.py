import bz2
import csv
import gzip
import io
import json
import lzma
from pathlib import Path

import pytest
from support.project import REPOSITORY
from xopen import xopen

from lengthlab import LengthlabError
from lengthlab.config.corpora import Corpus
from lengthlab.corpus.readers import read_split

PAIRS = [('Er sagte: "Ja, gut"; dann ging er', "He said yes & left"), ("Grüße", "Greetings")]
CASES = REPOSITORY / "tests/cases"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(part, *contents, **options):
    for name, content in zip("tu", contents, strict=False):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    split = Corpus(source="de", target="en", test=part).test
    pairs = read_split(split, "de", "en", Path, **options)
    return [(source.text, target.text) for source, target in pairs]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


TSV = "".join(f"{one}\t{two}\n" for one, two in PAIRS)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_any_usual_compression_by_its_name_or_its_content(suffix):
    with xopen(f"a.{suffix}", "wb", threads=0) as file:
        file.write(TSV.encode())
    packed = Path(f"a.{suffix}").read_bytes()
    assert packed != TSV.encode()
    assert read({"tsv": f"a.{suffix}"}) == read({"tsv": "t"}, packed) == PAIRS
    with pytest.raises(LengthlabError, match="t: the archive is cut off"):
        read({"tsv": "t"}, packed[:-9])


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_archives_joined_end_to_end_are_read_whole(module):
    assert read({"tsv": "t"}, module.compress(TSV.encode()) * 2) == PAIRS * 2


@pytest.mark.parametrize("titles", ["en de", "EN deu_Latn", "English German", "target source"])
@pytest.mark.parametrize(
    "dialect", [{}, {"delimiter": ";"}, {"quoting": csv.QUOTE_ALL}, {"lineterminator": "\r\r\n"}]
)
def test_csv_columns_are_found_by_their_titles(titles, dialect):
    rows = [["id", *titles.split()], *([7, en, de.replace(" ", "\n", 1)] for de, en in PAIRS)]
    assert read({"csv": "t"}, "\ufeff" + as_csv([*rows, ["", "", ""]], **dialect)) == PAIRS


def test_columns_may_be_named_or_numbered():
    rows = [["a", "b", "c"], *([en, "", de] for de, en in PAIRS)]
    for columns in (["c", "a"], [3, 1], ["C", 1]):
        assert read({"csv": "t", "columns": columns, "header": True}, as_csv(rows)) == PAIRS
    assert read({"csv": "t", "columns": [3, 1], "header": False}, as_csv(rows[1:])) == PAIRS
    assert read({"tsv": "t", "columns": ["c", "a"]}, "\n".join(map("\t".join, rows))) == PAIRS


def test_json_lines_flat_or_nested():
    flat = "".join(json.dumps({"id": 1, "en": en, "de": de}) + "\n\n" for de, en in PAIRS)
    nested = "".join(json.dumps({"translation": {"de": de, "en": en}}) + "\n" for de, en in PAIRS)
    named = "".join(json.dumps({"q": de, "a": {"text": en}}) + "\n" for de, en in PAIRS)
    assert read({"jsonl": "t"}, flat) == read({"jsonl": "t"}, nested) == PAIRS
    assert read({"jsonl": "t", "columns": ["q", "a.text"]}, named) == PAIRS


def sgml(top, *documents):
    body = "".join(f'<doc docid="{name}">\n<p>\n{text}\n</p>\n</doc>\n' for name, text in documents)
    return f"<{top}>\n{body}"


SOURCES = sgml("srcset", ("a", '<seg id="1">A & B</seg>'), ("b", "<SEG id=1> C &lt; D </SEG>"))
TARGETS = sgml('refset trglang="en"', ("b", '<seg id="1">c</seg>'), ("a", '<seg id="1"/>'))
SGML, TEXTS = {"source": "t", "target": "u", "sgml": True}, {"source": "t", "target": "u"}
NUMBERED = {"csv": "t", "columns": [1, 2], "header": True}


def test_sgml_is_paired_by_document_and_segment():
    assert read(SGML, SOURCES, TARGETS) == [("A & B", ""), ("C < D", "c")]
    marked, plain = (
        {
            "source": str(CASES / f"sgm-markup/hyp.{kind}"),
            "target": str(CASES / f"sgm-markup/ref.{kind}"),
        }
        for kind in ("sgm", "txt")
    )
    split = Corpus(source="en", target="en", test={**marked, "sgml": True}).test
    assert [(a.text, b.text) for a, b in read_split(split, "en", "en", Path)] == read(plain)


@pytest.mark.parametrize(
    ("part", "contents", "message"),
    [
        (
            {"tsv": "t", "columns": [1, 2]},
            [(CASES / "tsv-first-row-tab/train.tsv").read_text()],
            "t, line 2: 2 columns, where line 1 has 3",
        ),
        ({"tsv": "t", "columns": [1, 2]}, ["a\tb\nc\td\te\n"], "t, line 2: 3 columns, where"),
        ({"tsv": "t", "header": True}, ["en\tde\na\tb\n"], "t, line 1: .*'en' would be .*source"),
        ({"tsv": "t", "header": True}, ["English\tGerman\na\tb\n"], "'English' would be"),
        ({"tsv": "t", "header": True}, ["target\tsource\na\tb\n"], "'target' would be"),
        ({"tsv": "t"}, ["English\tdeu\na\tb\n"], "t, line 1: this looks like a header"),
        (NUMBERED, ["text_en,text_de\na,b\n"], "'text_en' would be"),
        ({"tsv": "t"}, ["text_en\ttext_de\na\tb\n"], "this looks like a header"),
        ({"csv": "t"}, ["de,en,note\nJa, gut.,Yes.,\n"], "line 2: 4 columns, where line 1 has 3"),
        ({"csv": "t"}, ["text,translation,source\na,b,web\n"], "cannot tell"),
        ({"csv": "t"}, ["de,en,src,tgt\n1,1,a,b\n"], "cannot tell"),
        ({"jsonl": "t"}, ['{"title": {"de": "a", "en": "b"}, "q": "c", "a": "d"}'], "cannot tell"),
        ({"jsonl": "t", "columns": ["en", "de"]}, ['{"en": "a", "de": "b"}'], "'en' would be"),
        ({"csv": "t"}, ['de,en\n"a\nb",c\nd, e,f\n'], "t, line 4: 3 columns, where line 1 has 2"),
        ({"csv": "t"}, ['de,en\na,b\n"c,d\ne,f\n'], "t, line 3: not CSV"),
        ({"csv": "t"}, ["Hallo,Hello\n"], "t, line 1: cannot tell .*`columns`.*`header: false`"),
        ({"csv": "t"}, ["de,de,en\na,b,c\n"], "cannot tell"),
        ({"csv": "t", "columns": ["txt", 2]}, ["text,b\n"], "did you mean 'text'"),
        ({"jsonl": "t"}, ['{"de": "a", "en": "b"}\n{"de": "a"}'], "line 2: the field 'en' is"),
        ({"jsonl": "t"}, ['{"de": "a", "en": ["b"]}'], "line 1: .*where text belongs"),
        ({"jsonl": "t"}, ['{"de": "a", "en": "\\ud83d"}'], "line 1: .*surrogate"),
        ({"jsonl": "t"}, ['[\n{"de": "a", "en": "b"}\n]'], "t, line 1: not JSON Lines"),
        (SGML, [SOURCES, TARGETS.replace('"b"', '"c"')], "t, line 9: u has no segment 1 .*'b'"),
        (SGML, [SOURCES, TARGETS + TARGETS], "u, line 15: .*on line 4 too"),
        (SGML, [TARGETS, SOURCES], "t, line 1: it holds en, and would be read as de"),
        (SGML, ["a\n", "b\n"], "t holds no <seg>"),
        (TEXTS, [SOURCES, "a\nb\n"], "t holds '<srcset' on line 1: .*markup.*`sgml`.*as_is"),
        (TEXTS, ["a\n", '{"de": "a", "en": "b"}\n'], "u holds .* on line 1: .*JSON.*`jsonl`"),
        (TEXTS, [TSV, TSV], "t holds .* on line 1: .*a table.*`tsv`"),
    ],
)
def test_a_fault_is_named_by_file_line_and_cause(part, contents, message):
    with pytest.raises(LengthlabError, match=message):
        read(part, *contents)


def test_blank_cells_at_the_end_of_a_row_change_no_width():
    assert read({"tsv": "t", "columns": [2, 3]}, "1\ta\tb\t\n2\tc\td\n3\te\t\t\t\n") == [
        ("a", "b"),
        ("c", "d"),
        ("e", ""),
    ]


def test_a_csvs_first_row_is_never_skipped_on_a_guess():
    with pytest.raises(ValueError, match="set `header` to true or false"):
        read({"csv": "t", "columns": [1, 2]}, "Ja,Yes\n")


@pytest.mark.parametrize(
    ("part", "content"),
    [
        (NUMBERED, "sentence,translation from German\na,b\n"),
        ({"csv": "t"}, "source,de,en\nweb,a,b\n"),
        ({"csv": "t", "header": False, "delimiter": "\\t"}, "a\tb\n"),
        ({"jsonl": "t"}, '{"url": {"de": "x", "en": "y"}, "src": "a", "tgt": "b"}'),
    ],
)
def test_titles_that_only_seem_to_name_a_side(part, content):
    assert read(part, content) == [("a", "b")]


def test_sgml_entities_are_decoded_once():
    text = sgml("srcset", ("a", '<seg id="1">&#228; &#xE4; &auml; &amp;lt; ?a&copy=2</seg>'))
    assert read({"source": "t", "sgml": True}, text) == [("ä ä ä &lt; ?a&copy=2", "")]


def test_as_is_insists():
    lines = '{"a": 1}\n'
    assert read({**TEXTS, "as_is": True}, lines, lines) == [('{"a": 1}', '{"a": 1}')]
    assert read({"tsv": "t", "header": True, "as_is": True}, "en\tde\na\tb\n") == [("a", "b")]


def test_tokenised_text_gets_a_warning_unless_the_corpus_expects_it():
    warnings = []
    options = {"warn": lambda part, warning: warnings.append(warning)}
    read({"tsv": "t"}, "Ja.\tYes , sure .\n", is_tokenised=True, **options)
    assert warnings == []
    read({"tsv": "t"}, "Ja.\tYes , sure .\n", **options)
    [warning] = warnings
    assert "on line 1: if that is tokenised" in warning


@pytest.mark.parametrize(
    ("mark", "kind", "most"),
    [
        ("a@@ b", "BPE", 2),
        ("▁a", "SentencePiece", 2),
        ("&apos;", "escaped", 5),
        ("</s>", "token", 50),
    ],
)
def test_a_stray_mark_brings_one_warning_and_more_are_refused(mark, kind, most):
    def table(marked):
        return f"Ja\tYes {mark}\n" * marked + "Ja\tYes\n" * (100 - marked)

    warnings = []
    read({"tsv": "t"}, table(most), warn=lambda part, warning: warnings.append(warning))
    [warning] = warnings
    assert kind in warning
    with pytest.raises(LengthlabError, match=kind):
        read({"tsv": "t"}, table(most + 1))
