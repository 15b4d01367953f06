"""The texts that `analyze` is given, and reading them line by line against one another."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from math import ceil
from typing import Any

from lengthlab.corpus.lines import STANDARD_INPUT, Line, file_lines, normalise
from lengthlab.corpus.reasoning import split_reasoning
from lengthlab.corpus.suspects import inspect
from lengthlab.errors import LengthlabError

File = str | os.PathLike[str]
Text = File | Iterable[str]  # a file, or the sentences themselves
Texts = Text | Iterable[Text] | Mapping[str, Text]

MAX_SENTENCES = 50_000
MAX_SAMPLED_LINES = 1_000_000
_LINES_TO_INSPECT = 50_000
_LOOKS_LIKE_A_PATH = re.compile(r"\S*(/\S+|\.[a-z]\w*|\w\*|\.\*)")
_LIST_FOR_EACH_REFERENCE = "be sure to give a list for each reference, not one for each sentence"


@dataclass(frozen=True)
class Input:
    """One system's outputs, one reference, or the source."""

    name: str
    content: str | list[str]  # a file's path, or the sentences

    @property
    def is_a_list(self) -> bool:
        return isinstance(self.content, list)

    def lines(self) -> Iterator[Line]:
        if isinstance(self.content, str):
            yield from file_lines(self.content)
            return
        for number, text in enumerate(self.content, 1):
            if not isinstance(text, str):
                raise LengthlabError(f"{self.name}, item {number}: {text!r:.40} is not a string")
            yield Line(text, self.name, number)


def inputs_of(given: Texts | None, role: str, samples: int = 1) -> list[Input]:
    """The texts in one argument of `analyze`. A list of sentences is named after its `role`."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return _files(given)
    if isinstance(given, Mapping):
        return [_one_input(str(name), text, samples) for name, text in given.items()]
    items = _as_lists(role, given)
    if not items:
        raise LengthlabError(f"{role} is an empty list")
    if _are_files(items):
        return [file for item in items for file in _files(item)]
    if not any(map(_is_a_collection, items)) or _are_samples(items, samples):
        return [_one_input(role, items, samples)]
    return [_one_input(f"{role} {number}", text, samples) for number, text in enumerate(items, 1)]


def _files(file: File) -> list[Input]:
    """The file; or for a pattern that no shell has expanded, its files in order of their names."""
    path = os.fspath(file)
    if path == STANDARD_INPUT:
        return [Input("standard input", path)]
    matches = [] if os.path.lexists(path) else sorted(glob.glob(path))  # noqa: PTH207
    return [Input(match, match) for match in matches or [path]]


def _one_input(name: str, text: Text, samples: int) -> Input:
    if isinstance(text, str | os.PathLike):
        return Input(name, os.fspath(text))
    if isinstance(text, Mapping) or not _is_a_collection(text):
        raise LengthlabError(f"{name}: {text!r:.40} is neither a file nor a list of sentences")
    items = _as_lists(name, text)
    if _are_samples(items, samples):
        items = [sample for group in items for sample in group]
    return Input(name, items)


def _are_files(items: list[Any]) -> bool:
    """Whether a list names files. In doubt it does: names scored as text would fail silently."""
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    # os.path.isfile takes text of any length, and Path.is_file does not.
    if any(isinstance(item, os.PathLike) or os.path.isfile(item) for item in items):  # noqa: PTH113
        return True
    return all(map(_LOOKS_LIKE_A_PATH.fullmatch, items))


def _as_lists(name: str, given: Iterable[Any]) -> list[Any]:
    """The collection as a list, with each collection in it as a list too."""
    if isinstance(given, Set):
        raise LengthlabError(f"{name} is a set, which has no order; give a list")
    return [
        _as_lists(name, item) if _is_a_collection(item) and not isinstance(item, Mapping) else item
        for item in given
    ]


def _is_a_collection(item: Any) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str | bytes)


def _are_samples(items: list[Any], samples: int) -> bool:
    """Whether each item is the list of one source's samples."""
    return samples > 1 and all(_is_a_collection(item) and len(item) == samples for item in items)


class Reader:
    """Reads the texts, refuses any whose lines do not match the sentences, and keeps the warnings.

    The references set the number of sentences. Without them the source does, or else the first
    system. The other systems are read one at a time, by `outputs`.
    """

    def __init__(
        self, references: list[Input], sources: list[Input], first: Input, samples: int, as_is: bool
    ) -> None:
        self.samples, self.as_is = samples, as_is
        self.warnings: list[str] = []
        reference_lines = [(text, self._read(text)) for text in references]
        source_lines = [(text, self._read(text)) for text in sources]
        self._first, self._first_lines = first, self._read(first, samples)

        if references or sources:
            candidates = reference_lines or source_lines
            longest, lines = max(candidates, key=lambda pair: _count_sentences(*pair))
            self.count, self._counted_in = _count_sentences(longest, lines), longest.name
            self._ends_in_blanks = len(lines) > self.count
        else:  # Every blank line is then an empty output.
            self.count, self._counted_in = ceil(len(self._first_lines) / samples), first.name
            self._ends_in_blanks = False
        if not self.count:
            raise LengthlabError(f"{self._counted_in} holds no text")

        self.references = [_answers(self._aligned(text, lines)) for text, lines in reference_lines]
        self.sources = list(map(normalise, self._aligned(*source_lines[0]))) if sources else None
        self.source_name = sources[0].name if sources else None
        # The name and the lines of some text in the output's language.
        if references:
            self.target_sample = references[0].name, self.references[0]
        else:
            self.target_sample = first.name, _answers(self._first_lines[:_LINES_TO_INSPECT])
        self._references_are_lists = len(references) > 1 and references[0].is_a_list
        if self._references_are_lists and len(references) == self.count and not as_is:
            self.warnings.append(
                f"there are as many references as sentences; {_LIST_FOR_EACH_REFERENCE}"
            )

    def outputs(self, system: Input) -> list[str]:
        """A system's lines, with their white space: `samples` in a row for each sentence."""
        lines = self._first_lines if system is self._first else self._read(system, self.samples)
        multiple, rest = divmod(len(lines), self.count)
        advice = ""
        if self._references_are_lists and len(self.references) * self.samples == len(lines):
            advice = f"; {_LIST_FOR_EACH_REFERENCE}"
        elif self.samples == 1 and multiple > 1 and not rest:
            advice = f"; for several outputs of each source, pass --samples {multiple}"
        return self._aligned(system, lines, self.samples, advice)

    def _read(self, text: Input, samples: int = 1) -> list[str]:
        """A text's lines. What is doubtful about them joins the warnings."""
        limit = min(MAX_SENTENCES * samples, MAX_SAMPLED_LINES)
        lines = []
        for line in text.lines():
            if line.number <= limit:
                lines.append(line)
            elif line.text.strip():
                raise line.fault(f"over the limit of {limit:,} lines")
        if not self.as_is:
            answers = [
                line._replace(text=split_reasoning(line.text).answer)
                for line in lines[:_LINES_TO_INSPECT]
            ]
            warnings = inspect(answers, "pass --as-is (as_is=True)")
            not_nfc = [line for line in lines if not unicodedata.is_normalized("NFC", line.text)]
            if not_nfc:
                warnings.append(
                    f"{text.name} is not in Unicode's form NFC, from line {not_nfc[0].number}. "
                    "It was read as if it were, so sacreBLEU's command line may give that file "
                    "other scores"
                )
            self.warnings += [warning for warning in warnings if warning not in self.warnings]
        return [line.text for line in lines]

    def _aligned(
        self, text: Input, lines: list[str], samples: int = 1, advice: str = ""
    ) -> list[str]:
        """`samples` lines for each sentence. Only blank lines may follow those, and are dropped."""
        wanted = self.count * samples
        if len(lines) >= wanted and not any(map(str.strip, lines[wanted:])):
            return lines[:wanted]
        if samples > 1:
            advice = f" sentences, which need {wanted} lines for {samples} samples each{advice}"
        if self._ends_in_blanks:
            advice += f"; blank lines at the end of {self._counted_in} do not count"
        if text.is_a_list:
            advice += "; a list of strings is read as sentences"
        raise LengthlabError(
            f"unequal line counts: {text.name} has {len(lines)} lines "
            f"and {self._counted_in} has {self.count}{advice}"
        )


def _answers(lines: list[str]) -> list[str]:
    return [split_reasoning(normalise(line)).answer for line in lines]


def _count_sentences(text: Input, lines: list[str]) -> int:
    """The number of sentences. Blank lines at the end count in a list, but not in a file."""
    with_text = (number for number, line in enumerate(lines, 1) if line.strip())
    last_with_text = max(with_text, default=0)
    return len(lines) if text.is_a_list and last_with_text else last_with_text
