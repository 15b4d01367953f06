"""Sentence pairs from each format of corpus."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from lengthlab.config import corpora
from lengthlab.config.corpora import Remote
from lengthlab.corpus.editing import editing_pairs
from lengthlab.corpus.iwslt import read_iwslt
from lengthlab.corpus.language import generated_pairs
from lengthlab.corpus.lines import (
    Line,
    Pair,
    aligned,
    file_lines,
    normalise,
    without_trailing_blanks,
)
from lengthlab.corpus.tsv import read_tsv
from lengthlab.errors import LengthlabError

Locate = Callable[[str | Remote], Path]

_CZENG_COLUMNS = {"cs": 4, "en": 5}


def read_split(split: corpora.Split, source: str, target: str, locate: Locate) -> Iterator[Pair]:
    """Normalised pairs. `locate` gives the local path of a location or a sacreBLEU test set."""
    remaining = split.limit or sys.maxsize
    for part in split.parts:
        pairs = _read_part(part, source, target, locate)
        for first, second in islice(pairs, min(remaining, part.limit or remaining)):
            remaining -= 1
            yield first.holding(normalise(first.text)), second.holding(normalise(second.text))
        if isinstance(part, corpora.TextPart):
            # Only their ends show that two texts are out of step.
            deque(pairs, maxlen=0)


def _read_part(part: corpora.Part, source: str, target: str, locate: Locate) -> Iterator[Pair]:
    match part:
        case corpora.TextPart() if part.target is not None:
            return read_texts(locate(part.source), locate(part.target))
        case corpora.TextPart():
            lines = without_trailing_blanks(file_lines(locate(part.source)))
            return ((line, line.holding("")) for line in lines)
        case corpora.TsvPart():
            return read_tsv(locate(part.tsv), part, (source, target))
        case corpora.IwsltPart():
            return read_iwslt(locate(part.iwslt), part.sets, source, target)
        case corpora.CzengPart():
            return _read_czeng(locate(part.czeng), source, target)
        case corpora.SacrebleuPart():
            return (
                pair for name in part.sacrebleu for pair in _read_columns(locate(name), 2, 0, 1)
            )
        case corpora.GeneratedPart():
            return _numbered(generated_pairs(part.generated, part.seed))
        case corpora.EditingPart():
            return _numbered(editing_pairs(part))
    raise TypeError(part)


def read_texts(source: Path, target: Path) -> Iterator[Pair]:
    """The pairs of two aligned files."""
    sources, targets = (without_trailing_blanks(file_lines(path)) for path in (source, target))
    return aligned(sources, targets, (source, target))


def _read_czeng(path: Path, source: str, target: str) -> Iterator[Pair]:
    if {source, target} != set(_CZENG_COLUMNS):
        raise LengthlabError(f"{path}: CzEng holds cs and en, not {source} and {target}")
    return _read_columns(path, 6, _CZENG_COLUMNS[source], _CZENG_COLUMNS[target])


def _read_columns(path: Path, width: int, source: int, target: int) -> Iterator[Pair]:
    for line in file_lines(path):
        if line.text.strip(" "):
            cells = line.text.split("\t")
            if len(cells) != width:
                raise line.fault(f"expected {width} columns separated by tabs, found {len(cells)}")
            yield line.holding(cells[source]), line.holding(cells[target])


def _numbered(pairs: Iterable[tuple[str, str]]) -> Iterator[Pair]:
    for number, (source, target) in enumerate(pairs, 1):
        yield Line(source, "generated text", number), Line(target, "generated text", number)
