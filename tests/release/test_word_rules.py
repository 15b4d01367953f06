"""`word_rules: 1` finds the folders that version 0.1 made, in languages that it miscounted."""

from hashlib import sha256

import pytest

from lengthlab.pipeline.plan import Plan


def planned_folders(corpus):
    """A hash of their names, without the stages that came later or that follow spacing."""
    study = {"kind": "truncation", "corpora": ["c"], "recipe": "without-tears", "percents": [50]}
    config = {
        "name": "other",
        "corpora": {"c": corpus},
        "studies": {"s": study | {"max_length": 300}},
    }
    newer = {"scores", "spacing", "stories"}
    names = sorted(
        str(folder) for folder in Plan(config).artifacts if not newer & set(folder.parts)
    )
    return sha256("\n".join(names).encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("source", "target", "tokeniser", "released"),
    [
        ("tr", "fa", "moses", "4d2082a9cd57"),
        ("deu", "eng", "moses", "5367c299421f"),
        ("jpn", "tha", "spaces", "f29bb452acde"),
    ],
)
def test_the_first_word_rules_plan_the_released_folders(source, target, tokeniser, released):
    corpus = {"base": "generated", "source": source, "target": target, "tokeniser": tokeniser}
    corpus["disjoint_splits"] = False
    assert (planned_folders(corpus) == released) == (tokeniser == "spaces")
    assert planned_folders(corpus | {"word_rules": 1}) == released
