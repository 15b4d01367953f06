"""The tables of a truncation study."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from lengthlab.corpus.views.prefix import kept_words
from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Table
from lengthlab.report.titles import METRIC_TITLES, corpus_title, decoder_title
from lengthlab.results.scores import Key
from lengthlab.results.tables import where
from lengthlab.studies.estimates import INTERVALS, estimate_columns
from lengthlab.studies.results import Results
from lengthlab.studies.truncation.design import TruncationDesign
from lengthlab.studies.truncation.panels import Panels, S

_REMEDY_METRICS = ["bleu", "chrf", "length_ratio", "unique_1", "empty"]


def tables(results: Results) -> Iterator[Table]:
    """The results at each s, the remedies' scores, and example outputs."""
    design = results.design
    assert isinstance(design, TruncationDesign)
    yield from (_results(results, design, setup) for setup in design.setups)
    if design.study.remedies:
        yield from (_remedies(results, design, corpus) for corpus in design.tests)
    for setup in design.setups:
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        for kind, what, key, most in (
            ("search", f"The output at {decoder_title(setup.decoder)}", setup, 1),
            ("samples", "The first distinct samples", setup._replace(decoder="sample"), 3),
        ):
            yield Table(
                f"examples-{kind}-{setup.corpus}-{setup.recipe}",
                f"{what} across s: {test.title}, {setup.recipe}, seed {setup.seed}",
                _across_s(design, examples, key, most),
            )


def _results(results: Results, design: TruncationDesign, setup: Key) -> Table:
    scores = [("bleu", setup.decoder), ("bleu_raw", setup.decoder)]
    scores += [("length_ratio", decoder) for decoder in design.main_decoders]
    scores += [("unique_1", setup.decoder)]
    rows = []
    for s in sorted(design.study.percents):
        row: dict[str, float] = {"s": s}
        for metric, decoder in scores:
            key = setup._replace(view=f"prefix-{s}", decoder=decoder)
            row |= estimate_columns(results, f"{metric}_{decoder}", key, metric)
        rows.append(row)
    titles = {
        f"{metric}_{decoder}": f"{METRIC_TITLES[metric]}, {decoder_title(decoder)}"
        for metric, decoder in scores
    }
    caption = (
        f"Quality, length and repetition at each s: {setup.recipe} on "
        f"{corpus_title(design.tests[setup.corpus])}, with label smoothing "
        f"{setup.label_smoothing:g}; mean over seeds. {INTERVALS}"
    )
    top = setup._replace(view=f"prefix-{design.end_percents[0]}")
    for decoder in design.main_decoders:
        if (count := results.sentences(top._replace(decoder=decoder))) < results.sentences(top):
            caption += f" {decoder_title(decoder).capitalize()} covers the first {count:,}."
    name = f"results-{setup.corpus}-{setup.recipe}"
    return Table(name, caption, pd.DataFrame(rows), is_main=True, titles=titles)


def _remedies(results: Results, design: TruncationDesign, corpus: str) -> Table:
    rows = where(Panels(design, results.scores, corpus).remedies(), metric=_REMEDY_METRICS)
    rows = rows.rename(columns={S: "s"})
    # All are of the first seed, so the intervals are those of scores.csv.
    system = ["recipe", "s", "decoder", "n"]
    frame = rows.pivot_table("value", system, "metric").reindex(columns=_REMEDY_METRICS)
    for metric, side in product(_REMEDY_METRICS, ("low", "high")):
        frame[f"{metric}_{side}"] = where(rows, metric=metric).set_index(system)[side]
    caption = f"Remedies on {design.tests[corpus].title}, with the first seed. {INTERVALS}"
    return Table(f"remedies-{corpus}", caption, frame.reset_index())


def _across_s(design: TruncationDesign, examples: Examples, key: Key, most: int) -> pd.DataFrame:
    rows: list[tuple[int, int | str, str, str]] = []
    for number, (source, reference) in examples.pairs.items():
        words = examples.source_words[number]
        own = [
            (number, s, " ".join(words[: kept_words(len(words), s)]), output.text)
            for s in sorted(design.study.percents)
            for output in examples.outputs(
                design.systems.get(key._replace(view=f"prefix-{s}")), number, most
            )
        ]
        if own:
            rows += [*own, (number, "reference", source, reference)]
    return pd.DataFrame(rows, columns=["sentence", "s", "source", "output"])
