"""A generated language pair: a finite-state grammar of phrases, and a bilingual lexicon.

Given its phrase, each word is drawn and translated independently of the others. That is what
makes the exact next-word probabilities computable (see models/baselines/truth.py).
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from itertools import product

MAX_SOURCE_WORDS = 24
START, END = "subject", "end"


@dataclass(frozen=True)
class Phrase:
    """One way for the grammar to go on: the source's word classes, and their target order."""

    probability: float
    classes: tuple[str, ...]
    # For each target word, the place of the source word that it translates.
    order: tuple[int, ...]
    next_state: str


@dataclass(frozen=True)
class Entry:
    """A source word, its probability in its class, and those of its translations."""

    word: str
    probability: float
    translations: dict[str, float]


def _noun_phrases(next_state: str) -> list[Phrase]:
    return [
        Phrase(0.25, ("name",), (0,), next_state),
        Phrase(0.36, ("article", "noun"), (0, 1), next_state),
        Phrase(0.09, ("article", "noun"), (1,), next_state),
        Phrase(0.24, ("article", "adjective", "noun"), (0, 2, 1), next_state),
        Phrase(0.06, ("article", "adjective", "noun"), (0, 1, 2), next_state),
    ]


GRAMMAR: dict[str, list[Phrase]] = {
    "subject": _noun_phrases("verb"),
    "verb": [
        Phrase(0.6, ("verb",), (0,), "object"),
        Phrase(0.3, ("adverb", "verb"), (1, 0), "object"),
        Phrase(0.1, ("verb",), (0,), "link"),
    ],
    "object": _noun_phrases("link"),
    "link": [
        Phrase(0.35, ("stop",), (0,), END),
        Phrase(0.45, ("preposition",), (0,), "object"),
        Phrase(0.20, ("conjunction",), (0,), "subject"),
    ],
}
_CLASS_SIZES = {
    "article": 4,
    "preposition": 8,
    "conjunction": 3,
    "name": 20,
    "noun": 80,
    "adjective": 30,
    "verb": 40,
    "adverb": 15,
}
_TRANSLATION_ODDS = ((1.0,), (0.7, 0.3), (1.0,), (0.6, 0.3, 0.1))


def _spellings(onsets: str, vowels: str, codas: str) -> Iterator[str]:
    words = ["".join(letters) for letters in product(onsets, vowels, codas, vowels)]
    # A stride coprime to the count visits every word once, in a varied order.
    return (words[index * 211 % len(words)] for index in range(len(words)))


@cache
def lexicon() -> dict[str, list[Entry]]:
    """The words of each class, with Zipf frequencies and up to three translations each."""
    source_words = _spellings("bdgkptz", "aiu", "bdgkptz")
    target_words = _spellings("fhlmnrsv", "aeio", "lmnrs")
    classes = {"stop": [Entry(".", 1.0, {".": 1.0})]}
    for name, size in _CLASS_SIZES.items():
        total = sum(1 / rank for rank in range(1, size + 1))
        classes[name] = [
            Entry(
                next(source_words),
                1 / rank / total,
                {next(target_words): odds for odds in _TRANSLATION_ODDS[rank % 4]},
            )
            for rank in range(1, size + 1)
        ]
    return classes


def generated_pairs(count: int, seed: int, split: str | None = None) -> Iterator[tuple[str, str]]:
    """Pairs drawn from the grammar. A source that is too long, or of another split, is redrawn."""
    draws = random.Random(seed)
    while count:
        source, target = _draw_pair(draws)
        if len(source) <= MAX_SOURCE_WORDS and split in (None, _split_of(source)):
            count -= 1
            yield " ".join(source), " ".join(target)


def _split_of(source: list[str]) -> str:
    """A hash allots each source to one split, so that all three have the same lengths.

    Dropping the test sources that training holds would instead drop mostly short ones.
    """
    tenth = int.from_bytes(blake2b(" ".join(source).encode(), digest_size=8).digest()) % 10
    return {0: "test", 1: "dev"}.get(tenth, "train")


def _draw_pair(draws: random.Random) -> tuple[list[str], list[str]]:
    source: list[str] = []
    target: list[str] = []
    state = START
    while state != END:
        [phrase] = draws.choices(GRAMMAR[state], [phrase.probability for phrase in GRAMMAR[state]])
        entries = [
            draws.choices(lexicon()[name], [entry.probability for entry in lexicon()[name]])[0]
            for name in phrase.classes
        ]
        source += [entry.word for entry in entries]
        for place in phrase.order:
            options = entries[place].translations
            target += draws.choices(list(options), list(options.values()))
        state = phrase.next_state
    return source, target
