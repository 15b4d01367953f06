""""""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from math import ceil
from numbers import Number
from typing import Any, NamedTuple

import pandas as pd
import regex

from lengthlab.report.exhibits import Table
from lengthlab.report.html import cell_text
from lengthlab.report.titles import METRIC_TITLES

_TITLES = {**METRIC_TITLES, "label_smoothing": "label smoothing"}
_DECIMALS = dict.fromkeys(("bleu", "bleu_raw", "chrf", "accuracy", "BLEU", "gain", "ceiling"), 1)
_DECIMALS["p"] = 3
# Such a column is said once, in words, if all its rows agree.
_SETTINGS = {"corpus", "view", "recipe", "label_smoothing", "label smoothing", "decoder", "slice"}
_SETTINGS |= {"n", "seeds", "max epochs", "study", "test_set"}
_ROW_NUMBERS = {"s", "join", "sentence"}
_BOUND = re.compile(r"(?:(?P<of>.+)[ _])?(?P<side>low|high)")
# A column with a longer cell is prose, and its lines may be broken.
_PROSE_CHARACTERS = 40


class Cell(NamedTuple):
    """A value, and its interval if it has one."""

    text: str
    low: str = ""
    high: str = ""


@dataclass(frozen=True)
class Column:
    """Its `kind` is number, prose or name."""

    title: str
    kind: str
    cells: list[Cell]
    names_rows: bool  # whether it says what a row is about, rather than what was measured


@dataclass(frozen=True)
class ShownTable:
    """Its caption also gives the settings that all rows share."""

    name: str
    caption: str
    is_main: bool
    columns: list[Column]


def for_readers(table: Table) -> ShownTable:
    """The table with its numbers rounded, and each interval in the cell of its value."""
    frame, bounds = table.frame, _bounds(table.frame)
    hidden = {name for pair in bounds.values() for name in pair}
    columns, shared = [], []
    for name in (name for name in frame if name not in hidden):
        values = [frame[each] for each in (name, *bounds.get(name, ()))]
        form = _number_format(table, name, has_interval=name in bounds)
        cells = [Cell(*(_text(each, form) for each in row)) for row in zip(*values, strict=True)]
        title = table.titles.get(name) or _TITLES.get(name, name)
        if name in _SETTINGS and len(set(cells)) == 1 and name != frame.columns[-1]:
            shared.append(f"{title} {cells[0].text or 'unset'}")
        else:
            kind = _kind(frame[name], cells)
            names_rows = kind == "name" or name in _SETTINGS | _ROW_NUMBERS
            columns.append(Column(title, kind, cells, names_rows))
    caption = table.caption.removesuffix(".") + "."
    if shared:
        caption += f" In every row: {'; '.join(shared)}."
    return ShownTable(table.name, caption, table.is_main, columns)


def _bounds(frame: pd.DataFrame) -> dict[str, list[str]]:
    """For each column with an interval, the names of its low and high columns.

    Plain `low` and `high` belong to the column before them.
    """
    found: dict[str, list[str]] = {}
    before = ""
    for name in frame:
        match = _BOUND.fullmatch(name)
        if match and (owner := match["of"] or before) in frame:
            found.setdefault(owner, []).append(name)
        else:
            before = name
    return {name: pair for name, pair in found.items() if len(pair) == 2}


def _number_format(table: Table, name: str, has_interval: bool) -> str | None:
    """One for a whole column, so that its digits line up. None lets each cell choose."""
    column = table.frame[name]
    # Each effect has its own unit, and a setting is shown as it was typed.
    if name == "effect" or name in _SETTINGS or not pd.api.types.is_float_dtype(column):
        return None
    by_size = 1 if (column.abs() >= 10).any() else 3 if has_interval else 2
    return f"z.{table.decimals or _DECIMALS.get(name, by_size)}f"


def _text(value: Any, form: str | None) -> str:
    return cell_text(value) if form is None or pd.isna(value) else format(value, form)


def _kind(values: pd.Series, cells: list[Cell]) -> str:
    if all(isinstance(value, Number) for value in values.dropna()):
        return "number"
    return "prose" if any(len(cell.text) > _PROSE_CHARACTERS for cell in cells) else "name"


# Widths are in characters of \small type, each about half an em.
_PAGE_WIDTH, _COLUMN_WIDTH, _GUTTER = 100, 48, 2
_LEAST_PROSE_WIDTH, _GREATEST_PROSE_WIDTH, _LEAST_TITLE_WIDTH = 24, 70, 13
_INTERVAL_SCALE = 0.75  # \scriptsize beside \small, with its narrow signs
_LINES_ON_A_PAGE = 46
_ESCAPES = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # At the start of a row, these would be read as options of the \\ before them.
        **{sign: "{" + sign + "}" for sign in "[*"},
    }
)
# A word this long may be broken anywhere, as it might not fit a line.
_LONG_WORD = 16


def escaped(text: str) -> str:
    """LaTeX that prints this very text."""
    text = regex.sub(r"[\s\p{Cc}]+", " ", text).translate(_ESCAPES)
    # Two hyphens, apostrophes or commas would merge into one sign.
    return str(regex.sub(r"([-',])(?=\1)", r"\1{}", text))


def latex_table(table: ShownTable) -> str:
    """The file's content. A table too wide or too long for a page is cut into several."""
    blocks = list(_side_by_side(table.columns))
    fits_a_column = all(_total_width(block) <= _COLUMN_WIDTH for block in blocks)
    notes = [
        *textwrap.wrap(escaped(table.caption), 96, break_long_words=False, break_on_hyphens=False),
        "",
        f"Needs booktabs and graphicx. \\input it in a table{'' if fits_a_column else '*'} "
        "environment; on a narrower line it shrinks.",
    ]
    tabulars = [each for block in blocks for each in _tabulars(block)]
    if len(tabulars) > 1:
        notes.append(
            f"If its {len(tabulars)} parts pass the page's height, copy each into a float."
        )
    comment = "".join(f"% {line}".rstrip() + "\n" for line in notes)
    return comment + "\\par\\medskip\n".join(tabulars)


def _width(column: Column) -> int:
    """The least that it needs. Prose can be broken into lines."""
    if column.kind == "prose":
        return _LEAST_PROSE_WIDTH
    intervals = (ceil(_INTERVAL_SCALE * len(f"[{c.low}, {c.high}]")) for c in column.cells)
    return max(*(len(cell.text) for cell in column.cells), *intervals, *map(len, _title(column)))


def _title(column: Column) -> list[str]:
    longest = max(len(cell.text) for cell in column.cells)
    width = max(longest, _LEAST_TITLE_WIDTH)
    phrases = column.title.replace(", ", ",\n").splitlines()
    return [line for each in phrases for line in textwrap.wrap(each, width, break_long_words=False)]


def _total_width(columns: list[Column]) -> int:
    return sum(_width(column) + _GUTTER for column in columns)


def _side_by_side(columns: list[Column]) -> Iterator[list[Column]]:
    """Groups of columns that fit a page's width. Each repeats those that name the rows."""
    names = [columns[0], *takewhile(lambda each: each.names_rows, columns[1:])]
    block = list(names)
    for column in columns[len(names) :]:
        if len(block) > len(names) and _total_width([*block, column]) > _PAGE_WIDTH:
            yield block
            block = list(names)
        block.append(column)
    yield block


def _tabulars(columns: list[Column]) -> Iterator[str]:
    """One for each page's worth of rows."""
    spare = max(0, _PAGE_WIDTH - _total_width(columns))
    kinds = [column.kind for column in columns]
    each_gains = spare // max(1, kinds.count("prose"))
    prose_width = min(_GREATEST_PROSE_WIDTH, _LEAST_PROSE_WIDTH + each_gains)
    rows: list[str] = []
    lines = 0
    for cells in zip(*(column.cells for column in columns), strict=True):
        has_intervals = any(cell.low for cell in cells)
        height = has_intervals + max(len(textwrap.wrap(c.text, prose_width)) for c in cells)
        if rows and lines + height > _LINES_ON_A_PAGE:
            yield _tabular(columns, rows)
            rows, lines = [], 0
        texts = [_value(*each, prose_width) for each in zip(cells, kinds, strict=True)]
        intervals = list(map(_interval, cells))
        if has_intervals and "prose" not in kinds:
            rows += [" & ".join(texts) + r" \\[-2pt]", " & ".join(intervals) + r" \\[1pt]"]
        else:  # Under a row of several lines, an interval would be far from its value.
            rows.append(" & ".join(map(_stacked, texts, intervals)) + r" \\")
        lines += height
    yield _tabular(columns, rows)


def _tabular(columns: list[Column], rows: list[str]) -> str:
    sides = ["r" if column.kind == "number" else "l" for column in columns]
    titles = (
        rf"\shortstack[{side}]{{" + r"\\".join(rf"\strut {escaped(x)}" for x in _title(each)) + "}"
        for side, each in zip(sides, columns, strict=True)
    )
    lines = [
        r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\small\setlength{\tabcolsep}{4pt}%",
        rf"\begin{{tabular}}{{{''.join(sides)}}}",
        r"\toprule",
        " & ".join(titles) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}%",
    ]
    return "\n".join(lines) + "\n"


def _value(cell: Cell, kind: str, prose_width: int) -> str:
    if kind == "number":
        return _number(cell.text)
    if kind == "name":
        return escaped(cell.text)
    words = " ".join(map(_breakable, cell.text.split()))
    return rf"\parbox[t]{{{prose_width / 2:g}em}}{{\raggedright\strut {words}\strut}}"


def _breakable(word: str) -> str:
    if len(word) < _LONG_WORD:
        return escaped(word)
    return r"\allowbreak{}".join(map(escaped, regex.findall(r"\X", word)))


def _interval(cell: Cell) -> str:
    return rf"{{\scriptsize[{_number(cell.low)}, {_number(cell.high)}]}}" if cell.low else ""


def _stacked(value: str, interval: str) -> str:
    if not interval:
        return value
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{value}\\[-2pt]{interval}\end{{tabular}}"


def _number(text: str) -> str:
    return text.replace("-", "$-$")
