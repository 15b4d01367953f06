"""WMT's SGML test sets. They hold bare ampersands, so no XML parser reads them."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from lengthlab.config.languages import language_of
from lengthlab.corpus.lines import Line, Pair, file_lines
from lengthlab.errors import LengthlabError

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
