import gzip
import unicodedata
from pathlib import Path

import pytest

from lengthlab import LengthlabError
from lengthlab.config.corpora import Corpus
from lengthlab.corpus.readers import read_split

PAIRS = [("Schöne Grüße", 'He said "hi'), ("", "blank source"), ("a @@ <unk> b", '"Quoted" text')]
SOURCE, TARGET = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
SAVED_AS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": lambda text: text[:-1],
    "trailing blank lines": lambda text: text + "\n \r\n\n",
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "line separators": lambda text: text.replace(" ", "\u2028\x85\x0c\r"),
    "nfd": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(split, files, source="de", target="en"):
    for name, content in files.items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    definition = Corpus(source=source, target=target, train=split, dev=split, test=split).train
    return [(one.text, two.text) for one, two in read_split(definition, source, target, Path)]


TEXTS = {"source": "a.de", "target": "a.en"}


@pytest.mark.parametrize("habit", SAVED_AS)
def test_files_as_really_saved_read_like_clean_ones(habit):
    saved = SAVED_AS[habit]
    assert read(TEXTS, {"a.de": saved(SOURCE), "a.en": TARGET}) == PAIRS
    assert read({"tsv": "a b.tsv.gz"}, {"a b.tsv.gz": gzip.compress(saved(TSV).encode())}) == PAIRS


def test_a_tab_in_a_text_file_is_a_space():
    assert read(TEXTS, {"a.de": SOURCE.replace(" ", "\t"), "a.en": TARGET}) == PAIRS


@pytest.mark.parametrize(
    ("split", "files", "message"),
    [
        (TEXTS, {"a.de": SOURCE + "x\n", "a.en": TARGET + "\n"}, "a.de has 4 lines and a.en has 3"),
        ({**TEXTS, "limit": 1}, {"a.de": "x\n" + SOURCE, "a.en": TARGET}, "unequal line counts"),
        (TEXTS, {"a.de": "a\nö\n".encode("latin-1"), "a.en": TARGET}, "a.de, line 2: not UTF-8"),
        (TEXTS, {"a.de": SOURCE.encode("utf-16-le"), "a.en": TARGET}, "a.de, line 1: not UTF-8"),
        (TEXTS, {"a.de": "a\rb\r", "a.en": "c\rd\r"}, "a.de, line 1: .*carriage return"),
        (TEXTS, {"a.de": "a\n" + "b" * 2_000_000, "a.en": TARGET}, "a.de, line 2: longer than"),
        ({"parts": [TEXTS], "limit": 1}, {"a.de": "x\n" + SOURCE, "a.en": TARGET}, "unequal"),
        ({"tsv": "t"}, {"t": "a\tb\nc d\n"}, "t, line 2: column 2 is missing"),
        ({"tsv": "t"}, {"t": "a\tb\nc\td\te\n"}, "t, line 2: 3 columns"),
        ({"tsv": "t"}, {"t": "1\ta\tb\n2\tc\td\n"}, "t, line 1: 3 columns; .*`columns`"),
        ({"tsv": "t"}, {"t": 'a\t"b ""c"""\n'}, "t, line 1: .*quoted: true"),
        ({"tsv": "t"}, {"t": '"a"\t"b"\n"c"\t"d"\n'}, "t, line 1: .*quoted: true"),
        ({"tsv": "t"}, {"t": "DE\tEN\nc\td\n"}, "t, line 1: .*header"),
        ({"tsv": "t.gz"}, {"t.gz": gzip.compress(TSV.encode())[:-12]}, "t.gz: .*cut off"),
    ],
)
def test_a_fault_is_named_by_file_line_and_cause(split, files, message):
    with pytest.raises(LengthlabError, match=message):
        read(split, files)


def test_tsv_options():
    table = {"t": 'id\ten\tde\n1\t"b ""c"""\ta\n'}
    options = {"tsv": "t", "columns": [3, 2], "header": True}
    assert read({**options, "quoted": True}, table) == [("a", 'b "c"')]
    assert read({**options, "quoted": False}, table) == [("a", '"b ""c"""')]


def test_parts_follow_each_other_under_their_limits():
    split = {"parts": [{**TEXTS, "limit": 1}, {"tsv": "t"}], "limit": 3}
    assert read(split, {"a.de": SOURCE, "a.en": TARGET, "t": TSV}) == [PAIRS[0], *PAIRS[:2]]


def test_czeng_has_czech_before_english_and_blank_lines_between_documents():
    rows = 'd1-s1\t0.9\t1\t1\tAhoj "světe\tHello "world\n\nd2-s1\t0.8\t1\t1\tAno\tYes\n'
    assert read({"czeng": "c"}, {"c": rows}, "en", "cs") == [
        ('Hello "world', 'Ahoj "světe'),
        ("Yes", "Ano"),
    ]
    with pytest.raises(LengthlabError, match="c, line 4: expected 6 columns"):
        read({"czeng": "c"}, {"c": rows + "a\tb\n"}, "en", "cs")
