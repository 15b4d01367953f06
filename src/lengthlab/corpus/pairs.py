"""The workflow's own text format: one pair a line, the two sides separated by a tab."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

TextPair = tuple[str, str]


def write_pairs(path: Path, pairs: Iterable[TextPair]) -> int:
    """Write pairs that hold no tab or line feed, and return how many."""
    count = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for source, target in pairs:
            file.write(f"{source}\t{target}\n")
            count += 1
    return count


def read_pairs(path: Path) -> Iterator[TextPair]:
    """The pairs that `write_pairs` wrote."""
    with path.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            source, target = line.removesuffix("\n").split("\t")
            yield source, target


def joined_pair(pairs: Iterable[TextPair]) -> TextPair:
    """One pair from several, with a space between their sentences on both sides."""
    sources, targets = zip(*pairs, strict=True)
    return " ".join(filter(None, sources)), " ".join(filter(None, targets))


def in_joins(pairs: Iterable[TextPair], join: int) -> Iterator[TextPair]:
    """`join` consecutive pairs at a time. The last takes what is left, so that none is lost."""
    remaining = iter(pairs)
    while group := list(islice(remaining, join)):
        yield joined_pair(group)
