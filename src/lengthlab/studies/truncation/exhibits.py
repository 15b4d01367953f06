"""The figures and tables of a truncation study. The numbers are those of Riley & Chiang 2022."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from lengthlab.corpus.views.prefix import kept_words
from lengthlab.models.kinds.baselines import BASELINES
from lengthlab.report.figures import Figure, Lines, band_note, in_rows, shades
from lengthlab.report.glossary import METRIC_TITLES, corpus_title, decoder_title, listed
from lengthlab.report.tables import Row, Table
from lengthlab.results.scores import Key, where
from lengthlab.studies.explanation import FOUND, RATIO_COLOURS, RATIOS_NOTE, mode_ratios
from lengthlab.studies.results import INTERVALS, Results, estimate_columns
from lengthlab.studies.stories import Examples
from lengthlab.studies.truncation.design import TruncationDesign

# At s = 100 and k = 4, in tokenised text. The paper gives its other results only as curves.
PAPER_BLEU = {"iwslt17-de-en": 34.7, "iwslt17-zh-en": 17.5}
_PEAKEDNESS = ("entropy", "mass", "distinct")
# How to read each kind of panel.
_SURER = "Lower entropy, more mass and fewer distinct samples all mean that it is surer."
_LENGTH = "Under the dotted line, output is shorter than the references."
_REPEATS = "The lower a line, the more the output repeats itself; the dotted one is the references."


def figures(design: TruncationDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """The main figure, the paper's, and those of the mode, the divergence and the remedies."""
    study = design.study
    corpora = [_Corpus(design, scores, name) for name in design.tests]
    bands = band_note(len(study.seeds))
    beside = f" The models are set beside {listed(study.baselines)}." if study.baselines else ""
    surer = f"{_SURER} {design.hint_note}".rstrip()

    yield Figure(
        "length-quality-repetition",
        "Length, quality and repetition, for each way to decode. From right to left the model sees "
        "ever less of the source. The dotted line is the references' own value: under it, a length "
        "ratio is too short, and fewer unique 1-grams mean more repetition than theirs. Search is "
        f"not drawn at s = 0, where it gives every source the same output. {bands}",
        [corpus.by_decoder("length_ratio", "bleu", "unique_1") for corpus in corpora],
        can_lead=True,
    )
    yield Figure(
        "figure-01-peakedness",
        f"How sure the model is of its output, measured on samples. {surer}{beside} {bands}",
        [corpus.by_recipe("sample", *_PEAKEDNESS) for corpus in corpora],
    )
    yield Figure(
        "figure-02-bleu",
        "Quality of beam search, with a line for each beam size k. Higher is better."
        f"{beside} {bands}",
        [corpus.by_beam("bleu") for corpus in corpora],
    )
    yield Figure(
        "figure-03-search-length",
        f"Length of beam search's output, with a line for each beam size k. {_LENGTH} {bands}",
        [corpus.by_beam("length_ratio") for corpus in corpora],
    )
    yield Figure(
        "figure-05-sample-length",
        f"Length of samples. {_LENGTH} {bands}",
        [corpus.by_recipe("sample", "length_ratio") for corpus in corpora],
    )
    orders = (("unique_1", "unique_2", "unique_3"), ("unique_4", "unique_5", "unique_6"))
    yield Figure(
        "figure-06-sample-repetition",
        f"Repetition in samples, as unique n-grams. {_REPEATS} {bands}",
        [corpus.by_recipe("sample", *metrics) for corpus in corpora for metrics in orders],
    )
    yield Figure(
        "figure-09-greedy-repetition",
        f"Repetition in greedy search, as unique n-grams. {_REPEATS} {bands}",
        [corpus.by_recipe("beam-1", *metrics) for corpus in corpora for metrics in orders],
    )
    for corpus in corpora:
        # The paper shows its second language pair in an appendix.
        repetition, peakedness, degeneration = (4, 7, 8) if corpus is corpora[0] else (10, 11, 12)
        yield Figure(
            f"figure-{repetition:02}-search-repetition-{corpus.name}",
            f"Repetition in search, as unique n-grams, for each beam size k. {_REPEATS} {bands}",
            [corpus.by_beam("unique_1", "unique_2"), corpus.by_beam("unique_3", "unique_4")],
        )
        if len(study.label_smoothing) > 1:
            yield Figure(
                f"figure-{peakedness:02}-smoothing-peakedness-{corpus.name}",
                f"How sure the model is, with a line for each label smoothing. {surer} {bands}",
                [corpus.by_smoothing("sample", *_PEAKEDNESS)],
            )
            yield Figure(
                f"figure-{degeneration:02}-smoothing-degeneration-{corpus.name}",
                "Length and repetition of samples and of search, with a line for each label "
                "smoothing. Where the lines part, smoothing matters. The dotted line is the "
                f"references' own value. {bands}",
                [
                    corpus.by_smoothing("sample", metric)
                    + corpus.by_smoothing(study.main_beam, metric)
                    for metric in ("length_ratio", "unique_1")
                ],
            )
    if study.exact:
        rows = []
        for corpus in corpora:
            rows.append(corpus.by_beam("length_ratio_searched", "search_errors", with_exact=True))
            rows.append(corpus.by_recipe("exact", "empty", "proven"))
        yield Figure(
            "mode",
            "The most probable output that exact search found, on the sentences that it searched: "
            "its length beside the beams', each beam's search errors, how often it is empty, and "
            f"how often it is proven. {_LENGTH} {bands}",
            rows,
        )
    yield Figure(
        "explanation",
        f"{RATIOS_NOTE} {bands}",
        [row for corpus in corpora for row in in_rows(corpus.of_the_mode())],
    )
    yield Figure(
        "divergence",
        "The model's divergence from the true probabilities, summed over a sentence. "
        f"Lower is better, and 0 is perfect. {bands}",
        [corpus.by_smoothing("forced", "kl") for corpus in corpora],
    )
    if study.remedies:
        pairs = (("bleu", "chrf"), ("length_ratio", "unique_1"))
        yield Figure(
            "remedies",
            "Each remedy beside plain search and sampling, on the first seed. A good one is high "
            "in BLEU and chrF, and near the references' dotted line in length and in unique "
            f"1-grams. {band_note(1)}",
            [corpus.by_remedy(*metrics) for corpus in corpora for metrics in pairs],
        )


def tables(results: Results) -> Iterator[Table]:
    """The results at each s, the remedies' scores, and example outputs."""
    design = results.design
    assert isinstance(design, TruncationDesign)
    yield _summary_table(results, design)
    for setup in design.setups:
        yield _results_table(results, design, setup)
    if design.study.remedies:
        for name, test in design.tests.items():
            yield Table(
                f"remedies-{name}",
                f"Remedies on {test.title}, with the first seed. {INTERVALS}",
                _remedy_rows(_Corpus(design, results.scores, name)),
            )
    for setup in design.setups:
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        model = f"{test.title}, {setup.recipe}, seed {setup.seed}"
        yield Table(
            f"examples-search-{setup.corpus}-{setup.recipe}",
            f"The output at {decoder_title(setup.decoder)} across s: {model}",
            _example_rows(design, examples, setup, most=1),
        )
        yield Table(
            f"examples-samples-{setup.corpus}-{setup.recipe}",
            f"The first distinct samples across s: {model}",
            _example_rows(design, examples, setup._replace(decoder="sample"), most=3),
        )


class _Corpus:
    """One corpus's scores. Each `by_` method gives a panel against s for each metric that it has.

    Only `by_smoothing` shows more than each recipe's least label smoothing.
    """

    def __init__(self, design: TruncationDesign, scores: pd.DataFrame, name: str) -> None:
        self.design, self.study, self.name = design, design.study, name
        scores = where(scores, corpus=name, slice="all")
        scores = scores.assign(s=scores["view"].str.removeprefix("prefix-").astype(int))
        self.references = where(scores, decoder="reference")
        self.sentences = where(scores, metric="length").groupby("decoder")["n"].max()
        # With no source, a search gives one output for the whole test set.
        self.scores = scores[(scores["s"] > 0) | scores["decoder"].isin(["sample", "forced"])]
        least = self.scores.groupby("recipe")["label_smoothing"].transform("min")
        self.least_smoothed = self.scores[self.scores["label_smoothing"] == least]

    def by_recipe(self, decoder: str, *metrics: str) -> list[Lines]:
        return self._panels(where(self.least_smoothed, decoder=decoder), metrics)

    def by_beam(self, *metrics: str, with_exact: bool = False) -> list[Lines]:
        decoders = list(self.study.beam_decoders())
        if with_exact:
            decoders.append("exact")
        scores = where(self.least_smoothed, decoder=decoders)
        return self._panels(scores, metrics, line="decoder", label=_k, colours=self._colours())

    def by_decoder(self, *metrics: str) -> list[Lines]:
        trained = _without_baselines(self.least_smoothed)
        scores = pd.concat(where(trained, decoder=name) for name in self.design.main_decoders)
        colours = self._colours()
        return self._panels(scores, metrics, line="decoder", label=self._title, colours=colours)

    def by_smoothing(self, decoder: str, *metrics: str) -> list[Lines]:
        scores = where(_without_baselines(self.scores), decoder=decoder)
        note = {"sample": ", samples", "forced": ""}.get(decoder, f", {_k(decoder)}")
        label = "smoothing {:g}".format
        return self._panels(scores, metrics, note, line="label_smoothing", label=label)

    def by_remedy(self, *metrics: str) -> list[Lines]:
        return self._panels(self.remedy_scores(), metrics, line="decoder", label=self._title)

    def of_the_mode(self) -> list[Lines]:
        """With `explain`, a panel for each recipe and smoothing, with the mode's three ratios."""
        ratios, panels = mode_ratios(self.scores), []
        for (recipe, smoothing), scores in ratios.groupby(
            ["recipe", "label_smoothing"], sort=False
        ):
            note = f", {recipe}"
            if len(self.study.label_smoothing) > 1 and recipe not in BASELINES:
                note += f", smoothing {smoothing:g}"
            lines = {"line": "decoder", "label": decoder_title, "colours": RATIO_COLOURS}
            panels += self._panels(scores, [FOUND], note, rivals=ratios, **lines)
        return panels

    def remedy_scores(self) -> pd.DataFrame:
        """The remedies beside plain search and sampling, on the very models that ran them."""
        study = self.study
        decoders = [study.main_beam, "sample", *study.remedies]
        scores = where(self.least_smoothed, decoder=decoders, recipe=list(study.recipe))
        return scores[(scores["seed"] == min(study.seeds)) & (scores["s"] > 0)]

    def _panels(
        self, scores: pd.DataFrame, metrics: Iterable[str], note: str = "", **lines: Any
    ) -> list[Lines]:
        title, x_title = self.design.tests[self.name].title + note, "Source kept, s (%)"
        return [
            Lines(scores, metric, "s", x_title, title, reference=self._reference(metric), **lines)
            for metric in metrics
            if scores["metric"].eq(metric).any()
        ]

    def _reference(self, metric: str) -> float | None:
        values = where(self.references, metric=metric.removesuffix("_searched"))["value"]
        return float(values.iloc[0]) if len(values) and metric != "empty" else None

    def _colours(self) -> dict[str, Any]:
        """Each plain decoder keeps its colour in every figure that compares them."""
        return shades(self.study.beam_decoders()) | {"sample": "darkorange", "exact": "crimson"}

    def _title(self, decoder: str) -> str:
        """A decoder's title, with the count of its sentences if a limit left some out."""
        title, count = decoder_title(decoder), self.sentences[decoder]
        return f"{title} (first {count:,} sentences)" if count < self.sentences.max() else title


def _k(decoder: str) -> str:
    """`k = 4` for `beam-4`."""
    return decoder.replace("beam-", "k = ")


def _without_baselines(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[~scores["recipe"].isin(BASELINES)]


def _summary_table(results: Results, design: TruncationDesign) -> Table:
    beam, rows = design.study.main_beam, []
    columns = [("bleu", beam), *(("length_ratio", name) for name in (beam, "sample", "exact"))]
    columns.append(("proven", "exact"))
    for setup in design.setups:
        test = design.tests[setup.corpus]
        for s in design.end_percents:
            row: Row = {"corpus": test.title, "recipe": setup.recipe}
            row |= _results_row(results, setup, s, columns)
            if s == 100 and beam == "beam-4" and test.corpus.settings.base in PAPER_BLEU:
                row["BLEU in the paper"] = PAPER_BLEU[test.corpus.settings.base]
            rows.append(row)
    caption = f"Quality and length at the ends of s; mean over seeds. {INTERVALS}"
    caption += _coverage(results, design, design.setups[0], ["sample", "exact"])
    if any("BLEU in the paper" in row for row in rows):
        caption += " The paper's BLEU is on tokenised text, from all the data and its own model."
    return Table("summary", caption, rows, is_main=True, titles=_titles(columns))


def _results_table(results: Results, design: TruncationDesign, setup: Key) -> Table:
    columns = [("bleu", setup.decoder), ("bleu_raw", setup.decoder)]
    columns += [("length_ratio", decoder) for decoder in design.main_decoders]
    columns += [("unique_1", setup.decoder)]
    rows = [_results_row(results, setup, s, columns) for s in sorted(design.study.percents)]
    caption = (
        f"Quality, length and repetition at each s: {setup.recipe} on "
        f"{corpus_title(design.tests[setup.corpus])}, with label smoothing "
        f"{setup.label_smoothing:g}; mean over seeds. {INTERVALS}"
    )
    caption += _coverage(results, design, setup, design.main_decoders)
    return Table(f"results-{setup.corpus}-{setup.recipe}", caption, rows, titles=_titles(columns))


def _results_row(results: Results, setup: Key, s: int, columns: list[tuple[str, str]]) -> Row:
    """Each column is a metric and a decoder."""
    row: Row = {"s": s}
    for metric, decoder in columns:
        key = setup._replace(view=f"prefix-{s}", decoder=decoder)
        row |= estimate_columns(results, f"{metric}_{decoder}", key, metric)
    return row


def _titles(columns: list[tuple[str, str]]) -> dict[str, str]:
    return {
        f"{metric}_{decoder}": f"{METRIC_TITLES[metric]}, {decoder_title(decoder)}"
        for metric, decoder in columns
    }


def _coverage(results: Results, design: TruncationDesign, setup: Key, decoders: list[str]) -> str:
    """A caption's sentence for each of these decoders that a limit kept from some sentences."""
    longest = setup._replace(view=f"prefix-{design.end_percents[0]}")
    counts = {name: results.sentences(longest._replace(decoder=name)) for name in decoders}
    return "".join(
        f" {decoder_title(name).capitalize()} covers the first {count:,}."
        for name, count in counts.items()
        if 0 < count < results.sentences(longest)
    )


def _remedy_rows(corpus: _Corpus) -> pd.DataFrame:
    metrics = ["bleu", "chrf", "length_ratio", "unique_1", "empty"]
    system = ["recipe", "s", "decoder", "n"]
    scores = where(corpus.remedy_scores(), metric=metrics)
    rows = scores.pivot_table("value", system, "metric").reindex(columns=metrics)
    # All are of the first seed, so the intervals are those of scores.csv.
    for metric in metrics:
        bounds = where(scores, metric=metric).set_index(system)
        rows[f"{metric}_low"], rows[f"{metric}_high"] = bounds["low"], bounds["high"]
    return rows.reset_index()


def _example_rows(design: TruncationDesign, examples: Examples, key: Key, most: int) -> list[Row]:
    """For each example, one decoder's first outputs at each s, and then the reference."""
    rows: list[Row] = []
    for number, (source, reference) in examples.pairs.items():
        words, outputs = examples.source_words[number], []
        for s in sorted(design.study.percents):
            kept = " ".join(words[: kept_words(len(words), s)])
            score = design.systems.get(key._replace(view=f"prefix-{s}"))
            for output in examples.outputs(score, number, most):
                outputs.append({"sentence": number, "s": s, "source": kept, "output": output.text})
        if outputs:
            rows += outputs
            rows.append(
                {"sentence": number, "s": "reference", "source": source, "output": reference}
            )
    return rows
