"""Reads each of `analyze`'s texts once, and holds them all to one count of sentences."""

from lengthlab.analysis.inputs import Input
from lengthlab.errors import LengthlabError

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
