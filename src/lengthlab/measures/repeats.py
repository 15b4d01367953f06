"""The one definition of a loop, and finding one in linear time.

benchmarks/loops/README.md gives the rules in words, and their calibration.

A text is read as *units*: words, numbers, symbols, and the letters of scripts that have no spaces.
A very long word is cut into letters too, so the same rules find a loop inside it. A *turn* is what
a loop repeats.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import eq
from statistics import median_high
from typing import NamedTuple

import numpy as np
import regex

from lengthlab.corpus.letters import UNSPACED
from lengthlab.corpus.sequences import Sequences, numbered

_MARKS = r"[\p{M}\p{Cf}]*"
_UNIT = regex.compile(
    r"(?P<code>[a-zA-Z]{1,2}(?=\d))"  # as in x1 and 0x1f
    rf"|(?P<word>(?:(?!{UNSPACED.pattern})\p{{L}}{_MARKS})+)"
    r"|(?P<number>\d+)"
    r"|(?P<line>(?P<stroke>[-=#*_~/+^.\u2500-\u259f])(?P=stroke){2,})"  # as under a heading
    r"|(?P<code>[=_{}\[\]<>/\\|;@$%&+`#]|(?<=[a-zA-Z])(?:\(|\.(?=[a-zA-Z]))|::)"
    rf"|(?P<character>\p{{L}}{_MARKS})"
    rf"|(?P<symbol>\S{_MARKS})"
)
_ITEM = regex.compile(r"(?<!\S)\d{1,3}[.)](?!\S)")
# With so many repeated n-grams of characters, a unit is cut into those, which are of this kind.
_CUT = {"word": (18, "letter"), "number": (40, "digit"), "line": (400, "symbol")}
_LAST_LINE = 100  # A line that ends the text is cut from this length, and one of dots always.
_WORDS = {"word": 1.0, "character": 0.4, "letter": 0.25}  # what each kind counts for
_NEAR_WORDS = {**_WORDS, "item": 1.0}  # An item of a list may be a single word.
_FIRST_UNSPACED = "\u0e00"  # where Thai begins
_ORDER = 3  # Repeats are found by n-grams of so many units.

# The thresholds were set with benchmarks/loop_calibration.py. A repeat is a turn after the first.
_EXACT_REPEATS = 2
# The repeats must hold so many words or so many units. In prose, a third repeat needs fewer words.
_PROSE_WORDS, _FEWEST_WORDS, _PROSE_UNITS = 8, 5, 32
_CODE_WORDS, _CODE_UNITS = 24, 48
_CODE_REACH = 8  # units on each side
_COUNTER_REPEATS = 7
_NEAR_WINDOW = 300  # units
# People repeat themselves and then go on, so a stretch that lasts to the text's end needs less.
_NEAR_SCORE, _LAST_NEAR_SCORE = 32, 24
_NEW_WORD_COST, _CODE_COST = 2, 4


class Loop(NamedTuple):
    """Where a text is stuck. `text[start:end]` says again what came before it."""

    start: int
    end: int
    stretch: str  # one turn of the loop
    blanks: int = 0  # the length of a loop that writes no text, and so ends where it starts

    @property
    def size(self) -> int:
        return self.blanks or self.end - self.start

    def start_word(self, text: str, words_in: Callable[[str], list[str]]) -> int:
        """The number of the text's word in which it starts, from 1."""
        if self.blanks:
            return len(words_in(text[: self.start])) + 1
        return len(words_in(text[: self.start + 1]))


class _Unit(NamedTuple):
    text: str  # in lower case
    kind: str
    start: int
    end: int

    @property
    def shape(self) -> str:
        """Its text, but the same for all numbers and items."""
        return "0" if self.kind == "number" else self.text


class _Span(NamedTuple):
    """A loop, in units."""

    start: int
    end: int
    turn: slice


def find_loop(text: str) -> Loop | None:
    """The first loop in a text, even if the text later escapes from it."""
    units = list(_with_items(_units(text), text))
    shapes = [unit.shape for unit in units]
    exact, alike = _periods([unit.text for unit in units]), _periods(shapes)
    if not any(alike):
        return None
    found = (_exact_loop(units, exact), _counting_loop(units, alike), _near_loop(units, alike))
    spans = [span for span in found if span]
    if not spans:
        return None
    first = min(spans, key=lambda span: span.start)
    # Several rules may see one loop, and the strictest knows its turn best.
    overlapping = [span for span in spans if span.start < first.end]
    turn, end = overlapping[0].turn, max(span.end for span in overlapping)
    shift = _leading_symbols(units[turn])
    shown = units[turn.start + shift : turn.stop + shift]
    start = first.start + _leading_symbols(units[first.start : end])
    return Loop(units[start].start, units[end - 1].end, text[shown[0].start : shown[-1].end])


def _leading_symbols(units: list[_Unit]) -> int:
    """How many symbols come first. The last sentence's full stop is no good beginning."""
    return next((place for place, unit in enumerate(units) if unit.kind != "symbol"), 0)


def _units(text: str) -> Iterator[_Unit]:
    for match in _UNIT.finditer(text):
        kind, (start, end) = str(match.lastgroup), match.span()
        if kind in _CUT and _repeats_inside(match[0], kind, ends_text=end == len(text)):
            for place in range(start, end):
                yield _Unit(text[place].lower(), _CUT[kind][1], place, place + 1)
        else:
            yield _Unit(match[0].lower(), kind, start, end)


def _with_items(units: Iterable[_Unit], text: str) -> Iterator[_Unit]:
    """The units, with the numbers of a list's items made alike, so that the items can repeat."""
    last = 0
    for unit in units:
        is_item = False
        if unit.kind == "number" and _ITEM.match(text, unit.start):
            is_item, last = int(unit.text) in (1, last + 1), int(unit.text)
        yield unit._replace(text="0", kind="item") if is_item else unit


def _repeats_inside(unit: str, kind: str, ends_text: bool) -> bool:
    if kind == "line" and ends_text and (len(unit) >= _LAST_LINE or unit[0] == "."):
        return True
    least = _CUT[kind][0]
    return len(unit) > least and sum(map(bool, _periods(unit.lower()))) >= least


def _periods(keys: Sequence[str]) -> list[int]:
    """For each n-gram, how far back it last stood; or 0."""
    last_place: dict[tuple[str, ...], int] = {}
    periods = []
    for place, ngram in enumerate(zip(*(keys[shift:] for shift in range(_ORDER)), strict=False)):
        periods.append(place - last_place.get(ngram, place))
        last_place[ngram] = place
    return periods


def _runs(
    units: list[_Unit], periods: list[int], follows: Callable[[str, str], bool], repeats: int
) -> Iterator[_Span]:
    """The stretches of at least so many turns, in which each unit follows from that a turn ago.

    No n-gram inside one stretch is tried again, and a stretch grows backwards by no more than it
    grew forwards. So the time is linear. A turn that the text's end cuts short counts as whole.
    """
    end = 0
    for place, period in enumerate(periods):
        if not period or place + _ORDER <= end:
            continue
        start = end = place
        while end < len(units) and follows(units[end - period].text, units[end].text):
            end += 1
        earliest = max(period, place - (end - place))
        while start > earliest and follows(units[start - 1 - period].text, units[start - 1].text):
            start -= 1
        # The cap may have cut the last word too.
        is_cut_short = end >= len(units) - 1 and end - start >= (repeats - 1) * period + _ORDER
        if is_cut_short or end - start >= repeats * period:
            yield _Span(start, end, slice(start - period, start))


def _exact_loop(units: list[_Unit], periods: list[int]) -> _Span | None:
    """The same turn over and over. People do that more in code and in tables than in prose."""
    for span in _runs(units, periods, eq, _EXACT_REPEATS):
        repeated = units[span.start : span.end]
        words = sum(_WORDS.get(unit.kind, 0) for unit in repeated)
        around = units[max(0, span.turn.start - _CODE_REACH) : span.end + _CODE_REACH]
        if any(unit.kind == "code" for unit in around):
            least_words, least_units = _CODE_WORDS, _CODE_UNITS
        elif len(repeated) >= (_EXACT_REPEATS + 1) * len(units[span.turn]):
            least_words, least_units = _FEWEST_WORDS, _PROSE_UNITS
        else:
            least_words, least_units = _PROSE_WORDS, _PROSE_UNITS
        if words >= least_words or len(repeated) >= least_units:
            return span
    return None


def _counting_loop(units: list[_Unit], periods: list[int]) -> _Span | None:
    """The same turn over and over, but for a number that goes up by one."""
    for span in _runs(units, periods, _is_same_or_next, _COUNTER_REPEATS):
        turn, following = units[span.turn], units[span.start : span.end]
        changes = [old.text != new.text for old, new in zip(turn, following, strict=False)]
        fixed = [unit.kind for unit, changed in zip(turn, changes, strict=True) if not changed]
        # Bare counting, as in 1, 2, 3, repeats nothing.
        repeats_something = {"number", *_WORDS} & set(fixed)
        # Code often counts. A bar is more likely a table's.
        is_code = any(unit.kind == "code" and unit.text != "|" for unit in turn)
        if any(changes) and repeats_something and not is_code:
            return span
    return None


def _is_same_or_next(old: str, new: str) -> bool:
    return old == new or (old.isdecimal() and new.isdecimal() and int(new) == int(old) + 1)


def _near_loop(units: list[_Unit], periods: list[int]) -> _Span | None:
    """A stretch of prose whose wording has nearly all been used twice just before."""
    # 1. Count the earlier uses of each n-gram, and give a unit the most of any that it is in.
    of_ngrams, uses = [0] * len(periods), [0] * len(units)
    for place, period in enumerate(periods):
        if 0 < period <= _NEAR_WINDOW:
            count = of_ngrams[place] = of_ngrams[place - period] + 1
            for inside in range(place, place + _ORDER):
                uses[inside] = max(uses[inside], count)

    # 2. Find the first stretch whose score gets high enough, and end it where that peaks.
    score, best, start, end = 0.0, 0.0, 0, 0
    for place, (unit, used) in enumerate(zip(units, uses, strict=True)):
        if unit.kind == "code":
            score -= _CODE_COST
        elif not used:
            score -= _NEW_WORD_COST * _NEAR_WORDS.get(unit.kind, 0)
        elif used > 1:
            score += _NEAR_WORDS.get(unit.kind, 0)
        if score > best:
            best, end = score, place + 1
        if score < 0 or not (score or used):
            if best >= _NEAR_SCORE:
                break
            score, best, start = 0, 0, place + 1
    if best < (_LAST_NEAR_SCORE if len(units) - end <= _ORDER else _NEAR_SCORE):
        return None
    period = median_high(filter(None, periods[start:end]))
    return _Span(start, end, slice(start, min(start + period, end)))


def may_loop(word_ids: Sequences, spellings: Sequence[str]) -> np.ndarray:
    """The rows in which some n-gram of units stands three times, as it does in every loop."""
    # 1. Put each word's units in its place.
    in_place = numbered(map(_shapes_in, spellings)).take(word_ids.values)
    units = in_place.values.astype(np.uint32)
    lengths = np.diff(in_place.offsets[word_ids.offsets])

    # 2. Hash the n-grams. A collision, or an n-gram across two rows, can only let a row through.
    hashes = np.zeros_like(units)
    for shift in range(_ORDER):
        hashes = (hashes + np.roll(units, -shift)) * np.uint32(0x9E3779B1)

    # 3. Sort them by row and hash, so that equal ones of a row stand together.
    keys = np.sort(np.repeat(np.arange(len(word_ids)) << 32, lengths) | hashes)
    return np.unique(keys[2:][keys[2:] == keys[:-2]] >> 32)


def _shapes_in(word: str) -> list[str]:
    # Most words are plainly one unit, and samples hold very many distinct words.
    if word.isalpha() and len(word) <= _CUT["word"][0] and max(word) < _FIRST_UNSPACED:
        return [word.lower()]
    return [unit.shape for unit in _units(word)]
