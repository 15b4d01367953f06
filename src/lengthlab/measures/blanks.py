"""Loops that write no text: line breaks, spaces, padding and other special tokens.

The measures get text with its white space collapsed. So these loops are found beforehand, in an
output's ids or in a line as it was written.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from lengthlab.corpus.lines import normalise
from lengthlab.corpus.reasoning import Reasoned, split_reasoning
from lengthlab.corpus.sequences import Sequences
from lengthlab.measures.repeats import Loop
from lengthlab.models.interface import Codec

NO_TEXT = "(no text)"  # what such a loop is said to repeat

_BREAKS = 12
# Spaces need a far longer run, as they indent code and pad tables. Less so at an output's end.
_SPACES, _LAST_SPACES, _LAST_TOKENS = 400, 200, 32
_LONGEST_TURN = 8  # ids
_WHITE_SPACE = re.compile(rf"\s{{{_BREAKS},}}")
# As vocabularies spell them.
_SPACE = re.compile(r"[^\S\n]|[Ġĉč▁]|<(?:0x)?(?:20|09|0[dD])>")
_BREAK = re.compile(r"[\nĊ]")
_Written = TypeVar("_Written", str, list[int])


class BlankLoops(NamedTuple):
    """An output's loops that write no text, in each of its parts."""

    reasoning: Loop | None
    answer: Loop | None


class _Run(NamedTuple):
    """A long stretch of ids, or of characters, that writes no text."""

    end: int
    length: int


def blanks_in_lines(lines: Sequence[str]) -> dict[int, BlankLoops]:
    """The blank loops of each line that has any. The lines still hold their white space."""
    found = {}
    for row, line in enumerate(lines):
        runs = []
        for match in _WHITE_SPACE.finditer(line):
            blank = match[0]
            if _is_stuck(blank.count("\n"), len(blank), ends_output=match.end() == len(line)):
                runs.append(_Run(match.end(), len(blank)))
        if runs:
            found[row] = _placed(runs, line, " x", lambda text: split_reasoning(normalise(text)))
    return found


def blanks_in_ids(
    outputs: Sequences, codec: Codec, read: Callable[[list[int]], Reasoned]
) -> dict[int, BlankLoops]:
    """The blank loops of each row that has any. `read` gives the two parts that ids write."""
    is_blank = cache(lambda token: not any(read([token])))

    def stuck_runs(ids: list[int]) -> Iterator[_Run]:
        end = 0
        for blank, group in groupby(ids, is_blank):
            run = list(group)
            end += len(run)
            # Some tokenisers drop a lone byte of a letter, so the run must be blank as a whole.
            if blank and _are_stuck(run, codec, end == len(ids)) and not any(read(run)):
                yield _Run(end, len(run))

    places = _recurring(outputs.values)
    tokens = outputs.values[places]
    places = places[np.isin(tokens, list(filter(is_blank, np.unique(tokens).tolist())))]
    found = {}
    for row in np.unique(np.searchsorted(outputs.offsets, places, "right") - 1).tolist():
        if runs := list(stuck_runs(outputs[row])):
            found[row] = _placed(runs, outputs[row], codec.encode_targets(["x"])[0], read)
    return found


def _recurring(tokens: np.ndarray) -> np.ndarray:
    """The places of the ids that stand three times at equal, short steps, as a loop's do."""
    recurs = np.zeros(len(tokens), bool)
    for step in range(1, _LONGEST_TURN + 1):
        again = tokens[step:] == tokens[:-step]
        recurs[2 * step :] |= again[step:] & again[:-step]
    return np.flatnonzero(recurs)


def _are_stuck(ids: list[int], codec: Codec, ends_output: bool) -> bool:
    breaks = spaces = 0
    for spelling in map(codec.token, ids):
        spaces += len(_SPACE.findall(spelling))
        if _BREAK.search(spelling):
            breaks += len(_BREAK.findall(spelling))
        elif not _SPACE.search(spelling):  # A special token counts as a line break does.
            breaks += 1
    return _is_stuck(breaks, spaces, ends_output) or (ends_output and len(ids) >= _LAST_TOKENS)


def _is_stuck(breaks: int, spaces: int, ends_output: bool) -> bool:
    return breaks >= _BREAKS or spaces >= (_LAST_SPACES if ends_output else _SPACES)


def _placed(
    runs: list[_Run], output: _Written, word: _Written, read: Callable[[_Written], Reasoned]
) -> BlankLoops:
    """A run lies in the part of the output that a word after it would join."""
    whole = read(output)
    reasoning = answer = None
    # Reading up to every run would take quadratic time. The first run of a part overrides the last.
    for end, length in (runs[-1], runs[0]):
        before, extended = read(output[:end]), read(output[:end] + word)
        # A closing mark further on can turn all that came before it into reasoning.
        is_closed_later = whole.reasoning and not whole.answer.startswith(before.answer)
        if extended.reasoning != before.reasoning or is_closed_later:
            place = len(before.reasoning or before.answer)
            reasoning = Loop(place, place, NO_TEXT, length)
        elif extended.answer != before.answer:  # Nothing counts after a stop string.
            place = len(before.answer)
            answer = Loop(place, place, NO_TEXT, length)
    return BlankLoops(reasoning, answer)
