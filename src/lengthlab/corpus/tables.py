"""Pairs from a table: TSV, CSV or JSON Lines. What could be read in two ways is refused."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from lengthlab.config.base import unknown
from lengthlab.config.parts import CsvPart, JsonlPart, TablePart, TsvPart
from lengthlab.config.tokenisation import is_language, language_of, mentions_language
from lengthlab.corpus.lines import (
    MAX_LINE_BYTES,
    Line,
    Pair,
    file_lines,
    json_object,
    text_field,
    without_trailing_blanks,
)

Row = tuple[Line, list[str]]  # the line on which it starts, and its cells
Languages = tuple[str, str]  # the source's and the target's

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_ROWS_TO_JUDGE_QUOTING = 20
_QUOTING_ADVICE = (
    "cells are quoted as spreadsheets do it; set `quoted: true` to undo that, "
    "or `quoted: false` to keep every quotation mark"
)


_SOURCE_TITLES = {"source", "src"}
_TARGET_TITLES = {"target", "tgt", "trg", "reference", "ref", "translation"}
# Beside one of these, a column titled `source` may only say where the pair was found.
_TEXT_TITLES = {"text", "sentence", "original", "input"}
# These are the codes of Indonesian and Norwegian too.
_ROW_NUMBER_TITLES = {"id", "no"}


def read_tsv(path: Path, part: TsvPart, languages: Languages) -> Iterator[Pair]:
    """The pairs in the source and target columns of tab-separated text."""
    lines = without_trailing_blanks(file_lines(path))
    rows = ((line, line.text.split("\t") if line.text else []) for line in lines)
    pairs = _pairs(rows, part, languages, "Remove any tab inside the text")
    head = list(islice(pairs, _ROWS_TO_JUDGE_QUOTING))
    cells = [cell for pair in head for cell in pair]
    if part.quoted is None and cells and all(_QUOTED_CELL.fullmatch(cell.text) for cell in cells):
        raise cells[0].fault(_QUOTING_ADVICE)
    for source, target in chain(head, pairs):
        yield _unquoted(source, part), _unquoted(target, part)


def _unquoted(cell: Line, part: TsvPart) -> Line:
    match = _QUOTED_CELL.fullmatch(cell.text)
    if match and part.quoted:
        return cell.holding(match[1].replace('""', '"'))
    if match and part.quoted is None and '""' in match[1]:
        raise cell.fault(_QUOTING_ADVICE)
    return cell


def read_csv(path: Path, part: CsvPart, languages: Languages) -> Iterator[Pair]:
    """The pairs in the source and target columns of a CSV file. Empty rows are skipped."""
    rows = ((line, cells) for line, cells in _csv_rows(path, part) if any(map(str.strip, cells)))
    return _pairs(rows, part, languages, "Put any text that holds the delimiter in quotation marks")


def _csv_rows(path: Path, part: CsvPart) -> Iterator[Row]:
    lines = file_lines(path)
    first = next((line for line in lines if line.text.strip()), None)
    if first is None:
        return
    # Titles hold no punctuation, so a header shows the delimiter. A sentence does not.
    shown: str = max(",;\t", key=first.text.count) if part.has_header else ","
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    texts = (line.text + "\n" for line in chain([first], lines))
    reader = csv.reader(
        texts, delimiter=part.delimiter or shown, skipinitialspace=True, strict=True
    )
    start = first  # A quoted cell may run over several lines.
    try:
        for cells in reader:
            yield start, cells
            start = Line("", first.file, first.number + reader.line_num)
    except csv.Error as error:
        raise start.fault(f'not CSV ({error}); inside a quoted cell, write " as ""') from None


def _pairs(
    rows: Iterator[Row], part: TsvPart | CsvPart, languages: Languages, advice: str
) -> Iterator[Pair]:
    """The source's and the target's cell in each row. `advice` is for a row that is too wide."""
    first_row = next(rows, None)
    if first_row is None:
        return
    line, cells = first_row

    # Without `columns`, only a CSV's header is searched. Any other table has just the two.
    has_just_two = not part.columns and not (part.has_header and isinstance(part, CsvPart))
    if has_just_two:
        source, target = 0, 1
    elif part.has_header:
        source, target = _chosen_columns(line, cells, part, languages)
    else:
        source, target = (int(column) - 1 for column in part.columns or ())

    titles = [cells[column] for column in (source, target) if column < len(cells)]
    if part.has_header and len(titles) == 2:
        _refuse_swapped(line, titles, part, languages)
    elif part.header is None and _is_header(titles, languages):
        raise line.fault("this looks like a header; set `header` to true, or else to false")

    needed = max(source, target) + 1
    if part.has_header and has_just_two:  # The first line may then be a title of any width.
        body = _of_one_width(rows, needed, has_just_two, advice)
    else:
        body = _of_one_width(chain([first_row], rows), needed, has_just_two, advice)
        if part.has_header:
            next(body)
    for line, cells in body:
        yield (line.holding(cells[source]), line.holding(cells[target])) if cells else (line, line)


def _of_one_width(rows: Iterable[Row], needed: int, is_fixed: bool, advice: str) -> Iterator[Row]:
    """The rows, checked for any that a delimiter in its text may have shifted.

    Blank cells after the `needed` ones are harmless, until some row has text there. From then on,
    all rows need one width. If `is_fixed`, no row may have text there.
    """
    first_line_of_width: dict[int, int] = {}
    has_further_text = False
    for line, cells in rows:
        if cells:
            if len(cells) < needed:
                raise line.fault(f"column {needed} is missing; found {len(cells)}")
            has_further_text = has_further_text or any(map(str.strip, cells[needed:]))
            if is_fixed and has_further_text:
                raise line.fault(
                    f"{len(cells)} columns; expected {needed}. {advice}, "
                    "or name the source's and target's in `columns`"
                )
            first_line_of_width.setdefault(len(cells), line.number)
            if has_further_text and len(first_line_of_width) > 1:
                width = next(width for width in first_line_of_width if width != len(cells))
                raise line.fault(
                    f"{len(cells)} columns, where line {first_line_of_width[width]} has {width}. "
                    f"{advice}, and give every row the same columns"
                )
        yield line, cells


def read_jsonl(path: Path, part: JsonlPart, languages: Languages) -> Iterator[Pair]:
    """The pairs in a file with a JSON object on each line. Blank lines are skipped."""
    keys: list[str] = []
    for line in file_lines(path):
        if not line.text.strip():
            continue
        fields = dict(_flattened(json_object(line)))
        if not keys:
            titles = list(fields)
            keys = [titles[column] for column in _chosen_columns(line, titles, part, languages)]
            _refuse_swapped(line, keys, part, languages)
        yield text_field(line, fields, keys[0]), text_field(line, fields, keys[1])


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each field with its value. {"translation": {"de": ...}} has the field translation.de."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _chosen_columns(
    header: Line, titles: Sequence[str], part: TablePart, languages: Languages
) -> tuple[int, int]:
    """The source's and the target's column, from 0: as `columns` says, or else by their titles."""
    if part.columns:
        source, target = (_place_of(column, header, titles) for column in part.columns)
        if source == target:
            raise header.fault("`columns` names one column twice")
        if max(source, target) >= len(titles):
            raise header.fault(f"column {max(source, target) + 1} is missing; found {len(titles)}")
        return source, target

    plain = list(map(_plain, titles))
    by_language = product(*(_columns_in(language, plain) for language in languages))
    by_role = product(
        [place for place, title in enumerate(plain) if title in _SOURCE_TITLES | _TEXT_TITLES],
        [place for place, title in enumerate(plain) if title in _TARGET_TITLES],
    )
    readings = [*by_language, *by_role]
    if len(readings) == 1:
        source, target = readings[0]
        if source != target:
            return source, target
    advice = "; if this row is a pair, set `header: false`" if isinstance(part, CsvPart) else ""
    raise header.fault(
        f"cannot tell which of {', '.join(f'{title!r:.40}' for title in titles[:20])} are "
        f"{' and '.join(languages)}; name the source's and target's in `columns`{advice}"
    )


def _place_of(column: int | str, header: Line, titles: Sequence[str]) -> int:
    """The place, from 0, of a column that is given by its number or its title."""
    if isinstance(column, int):
        return column - 1
    places = [place for place, title in enumerate(titles) if _plain(title) == _plain(column)]
    if len(places) > 1:
        raise header.fault(f"{len(places)} columns are named {column!r}; give its number instead")
    if not places:
        raise header.fault(unknown("column", column, [f"{title:.40}" for title in titles[:20]]))
    return places[0]


def _columns_in(language: str, titles: Sequence[str]) -> Iterator[int]:
    """The places of the titles that name this language."""
    for place, title in enumerate(titles):
        is_row_number = title in _ROW_NUMBER_TITLES and len(titles) > 2
        # The Hugging Face hub's corpora have translation.de.
        if not is_row_number and is_language(title.removeprefix("translation."), language):
            yield place


def _refuse_swapped(
    header: Line, titles: Sequence[str], part: TablePart, languages: Languages
) -> None:
    """Refuse to read the columns with these two titles as source and target, if they disagree."""
    if part.as_is:
        return
    source, target = languages
    languages_differ = language_of(source) != language_of(target)
    for side, title, language, wrong_language, wrong_titles in (
        ("source", titles[0], source, target, _TARGET_TITLES),
        ("target", titles[1], target, source, _SOURCE_TITLES),
    ):
        has_wrong_language = (
            languages_differ
            and mentions_language(title, wrong_language)
            and not mentions_language(title, language)
        )
        # With `columns`, reading a table's target as the source is a choice.
        has_wrong_role = not part.columns and _plain(title) in wrong_titles
        if has_wrong_language or has_wrong_role:
            raise header.fault(
                f"the column {title!r} would be read as the {side}, which is {language}; "
                "list the source's column and then the target's in `columns`, "
                "or set `as_is: true` if the header is wrong"
            )


def _is_header(cells: Sequence[str], languages: Languages) -> bool:
    """Whether the first row's two chosen cells look like titles."""
    titles = set(map(_plain, cells))
    return len(titles) == 2 and all(_is_title(title, languages) for title in titles)


def _is_title(cell: str, languages: Languages) -> bool:
    if cell in _SOURCE_TITLES | _TARGET_TITLES:
        return True
    names = mentions_language if re.fullmatch(r"[a-z]+_[a-z]+", cell) else is_language  # text_de
    return any(names(cell, language) for language in languages)


def _plain(title: str) -> str:
    return title.strip('" ').lower()
