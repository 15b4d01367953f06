"""The panels that a truncation study's figures are made of."""

from typing import Any

import pandas as pd
import seaborn as sns

from lengthlab.models.opening import BASELINES
from lengthlab.report.drawing import METRIC_TITLES, line_panel, shades
from lengthlab.report.exhibits import Panel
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
            rows = self.rows(self.plain, [*self.design.study.beam_decoders(), *also], metric)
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
