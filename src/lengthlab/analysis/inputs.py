"""The texts that `analyze` is given: files, patterns of files, standard input, or lists."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from lengthlab.corpus.lines import STANDARD_INPUT, Line, file_lines, normalise
from lengthlab.corpus.suspects import inspect
from lengthlab.errors import LengthlabError

File = str | os.PathLike[str]
Text = File | Iterable[str]  # a file, or the sentences themselves
Texts = Text | Iterable[Text] | Mapping[str, Text]

_LOOKS_LIKE_A_PATH = re.compile(r"\S*(/\S+|\.[a-z]\w*|\w\*|\.\*)")
_LINES_TO_INSPECT = 50_000


@dataclass(frozen=True)
class Input:
    """One system's outputs, one reference, or the source."""

    name: str
    content: str | list[str]  # a file's path, or the sentences

    def read(self, limit: int, as_is: bool) -> tuple[list[str], list[str]]:
        """Its normalised lines, and the warnings about them."""
        lines = []
        for line in self._lines():
            if line.number <= limit:
                lines.append(line)
            elif line.text.strip():
                raise line.fault(f"over the limit of {limit:,} lines")
        warnings = inspect(lines[:_LINES_TO_INSPECT], "pass --as-is (as_is=True)", as_is)
        if changed := [each for each in lines if not unicodedata.is_normalized("NFC", each.text)]:
            warnings.append(
                f"{self.name} is not in Unicode's form NFC, from line {changed[0].number}. It was "
                "read as if it were, so sacreBLEU's command line may give that file other scores"
            )
        return [normalise(line.text) for line in lines], [] if as_is else warnings

    def _lines(self) -> Iterator[Line]:
        if isinstance(self.content, str):
            yield from file_lines(self.content)
            return
        for number, text in enumerate(self.content, 1):
            if not isinstance(text, str):
                raise LengthlabError(f"{self.name}, item {number}: {text!r:.40} is not a string")
            yield Line(text, self.name, number)

    @property
    def is_a_list(self) -> bool:
        return isinstance(self.content, list)


def inputs_of(given: Texts | None, role: str, samples: int = 1) -> list[Input]:
    """`role` names a list of sentences. docs/command-line.md says how a list is understood."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return _files(given)
    if isinstance(given, Mapping):
        return [_one(str(name), text, samples) for name, text in given.items()]
    items = _in_order(role, given)
    if not items:
        raise LengthlabError(f"{role} is an empty list")
    if _are_files(items):
        return [each for item in items for each in _files(item)]
    if not any(map(_is_a_list, items)) or _are_samples(items, samples):
        return [_one(role, items, samples)]
    return [_one(f"{role} {number}", text, samples) for number, text in enumerate(items, 1)]


def _in_order(name: str, given: Iterable[Any]) -> list[Any]:
    """A list, in which any other collection is a list too."""
    if isinstance(given, Set):
        raise LengthlabError(f"{name} is a set, which has no order; give a list")
    return [
        _in_order(name, each) if _is_a_list(each) and not isinstance(each, Mapping) else each
        for each in given
    ]


def _is_a_list(item: Any) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str | bytes)


def _are_files(items: list[Any]) -> bool:
    """When in doubt they are, as a missing file is an error, and a name read as text is not."""
    if not all(isinstance(each, str | os.PathLike) for each in items):
        return False
    return all(_LOOKS_LIKE_A_PATH.fullmatch(str(each)) for each in items) or any(
        isinstance(each, os.PathLike) or os.path.isfile(each)  # noqa: PTH113  It takes any text.
        for each in items
    )


def _are_samples(items: list[Any], samples: int) -> bool:
    """Whether they are a list of samples for each source."""
    return samples > 1 and all(_is_a_list(each) and len(each) == samples for each in items)


def _one(name: str, text: Text, samples: int) -> Input:
    if isinstance(text, str | os.PathLike):
        return Input(name, os.fspath(text))
    if isinstance(text, Mapping | bytes) or not isinstance(text, Iterable):
        raise LengthlabError(f"{name}: {text!r:.40} is neither a file nor a list of sentences")
    items = _in_order(name, text)
    if _are_samples(items, samples):
        items = [sample for each in items for sample in each]
    return Input(name, items)


def _files(file: File) -> list[Input]:
    """A pattern that no shell has expanded stands for its files, in order of their names."""
    path = os.fspath(file)
    if path == STANDARD_INPUT:
        return [Input("standard input", path)]
    matching = [] if os.path.lexists(path) else sorted(glob.glob(path))  # noqa: PTH207
    return [Input(each, each) for each in matching or [path]]


MAX_SENTENCES = 50_000
MAX_SAMPLED_LINES = 1_000_000
_LIST_FOR_EACH_REFERENCE = "be sure to give a list for each reference, not one for each sentence"


class Reader:
    """The references set the count. Without them the source does, or else the first system."""

    def __init__(
        self, references: list[Input], sources: list[Input], first: Input, samples: int, as_is: bool
    ) -> None:
        self.samples, self.as_is = samples, as_is
        self.warnings: list[str] = []
        self._ends_in_blanks = False
        given = [(each, self._read(each, MAX_SENTENCES)) for each in (*references, *sources)]
        self._first, self._first_lines = first, self._read_outputs(first)
        if counted := given[: len(references)] or given:
            setter, lines = max(counted, key=lambda each: _sentences_in(*each))
            self.count, self._counted = _sentences_in(setter, lines), setter.name
            self._ends_in_blanks = len(lines) > self.count
        else:  # Every blank line is then an empty output.
            self.count, self._counted = -(-len(self._first_lines) // samples), first.name
        if not self.count:
            raise LengthlabError(f"{self._counted} holds no text")
        texts = [self._aligned(each, lines, 1) for each, lines in given]
        self.references, self.sources = texts[: len(references)], texts[-1] if sources else None
        self._references_are_lists = len(references) > 1 and references[0].is_a_list
        if self._references_are_lists and len(references) == self.count and not as_is:
            self.warnings.append(
                f"there are as many references as sentences; {_LIST_FOR_EACH_REFERENCE}"
            )
        self.source_name = sources[0].name if sources else None
        # Some text in the output's language, after its name.
        self.target_sample = (
            (references[0].name, texts[0]) if references else (first.name, self._first_lines)
        )

    def outputs(self, system: Input) -> list[str]:
        """Its lines: `samples` in a row for each sentence."""
        lines = self._first_lines if system is self._first else self._read_outputs(system)
        multiple, rest = divmod(len(lines), self.count)
        advice = ""
        if self._references_are_lists and len(self.references) * self.samples == len(lines):
            advice = f"; {_LIST_FOR_EACH_REFERENCE}"
        elif self.samples == 1 and multiple > 1 and not rest:
            advice = f"; for several outputs of each source, pass --samples {multiple}"
        return self._aligned(system, lines, self.samples, advice)

    def _read_outputs(self, system: Input) -> list[str]:
        return self._read(system, min(MAX_SENTENCES * self.samples, MAX_SAMPLED_LINES))

    def _read(self, given: Input, limit: int) -> list[str]:
        lines, warnings = given.read(limit, self.as_is)
        self.warnings += [each for each in warnings if each not in self.warnings]
        return lines

    def _aligned(self, given: Input, lines: list[str], each: int, advice: str = "") -> list[str]:
        """`each` lines for each sentence. A blank one within those counts, and none after them."""
        wanted = self.count * each
        if len(lines) >= wanted and not any(lines[wanted:]):
            return lines[:wanted]
        if each > 1:
            advice = f" sentences, which need {wanted} lines for {each} samples each{advice}"
        if self._ends_in_blanks:
            advice += f"; blank lines at the end of {self._counted} do not count"
        if given.is_a_list:
            advice += "; a list is read as sentences unless it names files"
        raise LengthlabError(
            f"unequal line counts: {given.name} has {len(lines)} lines "
            f"and {self._counted} has {self.count}{advice}"
        )


def _sentences_in(given: Input, lines: list[str]) -> int:
    """Blank lines at the end of a file are no sentences. Those in a list are."""
    last = max((number for number, line in enumerate(lines, 1) if line), default=0)
    return len(lines) if given.is_a_list and last else last
