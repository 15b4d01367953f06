"""The tables of a probe."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import pandas as pd

from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Table
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.studies.probe.joins import TOLERANCE, judged_joins, probed_systems
from lengthlab.studies.probe.task import off_task
from lengthlab.studies.results import Results

_SYSTEM = ("corpus", "view", "recipe", "label_smoothing", "decoder")


def tables(results: Results) -> Iterator[Table]:
    """The results on joined sentences, and the examples."""
    if len(results.design.joins_tested) > 1:
        yield Table(
            "safe-length",
            "Each join's length ratio against that of single sentences, which it must stay "
            f"within {TOLERANCE:.0%} of. The change is their relative difference, over its 95% "
            f"interval. A join of fewer than {LEAST_INPUTS} inputs is not judged",
            pd.DataFrame(_join_rows(results)),
        )
    yield from _examples(results)


def _join_rows(results: Results) -> Iterator[dict[str, Any]]:
    is_off_task = cache(partial(off_task, results))  # A model's decoders share the answer.
    for key in probed_systems(results):
        if is_off_task(key._replace(decoder=results.design.study.main_beam)):
            continue
        for join in judged_joins(results, key):
            yield {
                **{name: getattr(key, name) for name in _SYSTEM},
                "join": join.size,
                "inputs": join.inputs,
                "source words": join.source_words,
                "length_ratio": join.ratio,
                "change": join.change.estimate,
                **dict(zip(("low", "high"), join.change.interval, strict=True)),
                "status": join.status,
            }


def _examples(results: Results) -> Iterator[Table]:
    """The example sentences, as each view's model and each decoder write them."""
    design = results.design
    for setup in design.setups:
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        systems = {
            key: score
            for key, score in design.systems.items()
            if key._replace(view=setup.view, decoder=setup.decoder) == setup
            and key not in results.gaps
        }
        rows = []
        for number, (source, reference) in examples.pairs.items():
            rows.append((number, "", "source", source))
            rows += [(number, "", "reference", reference)] * test.has_references
            for key, score in systems.items():
                outputs = examples.outputs(score, number)
                rows += [(number, key.view, key.decoder, each.text) for each in outputs]
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Each decoder's first output: {test.title}, {setup.recipe}, seed {setup.seed}",
            pd.DataFrame(rows, columns=["sentence", "view", "decoder", "text"]),
        )
