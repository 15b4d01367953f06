"""The files of a tar archive or a folder, and the splits that we take from Europarl's."""

import gzip
import tarfile
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from lengthlab.config.parts import EuroparlPart
from lengthlab.corpus.lines import Line, Pair, aligned, decode_lines, file_lines, normalise
from lengthlab.errors import LengthlabError

# Beyond this ratio of their words, a pair's sides are seldom translations of each other.
_MOST_UNEQUAL = 2


def members_of(path: Path) -> list[str]:
    """The names of the files in a folder or an archive, without the hidden ones."""
    if path.is_dir():
        names = [str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()]
    else:
        try:
            with tarfile.open(path) as archive:
                names = [member.name for member in archive if member.isfile()]
        except (EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError) as error:
            cause = str(error).splitlines()[0]
            raise LengthlabError(f"{path}: the archive is cut off or damaged ({cause})") from None
    return sorted(name for name in names if not Path(name).name.startswith("."))


def member_lines(path: Path, member: str) -> Iterator[Line]:
    """The lines of one of those files."""
    if path.is_dir():
        yield from file_lines(path / member)
        return
    # Members are streamed, never unpacked, so their names cannot reach the file system.
    with tarfile.open(path) as archive:
        stream = archive.extractfile(member)
        assert stream is not None
        yield from decode_lines(stream, f"{path}:{member}")


def read_europarl(path: Path, part: EuroparlPart, source: str, target: str) -> Iterator[Pair]:
    """A split's pairs, in the order spoken. Test is the text's end, and dev and train precede it.

    A pair is passed over if an earlier split has its source, as the chair's formulas recur.
    """
    files = _europarl_files(path, source, target)
    pairs = aligned(member_lines(path, files[0]), member_lines(path, files[1]), files)
    # Twice what is needed leaves room for those passed over, and spares holding the whole text.
    backwards = reversed(deque(filter(_is_balanced, pairs), maxlen=2 * sum(part.sizes.values())))

    taken: set[str] = set()
    for split, size in part.sizes.items():
        unseen = (pair for pair in backwards if normalise(pair[0].text) not in taken)
        chosen = list(islice(unseen, size))
        if len(chosen) < size:
            raise LengthlabError(f"{path} has {len(chosen):,} pairs left for {split}, of {size:,}")
        if split == part.split:
            break
        taken |= {normalise(line.text) for line, _ in chosen}
    return reversed(chosen)


def _europarl_files(path: Path, source: str, target: str) -> tuple[str, str]:
    by_name = {Path(member).name: member for member in members_of(path)}
    for stem in (f"europarl-v7.{source}-{target}", f"europarl-v7.{target}-{source}"):
        if {f"{stem}.{source}", f"{stem}.{target}"} <= set(by_name):
            return by_name[f"{stem}.{source}"], by_name[f"{stem}.{target}"]
    raise LengthlabError(f"{path} lacks europarl-v7.{source}-{target}.{source} or .{target}")


def _is_balanced(pair: Pair) -> bool:
    shorter, longer = sorted(len(line.text.split()) for line in pair)
    return 0 < longer <= _MOST_UNEQUAL * shorter
