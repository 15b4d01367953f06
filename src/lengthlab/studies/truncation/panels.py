"""The panels that a truncation study's figures are made of."""

from typing import Any

import pandas as pd

from lengthlab.models.opening import BASELINES
from lengthlab.report.drawing import line_panel, shades
from lengthlab.report.exhibits import Panel
from lengthlab.report.titles import decoder_title
from lengthlab.results.tables import where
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
