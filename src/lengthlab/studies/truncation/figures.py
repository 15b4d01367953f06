"""The figures and tables of a truncation study, numbered as in Riley & Chiang."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import seaborn as sns

from lengthlab.corpus.views import kept_words
from lengthlab.pipeline.config import BASELINES
from lengthlab.report.drawing import METRIC_TITLES, line_panel, shades
from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Figure, Panel, Table, corpus_title, where
from lengthlab.studies.results import Results
from lengthlab.studies.truncation.design import TruncationDesign

S = "Source kept, s (%)"
_PEAKEDNESS = ("entropy", "mass", "distinct")


class _Panels:
    """Panels of one corpus. Unless they compare smoothing, they show the least."""

    def __init__(self, design: TruncationDesign, scores: pd.DataFrame, corpus: str) -> None:
        self.design, self.title = design, corpus_title(design.corpora[corpus])
        frame = where(scores, corpus=corpus, slice="all")
        self.frame = frame.assign(**{S: frame["view"].str.removeprefix("prefix-").astype(int)})
        least = self.frame.groupby("recipe")["label_smoothing"].transform("min")
        self.plain = self.frame[self.frame["label_smoothing"] == least]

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
        panel = line_panel(
            rows, S, title, METRIC_TITLES[metric], hue, self.reference(metric), colours
        )
        return [panel] if len(rows) else []

    def of(self, decoder: str, *metrics: str) -> list[Panel]:
        found = (self.panel(self.rows(self.plain, [decoder], each), each, None) for each in metrics)
        return [panel for panels in found for panel in panels]

    def by_beam(self, *metrics: str, also: tuple[str, ...] = ()) -> list[Panel]:
        colours = shades([f"k = {size}" for size in sorted(self.design.study.beams)])
        colours["exact"] = "crimson"
        panels = []
        for metric in metrics:
            rows = self.rows(self.plain, [*self.design.beams(), *also], metric)
            labelled = rows.assign(search=rows["decoder"].str.replace("beam-", "k = "))
            panels += self.panel(labelled, metric, "search", colours=colours)
        return panels

    def by_smoothing(self, decoder: str, *metrics: str) -> list[Panel]:
        trained = self.frame[~self.frame["recipe"].isin(BASELINES)]
        labelled = trained.assign(smoothing=trained["label_smoothing"].map("{:g}".format))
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
        rows = self.remedies()
        names = list(rows["decoder"].unique())
        palette = sns.color_palette("tab20" if len(names) > 10 else None, len(names))
        colours = dict(zip(names, palette, strict=True))
        return self.panel(where(rows, metric=metric), metric, "decoder", colours=colours)

    def remedies(self) -> pd.DataFrame:
        """The remedies beside plain search and sampling, on the very models that ran them."""
        study = self.design.study
        decoders = [study.main_beam, "sample", *study.remedies]
        rows = where(self.plain, decoder=decoders, seed=min(study.seeds), recipe=list(study.recipe))
        return rows[rows[S] > 0] if study.remedies else rows[:0]


def _unique(*orders: int) -> list[str]:
    return [f"unique_{n}" for n in orders]


def figures(design: TruncationDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    corpora = {name: _Panels(design, scores, name) for name in design.corpora}
    every, beam = list(corpora.values()), design.study.main_beam
    yield Figure(
        "figure-01-peakedness",
        "How peaked the distribution is, from samples",
        [each.of("sample", *_PEAKEDNESS) for each in every],
    )
    yield Figure("figure-02-bleu", "BLEU of beam search", [each.by_beam("bleu") for each in every])
    yield Figure(
        "figure-03-search-length",
        "Output length over reference length, for each beam size",
        [each.by_beam("length_ratio") for each in every],
    )
    yield Figure(
        "figure-05-sample-length",
        "Length of samples",
        [each.of("sample", "length_ratio") for each in every],
    )
    for name, caption, decoder in (
        ("figure-06-sample-repetition", "Repetition in samples", "sample"),
        ("figure-09-greedy-repetition", "Repetition in greedy search", "beam-1"),
    ):
        yield Figure(
            name,
            caption,
            [each.of(decoder, *_unique(n, n + 1, n + 2)) for each in every for n in (1, 4)],
        )
    for place, (name, each) in enumerate(corpora.items()):
        # The paper shows its second language pair in an appendix.
        repetition, peakedness, degeneration = (10, 11, 12) if place else (4, 7, 8)
        yield Figure(
            f"figure-{repetition:02}-search-repetition-{name}",
            "Repetition in search, for each beam size",
            [each.by_beam(*_unique(n, n + 1)) for n in (1, 3)],
        )
        if len(design.study.label_smoothing) > 1:
            yield Figure(
                f"figure-{peakedness:02}-smoothing-peakedness-{name}",
                "Label smoothing and peakedness",
                [each.by_smoothing("sample", *_PEAKEDNESS)],
            )
            rows = [
                each.by_smoothing("sample", metric) + each.by_smoothing(beam, metric)
                for metric in ("length_ratio", "unique_1")
            ]
            yield Figure(
                f"figure-{degeneration:02}-smoothing-degeneration-{name}",
                "Label smoothing, length and repetition",
                rows,
            )
    yield from _further_figures(design, every)


def _further_figures(design: TruncationDesign, every: list[_Panels]) -> Iterator[Figure]:
    if design.study.exact:
        rows = []
        for each in every:
            rows.append(each.by_beam("length_ratio_searched", "search_errors", also=("exact",)))
            rows.append(each.of("exact", "empty", "proven"))
        yield Figure(
            "mode",
            "The most probable output, on the sentences searched: "
            "its length, how often each beam misses it, "
            "how often it is empty, and how often the search proved it within its budget",
            rows,
        )
    yield Figure(
        "divergence",
        "How far the model is from the true distribution, for one sentence",
        [each.by_smoothing("forced", "kl") for each in every],
    )
    rows = [
        [panel for metric in metrics for panel in each.by_remedy(metric)]
        for each in every
        for metrics in (("bleu", "chrf"), ("length_ratio", "unique_1"))
    ]
    yield Figure("remedies", "Remedies: quality, length and repetition, on one seed", rows)


def tables(results: Results) -> Iterator[Table]:
    design = results.design
    assert isinstance(design, TruncationDesign)
    metrics = ["bleu", "chrf", "length_ratio", "unique_1", "empty"]
    for name, corpus in design.corpora.items():
        rows = where(_Panels(design, results.scores, name).remedies(), metric=metrics)
        if len(rows):
            wide = rows.rename(columns={S: "s"}).pivot_table(
                "value", ["recipe", "s", "decoder", "n"], "metric"
            )
            yield Table(
                f"remedies-{name}",
                f"Remedies, {corpus_title(corpus)}",
                wide.reindex(columns=metrics).reset_index(),
            )
    for setup in results.setups():
        corpus = design.corpora[setup.corpus]
        examples = Examples(corpus, design.study.examples)
        searched: list[tuple[int, int | str, str, str]] = []
        sampled: list[tuple[int, int | str, str, str]] = []
        for number, (source, reference) in examples.pairs.items():
            words = examples.source_words[number]
            for s in sorted(design.study.percents):
                key = setup._replace(view=f"prefix-{s}")
                prefix = " ".join(words[: kept_words(len(words), s)])
                searched += [
                    (number, s, prefix, text)
                    for text in examples.outputs(design.systems[key], number)
                ]
                samples = examples.outputs(
                    design.systems.get(key._replace(decoder="sample")), number, 3
                )
                sampled += [(number, s, prefix, text) for text in samples]
            for found in (searched, sampled):
                found += (
                    [(number, "reference", source, reference)]
                    if found and found[-1][0] == number
                    else []
                )
        for kind, what, found in (
            ("search", setup.decoder, searched),
            ("samples", "The first distinct samples", sampled),
        ):
            yield Table(
                f"examples-{kind}-{setup.corpus}-{setup.recipe}",
                f"{what} across s: {corpus_title(corpus)}, {setup.recipe}, seed {setup.seed}",
                pd.DataFrame(found, columns=["sentence", "s", "source", "output"]),
            )
