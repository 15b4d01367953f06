"""A table as LaTeX."""

import textwrap
from collections.abc import Iterator
from itertools import takewhile
from math import ceil

import regex

from lengthlab.report.tables import Cell, Column, ShownTable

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
