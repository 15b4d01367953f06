"""V1."""

from collections.abc import Iterator

import numpy as np

from lengthlab.results.scores import Key
from lengthlab.results.verdicts import Claim, Part
from lengthlab.studies.results import Results

SOLVED = 80  # the accuracy over which a task counts as solved


class Evidence:
    """One task and recipe of an editing study."""

    def __init__(self, results: Results, setup: Key) -> None:
        self.results, self.setup = results, setup._replace(decoder="beam-4")

    def accuracy(self, lengths: str) -> np.ndarray:
        """[seeds, 1 + resamples] on a bucket such as 11-15."""
        return self.results.resampled(self.setup, "accuracy", f"length-{lengths}")


def _v1(study: Evidence) -> Iterator[Part]:
    inside = study.accuracy("11-15")
    yield Part("accuracy on lengths 11-15", inside, "% of strings", above=SOLVED)
    for other in ("0-10", "16-20"):
        lead = inside - study.accuracy(other)
        yield Part(f"its lead over lengths {other}", lead, "percentage points", above=20)


CLAIMS = [
    Claim(
        "V1",
        "String editing is solved in the training bucket and fails outside it",
        "Table 2: 84.4 to 100 inside, at most 62.6 on shorter strings and 1.0 on longer",
        "accuracy-by-length",
        _v1,
    ),
]
