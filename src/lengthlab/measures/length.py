"""How long outputs are."""

from typing import Literal

import numpy as np

from lengthlab.measures.interface import Measure, Metric, Outputs, Statistics
from lengthlab.measures.registry import measure


@measure
class Length(Measure):
    """Words in each output, alone and over the reference's; and the share with none.

    Where there are no references, the source's length stands in.
    """

    kind: Literal["length"] = "length"
    needs_references = False

    def statistics(self, outputs: Outputs) -> Statistics:
        lengths = outputs.word_ids.lengths
        reference_lengths = [sentence.wanted_length for sentence in outputs.sentences]
        return {
            "length": outputs.mean_over_draws(lengths),
            "empty": outputs.mean_over_draws(lengths == 0),
            "reference_words": np.array(reference_lengths, float),
        }

    def metrics(self) -> dict[str, Metric]:
        return {
            "length_ratio": _length_ratio("length", "reference_words"),
            "length": Metric.mean("length"),
            "empty": Metric.mean("empty"),
            # A study fills these two in, for the sentences that exact search covered.
            "length_ratio_searched": _length_ratio("searched_length", "searched_reference_words"),
        }


def _length_ratio(lengths: str, reference_lengths: str) -> Metric:
    def with_a_reference(statistics: Statistics) -> int:
        return int(np.count_nonzero(statistics[reference_lengths]))

    return Metric.ratio(lengths, reference_lengths)._replace(defined_for=with_a_reference)
