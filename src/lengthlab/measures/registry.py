"""The decorator `measure`, and a measure written as a function of one output."""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import numpy as np

from lengthlab.measures.interface import Measure, Metric, Outputs, Statistics
from lengthlab.plugins.components import FromFunction, Role, class_for, shown


class _FunctionMeasure(Measure, FromFunction):
    """A measure whose metric is a function's mean over the sentences."""

    offered = ("output", "reference", "source", "output_words", "reference_words")

    def statistics(self, outputs: Outputs) -> Statistics:
        values = []
        for row, index in enumerate(outputs.sentence_of_row.tolist()):
            sentence = outputs.sentences[index]
            # Detokenising is slow, so it is done only for a function that reads the text.
            value = self.call(
                output=outputs.text(row) if "output" in self.inputs else None,
                output_words=list(outputs.words(row)),
                source=sentence.source,
                reference=sentence.reference,
                reference_words=list(sentence.reference_words),
            )
            values.append(math.nan if value is None else self._checked(value, outputs, row))
        means, defined = outputs.mean_where_defined(np.array(values))
        return {f"{self.kind}/value": means, f"{self.kind}/defined": defined}

    def _checked(self, value: Any, outputs: Outputs, row: int) -> float:
        is_one_number = isinstance(value, SupportsFloat) and not getattr(value, "ndim", 0)
        if not (is_one_number and math.isfinite(value)):
            raise self.fault(
                f"returned {shown(value)} for the output {shown(outputs.text(row))}; "
                "allowed: a finite number, or None to leave the output out"
            )
        return float(value)

    def metrics(self) -> dict[str, Metric]:
        defined = f"{self.kind}/defined"
        return {self.kind: Metric.ratio(f"{self.kind}/value", defined)._replace(counted=defined)}


def _measure_from(function: Callable[..., Any]) -> type[Measure]:
    made = class_for(function, _FunctionMeasure)
    made.needs_references = bool({"reference", "reference_words"} & set(made.inputs))
    return made


measure = Role("measure", Measure, _measure_from, "lengthlab.measures")
