"""Pairs from a table: TSV, CSV or JSON Lines. What could be read in two ways is refused."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lengthlab.config.base import unknown
from lengthlab.config.languages import is_language, language_of, mentions_language
from lengthlab.config.parts import CsvPart, JsonlPart, TablePart, TsvPart
from lengthlab.corpus.lines import MAX_LINE_BYTES, Line, Pair, file_lines, without_trailing_blanks

_ROLES = ({"source", "src"}, {"target", "tgt", "trg", "reference", "ref", "translation"})
# Beside one of these, a column titled `source` may only say where the pair was found.
_OTHER_SOURCES = {"text", "sentence", "original", "input"}
# They are the codes of Indonesian and Norwegian too.
_ROW_NUMBERS = ("id", "no")


def _plain(title: str) -> str:
    return title.strip('" ').lower()


def is_header(cells: Sequence[str], languages: Sequence[str]) -> bool:
    """Whether the first row's two chosen cells look like titles."""
    titles = set(map(_plain, cells))
    return len(titles) == 2 and all(_is_title(title, languages) for title in titles)


def _is_title(cell: str, languages: Sequence[str]) -> bool:
    shows = mentions_language if re.fullmatch(r"[a-z]+_[a-z]+", cell) else is_language  # text_de
    return cell in _ROLES[0] | _ROLES[1] or any(shows(cell, each) for each in languages)


def chosen_columns(
    header: Line, titles: Sequence[str], part: TablePart, languages: Sequence[str]
) -> tuple[int, int]:
    """The source's and the target's, from 0: those in `columns`, or else by their titles."""
    if not part.columns:
        advice = "; if this row is a pair, set `header: false`" * isinstance(part, CsvPart)
        return _by_title(header, titles, languages, advice)
    source, target = (
        column - 1 if isinstance(column, int) else _named(header, titles, column)
        for column in part.columns
    )
    if source == target:
        raise header.fault("`columns` names one column twice")
    if max(source, target) >= len(titles):
        raise header.fault(f"column {max(source, target) + 1} is missing; found {len(titles)}")
    return source, target


def _named(header: Line, titles: Sequence[str], name: str) -> int:
    found = [place for place, title in enumerate(titles) if _plain(title) == _plain(name)]
    if len(found) > 1:
        raise header.fault(f"{len(found)} columns are named {name!r}; give its number instead")
    if not found:
        raise header.fault(unknown("column", name, [f"{title:.40}" for title in titles[:20]]))
    return found[0]


def _by_title(
    header: Line, titles: Sequence[str], languages: Sequence[str], advice: str
) -> tuple[int, int]:
    def by_language(title: str, side: int) -> bool:
        is_row_number = title in _ROW_NUMBERS and len(titles) > 2
        code = title.removeprefix("translation.")  # as the Hugging Face hub's corpora have it
        return not is_row_number and is_language(code, languages[side])

    def by_role(title: str, side: int) -> bool:
        return title in _ROLES[side] or (side == 0 and title in _OTHER_SOURCES)

    readings: list[tuple[int, int]] = []
    for fits in (by_language, by_role):
        sources, targets = (
            [place for place, title in enumerate(titles) if fits(_plain(title), side)]
            for side in (0, 1)
        )
        readings += [(source, target) for source in sources for target in targets]
    if len(readings) == 1 and len(set(readings[0])) == 2:
        return readings[0]
    raise header.fault(
        f"cannot tell which of {', '.join(f'{title!r:.40}' for title in titles[:20])} are "
        f"{' and '.join(languages)}; name the source's and target's in `columns`{advice}"
    )


def refuse_swapped(
    header: Line, titles: Sequence[str], part: TablePart, languages: Sequence[str]
) -> None:
    """`titles` are those of the columns that are about to be read as source and target."""
    if part.as_is:
        return
    differ = language_of(languages[0]) != language_of(languages[1])
    for side, (name, title) in enumerate(zip(("source", "target"), titles, strict=True)):
        own, other = (mentions_language(title, languages[each]) for each in (side, 1 - side))
        # With `columns`, reading a table's target as the source is a choice.
        has_other_role = not part.columns and _plain(title) in _ROLES[1 - side]
        if (differ and other and not own) or has_other_role:
            raise header.fault(
                f"the column {title!r} would be read as the {name}, which is {languages[side]}; "
                "list the source's column and then the target's in `columns`, "
                "or set `as_is: true` if the header is wrong"
            )


Row = tuple[Line, list[str]]

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_ROWS_TO_JUDGE_QUOTING = 20
_QUOTING_ADVICE = (
    "cells are quoted as spreadsheets do it; set `quoted: true` to undo that, "
    "or `quoted: false` to keep every quotation mark"
)
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def read_tsv(path: Path, part: TsvPart, languages: tuple[str, str]) -> Iterator[Pair]:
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


def read_csv(path: Path, part: CsvPart, languages: tuple[str, str]) -> Iterator[Pair]:
    """The same for comma-separated text. Empty rows are skipped."""
    rows = (row for row in _csv_rows(path, part) if any(map(str.strip, row[1])))
    return _pairs(rows, part, languages, "Put any text that holds the delimiter in quotation marks")


def _csv_rows(path: Path, part: CsvPart) -> Iterator[Row]:
    lines = file_lines(path)
    if (first := next((line for line in lines if line.text.strip()), None)) is None:
        return
    # Titles hold no punctuation, so a header shows the delimiter. A sentence does not.
    usual: str = max(",;\t", key=first.text.count) if part.has_header else ","
    delimiter = part.delimiter or usual
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    texts = (line.text + "\n" for line in chain([first], lines))
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = first  # A quoted cell may run over several lines.
    try:
        for cells in reader:
            yield start, cells
            start = Line("", first.file, first.number + reader.line_num)
    except csv.Error as error:
        raise start.fault(f'not CSV ({error}); inside a quoted cell, write " as ""') from None


def _pairs(
    rows: Iterator[Row], part: TsvPart | CsvPart, languages: tuple[str, str], advice: str
) -> Iterator[Pair]:
    if (first := next(rows, None)) is None:
        return
    line, cells = first
    has_header = part.has_header
    # Unless told otherwise, a TSV has two columns with the source first, whatever its header.
    is_just_pairs = not part.columns and not (has_header and isinstance(part, CsvPart))
    if is_just_pairs:
        source, target = 0, 1
    elif has_header:
        source, target = chosen_columns(line, cells, part, languages)
    else:
        source, target = (int(column) - 1 for column in part.columns or ())
    titles = [cells[column] for column in (source, target) if column < len(cells)]
    if has_header and len(titles) == 2:
        refuse_swapped(line, titles, part, languages)
    elif part.header is None and is_header(titles, languages):
        raise line.fault("this looks like a header; set `header` to true, or else to false")
    # A TSV's first line may be a title of any width, which `header` skips.
    is_title = has_header and is_just_pairs
    checked = _of_one_width(
        rows if is_title else chain([first], rows), max(source, target) + 1, is_just_pairs, advice
    )
    for line, cells in islice(checked, int(has_header and not is_title), None):
        yield (line.holding(cells[source]), line.holding(cells[target])) if cells else (line, line)


def _of_one_width(rows: Iterable[Row], needed: int, is_fixed: bool, advice: str) -> Iterator[Row]:
    """Blank cells after the `needed` ones are harmless, until some row has text there.

    From then on, a row that is too wide may have been shifted by a delimiter in its text.
    """
    first_of_width: dict[int, int] = {}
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
            first_of_width.setdefault(len(cells), line.number)
            if has_further_text and len(first_of_width) > 1:
                other = next(width for width in first_of_width if width != len(cells))
                raise line.fault(
                    f"{len(cells)} columns, where line {first_of_width[other]} has {other}. "
                    f"{advice}, and give every row the same columns"
                )
        yield line, cells


def read_jsonl(path: Path, part: JsonlPart, languages: tuple[str, str]) -> Iterator[Pair]:
    """The pairs in a file with a JSON object on each line. Blank lines are skipped."""
    keys: Sequence[str] = ()
    for line in file_lines(path):
        if not line.text.strip():
            continue
        fields = dict(_fields(_json_object(line)))
        if not keys:
            titles = list(fields)
            keys = [titles[column] for column in chosen_columns(line, titles, part, languages)]
            refuse_swapped(line, keys, part, languages)
        yield _text_field(line, fields, keys[0]), _text_field(line, fields, keys[1])


def _json_object(line: Line) -> dict[str, Any]:
    try:
        record = json.loads(line.text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise line.fault(f"not JSON Lines, which has one whole object a line ({error})") from None
    if not isinstance(record, dict):
        raise line.fault("not JSON Lines, which has one object in { } a line")
    return record


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """{"translation": {"de": ...}} has the field translation.de."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _text_field(line: Line, fields: dict[str, Any], key: str) -> Line:
    if key not in fields:
        raise line.fault(f"the field {key!r} is missing")
    value = "" if fields[key] is None else fields[key]
    if not isinstance(value, str):
        raise line.fault(f"the field {key!r} holds {json.dumps(value):.40}, where text belongs")
    if _HALF_A_CHARACTER.search(value):
        raise line.fault(f"the field {key!r} holds half of a surrogate pair; remove it")
    return line.holding(value)
