"""A table as LaTeX. pandas writes each `tabular`; this file cuts the table up to fit a page."""

import textwrap
from collections.abc import Iterator
from itertools import takewhile
from math import ceil

import pandas as pd
import regex

from lengthlab.report.tables import Cell, Column, ShownTable

# Widths are in characters of \small type, each about half an em.
_PAGE_WIDTH, _COLUMN_WIDTH, _GUTTER = 100, 48, 2
_LEAST_PROSE_WIDTH, _GREATEST_PROSE_WIDTH, _LEAST_TITLE_WIDTH = 24, 70, 13
_INTERVAL_SCALE = 0.75  # \scriptsize beside \small, with its narrow signs
_LINES_ON_A_PAGE = 46
_LONG_WORD = 16  # A word this long may be broken anywhere, as it might not fit a line.

_ESTIMATE_MACRO = r"""\providecommand{\estimate}[3]{%
  \begin{tabular}[t]{@{}r@{}}#1\\[-2pt]{\scriptsize[#2, #3]}\end{tabular}}%
"""
_SHRINK_TO_FIT = r"""\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
\small\setlength{\tabcolsep}{4pt}%
"""
# pandas' own escaping leaves out the signs from < on, and so would misprint <unk>.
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
        "[": "{[}",
        "*": "{*}",
    }
)


def latex_table(table: ShownTable) -> str:
    """The text of a .tex file. A table too wide or too long for a page is cut into several."""
    blocks = list(_blocks_of_columns(table.columns))
    tabulars = [_tabular(block, rows) for block in blocks for rows in _pages_of_rows(block)]
    environment = "table" if max(map(_total_width, blocks)) <= _COLUMN_WIDTH else "table*"
    caption = _escaped(table.caption)
    notes = [
        *textwrap.wrap(caption, 96, break_long_words=False, break_on_hyphens=False),
        "",
        f"Needs booktabs and graphicx. \\input it in a {environment} environment; "
        "on a narrower line it shrinks.",
    ]
    if len(tabulars) > 1:
        notes.append(
            f"If its {len(tabulars)} parts pass the page's height, copy each into a float."
        )
    comment = "".join(f"% {line}".rstrip() + "\n" for line in notes)
    return comment + "\\par\\medskip\n".join(tabulars)


def _tabular(columns: list[Column], rows: slice) -> str:
    """Some rows as a `tabular` that shrinks to the line, and that can be copied on its own."""
    prose_width = _prose_width(columns)
    frame = pd.DataFrame(
        [_cell(cell, column.kind, prose_width) for cell in column.cells[rows]] for column in columns
    ).T
    frame.columns = [_heading(column) for column in columns]
    styler = frame.style.hide(axis="index")
    tabular = styler.to_latex(column_format="".join(map(_alignment, columns)), hrules=True)
    has_intervals = any(cell.low for column in columns for cell in column.cells[rows])
    macro = _ESTIMATE_MACRO if has_intervals else ""
    return f"{macro}{_SHRINK_TO_FIT}{tabular.rstrip()}}}%\n"


def _alignment(column: Column) -> str:
    return "r" if column.kind == "number" else "l"


def _heading(column: Column) -> str:
    lines = r"\\".join(rf"\strut {_escaped(line)}" for line in _title_lines(column))
    return rf"\shortstack[{_alignment(column)}]{{{lines}}}"


def _cell(cell: Cell, kind: str, prose_width: int) -> str:
    if kind == "number":
        value, low, high = (text.replace("-", "$-$") for text in cell)
        return rf"\estimate{{{value}}}{{{low}}}{{{high}}}" if low else value
    if kind == "name":
        return _escaped(cell.text)
    words = " ".join(map(_breakable, cell.text.split()))
    return rf"\parbox[t]{{{prose_width / 2:g}em}}{{\raggedright\strut {words}\strut}}"


def _breakable(word: str) -> str:
    if len(word) < _LONG_WORD:
        return _escaped(word)
    return r"\allowbreak{}".join(map(_escaped, regex.findall(r"\X", word)))


def _escaped(text: str) -> str:
    """LaTeX that prints this very text."""
    text = regex.sub(r"[\s\p{Cc}]+", " ", text).translate(_ESCAPES)
    # Two hyphens, apostrophes or commas would merge into one sign.
    return str(regex.sub(r"([-',])(?=\1)", r"\1{}", text))


def _blocks_of_columns(columns: list[Column]) -> Iterator[list[Column]]:
    """Groups of columns that fit a page's width. Each repeats those that name the rows."""
    names = [columns[0], *takewhile(lambda column: column.names_rows, columns[1:])]
    block = list(names)
    for column in columns[len(names) :]:
        if len(block) > len(names) and _total_width([*block, column]) > _PAGE_WIDTH:
            yield block
            block = list(names)
        block.append(column)
    yield block


def _pages_of_rows(columns: list[Column]) -> Iterator[slice]:
    """Runs of rows that fit a page's height."""
    prose_width = _prose_width(columns)
    start, lines = 0, 0
    for row, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        height = max(len(textwrap.wrap(cell.text, prose_width)) for cell in cells)
        if any(cell.low for cell in cells):
            height += 1
        if row > start and lines + height > _LINES_ON_A_PAGE:
            yield slice(start, row)
            start, lines = row, 0
        lines += height
    yield slice(start, None)


def _prose_width(columns: list[Column]) -> int:
    """The width of each column of prose. They share what the other columns leave of a page."""
    spare = max(0, _PAGE_WIDTH - _total_width(columns))
    sharing = max(1, sum(column.kind == "prose" for column in columns))
    return min(_GREATEST_PROSE_WIDTH, _LEAST_PROSE_WIDTH + spare // sharing)


def _total_width(columns: list[Column]) -> int:
    return sum(_least_width(column) + _GUTTER for column in columns)


def _least_width(column: Column) -> int:
    if column.kind == "prose":
        return _LEAST_PROSE_WIDTH
    texts = [*_title_lines(column), *(cell.text for cell in column.cells)]
    interval = max(len(f"[{cell.low}, {cell.high}]") for cell in column.cells)
    return max(*map(len, texts), ceil(_INTERVAL_SCALE * interval))


def _title_lines(column: Column) -> list[str]:
    """A column's title, broken after each comma, and wherever it is wider than the cells."""
    width = max(_LEAST_TITLE_WIDTH, *(len(cell.text) for cell in column.cells))
    phrases = column.title.replace(", ", ",\n").splitlines()
    return [
        line for phrase in phrases for line in textwrap.wrap(phrase, width, break_long_words=False)
    ]
