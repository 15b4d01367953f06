"""Where a space belongs between two words, by the usual rules of typography."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

from lengthlab.corpus.letters import SPLIT_HYPHEN, UNKNOWN, UNSPACED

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
    """The rules for one language."""

    language: str
    splits_apostrophes: bool  # whether its words may be cut at one, as in İzmir ' de

    def boundaries(self, words: Sequence[str]) -> Iterator[Boundary]:
        """Those that may lack a space: all but the ones between two plain words."""
        padded = ["", *words, ""]
        firsts, lasts = (["", *(_edge(word, end) for word in words), ""] for end in (0, -1))
        for place, role in self._quote_roles(padded, firsts, lasts).items():
            firsts[place] = lasts[place] = f"{firsts[place]} {role}"
        for left, right in pairwise(range(1, len(words) + 1)):
            if not (lasts[left] in _PLAIN and firsts[right] in _PLAIN):
                near = (padded[left - 1], padded[left], padded[right], padded[right + 1])
                edges = (lasts[left - 1], lasts[left], firsts[right], firsts[right + 1])
                yield Boundary(right - 1, near, edges, self._is_spaced(*near[1:3], *edges[1:3]))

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
            if words[place] == "'" == words[place - 1]:  # Typed twice, for a double mark.
                roles[place] = roles[place - 1]
                continue
            is_doubled = words[place] == "'" == words[place + 1]
            mark, before, after = firsts[place], lasts[place - 1], firsts[place + 1 + is_doubled]
            is_closed_later = last_places[family] > place + is_doubled
            family = "''" if is_doubled else family
            is_unpaired = family not in opened and not is_closed_later
            may_be_apostrophe = family == "'" and mark in "'’" and before in _PLAIN
            neighbours = words[place - 1], words[place + 1]
            if may_be_apostrophe and after in _PLAIN and self._is_inside(*neighbours, is_unpaired):
                roles[place] = _INSIDE
                continue
            ends_a_word = may_be_apostrophe and is_unpaired  # as in: the dogs' tails
            closes = family in opened or ends_a_word or mark in "”’"
            closes = closes or not after or bool(_ENDS_A_PHRASE.fullmatch(after))
            if mark in "„‚" or not before or not closes:
                roles[place] = _OPENS
                opened.add(family)
            else:
                roles[place] = _CLOSES
                opened.discard(family)
        return roles

    def _is_inside(self, left: str, right: str, is_unpaired: bool) -> bool:
        """Whether an apostrophe between these two is a part of one word."""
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
    """Whether it belongs to a script that has no spaces, as that script's punctuation does."""
    return unicodedata.east_asian_width(edge[0]) in ("W", "F")
