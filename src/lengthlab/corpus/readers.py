"""Sentence pairs from each format of corpus."""

import html
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from lengthlab.config import parts
from lengthlab.config.corpora import Split
from lengthlab.config.languages import language_of
from lengthlab.config.parts import Remote
from lengthlab.corpus.generated import editing_pairs, generated_pairs
from lengthlab.corpus.iwslt import read_iwslt
from lengthlab.corpus.lines import (
    Line,
    Pair,
    aligned,
    file_lines,
    normalise,
    without_trailing_blanks,
)
from lengthlab.corpus.suspects import ESCAPED, TOKENISED, inspect
from lengthlab.corpus.tables import read_csv, read_jsonl, read_tsv
from lengthlab.errors import LengthlabError

Locate = Callable[[str | Remote], Path]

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
    """Normalised pairs. `locate` gives the local path of a location or a sacreBLEU test set.

    `warn` is given each warning, after its part's place in the split.
    """
    remaining = split.limit or sys.maxsize
    for number, part in enumerate(split.parts):
        pairs = _read_part(part, source, target, locate, generated_split)
        wanted = islice(pairs, min(remaining, part.limit or remaining))
        head: list[Pair] = []
        if isinstance(part, parts.OwnPart):
            if isinstance(part, parts.TextPart) and not part.sgml:
                # Each file by itself, as markup is a better cause to name than a count of lines.
                files = map(file_lines, map(locate, part.locations().values()))
                sides = [list(islice(lines, _LINES_TO_INSPECT)) for lines in files]
            else:
                head = list(islice(wanted, _LINES_TO_INSPECT))
                sides = list(map(list, zip(*head, strict=True)))
            for lines in sides:
                allowed = [TOKENISED, ESCAPED] if is_tokenised else []
                for warning in inspect(lines, "set `as_is: true` beside it", part.as_is, allowed):
                    warn(number, warning)
        for first, second in chain(head, wanted):
            remaining -= 1
            yield first.holding(normalise(first.text)), second.holding(normalise(second.text))
        if isinstance(part, parts.TextPart):
            # Only their ends show that two texts are out of step.
            deque(pairs, maxlen=0)


def _read_part(
    part: parts.Part, source: str, target: str, locate: Locate, generated_split: str | None
) -> Iterator[Pair]:
    match part:
        case parts.TextPart(sgml=True):
            references = locate(part.target) if part.target else None
            return read_sgml(locate(part.source), references, (source, target))
        case parts.TextPart() if part.target is not None:
            return read_texts(locate(part.source), locate(part.target))
        case parts.TextPart():
            lines = without_trailing_blanks(file_lines(locate(part.source)))
            return ((line, line.holding("")) for line in lines)
        case parts.TsvPart():
            return read_tsv(locate(part.tsv), part, (source, target))
        case parts.CsvPart():
            return read_csv(locate(part.csv), part, (source, target))
        case parts.JsonlPart():
            return read_jsonl(locate(part.jsonl), part, (source, target))
        case parts.IwsltPart():
            return read_iwslt(locate(part.iwslt), part.sets, source, target)
        case parts.CzengPart():
            return _read_czeng(locate(part.czeng), source, target)
        case parts.SacrebleuPart():
            return (
                pair for name in part.sacrebleu for pair in _read_columns(locate(name), 2, 0, 1)
            )
        case parts.GeneratedPart():
            return _numbered(generated_pairs(part.generated, part.seed, generated_split))
        case parts.EditingPart():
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


_ENTITY = re.compile(r"&#?\w+;")  # html.unescape alone would find one in "?a=1&copy=2" too.
_TAG = re.compile(r"<(doc|seg|srcset|refset|tstset)\b([^>]*)>", re.IGNORECASE)
_SEGMENT_END = re.compile(r"</seg>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")


def read_sgml(source: Path, target: Path | None, languages: tuple[str, str]) -> Iterator[Pair]:
    """Segments are paired by their document and id, in the source's order."""
    sources = _segments(source, *languages)
    if target is None:
        yield from ((line, line.holding("")) for line in sources.values())
        return
    targets = _segments(target, *reversed(languages))
    for own, other, path in ((sources, targets, target), (targets, sources, source)):
        for (document, number), line in own.items():
            if (document, number) not in other:
                raise line.fault(f"{path} has no segment {number} of the document {document!r}")
    yield from ((line, targets[key]) for key, line in sources.items())


def _segments(path: Path, language: str, other_language: str) -> dict[tuple[str, str], Line]:
    found: dict[tuple[str, str], Line] = {}
    document = ""
    for line in file_lines(path):
        for tag in _TAG.finditer(line.text):
            name = tag[1].lower()
            values = {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(tag[2])}
            if name == "doc":
                document = values.get("docid", values.get("id", ""))
            elif name == "seg":
                key = document, values.get("id", str(len(found) + 1))
                if key in found:
                    raise line.fault(
                        f"segment {key[1]} of the document {document!r} is on line "
                        f"{found[key].number} too; keep one translation in each file"
                    )
                found[key] = line.holding(_segment_text(line, tag))
            else:
                stated = language_of(values.get("srclang" if name == "srcset" else "trglang", ""))
                if stated == language_of(other_language) != language_of(language):
                    raise line.fault(
                        f"it holds {stated}, and would be read as {language}; "
                        "swap `source` and `target`"
                    )
    if not found:
        raise LengthlabError(f"{path} holds no <seg> element; for plain text, leave out `sgml`")
    return found


def _segment_text(line: Line, tag: re.Match[str]) -> str:
    if tag[2].endswith("/"):
        return ""
    if not (end := _SEGMENT_END.search(line.text, tag.end())):
        raise line.fault("expected one whole <seg> element")
    return _ENTITY.sub(lambda found: html.unescape(found[0]), line.text[tag.end() : end.start()])
