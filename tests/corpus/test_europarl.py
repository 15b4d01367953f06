import pytest
from support.iwslt import write_archive

from lengthlab import LengthlabError
from lengthlab.config.corpora import Corpus
from lengthlab.corpus.readers import read_split
from lengthlab.stages.read import part_digests

FORMULA = ("La séance est levée.", "The sitting is closed.")
UNUSABLE = [("", "Applause"), ("Oui.", "Yes, quite so."), ("Merci.", " ")]


def speech(number):
    return f"Discours {number}.", f"Speech {number}."


@pytest.fixture(scope="module")
def files():
    pairs = []
    for number in range(9_500):
        pairs.append(speech(number))
        if number % 100 == 0:
            pairs += [FORMULA, *UNUSABLE]
    texts = ["".join(f"{text}\n" for text in side) for side in zip(*pairs, strict=True)]
    return {"europarl-v7.fr-en.fr": texts[0], "europarl-v7.fr-en.en": texts[1]}


def corpus_at(place, train_size=300, **keys):
    splits = {name: {"europarl": str(place)} for name in ("train", "dev", "test")}
    splits["train"]["train_size"] = train_size
    return Corpus(base="europarl-fr-en", **splits, **keys)


def read(place, split, **keys):
    corpus = corpus_at(place, **keys)
    pairs = read_split(getattr(corpus, split), *corpus.languages, lambda _: place)
    return [(source.text, target.text) for source, target in pairs]


def test_the_splits_are_the_end_of_the_text_and_share_no_source(files, tmp_path):
    archive = write_archive(tmp_path / "fr-en.tgz", files)
    train, dev, test = (read(archive, split) for split in ("train", "dev", "test"))
    assert len(test) == 8_000
    # The formula stands 79 times among the last 8,000 usable pairs.
    assert [pair for pair in test if pair != FORMULA] == [speech(n) for n in range(1_579, 9_500)]
    assert dev == [speech(number) for number in range(679, 1_579)]
    assert train == [speech(number) for number in range(379, 679)]


def test_an_unpacked_folder_serves_either_direction_and_counts_by_its_text(files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert read(tmp_path, "dev", source="en", target="fr")[0] == speech(679)[::-1]
    [part] = corpus_at(tmp_path).dev.parts
    before = part_digests(part)
    (tmp_path / "README").write_text("Not text.")
    assert part_digests(part) == before
    (tmp_path / "europarl-v7.fr-en.en").write_text("Other text.")
    assert part_digests(part) != before


def test_too_little_text_and_other_languages_are_refused(files, tmp_path):
    archive = write_archive(tmp_path / "fr-en.tgz", files)
    with pytest.raises(LengthlabError, match="has 679 pairs left for train, of 206,000"):
        read(archive, "train", train_size=206_000)
    with pytest.raises(LengthlabError, match=r"lacks europarl-v7\.de-en\.de"):
        read(archive, "test", source="de")
