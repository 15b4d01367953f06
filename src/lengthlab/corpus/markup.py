"""Pairs from text with markup: WMT's SGML, and IWSLT's talks in an archive or a folder.

Tags are found by pattern. These files hold a bare & or <, which an XML parser would refuse.
"""

import fnmatch
import html
import re
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import unescape

from lengthlab.config.tokenisation import language_of
from lengthlab.corpus.archives import member_lines, members_of
from lengthlab.corpus.lines import Line, Pair, aligned, file_lines, paired_texts
from lengthlab.errors import LengthlabError

_SGML_TAG = re.compile(r"<(doc|seg|srcset|refset|tstset)\b([^>]*)>", re.IGNORECASE)
_SEGMENT_END = re.compile(r"</seg>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
_ENTITY = re.compile(r"&#?\w+;")  # html.unescape alone would find one in "?a=1&copy=2" too.

_TALK_TAG = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b"
)
_TALK_SEGMENT = re.compile(r'\s*<seg id="(\d+)">(.*)</seg>\s*')
_QUOTE_ENTITIES = {"&quot;": '"', "&apos;": "'"}

Segments = dict[tuple[str, str], Line]  # by document and id


def read_sgml(source: Path, target: Path | None, languages: tuple[str, str]) -> Iterator[Pair]:
    """The segments of two files, paired by their document and id, in the source's order."""
    sources = _sgml_segments(source, languages[0], languages[1])
    if target is None:
        return ((line, line.holding("")) for line in sources.values())
    targets = _sgml_segments(target, languages[1], languages[0])
    _require_partners(sources, targets, target)
    _require_partners(targets, sources, source)
    return ((line, targets[key]) for key, line in sources.items())


def _require_partners(segments: Segments, partners: Segments, partners_file: Path) -> None:
    for (document, number), line in segments.items():
        if (document, number) not in partners:
            raise line.fault(
                f"{partners_file} has no segment {number} of the document {document!r}"
            )


def _sgml_segments(path: Path, language: str, other_language: str) -> Segments:
    segments: Segments = {}
    document = ""
    for line in file_lines(path):
        for tag in _SGML_TAG.finditer(line.text):
            name = tag[1].lower()
            values = {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(tag[2])}
            if name == "doc":
                document = values.get("docid", values.get("id", ""))
            elif name == "seg":
                number = values.get("id", str(len(segments) + 1))
                if (document, number) in segments:
                    raise line.fault(
                        f"segment {number} of the document {document!r} is on line "
                        f"{segments[document, number].number} too; "
                        "keep one translation in each file"
                    )
                segments[document, number] = line.holding(_segment_text(line, tag))
            else:
                stated = language_of(values.get("srclang" if name == "srcset" else "trglang", ""))
                if stated == language_of(other_language) and stated != language_of(language):
                    raise line.fault(
                        f"it holds {stated}, and would be read as {language}; "
                        "swap `source` and `target`"
                    )
    if not segments:
        raise LengthlabError(f"{path} holds no <seg> element; for plain text, leave out `sgml`")
    return segments


def _segment_text(line: Line, tag: re.Match[str]) -> str:
    if tag[2].endswith("/"):
        return ""
    end = _SEGMENT_END.search(line.text, tag.end())
    if not end:
        raise line.fault("expected one whole <seg> element")
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), line.text[tag.end() : end.start()])


def read_iwslt(path: Path, sets: tuple[str, ...], source: str, target: str) -> Iterator[Pair]:
    """The pairs of the named sets, without their markup."""
    members = members_of(path)
    for name in sets:
        files = _files_of_set(path, members, name, source, target)
        sources, targets = (member_lines(path, member) for member in files)
        if name == "train":
            pairs = _without_tag_lines(paired_texts(sources, targets, files))
        else:
            pairs = _segment_pairs(sources, targets, files)
        for source_line, target_line in pairs:
            yield _unescaped(source_line), _unescaped(target_line)


def _unescaped(line: Line) -> Line:
    return line.holding(unescape(line.text, _QUOTE_ENTITIES))


def _files_of_set(
    path: Path, members: list[str], name: str, source: str, target: str
) -> tuple[str, str]:
    """The members that hold a set's source and its target."""
    unpaired = []  # each with the language that it lacks
    # The archive for the opposite direction holds the same kind of files.
    for pair in (f"{source}-{target}", f"{target}-{source}"):
        pattern = f"*train.tags.{pair}.{{}}" if name == "train" else f"*.{name}.{pair}.{{}}.xml"
        sources = fnmatch.filter(members, pattern.format(source))
        targets = fnmatch.filter(members, pattern.format(target))
        if len(sources) > 1 or len(targets) > 1:
            raise _held_twice(path, name, max(sources, targets, key=len))
        if sources and targets:
            return sources[0], targets[0]
        unpaired += [(file, target) for file in sources] + [(file, source) for file in targets]
    if unpaired:
        file, missing = unpaired[0]
        raise LengthlabError(f"{path} holds only one side of {name}: {file}, and none in {missing}")
    raise LengthlabError(f"{path} holds no IWSLT set {name!r} for {source} and {target}")


def _held_twice(path: Path, name: str, files: list[str]) -> LengthlabError:
    # IWSLT17.TED.tst2013.de-en.de.xml is also the set TED.tst2013.
    kinds = {Path(file).name.partition(f".{name}.")[0].rpartition(".")[2] for file in files}
    choices = " or ".join(f"{kind}.{name}" for kind in sorted(kinds))
    fix = f"in `sets`, write {choices}" if len(kinds) == len(files) else "keep one copy"
    return LengthlabError(f"{path} holds {name} twice: {', '.join(files)}; {fix}")


def _without_tag_lines(pairs: Iterator[Pair]) -> Iterator[Pair]:
    for source, target in pairs:
        is_tag = bool(_TALK_TAG.match(source.text))
        if is_tag != bool(_TALK_TAG.match(target.text)):
            raise source.fault(f"a tag line faces text in {target.file}; the files are out of step")
        if not is_tag:
            yield source, target


def _segment_pairs(
    sources: Iterator[Line], targets: Iterator[Line], files: tuple[str, str]
) -> Iterator[Pair]:
    sources = (line for line in sources if "<seg " in line.text)
    targets = (line for line in targets if "<seg " in line.text)
    for pair in aligned(sources, targets, files):
        (source_id, source), (target_id, target) = map(_id_and_text, pair)
        if source_id != target_id:
            raise source.fault(f"segment {source_id} faces segment {target_id} of {target.file}")
        yield source, target


def _id_and_text(line: Line) -> tuple[str, Line]:
    match = _TALK_SEGMENT.fullmatch(line.text)
    if not match:
        raise line.fault("expected one whole <seg> element")
    return match[1], line.holding(match[2])
