"""The sentence pairs of a split. Each part is read in the format that the config names."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from lengthlab.config import parts
from lengthlab.config.corpora import Split
from lengthlab.corpus.archives import read_europarl
from lengthlab.corpus.chats import Chat, read_chats, read_documents
from lengthlab.corpus.generated import editing_pairs, generated_pairs
from lengthlab.corpus.lines import (
    Line,
    Pair,
    file_lines,
    normalise,
    paired_texts,
    without_trailing_blanks,
)
from lengthlab.corpus.markup import read_iwslt, read_sgml
from lengthlab.corpus.reasoning import split_reasoning
from lengthlab.corpus.suspects import ESCAPED, TOKENISED, inspect
from lengthlab.corpus.tables import read_csv, read_jsonl, read_tsv
from lengthlab.errors import LengthlabError

Locate = Callable[[str | parts.Remote], Path]

_LINES_TO_INSPECT = 1_000
_CZENG_COLUMNS = {"cs": 4, "en": 5}


def read_split(
    split: Split,
    source: str,
    target: str,
    locate: Locate,
    warn: Callable[[int, str], None] = lambda part, warning: None,
    is_tokenised: bool = False,
    generated_split: str | None = None,
) -> Iterator[Pair]:
    """A split's pairs, normalised.

    `locate` gives the local path of a file or a sacreBLEU test set. `warn` is called with a part's
    place in the split and a warning about it.
    """
    allowed = [TOKENISED, ESCAPED] if is_tokenised else []
    remaining = split.limit or sys.maxsize
    for number, part in enumerate(split.parts):
        all_pairs = _read_part(part, source, target, locate, generated_split)
        pairs: Iterator[Pair] = islice(all_pairs, min(remaining, part.limit or remaining))
        if isinstance(part, parts.OwnPart):
            sides, pairs = _first_lines(part, pairs, locate)
            for lines in sides:
                for warning in inspect(lines, "set `as_is: true` beside it", part.as_is, allowed):
                    warn(number, warning)
        for first, second in pairs:
            remaining -= 1
            if isinstance(first.text, Chat):
                yield first, second.holding(normalise(split_reasoning(second.text).answer))
            else:
                yield first.holding(normalise(first.text)), second.holding(normalise(second.text))
        if isinstance(part, parts.TextPart):
            # Read on past any limit, as only their ends show that two texts are out of step.
            deque(all_pairs, maxlen=0)


def _first_lines(
    part: parts.OwnPart, pairs: Iterator[Pair], locate: Locate
) -> tuple[list[list[Line]], Iterator[Pair]]:
    """The first lines of each side, and all the pairs again."""
    if isinstance(part, parts.TextPart) and not part.sgml:
        # Each file by itself, as markup is a better cause to name than a count of lines.
        files = (file_lines(locate(place)) for place in part.locations().values())
        return [list(islice(lines, _LINES_TO_INSPECT)) for lines in files], pairs
    head = list(islice(pairs, _LINES_TO_INSPECT))
    return [[source for source, _ in head], [target for _, target in head]], chain(head, pairs)


def _read_part(
    part: parts.Part, source: str, target: str, locate: Locate, generated_split: str | None
) -> Iterator[Pair]:
    match part:
        case parts.TextPart(sgml=True):
            references = locate(part.target) if part.target else None
            return read_sgml(locate(part.source), references, (source, target))
        case parts.TextPart() if part.target is not None:
            files = locate(part.source), locate(part.target)
            return paired_texts(file_lines(files[0]), file_lines(files[1]), files)
        case parts.TextPart():
            lines = without_trailing_blanks(file_lines(locate(part.source)))
            return ((line, line.holding("")) for line in lines)
        case parts.TsvPart():
            return read_tsv(locate(part.tsv), part, (source, target))
        case parts.CsvPart():
            return read_csv(locate(part.csv), part, (source, target))
        case parts.JsonlPart():
            return read_jsonl(locate(part.jsonl), part, (source, target))
        case parts.ChatsPart():
            return read_chats(locate(part.chats), part.references)
        case parts.DocumentsPart():
            references = locate(part.references) if part.references else None
            return read_documents(locate(part.documents), references)
        case parts.IwsltPart():
            return read_iwslt(locate(part.iwslt), part.sets, source, target)
        case parts.CzengPart():
            return _read_czeng(locate(part.czeng), source, target)
        case parts.EuroparlPart():
            return read_europarl(locate(part.europarl), part, source, target)
        case parts.SacrebleuPart():
            paths = map(locate, part.sacrebleu)
            return chain.from_iterable(_read_columns(path, 2, 0, 1) for path in paths)
        case parts.GeneratedPart():
            return _as_lines(generated_pairs(part.generated, part.seed, generated_split))
        case parts.EditingPart():
            return _as_lines(editing_pairs(part))
    raise TypeError(part)


def _read_czeng(path: Path, source: str, target: str) -> Iterator[Pair]:
    if {source, target} != set(_CZENG_COLUMNS):
        raise LengthlabError(f"{path}: CzEng holds cs and en, not {source} and {target}")
    return _read_columns(path, 6, _CZENG_COLUMNS[source], _CZENG_COLUMNS[target])


def _read_columns(path: Path, width: int, source: int, target: int) -> Iterator[Pair]:
    """Two columns of a published file whose layout is known. Blank lines are skipped."""
    for line in file_lines(path):
        if line.text.strip(" "):
            cells = line.text.split("\t")
            if len(cells) != width:
                raise line.fault(f"expected {width} columns separated by tabs, found {len(cells)}")
            yield line.holding(cells[source]), line.holding(cells[target])


def _as_lines(pairs: Iterable[tuple[str, str]]) -> Iterator[Pair]:
    for number, (source, target) in enumerate(pairs, 1):
        yield Line(source, "generated text", number), Line(target, "generated text", number)
