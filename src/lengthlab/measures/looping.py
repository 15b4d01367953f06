"""The share of outputs that are caught in a loop, and where their loops start."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from lengthlab.measures.interface import Measure, Metric, Outputs, Statistics, divided
from lengthlab.measures.registry import measure

# The lengths, in words, at which the loops that have begun are counted.
_LENGTHS = (*(2**power for power in range(1, 17)), np.inf)


@measure
class Looping(Measure):
    """Exact and near repeats, of words or inside a word, and long runs of no text."""

    kind: Literal["looping"] = "looping"
    code_version = 2
    needs_references = False

    def statistics(self, outputs: Outputs) -> Statistics:
        rows = np.array(list(outputs.loops), int)
        starts = np.array(
            [
                loop.start_word(outputs.text(row), outputs.words_in)
                for row, loop in outputs.loops.items()
            ]
        )
        sentences = outputs.sentence_of_row[rows]
        shares = outputs.draws[rows] / np.add.reduceat(outputs.draws, outputs.first_rows)[sentences]
        begun = np.zeros((len(outputs.sentences), len(_LENGTHS)))
        np.add.at(begun, sentences, shares[:, None] * (starts[:, None] <= _LENGTHS))
        # A blank loop cannot be found again in the stored text, so its start is kept for lists.
        blank_starts = np.zeros(len(outputs.draws))
        blank_starts[rows] = starts * [bool(loop.blanks) for loop in outputs.loops.values()]
        return {
            "loop/blank_start": blank_starts[outputs.first_rows],
            "loop/begun": begun,
            "loop/start": np.bincount(sentences, shares * starts, len(outputs.sentences)),
        }

    def metrics(self) -> dict[str, Metric]:
        return {
            "looping": Metric(("loop/begun",), _share),
            "loop_start": Metric(
                ("loop/start", "loop/begun", "loop/blank_start"),
                lambda sums, _: divided(sums["loop/start"], sums["loop/begun"][:, -1]),
                defined_for=lambda statistics: int(np.count_nonzero(statistics["loop/start"])),
            ),
        }


def _share(sums: Mapping[str, np.ndarray], sentences: np.ndarray) -> np.ndarray:
    return divided(sums["loop/begun"][:, -1], sentences)


def loop_shares(statistics: Statistics) -> np.ndarray:
    """For each sentence, the share of its outputs that loop."""
    return statistics["loop/begun"][:, -1]


def loop_growth(statistics: Statistics) -> dict[int, float]:
    """For lengths that double until all loops have begun, the share of outputs looping by then."""
    if "loop/begun" not in statistics or not statistics["loop/begun"].any():
        return {}
    shares = statistics["loop/begun"].mean(0)
    count = np.searchsorted(shares, shares[-1]) + 1
    by_length = zip(_LENGTHS[:-1], shares[:count], strict=False)
    return {int(length): float(share) for length, share in by_length}
