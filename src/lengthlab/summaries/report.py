"""The stage `write_report`: report.html, provenance.json, and the answers for the console."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lengthlab.storage import read_json, write_json, write_text
from lengthlab.store.artifact import Artifact, Job, distinct
from lengthlab.store.plugin_inputs import data_files
from lengthlab.store.versions import all_versions, made_with
from lengthlab.summaries.figures import Figures
from lengthlab.summaries.summary import Summary
from lengthlab.summaries.tables import signatures

FINDINGS_FILE = "findings.txt"  # what a run prints at its end


@dataclass(frozen=True, eq=False)
class Report(Summary):
    """The page that a user reads, and the record of what made its numbers."""

    fixed_names = ("report.html", "provenance.json")
    figures: Figures

    @property
    def label(self) -> str:
        return "report"

    def needs(self) -> list[Artifact]:
        return [self.figures.tables, self.figures, *self.experiments.stories]

    def write(self, job: Job) -> None:
        from lengthlab.report.findings import answers_text
        from lengthlab.report.page import Section, report_page
        from lengthlab.studies.claims import claims_of, cures_of
        from lengthlab.studies.exhibits import study_description
        from lengthlab.studies.stories import sentence_stories

        sections = [
            Section(
                name=design.section,
                study=design.name,
                test_set=design.test_set,
                description=study_description(design),
                tests=design.tests,
                models=distinct(design.trained.values()),
                seeds=len(design.study.seeds),
                paper=design.paper,
                claims=[*claims_of(design), *cures_of(design)],
                plain=design.study.plain,
                stories=list(sentence_stories(design)),
            )
            for design in self.experiments.designs
        ]
        tables, figures = self.figures.tables.folder, self.figures.folder
        write_text(
            job.output / "report.html", report_page(self.root.name, sections, tables, figures)
        )
        write_text(job.output / FINDINGS_FILE, answers_text(tables))
        write_json(job.output / "provenance.json", self._provenance())

    def _provenance(self) -> dict[str, Any]:
        run = self.experiments
        with_numbers = [*run.artifacts.values(), self.figures.tables]
        groups = made_with(
            {
                f"{artifact.stage}/{artifact.name}": artifact.folder
                for artifact in with_numbers
                if artifact.is_finished
            }
        )
        models = {model.name: read_json(model.folder / "model.json") for model in run.models}
        return {
            "name": self.root.name,
            "written": datetime.now(UTC).isoformat(timespec="seconds"),
            **all_versions(groups),
            "made_with": groups,
            "plugins": [
                {
                    "role": plugin.role,
                    "name": plugin.name,
                    "file": plugin.path,
                    "code_sha256": plugin.code.digest,
                    "whole_file": not plugin.is_sliced,
                    "packages": plugin.inputs.get("packages", {}),
                    "data": data_files(plugin, self.root),
                }
                for plugin in run.plugins_used()
            ],
            "corpora": self._corpora(),
            "recipes": self._recipes(),
            "pretrained": {name: fetched.origin() for name, fetched in run.fetched.items()},
            "studies": {
                # A decoder takes settings from its recipe, so only a decode's record is whole.
                design.name: design.study.model_dump(
                    mode="json", serialize_as_any=True, exclude={"exact", "explain", "remedies"}
                )
                for design in run.designs
            },
            "models": {name: model.get("training", model) for name, model in models.items()},
            "decodes": {
                decode.name: {
                    "decoder": decode.decoder.model_dump(mode="json"),
                    **decode.notes(),
                }
                for decode in run.decodes
            },
        }

    def _corpora(self) -> dict[str, Any]:
        splits, signed = {"train", "dev", "test", "tests"}, signatures(self.experiments)
        return {
            name: {
                "settings": corpus.settings.model_dump(mode="json", exclude=splits),
                **{split: text.settings() for split, text in corpus.text.items()},
                "generated": corpus.settings.is_generated,
                "signatures": signed[name],
                "lengths_count": corpus.settings.unit(corpus.settings.target),
            }
            for name, corpus in self.experiments.corpora.items()
        }

    def _recipes(self) -> dict[str, Any]:
        """Each recipe, with names in place of paths, which would mean nothing elsewhere."""
        recipes = {
            name: recipe.model_dump(mode="json")
            for design in self.experiments.designs
            for name, recipe in design.recipes.items()
        }
        for name, fetched in self.experiments.fetched.items():
            recipes[name]["pretrained"] = fetched.title()
        for recipe in recipes.values():
            if recipe.get("start_from"):
                recipe["start_from"] = Path(recipe["start_from"]).name
        return recipes
