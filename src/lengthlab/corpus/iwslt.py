"""IWSLT's talks, from the archive or an unpacked folder."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Iterator
from fnmatch import filter as matching
from pathlib import Path
from xml.sax.saxutils import unescape

from lengthlab.corpus.lines import (
    Line,
    Pair,
    aligned,
    decode_lines,
    file_lines,
    without_trailing_blanks,
)
from lengthlab.errors import LengthlabError

_QUOTE_ENTITIES = {"&quot;": '"', "&apos;": "'"}
_TAG = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b"
)
_SEGMENT = re.compile(r'\s*<seg id="(\d+)">(.*)</seg>\s*')
_DAMAGED_ARCHIVE = (EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError)


def read_iwslt(path: Path, sets: tuple[str, ...], source: str, target: str) -> Iterator[Pair]:
    """The pairs of the named sets, without their markup."""
    members = _members(path)
    for name in sets:
        names = _file_names(path, members, name, source, target)
        sides = [_member_lines(path, member) for member in names]
        read = _training_pairs if name == "train" else _segment_pairs
        for first, second in read(sides[0], sides[1], names):
            yield (
                first.holding(unescape(first.text, _QUOTE_ENTITIES)),
                second.holding(unescape(second.text, _QUOTE_ENTITIES)),
            )


def _members(path: Path) -> list[str]:
    if path.is_dir():
        return sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())
    try:
        with tarfile.open(path) as archive:
            return sorted(member.name for member in archive if member.isfile())
    except _DAMAGED_ARCHIVE as error:
        cause = str(error).splitlines()[0]
        raise LengthlabError(f"{path}: the archive is cut off or damaged ({cause})") from None


def _file_names(
    path: Path, members: list[str], name: str, source: str, target: str
) -> tuple[str, str]:
    visible = [member for member in members if not Path(member).name.startswith(".")]
    # The archive for the opposite direction holds the same kind of files.
    one_side = []
    for pair in (f"{source}-{target}", f"{target}-{source}"):
        pattern = f"*train.tags.{pair}.{{}}" if name == "train" else f"*.{name}.{pair}.{{}}.xml"
        sources, targets = (matching(visible, pattern.format(side)) for side in (source, target))
        if len(sources) > 1 or len(targets) > 1:
            raise _held_twice(path, name, max(sources, targets, key=len))
        if sources and targets:
            return sources[0], targets[0]
        one_side += [(file, target) for file in sources] + [(file, source) for file in targets]
    for file, missing in one_side:
        raise LengthlabError(f"{path} holds only one side of {name}: {file}, and none in {missing}")
    raise LengthlabError(f"{path} holds no IWSLT set {name!r} for {source} and {target}")


def _held_twice(path: Path, name: str, files: list[str]) -> LengthlabError:
    """IWSLT17.TED.tst2013.de-en.de.xml is also the set TED.tst2013."""
    kinds = {Path(file).name.partition(f".{name}.")[0].rpartition(".")[2] for file in files}
    choices = " or ".join(f"{kind}.{name}" for kind in sorted(kinds))
    fix = f"in `sets`, write {choices}" if len(kinds) == len(files) else "keep one copy"
    return LengthlabError(f"{path} holds {name} twice: {', '.join(files)}; {fix}")


def _member_lines(path: Path, member: str) -> Iterator[Line]:
    if path.is_dir():
        yield from file_lines(path / member)
        return
    # Members are streamed, never unpacked, so their names cannot reach the file system.
    with tarfile.open(path) as archive:
        stream = archive.extractfile(member)
        assert stream is not None
        yield from decode_lines(stream, f"{path}:{member}")


def _training_pairs(
    sources: Iterator[Line], targets: Iterator[Line], names: tuple[str, str]
) -> Iterator[Pair]:
    pairs = aligned(without_trailing_blanks(sources), without_trailing_blanks(targets), names)
    for source, target in pairs:
        is_tag = bool(_TAG.match(source.text))
        if is_tag != bool(_TAG.match(target.text)):
            raise source.fault(f"a tag line faces text in {target.file}; the files are out of step")
        if not is_tag:
            yield source, target


def _segment_pairs(
    sources: Iterator[Line], targets: Iterator[Line], names: tuple[str, str]
) -> Iterator[Pair]:
    def segments(lines: Iterator[Line]) -> Iterator[Line]:
        return (line for line in lines if "<seg " in line.text)

    def parse(line: Line) -> tuple[str, Line]:
        if not (match := _SEGMENT.fullmatch(line.text)):
            raise line.fault("expected one whole <seg> element")
        return match[1], line.holding(match[2])

    for pair in aligned(segments(sources), segments(targets), names):
        (source_id, source), (target_id, target) = map(parse, pair)
        if source_id != target_id:
            raise source.fault(f"segment {source_id} faces segment {target_id} of {target.file}")
        yield source, target
