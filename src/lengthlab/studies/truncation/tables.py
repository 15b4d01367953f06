"""The tables of a truncation study."""

from collections.abc import Iterator

import pandas as pd

from lengthlab.corpus.views.prefix import kept_words
from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Table
from lengthlab.results.scores import Key
from lengthlab.results.tables import where
from lengthlab.studies.results import Results
from lengthlab.studies.truncation.design import TruncationDesign
from lengthlab.studies.truncation.panels import Panels, S

_REMEDY_METRICS = ["bleu", "chrf", "length_ratio", "unique_1", "empty"]


def tables(results: Results) -> Iterator[Table]:
    """The remedies' scores, and example outputs at each s."""
    design = results.design
    assert isinstance(design, TruncationDesign)
    for name, test in design.tests.items():
        rows = where(Panels(design, results.scores, name).remedies(), metric=_REMEDY_METRICS)
        if len(rows):
            wide = rows.rename(columns={S: "s"}).pivot_table(
                "value", ["recipe", "s", "decoder", "n"], "metric"
            )
            frame = wide.reindex(columns=_REMEDY_METRICS).reset_index()
            yield Table(f"remedies-{name}", f"Remedies, {test.title}", frame)
    for setup in results.setups():
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        for kind, what, key, most in (
            ("search", setup.decoder, setup, 1),
            ("samples", "The first distinct samples", setup._replace(decoder="sample"), 3),
        ):
            yield Table(
                f"examples-{kind}-{setup.corpus}-{setup.recipe}",
                f"{what} across s: {test.title}, {setup.recipe}, seed {setup.seed}",
                _across_s(design, examples, key, most),
            )


def _across_s(design: TruncationDesign, examples: Examples, key: Key, most: int) -> pd.DataFrame:
    rows: list[tuple[int, int | str, str, str]] = []
    for number, (source, reference) in examples.pairs.items():
        words = examples.source_words[number]
        own = [
            (number, s, " ".join(words[: kept_words(len(words), s)]), text)
            for s in sorted(design.study.percents)
            for text in examples.outputs(
                design.systems.get(key._replace(view=f"prefix-{s}")), number, most
            )
        ]
        if own:
            rows += [*own, (number, "reference", source, reference)]
    return pd.DataFrame(rows, columns=["sentence", "s", "source", "output"])
