"""Words to text: where the spaces go.

Rules of typography give a first guess, and a corpus's own habits correct it. A habit is a context
in which the guess so far was wrong more often than right in the training text. Contexts go from
general to specific, as in Brill's transformation-based learning.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lengthlab.corpus.letters import SPLIT_HYPHEN
from lengthlab.corpus.typography import Boundary, Typography
from lengthlab.storage import read_json, write_json

SPACING_FILE = "spacing.json"
# Each kind of context, and how many more times a habit must be right than wrong.
_CONTEXTS: dict[str, tuple[Callable[[Boundary], Sequence[str]], int]] = {
    "right edge": (lambda at: at.edges[2:3], 2),
    "left edge": (lambda at: at.edges[1:2], 2),
    "both edges": (lambda at: at.edges[1:3], 1),
    "edges from before": (lambda at: at.edges[:3], 2),
    "edges to after": (lambda at: at.edges[1:], 2),
    "right word": (lambda at: (at.edges[1], at.words[2]), 1),
    "left word": (lambda at: (at.words[1], at.edges[2]), 1),
    "word after": (lambda at: (*at.edges[1:3], at.words[3]), 1),
    "word before": (lambda at: (at.words[0], *at.edges[1:3]), 1),
    "all words": (lambda at: (*at.words, *at.edges), 1),
}


@dataclass(frozen=True)
class Spacing:
    """One corpus's spacing. With no habits, it follows the rules alone."""

    # For each kind of context, the contexts in which the guess so far is turned around.
    habits: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def learned(cls, lines: Iterable[tuple[str, list[str]]], rules: Typography) -> "Spacing":
        """From lines of text, each with its words."""
        boundaries, truths = [], []
        for text, words in lines:
            spaces = spaces_before(text, words)
            for boundary in rules.boundaries(words):
                if (truth := spaces[boundary.position]) is not None:
                    boundaries.append(boundary)
                    truths.append(truth)
        guesses, habits = [each.spaced for each in boundaries], {}
        for kind, (_, least_gain) in _CONTEXTS.items():
            contexts = [_context(kind, *each) for each in zip(boundaries, guesses, strict=True)]
            gains: Counter[str] = Counter()
            for context, guess, truth in zip(contexts, guesses, truths, strict=True):
                gains[context] += 1 if guess != truth else -1
            habits[kind] = frozenset(each for each, gain in gains.items() if gain >= least_gain)
            guesses = [
                guess != (context in habits[kind])
                for guess, context in zip(guesses, contexts, strict=True)
            ]
        return cls({kind: found for kind, found in habits.items() if found})

    def text(self, words: Sequence[str], rules: Typography) -> str:
        """The words, with spaces where this corpus would have them."""
        spaces = [" "] * len(words)
        for boundary in rules.boundaries(words):
            spaced = boundary.spaced
            for kind, contexts in self.habits.items():
                spaced ^= _context(kind, boundary, spaced) in contexts
            spaces[boundary.position] = " " * spaced
        return "".join(map(str.__add__, spaces, map(spelling, words))).strip()

    def save(self, path: Path) -> None:
        write_json(path, {"habits": {kind: sorted(each) for kind, each in self.habits.items()}})

    @classmethod
    def load(cls, path: Path) -> "Spacing":
        habits = read_json(path)["habits"]
        return cls({kind: frozenset(habits[kind]) for kind in _CONTEXTS if kind in habits})


def spelling(word: str) -> str:
    """The word as it stands in text."""
    return "-" if word == SPLIT_HYPHEN else word


def spaces_before(text: str, words: Sequence[str]) -> list[bool | None]:
    """For each word, whether the text has a space before it. None once the two part ways."""
    spaces: list[bool | None] = []
    place = 0
    for word in map(spelling, words):
        spaced = text.startswith(" ", place)
        if not text.startswith(word, place + spaced):
            break
        spaces.append(spaced)
        place += spaced + len(word)
    return spaces + [None] * (len(words) - len(spaces))


def _context(kind: str, boundary: Boundary, guess: bool) -> str:
    """A tab can part the fields, as no word holds one."""
    return "\t".join((*_CONTEXTS[kind][0](boundary), "space" if guess else "none"))
