"""The figures and tables of a truncation study."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from lengthlab.corpus.views.prefix import kept_words
from lengthlab.models.kinds.baselines import BASELINES
from lengthlab.report.figures import Figure, Panel, band_note, line_panel, shades
from lengthlab.report.story import Examples
from lengthlab.report.tables import Table
from lengthlab.report.titles import METRIC_TITLES, corpus_title, decoder_title, listed
from lengthlab.results.scores import Key, where
from lengthlab.studies.results import INTERVALS, Results, estimate_columns
from lengthlab.studies.truncation.design import TruncationDesign

S = "Source kept, s (%)"


class Panels:
    """Panels of one corpus. Unless they compare smoothing, they show the least."""

    def __init__(self, design: TruncationDesign, scores: pd.DataFrame, corpus: str) -> None:
        self.design, self.title = design, design.tests[corpus].title
        frame = where(scores, corpus=corpus, slice="all")
        self.frame = frame.assign(**{S: frame["view"].str.removeprefix("prefix-").astype(int)})
        least = self.frame.groupby("recipe")["label_smoothing"].transform("min")
        self.plain = self.frame[self.frame["label_smoothing"] == least]
        self.sentences = where(frame, metric="length").groupby("decoder")["n"].max()

    def rows(self, frame: pd.DataFrame, decoders: list[str], metric: str) -> pd.DataFrame:
        rows = where(frame, decoder=decoders, metric=metric)
        # With no source, a search gives one output for the whole test set.
        return rows if decoders in (["sample"], ["forced"]) else rows[rows[S] > 0]

    def reference(self, metric: str) -> float | None:
        metric = metric.removesuffix("_searched")
        values = where(self.frame, decoder="reference", metric=metric)["value"]
        return float(values.iloc[0]) if len(values) and metric != "empty" else None

    def panel(
        self,
        rows: pd.DataFrame,
        metric: str,
        hue: str | None,
        note: str = "",
        colours: dict[str, Any] | None = None,
    ) -> list[Panel]:
        """None at all where the study has nothing to show."""
        title = ", ".join(filter(None, [self.title, note]))
        panel = line_panel(rows, S, title, metric, hue, self.reference(metric), colours)
        return [panel] if len(rows) else []

    def of(self, decoder: str, *metrics: str) -> list[Panel]:
        found = (self.panel(self.rows(self.plain, [decoder], each), each, None) for each in metrics)
        return [panel for panels in found for panel in panels]

    def by_decoder(self, *metrics: str) -> list[Panel]:
        """The trained models, with the decoders of the results table."""
        trained = self.plain[~self.plain["recipe"].isin(BASELINES)]
        panels = []
        colours = {self._title(name): colour for name, colour in self._colours().items()}
        for metric in metrics:
            rows = pd.concat(
                self.rows(trained, [each], metric) for each in self.design.main_decoders
            )
            titled = rows.assign(how=rows["decoder"].map(self._title))
            panels += self.panel(titled, metric, "how", colours=colours)
        return panels

    def _colours(self) -> dict[str, Any]:
        """Each plain decoder keeps its colour in every figure that compares them."""
        study = self.design.study
        colours = shades(list(study.beam_decoders())) | {"sample": "darkorange", "exact": "crimson"}
        return {name: colours[name] for name in study.plain_decoders()}

    def _title(self, decoder: str) -> str:
        """With the count of its sentences, if a limit left some out."""
        title, count = decoder_title(decoder), self.sentences[decoder]
        return f"{title} (first {count:,} sentences)" if count < self.sentences.max() else title

    def by_beam(self, *metrics: str, also: tuple[str, ...] = ()) -> list[Panel]:
        colours = {name.replace("beam-", "k = "): each for name, each in self._colours().items()}
        panels = []
        for metric in metrics:
            rows = self.rows(self.plain, [*self.design.study.beam_decoders(), *also], metric)
            labelled = rows.assign(search=rows["decoder"].str.replace("beam-", "k = "))
            panels += self.panel(labelled, metric, "search", colours=colours)
        return panels

    def by_smoothing(self, decoder: str, *metrics: str) -> list[Panel]:
        trained = self.frame[~self.frame["recipe"].isin(BASELINES)]
        labelled = trained.assign(smoothing=trained["label_smoothing"].map("smoothing {:g}".format))
        note = (
            "samples"
            if decoder == "sample"
            else decoder.replace("beam-", "k = ").replace("forced", "")
        )
        found = (
            self.panel(self.rows(labelled, [decoder], each), each, "smoothing", note)
            for each in metrics
        )
        return [panel for panels in found for panel in panels]

    def by_remedy(self, metric: str) -> list[Panel]:
        rows = where(self.remedies(), metric=metric)
        return self.panel(rows.assign(how=rows["decoder"].map(self._title)), metric, "how")

    def remedies(self) -> pd.DataFrame:
        """The remedies beside plain search and sampling, on the very models that ran them."""
        study = self.design.study
        decoders = [study.main_beam, "sample", *study.remedies]
        rows = where(self.plain, decoder=decoders, seed=min(study.seeds), recipe=list(study.recipe))
        return rows[rows[S] > 0] if study.remedies else rows[:0]


_PEAKEDNESS = ("entropy", "mass", "distinct")
# How to read each kind of panel.
_SURER = "Lower entropy, more mass and fewer distinct samples all mean that it is surer."
_LENGTH = "Under the dotted line, output is shorter than the references."
_REPEATS = "The lower a line, the more the output repeats itself; the dotted one is the references."


def _unique(*orders: int) -> list[str]:
    return [f"unique_{n}" for n in orders]


def figures(design: TruncationDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """The main figure, the paper's, and those of the mode, the divergence and the remedies."""
    corpora = {name: Panels(design, scores, name) for name in design.tests}
    every, bands = list(corpora.values()), band_note(len(design.study.seeds))
    yield Figure(
        "length-quality-repetition",
        "Length, quality and repetition, for each way to decode. From right to left the model sees "
        "ever less of the source. The dotted line is the references' own value: under it, a length "
        "ratio is too short, and fewer unique 1-grams mean more repetition than theirs. Search is "
        f"not drawn at s = 0, where it gives every source the same output. {bands}",
        [each.by_decoder("length_ratio", "bleu", "unique_1") for each in every],
        can_lead=True,
    )
    for figure in (*_papers_figures(design, corpora), *_further_figures(design, every)):
        yield replace(figure, caption=f"{figure.caption} {bands}")
    yield Figure(
        "remedies",
        "Each remedy beside plain search and sampling, on the first seed. A good one is high in "
        "BLEU and chrF, and near the references' dotted line in length and in unique 1-grams. "
        f"{band_note(1)}",
        [
            [panel for metric in metrics for panel in each.by_remedy(metric)]
            for each in every
            for metrics in (("bleu", "chrf"), ("length_ratio", "unique_1"))
        ],
    )


def _papers_figures(design: TruncationDesign, corpora: dict[str, Panels]) -> Iterator[Figure]:
    every, beam = list(corpora.values()), design.study.main_beam
    baselines = design.study.baselines
    beside = f" The models are set beside {listed(baselines)}." if baselines else ""
    surer = f"{_SURER} {design.hint_note}".rstrip()
    yield Figure(
        "figure-01-peakedness",
        f"How sure the model is of its output, measured on samples. {surer}{beside}",
        [each.of("sample", *_PEAKEDNESS) for each in every],
    )
    yield Figure(
        "figure-02-bleu",
        f"Quality of beam search, with a line for each beam size k. Higher is better.{beside}",
        [each.by_beam("bleu") for each in every],
    )
    yield Figure(
        "figure-03-search-length",
        f"Length of beam search's output, with a line for each beam size k. {_LENGTH}",
        [each.by_beam("length_ratio") for each in every],
    )
    yield Figure(
        "figure-05-sample-length",
        f"Length of samples. {_LENGTH}",
        [each.of("sample", "length_ratio") for each in every],
    )
    for name, what, decoder in (
        ("figure-06-sample-repetition", "samples", "sample"),
        ("figure-09-greedy-repetition", "greedy search", "beam-1"),
    ):
        yield Figure(
            name,
            f"Repetition in {what}, as unique n-grams. {_REPEATS}",
            [each.of(decoder, *_unique(n, n + 1, n + 2)) for each in every for n in (1, 4)],
        )
    for place, (name, each) in enumerate(corpora.items()):
        # The paper shows its second language pair in an appendix.
        repetition, peakedness, degeneration = (10, 11, 12) if place else (4, 7, 8)
        yield Figure(
            f"figure-{repetition:02}-search-repetition-{name}",
            f"Repetition in search, as unique n-grams, for each beam size k. {_REPEATS}",
            [each.by_beam(*_unique(n, n + 1)) for n in (1, 3)],
        )
        if len(design.study.label_smoothing) > 1:
            yield Figure(
                f"figure-{peakedness:02}-smoothing-peakedness-{name}",
                f"How sure the model is, with a line for each label smoothing. {surer}",
                [each.by_smoothing("sample", *_PEAKEDNESS)],
            )
            yield Figure(
                f"figure-{degeneration:02}-smoothing-degeneration-{name}",
                "Length and repetition of samples and of search, with a line for each label "
                "smoothing. Where the lines part, smoothing matters. The dotted line is the "
                "references' own value.",
                [
                    each.by_smoothing("sample", metric) + each.by_smoothing(beam, metric)
                    for metric in ("length_ratio", "unique_1")
                ],
            )


def _further_figures(design: TruncationDesign, every: list[Panels]) -> Iterator[Figure]:
    if design.study.exact:
        rows = []
        for each in every:
            rows.append(each.by_beam("length_ratio_searched", "search_errors", also=("exact",)))
            rows.append(each.of("exact", "empty", "proven"))
        yield Figure(
            "mode",
            "The most probable output that exact search found, on the sentences that it searched: "
            "its length beside the beams', each beam's search errors, how often it is empty, and "
            f"how often it is proven. {_LENGTH}",
            rows,
        )
    yield Figure(
        "divergence",
        "The model's divergence from the true probabilities, summed over a sentence. "
        "Lower is better, and 0 is perfect.",
        [each.by_smoothing("forced", "kl") for each in every],
    )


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
