"""The one definition of a loop, and finding one in linear time. docs/method.md gives the rules.

A text is read as *units*: words, numbers, symbols, and the letters of scripts that have no spaces.
A word that repeats inside itself is cut into its repeats, so one search finds loops of both kinds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import regex

from lengthlab.corpus.letters import UNSPACED
from lengthlab.corpus.sequences import Sequences, numbered

_LETTER = rf"(?:(?!{UNSPACED.pattern})\p{{L}}[\p{{M}}\p{{Cf}}]*)"
_UNIT = regex.compile(rf"{_LETTER}+|\d+|\S[\p{{M}}\p{{Cf}}]*")
_LONG_WORD = 12
_ORDER = 3
_LEAST_REPEATED = 5


class Loop(NamedTuple):
    """Where a text is stuck. `text[start:end]` says again what came before it."""

    start: int
    end: int
    stretch: str  # one turn of the loop

    def start_word(self, text: str, words_in: Callable[[str], list[str]]) -> int:
        """The number of the text's word in which it starts, from 1."""
        return len(words_in(text[: self.start + 1]))


class _Span(NamedTuple):
    """A loop, in units."""

    start: int
    end: int
    turn: range


def find_loop(text: str) -> Loop | None:
    """The first loop in a text, even if the text later escapes from it."""
    units = _units(text)
    span = _exact_loop(units)
    if span is None:
        return None
    starts, place = [], 0
    for unit in units:
        place = text.index(unit, place)
        starts.append(place)
        place += len(unit)

    def end_of(count: int) -> int:
        return starts[count - 1] + len(units[count - 1])

    stretch = text[starts[span.turn.start] : end_of(span.turn.stop)]
    return Loop(starts[span.start], end_of(span.end), stretch)


def _units(text: str) -> list[str]:
    units: list[str] = []
    for unit in _UNIT.findall(text):
        if len(unit) < _LONG_WORD:
            units.append(unit)
        else:
            units += unit
    return units


def _exact_loop(units: list[str]) -> _Span | None:
    last_seen: dict[tuple[str, ...], int] = {}
    done = 0
    for place, ngram in enumerate(zip(units, units[1:], units[2:], strict=False)):
        period = place - last_seen.get(ngram, place)
        last_seen[ngram] = place
        if not period or place < done:
            continue
        end = place
        while end < len(units) and units[end] == units[end - period]:
            end += 1
        done = end - _ORDER + 1
        if end - place >= max(2 * period, _LEAST_REPEATED):
            return _Span(place, end, range(place - period, place))
    return None


def may_loop(word_ids: Sequences, words: Callable[[int], list[str]]) -> np.ndarray:
    """The rows that repeat enough to hold a loop. It spells out only a few rows' words."""
    # 1. Spell each distinct word, from one row that holds it.
    rows = np.repeat(np.arange(len(word_ids)), word_ids.lengths)
    row_of_word = np.full(word_ids.values.max(initial=-1) + 1, -1)
    row_of_word[word_ids.values] = rows
    spelled: dict[int, str] = {}
    for row in np.unique(row_of_word[row_of_word >= 0]).tolist():
        spelled.update(zip(word_ids[row], words(row), strict=True))

    # 2. Put each word's units in its place.
    of_words = numbered(_units(spelled.get(word, "")) for word in range(len(row_of_word)))
    in_place = of_words.take(word_ids.values)
    units, rows = in_place.values.astype(np.uint64), np.repeat(rows, in_place.lengths)

    # 3. Count each row's repeated n-grams. Two that share a hash can only let a row through.
    is_whole = rows[: 1 - _ORDER] == rows[_ORDER - 1 :]
    hashes = np.zeros(len(is_whole), np.uint64)
    for offset in range(_ORDER):
        hashes = (hashes + units[offset : offset + len(hashes)]) * np.uint64(0x9E3779B97F4A7C15)
    keys = rows[: len(hashes)] << 32 | (hashes >> np.uint64(32)).astype(np.int64)
    keys = np.sort(keys[is_whole])
    repeats = np.bincount(keys[1:][keys[1:] == keys[:-1]] >> 32, minlength=len(word_ids))
    return np.flatnonzero(repeats > _LEAST_REPEATED - _ORDER)
