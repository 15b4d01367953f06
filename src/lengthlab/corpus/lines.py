"""Lines of text from a user's file, with faults reported by file and line."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

from lengthlab.errors import LengthlabError

MAX_LINE_BYTES = 1_000_000
STANDARD_INPUT = "-"
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class Line(NamedTuple):
    """A line's text and where it came from, so that an error can say so."""

    text: str
    file: str
    number: int

    def fault(self, cause: str) -> LengthlabError:
        return LengthlabError(f"{self.file}, line {self.number}: {cause}")

    def holding(self, text: str) -> "Line":
        """Other text from the same place, such as one cell of this line."""
        return Line(text, self.file, self.number)


Pair = tuple[Line, Line]


def normalise(text: str) -> str:
    """The text in NFC, with each run of white space of any kind as one plain space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def file_lines(path: Path | str) -> Iterator[Line]:
    """The lines of a UTF-8 file, which may be compressed with gzip, bzip2, xz or zstd."""
    from xopen import xopen

    with xopen(path, "rb", threads=0) as stream:
        yield from decode_lines(stream, "standard input" if path == STANDARD_INPUT else str(path))


def decode_lines(stream: IO[bytes], name: str) -> Iterator[Line]:
    """The lines of a stream of UTF-8. They end at a line feed and nowhere else."""
    for number, raw in enumerate(_raw_lines(stream, name), 1):
        where = Line("", name, number)
        if b"\0" in raw:
            raise where.fault(
                "not UTF-8 text (a zero byte, as in UTF-16, or in a zip or tar archive); "
                "unpack it, or save as UTF-8"
            )
        if number == 1 and b"\n" not in raw and b"\r" in raw.strip():
            raise where.fault("lines end in a bare carriage return; save with LF or CRLF")
        if len(raw) > MAX_LINE_BYTES:
            raise where.fault(f"longer than the limit of {MAX_LINE_BYTES:,} bytes")
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            byte = error.object[error.start]
            raise where.fault(f"not UTF-8 (byte 0x{byte:02x}); save as UTF-8") from None
        yield where.holding(text.rstrip("\r\n"))


def _raw_lines(stream: IO[bytes], name: str) -> Iterator[bytes]:
    try:
        yield from iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b"")
    except Exception as error:  # Each kind of compression has its own.
        raise LengthlabError(f"{name}: the archive is cut off or damaged ({error})") from None


def without_trailing_blanks(lines: Iterable[Line]) -> Iterator[Line]:
    """The lines up to the last that holds text. Blank ones before it keep their places."""
    blanks = 0
    for line in lines:
        if not line.text.strip():
            blanks += 1
            continue
        for number in range(line.number - blanks, line.number):
            yield Line("", line.file, number)
        blanks = 0
        yield line


def paired_texts(
    sources: Iterable[Line], targets: Iterable[Line], names: tuple[object, object]
) -> Iterator[Pair]:
    """The pairs of two texts with a sentence on each line, and perhaps blank lines at the end."""
    return aligned(without_trailing_blanks(sources), without_trailing_blanks(targets), names)


def aligned(
    sources: Iterable[Line], targets: Iterable[Line], names: tuple[object, object]
) -> Iterator[Pair]:
    """The two files' lines in pairs. Unequal counts are an error."""
    source_count = target_count = 0
    for source, target in zip_longest(sources, targets):
        if source:
            source_count += 1
        if target:
            target_count += 1
        if source and target:
            yield source, target
    if source_count != target_count:
        raise LengthlabError(
            f"unequal line counts: {names[0]} has {source_count} lines "
            f"and {names[1]} has {target_count}, not counting blank lines at the end"
        )


def json_object(line: Line) -> dict[str, Any]:
    """The record on a line of JSON Lines."""
    try:
        record = json.loads(line.text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise line.fault(f"not JSON Lines, which has one whole object a line ({error})") from None
    if not isinstance(record, dict):
        raise line.fault("not JSON Lines, which has one object in { } a line")
    return record


def text_field(line: Line, fields: dict[str, Any], key: str) -> Line:
    """The text in a field of that record. A null is no text."""
    if key not in fields:
        raise line.fault(f"the field {key!r} is missing")
    value = "" if fields[key] is None else fields[key]
    if not isinstance(value, str):
        raise line.fault(f"the field {key!r} holds {json.dumps(value):.40}, where text belongs")
    if _HALF_A_CHARACTER.search(value):
        raise line.fault(f"the field {key!r} holds half of a surrogate pair; remove it")
    return line.holding(value)
