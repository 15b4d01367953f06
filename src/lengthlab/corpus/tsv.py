"""Pairs from a table of tab-separated text. What could be read in two ways is refused."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from lengthlab.config.corpora import TsvPart
from lengthlab.corpus.lines import Line, Pair, file_lines, without_trailing_blanks

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_COLUMN_TITLES = {"source", "target", "src", "tgt", "trg", "reference", "translation"}
_ROWS_TO_JUDGE_QUOTING = 20
_QUOTING_ADVICE = (
    "cells are quoted as spreadsheets do it; set `quoted: true` to undo that, "
    "or `quoted: false` to keep every quotation mark"
)


def read_tsv(path: Path, part: TsvPart, languages: tuple[str, str]) -> Iterator[Pair]:
    """The pairs in the table's source and target columns."""
    lines = islice(without_trailing_blanks(file_lines(path)), int(bool(part.header)), None)
    rows = _chosen_cells(lines, part)
    head = list(islice(rows, _ROWS_TO_JUDGE_QUOTING))
    cells = [cell for row in head for cell in row]
    titles = {cell.text.strip('" ').lower() for cell in cells[:2]}
    if part.header is None and len(titles) == 2 and titles <= {*_COLUMN_TITLES, *languages}:
        raise cells[0].fault("this looks like a header; set `header` to true, or else to false")
    if part.quoted is None and cells and all(_QUOTED_CELL.fullmatch(cell.text) for cell in cells):
        raise cells[0].fault(_QUOTING_ADVICE)
    for source, target in chain(head, rows):
        yield _unquoted(source, part), _unquoted(target, part)


def _chosen_cells(lines: Iterator[Line], part: TsvPart) -> Iterator[Pair]:
    source, target = part.columns or (1, 2)
    needed, width = max(source, target), None
    for line in lines:
        if not line.text:
            yield line, line
            continue
        cells = line.text.split("\t")
        if len(cells) < needed:
            raise line.fault(f"column {needed} is missing; found {len(cells)}, separated by tabs")
        width = width or (len(cells) if part.columns else 2)
        if (filled := len(line.text.rstrip().split("\t"))) > width:
            raise line.fault(
                f"{filled} columns; expected {width}. Remove any tab inside the text, "
                "or name the source's and target's in `columns`"
            )
        yield line.holding(cells[source - 1]), line.holding(cells[target - 1])


def _unquoted(cell: Line, part: TsvPart) -> Line:
    match = _QUOTED_CELL.fullmatch(cell.text)
    if match and part.quoted:
        return cell.holding(match[1].replace('""', '"'))
    if match and part.quoted is None and '""' in match[1]:
        raise cell.fault(_QUOTING_ADVICE)
    return cell
