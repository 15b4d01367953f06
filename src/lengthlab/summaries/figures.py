"""The stage `draw_figures`: figures/, from scores.csv, the statistics and the stories."""

from dataclasses import dataclass
from typing import Any

from lengthlab.config.run import Plots
from lengthlab.results.scores import read_csv, where
from lengthlab.storage import write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.summaries.summary import Summary
from lengthlab.summaries.tables import Tables


@dataclass(frozen=True, eq=False)
class Figures(Summary):
    """Each study's figures, learning curves and stories."""

    fixed_names = ("figures",)
    tables: Tables
    plots: Plots

    @property
    def label(self) -> str:
        return "figures"

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), **self.plots.resolved()}

    def needs(self) -> list[Artifact]:
        # A probe's figure of loops reads the scores' own statistics.
        return [self.tables, *self.experiments.scores, *self.experiments.stories]

    def write(self, job: Job) -> None:
        from lengthlab.report import overview
        from lengthlab.report.sheets import save_figure
        from lengthlab.studies.exhibits import study_figures
        from lengthlab.studies.stories import sentence_stories

        folder, scores = job.output / "figures", read_csv(self.tables.folder / "scores.csv")
        index: dict[str, list[dict[str, Any]]] = {}
        with_curves: set[tuple[str, str]] = set()
        for design in self.experiments.designs:
            # A model's learning curve is shown once, with the first of its test sets.
            models = {
                key: model
                for key, model in design.trained.items()
                if (design.name, key.corpus) not in with_curves
            }
            with_curves |= {(design.name, corpus) for corpus in design.tests}
            figures = [
                *study_figures(design, where(scores, study=design.name, test_set=design.test_set)),
                overview.learning_curves(models),
                *(story.figure() for story in sentence_stories(design)),
            ]
            figures = [figure for figure in figures if figure.rows]
            main = next((figure for figure in figures if figure.can_lead), None)
            index[design.section] = []
            for figure in figures:
                width = save_figure(figure, folder / design.section / figure.name, self.plots)
                entry = {"name": figure.name, "caption": figure.caption, "width": width}
                index[design.section].append({**entry, "is_main": figure is main})
        write_json(folder / "index.json", {"studies": index})
