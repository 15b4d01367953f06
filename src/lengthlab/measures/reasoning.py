"""How long a model reasons before it answers, and whether it loops there."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np

from lengthlab.measures.interface import Measure, Metric, Outputs, Statistics, divided
from lengthlab.measures.registry import measure
from lengthlab.models.interface import Codec


def may_reason(codec: Codec) -> bool:
    """Whether to ask it for reasoning. Our own models have none, and may have a million outputs."""
    return getattr(type(codec), "reasoning", Codec.reasoning) is not Codec.reasoning


@measure
class Reasoning(Measure):
    """Means over all the outputs. One that answers at once counts as no words and no loop."""

    kind: Literal["reasoning"] = "reasoning"
    needs_references = False
    describes_references = False

    def statistics(self, outputs: Outputs) -> Statistics:
        if outputs.reasoning is None:
            return {}
        rows = range(len(outputs.draws))
        lengths = [
            len(outputs.words_in(text)) if text else 0 for text in map(outputs.reasoning, rows)
        ]
        loops = [row in outputs.reasoning_loops for row in rows]
        return {
            "reasoning/length": outputs.mean_over_draws(np.array(lengths)),
            "reasoning/loops": outputs.mean_over_draws(np.array(loops)),
        }

    def metrics(self) -> dict[str, Metric]:
        needs = ("reasoning/length", "reasoning/loops")
        return {
            "reasoning_length": Metric(needs, partial(_mean_if_any, "reasoning/length")),
            "reasoning_looping": Metric(needs, partial(_mean_if_any, "reasoning/loops")),
        }


def _mean_if_any(name: str, sums: Mapping[str, np.ndarray], sentences: np.ndarray) -> np.ndarray:
    means = divided(sums[name], sentences)
    # The first set is the sentences themselves.
    return means if sums["reasoning/length"][0] else np.full_like(means, np.nan)
