"""All the models, decodes and scores that a run's studies ask for."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.plugins.components import Component
from lengthlab.plugins.files import Plugin
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.decode import Decode
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.score import Score
from lengthlab.stages.story import Story
from lengthlab.stages.train import TrainedModel
from lengthlab.stages.view import ViewArrays
from lengthlab.store.artifact import Artifact, distinct
from lengthlab.studies.design import Design


class Experiments:
    """The artifacts of a run, up to scoring. Studies may share one, and it is listed once."""

    def __init__(self, root: Path, corpora: dict[str, CorpusPlan], designs: list[Design[Any]]):
        self.root, self.corpora, self.designs = root, corpora, designs

    @cached_property
    def fetched(self) -> dict[str, Fetched]:
        """The model that each pretrained recipe names, by the recipe's name."""
        return {name: model for design in self.designs for name, model in design.fetched.items()}

    @cached_property
    def models(self) -> list[TrainedModel]:
        """The models to train."""
        return distinct(model for design in self.designs for model in design.trained.values())

    @cached_property
    def trained_corpora(self) -> list[CorpusPlan]:
        """The corpora that some model is trained on. The others' training text is never read."""
        names = {model.corpus.name for model in self.models}
        return [corpus for name, corpus in self.corpora.items() if name in names]

    @cached_property
    def views(self) -> list[ViewArrays]:
        return distinct(model.data for model in self.models if isinstance(model.data, ViewArrays))

    @cached_property
    def refusable_views(self) -> list[ViewArrays]:
        """The views whose jobs may stop the run: a plug-in's, and those that a study checks."""
        checked = {
            model.data.name
            for design in self.designs
            if type(design).too_small is not Design.too_small
            for model in design.trained.values()
        }
        return [view for view in self.views if view.view.plugin or view.name in checked]

    @cached_property
    def scores(self) -> list[Score]:
        return distinct(score for design in self.designs for score in design.systems.values())

    @cached_property
    def decodes(self) -> list[Decode]:
        return distinct(score.decode for score in self.scores)

    @cached_property
    def stories(self) -> list[Story]:
        return distinct(story for design in self.designs for story in design.stories.values())

    @cached_property
    def results(self) -> list[Artifact]:
        """The artifacts that the tables read."""
        results: list[Artifact] = [*self.fetched.values()]
        for corpus in self.trained_corpora:
            results += [corpus.train, corpus.subwords, corpus.dev]
            results += [corpus.text["train"], corpus.text["dev"]]  # for their warnings
            for test in corpus.tests.values():
                results += [test.encoded, test.overlap]
        for corpus in self.corpora.values():
            for test in corpus.tests.values():
                results += [test.words, test.text]
        results += [*self.models, *(model.data for model in self.models), *self.decodes]
        results += [decode.model.spacing for decode in self.decodes if decode.model.spacing]
        further = (artifact for design in self.designs for artifact in design.further_results())
        return distinct([*results, *self.scores, *further])

    @cached_property
    def artifacts(self) -> dict[Path, Artifact]:
        """The results, the stories, and all that they are made from, by folder."""
        artifacts: dict[Path, Artifact] = {}
        waiting = [*self.results, *self.stories]
        while waiting:
            artifact = waiting.pop()
            if artifact.folder not in artifacts:
                artifacts[artifact.folder] = artifact
                waiting += artifact.needs()
        return artifacts

    def require_enough_pairs(self, view: ViewArrays, summary: Mapping[str, Any]) -> None:
        """Refuse a view that is far too small for a study that trains on it."""
        for design in self.designs:
            models = [model for model in design.trained.values() if model.data.name == view.name]
            if models and (cause := design.too_small(models[0], summary)):
                raise LengthlabError(
                    f"studies.{design.name}: the view {view.view.label} of {view.corpus.name} "
                    f"is too small to train on: {cause}"
                )

    def components(self) -> list[Component]:
        """The measures, decoders, views and losses that the config names."""
        of_studies = [part for design in self.designs for part in design.study.components()]
        losses = {model.loss.label: model.loss for model in self.models}
        return [*of_studies, *losses.values()]

    def plugins_used(self) -> list[Plugin]:
        """The plug-ins that shape its results."""
        return list(dict.fromkeys(part.plugin for part in self.components() if part.plugin))
