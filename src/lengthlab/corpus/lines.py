"""Lines of text from a user's file, with faults reported by file and line."""

import gzip
import tarfile
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import IO, NamedTuple

from lengthlab.errors import LengthlabError

MAX_LINE_BYTES = 1_000_000
DAMAGED_ARCHIVE = (EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError)


class Line(NamedTuple):
    """A line's text and where it came from, so that an error can say so."""

    text: str
    file: str
    number: int

    def fault(self, cause: str) -> LengthlabError:
        return LengthlabError(f"{self.file}, line {self.number}: {cause}")

    def holding(self, text: str) -> "Line":
        return Line(text, self.file, self.number)


Pair = tuple[Line, Line]


def normalise(text: str) -> str:
    """NFC, with each run of white space of any kind as one plain space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def decode_lines(stream: IO[bytes] | gzip.GzipFile, name: str) -> Iterator[Line]:
    """Lines end at a line feed and nowhere else."""
    number = 0
    try:
        while raw := stream.readline(MAX_LINE_BYTES + 1):
            number += 1
            where = Line("", name, number)
            if number == 1 and b"\n" not in raw and b"\r" in raw.strip():
                raise where.fault("lines end in a bare carriage return; save with LF or CRLF")
            if len(raw) > MAX_LINE_BYTES:
                raise where.fault(f"longer than the limit of {MAX_LINE_BYTES:,} bytes")
            if b"\0" in raw:
                raise where.fault("not UTF-8 text (a zero byte, as in UTF-16); save as UTF-8")
            try:
                yield where.holding(raw.decode("utf-8-sig").rstrip("\r\n"))
            except UnicodeDecodeError as error:
                byte = error.object[error.start]
                raise where.fault(f"not UTF-8 (byte 0x{byte:02x}); save as UTF-8") from None
    except DAMAGED_ARCHIVE as error:
        raise LengthlabError(f"{name}: the archive is cut off or damaged ({error})") from None


def file_lines(path: Path) -> Iterator[Line]:
    """The lines of a UTF-8 file, which may be gzipped."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        yield from decode_lines(stream, str(path))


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


def aligned(
    sources: Iterable[Line], targets: Iterable[Line], names: tuple[object, object]
) -> Iterator[Pair]:
    """The two files' lines in pairs. Unequal counts are an error."""
    source_count = target_count = 0
    for source, target in zip_longest(sources, targets):
        source_count += source is not None
        target_count += target is not None
        if source and target:
            yield source, target
    if source_count != target_count:
        raise LengthlabError(
            f"unequal line counts: {names[0]} has {source_count} lines "
            f"and {names[1]} has {target_count}, not counting blank lines at the end"
        )
