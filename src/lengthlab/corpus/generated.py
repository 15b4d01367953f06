"""Corpora that are generated: a language pair with a known grammar, and string editing."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from itertools import accumulate, product

from lengthlab.config.base import Span
from lengthlab.config.parts import LONGER, EditingPart

MAX_SOURCE_WORDS = 24
START, END = "subject", "end"  # the grammar's first and last states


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
    """The split that a hash allots this source to, so that all three have the same lengths.

    Dropping the test sources that training holds would instead drop mostly short ones.
    """
    tenth = int.from_bytes(blake2b(" ".join(source).encode(), digest_size=8).digest()) % 10
    return {0: "test", 1: "dev"}.get(tenth, "train")


@cache
def _cumulative_odds(word_class: str) -> list[float]:
    return list(accumulate(entry.probability for entry in lexicon()[word_class]))


def _draw_pair(draws: random.Random) -> tuple[list[str], list[str]]:
    source: list[str] = []
    target: list[str] = []
    state = START
    while state != END:
        [phrase] = draws.choices(GRAMMAR[state], [phrase.probability for phrase in GRAMMAR[state]])
        entries = [
            draws.choices(lexicon()[name], cum_weights=_cumulative_odds(name))[0]
            for name in phrase.classes
        ]
        source += [entry.word for entry in entries]
        for place in phrase.order:
            options = entries[place].translations
            target += draws.choices(list(options), list(options.values()))
        state = phrase.next_state
    return source, target


# In an editing task's source, the task, its argument and a bar come before the string.
HEADER_WORDS = 3
# How many strings of a bucket are shuffled, for one of the paper's and for a longer one. They are
# enough for the largest sizes allowed.
_SHUFFLED_STRINGS, _SHUFFLED_LONG_STRINGS = 63_000, 4_000

_EDITS: dict[str, Callable[[str, str], str]] = {
    "copy": lambda string, _: string,
    "push": lambda string, bit: string + bit,
    "pop": lambda string, _: string[:-1],
    "shift": lambda string, _: string[1:],
    "unshift": lambda string, bit: bit + string,
    "reverse": lambda string, _: string[::-1],
}


def editing_pairs(part: EditingPart) -> Iterator[tuple[str, str]]:
    """Each task's sources, such as `push 1 | 0 0`, and their edited strings."""
    strings = list(_strings(part))
    for task in part.editing:
        coins = random.Random(f"{part.seed} {task} {part.split}")
        for string in strings:
            argument = coins.choice("01") if task in ("push", "unshift") else "-"
            yield " ".join([task, argument, "|", *string]), " ".join(_EDITS[task](string, argument))


def _strings(part: EditingPart) -> Iterator[str]:
    """The split's strings, which are its own stretch of each bucket's shuffle."""
    for bucket in part.buckets:
        yield from _shuffled(part, bucket)[part.first_place :][: part.size(bucket)]


def _shuffled(part: EditingPart, bucket: Span) -> list[str]:
    numbers = part.numbers(bucket)
    generator = random.Random(f"{part.seed} {bucket}")
    if bucket[1] <= LONGER[1]:
        chosen = generator.sample(numbers, min(len(numbers), _SHUFFLED_STRINGS))
    else:
        # `sample` cannot take so large a range. Repeats are rare here, and are dropped.
        draws = (
            generator.randrange(numbers.start, numbers.stop) for _ in range(_SHUFFLED_LONG_STRINGS)
        )
        chosen = list(dict.fromkeys(draws))
    strings = [f"{number:b}" for number in chosen]
    return strings if part.leading_one else [string[1:] for string in strings]
