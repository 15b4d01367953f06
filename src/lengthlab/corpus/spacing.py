"""Words to text: where the spaces go.

Rules of typography give a first guess, and a corpus's own habits correct it. A habit is a context
in which the guess so far was wrong more often than right in the training text. Contexts go from
general to specific, as in Brill's transformation-based learning.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import regex

from lengthlab.corpus.letters import SPLIT_HYPHEN, UNKNOWN, UNSPACED
from lengthlab.storage import read_json, write_json

SPACING_FILE = "spacing.json"

# A word's edge is a punctuation mark or a symbol, or else one of these classes.
_UPPER, _LOWER, _DIGIT, _UNSPACED = "A", "a", "0", "字"
_PLAIN = {_UPPER, _LOWER, _DIGIT}
# The roles of a quotation mark.
_OPENS, _CLOSES, _INSIDE = "opens", "closes", "inside"
# Each quotation mark, and the family within which marks open and close each other.
_FAMILIES = {**dict.fromkeys("'‘’‚", "'"), **dict.fromkeys('"“”„', '"'), "«": "«", "»": "«"}
_ENDS_A_PHRASE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}%…]")
_BEGINS_A_PHRASE = regex.compile(r"[\p{Ps}\p{Sc}¿¡#]")
_MARKS = regex.compile(r"[\p{M}\p{Cf}]+")
_ENGLISH_ENDINGS = {"s", "t", "d", "m", "re", "ve", "ll"}
_LONGEST_ENDING = 3  # as in İzmir'den, or before the apostrophe, as in qu'il


class Boundary(NamedTuple):
    """The place between two words, `left` and `right`."""

    position: int  # of the right one
    words: tuple[str, str, str, str]  # the one before, left, right, the one after
    edges: tuple[str, str, str, str]  # of those four, on the side that faces the boundary
    spaced: bool  # by the rules


@dataclass(frozen=True)
class Typography:
    """The usual rules of spacing in one language."""

    language: str
    splits_apostrophes: bool  # whether its words may be cut at one, as in İzmir ' de

    def boundaries(self, words: Sequence[str]) -> Iterator[Boundary]:
        """The boundaries that may lack a space, which are all but those between two plain words."""
        # With a blank at each end, every word has two neighbours.
        padded = ["", *words, ""]
        firsts = ["", *(_edge(word, 0) for word in words), ""]
        lasts = ["", *(_edge(word, -1) for word in words), ""]
        for place, role in self._quote_roles(padded, firsts, lasts).items():
            firsts[place] = lasts[place] = f"{firsts[place]} {role}"
        for left, right in pairwise(range(1, len(words) + 1)):
            if not (lasts[left] in _PLAIN and firsts[right] in _PLAIN):
                near = (padded[left - 1], padded[left], padded[right], padded[right + 1])
                edges = (lasts[left - 1], lasts[left], firsts[right], firsts[right + 1])
                spaced = self._is_spaced(padded[left], padded[right], lasts[left], firsts[right])
                yield Boundary(right - 1, near, edges, spaced)

    def _quote_roles(self, words: list[str], firsts: list[str], lasts: list[str]) -> dict[int, str]:
        """For each quotation mark's place: whether it opens, closes or stands inside a word."""
        roles: dict[int, str] = {}
        families = list(map(_FAMILIES.get, firsts))
        last_places = {family: place for place, family in enumerate(families)}
        # Moses leaves the mark on a line's first word.
        opened = {"'"} if firsts[1] in ("'a", "‘a") else set()
        for place, family in enumerate(families):
            if family is None:
                continue
            # ' typed twice is one double mark, which ends a place later.
            if words[place] == "'" and words[place - 1] == "'":
                roles[place] = roles[place - 1]
                continue
            is_doubled = words[place] == "'" and words[place + 1] == "'"
            end = place + 1 if is_doubled else place
            is_closed_later = last_places[family] > end
            if is_doubled:
                family = "''"

            mark, before, after = firsts[place], lasts[place - 1], firsts[end + 1]
            is_unpaired = family not in opened and not is_closed_later
            may_be_apostrophe = family == "'" and mark in "'’" and before in _PLAIN
            neighbours = words[place - 1], words[place + 1]
            if may_be_apostrophe and after in _PLAIN and self._is_inside(*neighbours, is_unpaired):
                roles[place] = _INSIDE
                continue
            closes = (
                family in opened
                or (may_be_apostrophe and is_unpaired)  # as in: the dogs' tails
                or mark in "”’"
                or not after
                or _ENDS_A_PHRASE.fullmatch(after)
            )
            if closes and before and mark not in "„‚":
                roles[place] = _CLOSES
                opened.discard(family)
            else:
                roles[place] = _OPENS
                opened.add(family)
        return roles

    def _is_inside(self, left: str, right: str, is_unpaired: bool) -> bool:
        """Whether an apostrophe between these two words is a part of one word."""
        if self.language == "en":
            return right.lower() in _ENGLISH_ENDINGS or left == "O"
        is_ending = min(len(left), len(right)) <= _LONGEST_ENDING and not right[0].isupper()
        return self.splits_apostrophes and (is_unpaired or is_ending)

    def _is_spaced(self, left: str, right: str, left_edge: str, right_edge: str) -> bool:
        if SPLIT_HYPHEN in (left, right) or _MARKS.fullmatch(left) or _MARKS.fullmatch(right):
            return False
        if self.language == "fr" and (right in ("?", "!", ":", ";", "%", "»") or left == "«"):
            return True
        if left_edge.endswith((_OPENS, _INSIDE)) or right_edge.endswith((_CLOSES, _INSIDE)):
            return False
        if (left_edge in ("a'", "a’") and right_edge in _PLAIN) or right_edge in ("'a", "’a"):
            return False
        if _ENDS_A_PHRASE.fullmatch(right_edge) or _BEGINS_A_PHRASE.fullmatch(left_edge):
            return False
        return not (_is_wide(left_edge) and _is_wide(right_edge))


@lru_cache(100_000)
def _edge(word: str, end: int) -> str:
    """The word's first character (`end` is 0) or its last (-1), or that character's class."""
    if word == SPLIT_HYPHEN:
        return word
    word = _MARKS.sub("", word.replace(UNKNOWN, _LOWER)) or word
    character = word[end]
    if character.isalpha():
        if UNSPACED.match(character):
            return _UNSPACED
        return _UPPER if word[0].isupper() else _LOWER
    if character.isdecimal():
        return _DIGIT
    if any(map(str.isalnum, word)):  # The mark is a part of the word, as in 's, l' and Mr.
        return character + _LOWER if end == 0 else _LOWER + character
    return character


def _is_wide(edge: str) -> bool:
    """Whether an edge belongs to a script that has no spaces, as that script's punctuation does."""
    return unicodedata.east_asian_width(edge[0]) in ("W", "F")


# Each kind of context, and how many more times a habit must be right than wrong.
_CONTEXTS: dict[str, tuple[Callable[[Boundary], Sequence[str]], int]] = {
    "right edge": (lambda at: at.edges[2:3], 2),
    "left edge": (lambda at: at.edges[1:2], 2),
    "both edges": (lambda at: at.edges[1:3], 1),
    "edges from before": (lambda at: at.edges[:3], 2),
    "edges to after": (lambda at: at.edges[1:], 2),
    "right word": (lambda at: (at.edges[1], at.words[2]), 1),
    "left word": (lambda at: (at.words[1], at.edges[2]), 1),
    "word after": (lambda at: (*at.edges[1:3], at.words[3]), 1),
    "word before": (lambda at: (at.words[0], *at.edges[1:3]), 1),
    "all words": (lambda at: (*at.words, *at.edges), 1),
}


@dataclass(frozen=True)
class Spacing:
    """One corpus's spacing. With no habits, it follows the rules alone."""

    # For each kind of context, the contexts in which the guess so far is turned around.
    habits: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def learned(cls, lines: Iterable[tuple[str, list[str]]], rules: Typography) -> "Spacing":
        """The habits that these lines of text show. Each line comes with its words."""
        boundaries, truths = [], []
        for text, words in lines:
            spaces = spaces_before(text, words)
            for boundary in rules.boundaries(words):
                if spaces[boundary.position] is not None:
                    boundaries.append(boundary)
                    truths.append(spaces[boundary.position])

        # Each kind of context corrects the guesses that the kinds before it have left.
        guesses = [boundary.spaced for boundary in boundaries]
        habits = {}
        for kind, (_, least_gain) in _CONTEXTS.items():
            contexts = [
                _context(kind, boundary, guess)
                for boundary, guess in zip(boundaries, guesses, strict=True)
            ]
            gains: Counter[str] = Counter()
            for context, guess, truth in zip(contexts, guesses, truths, strict=True):
                gains[context] += 1 if guess != truth else -1
            turned = frozenset(context for context, gain in gains.items() if gain >= least_gain)
            if turned:
                habits[kind] = turned
                guesses = [
                    not guess if context in turned else guess
                    for guess, context in zip(guesses, contexts, strict=True)
                ]
        return cls(habits)

    def text(self, words: Sequence[str], rules: Typography) -> str:
        """The words, with spaces where this corpus would have them."""
        spaces = [" "] * len(words)
        for boundary in rules.boundaries(words):
            spaced = boundary.spaced
            for kind, contexts in self.habits.items():
                if _context(kind, boundary, spaced) in contexts:
                    spaced = not spaced
            if not spaced:
                spaces[boundary.position] = ""
        spaced_words = (space + spelling(word) for space, word in zip(spaces, words, strict=True))
        return "".join(spaced_words).strip()

    def save(self, path: Path) -> None:
        habits = {kind: sorted(contexts) for kind, contexts in self.habits.items()}
        write_json(path, {"habits": habits})

    @classmethod
    def load(cls, path: Path) -> "Spacing":
        habits = read_json(path)["habits"]
        return cls({kind: frozenset(habits[kind]) for kind in _CONTEXTS if kind in habits})


def spelling(word: str) -> str:
    """The word as it stands in text."""
    return "-" if word == SPLIT_HYPHEN else word


def spaces_before(text: str, words: Sequence[str]) -> list[bool | None]:
    """For each word, whether the text has a space before it. None once the two part ways."""
    spaces: list[bool | None] = []
    place = 0
    for word in map(spelling, words):
        spaced = text.startswith(" ", place)
        if spaced:
            place += 1
        if not text.startswith(word, place):
            break
        spaces.append(spaced)
        place += len(word)
    return spaces + [None] * (len(words) - len(spaces))


def _context(kind: str, boundary: Boundary, guess: bool) -> str:
    """A boundary's context of one kind, with the guess so far. No word holds a tab."""
    fields_of, _ = _CONTEXTS[kind]
    return "\t".join((*fields_of(boundary), "space" if guess else "none"))
