import pytest
from support.iwslt import iwslt_files, write_archive

from lengthlab import LengthlabError
from lengthlab.corpus.markup import read_iwslt

SETS = {
    "train": [("Salz & Pfeffer", "Salt & pepper"), ("<b> ist fett", "<b> is bold")],
    "tst2010": [("eins", "one"), ("2 > 1", "2 > 1"), ("drei", "three")],
    "tst2011": [("vier", "four")],
}
FILES = iwslt_files(SETS, "de", "en")


def read(path, *sets, languages=("de", "en")):
    return [(one.text.strip(), two.text.strip()) for one, two in read_iwslt(path, sets, *languages)]


def test_an_archive_and_its_unpacked_folder_give_the_text_alone(tmp_path):
    (tmp_path / "de-en").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for place in (tmp_path / "de-en", write_archive(tmp_path / "a.tgz", FILES)):
        assert read(place, "train") == SETS["train"]
        assert read(place, "tst2010", "tst2011") == SETS["tst2010"] + SETS["tst2011"]
        assert read(place, "tst2011", languages=("en", "de")) == [("four", "vier")]


def test_no_member_is_written_anywhere(tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    archive = write_archive(inner / "a.tgz", {f"../{name}": text for name, text in FILES.items()})
    assert read(archive, "train") == SETS["train"]
    assert set(tmp_path.rglob("*")) == {inner, archive}


def test_faults(tmp_path):
    archive = write_archive(tmp_path / "a.tgz", FILES)
    with pytest.raises(LengthlabError, match="no IWSLT set 'dev2010'"):
        read(archive, "dev2010")
    archive.write_bytes(archive.read_bytes()[:-150])
    with pytest.raises(LengthlabError, match=r"a\.tgz: the archive is cut off"):
        read(archive, "train")
    name = "de-en/train.tags.de-en.en"
    write_archive(archive, {**FILES, name: FILES[name].replace("<url>u</url>", "text")})
    with pytest.raises(LengthlabError, match=r"line 2: .*out of step"):
        read(archive, "train")


def test_one_side_alone_and_a_set_in_both_ted_and_tedx_are_told_apart(tmp_path):
    files = {name: text for name, text in FILES.items() if not name.endswith("2011.de-en.en.xml")}
    tedx = iwslt_files({"tst2010": [("fünf", "five")]}, "de", "en")
    files |= {name.replace(".TED.", ".TEDX."): text for name, text in tedx.items()}
    archive = write_archive(tmp_path / "a.tgz", files)
    with pytest.raises(LengthlabError, match=r"one side of tst2011: .*de\.xml, and none in en"):
        read(archive, "tst2011")
    with pytest.raises(LengthlabError, match=r"write TED\.tst2010 or TEDX\.tst2010"):
        read(archive, "tst2010")
    assert read(archive, "TED.tst2010", "TEDX.tst2010") == [*SETS["tst2010"], ("fünf", "five")]
