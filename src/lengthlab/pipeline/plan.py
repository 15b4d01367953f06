"""From a config to every artifact of a run."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab import __version__
from lengthlab.artifacts.artifact import Artifact
from lengthlab.artifacts.corpus import CorpusPlan
from lengthlab.artifacts.digests import own_digests
from lengthlab.artifacts.experiments import Decode, Story
from lengthlab.artifacts.fetched import (
    Fetched,
    folder_digests,
    folder_key,
    start_key,
)
from lengthlab.artifacts.mirror import Mirrored, mirrored_files, require_not_lost
from lengthlab.artifacts.models import TrainedModel
from lengthlab.artifacts.preparation import DIGEST_CACHE, MIRROR_PINS, RESULTS, Download, ViewArrays
from lengthlab.artifacts.summaries import Summary
from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.config.recipes import PretrainedRecipe, Recipe
from lengthlab.config.tokenisation import require_bleu_tokeniser
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.config import load_config, read_plugins
from lengthlab.pipeline.existing import check_existing, start_digest
from lengthlab.plugins.components import Component
from lengthlab.plugins.files import Plugin, Plugins
from lengthlab.studies.design import Design
from lengthlab.studies.kinds import STUDY_KINDS


class Plan:
    """Everything that a config asks for.

    Given the config alone, it reads the user's corpus, plug-in and mirror files as they are now.
    """

    def __init__(
        self,
        raw: Mapping[str, Any],
        digests: dict[str, str] | None = None,
        plugins: Plugins | None = None,
        mirrored: dict[str, Mirrored] | None = None,
    ) -> None:
        self.raw = raw
        self.plugins = plugins or read_plugins(raw)
        self.config = config = load_config(raw, self.plugins)
        self.root = RESULTS / config.name
        self.state = self.root / ".state"
        self.published = RESULTS / "published" / config.name
        names = sorted({name for study in config.active_studies.values() for name in study.corpora})
        if digests is None:
            digests = self._hash_own_files(names) | self._hash_model_folders()
        self.digests = digests
        self.mirrored = self._look_in_mirror(names) if mirrored is None else mirrored
        self.corpora = {
            name: CorpusPlan(name, config.corpus(name), self.root, self.digests, self.mirrored)
            for name in names
        }
        for name, corpus in self.corpora.items():
            try:
                if corpus.has_references:
                    require_bleu_tokeniser(corpus.bleu_tokeniser)
            except LengthlabError as error:
                raise LengthlabError(f"config: corpora.{name}.bleu_tokeniser: {error}") from None
        self.designs = [design for name in config.active_studies for design in self._designs(name)]

    def _hash_own_files(self, corpora: list[str]) -> dict[str, str]:
        digests: dict[str, str] = {}
        for name in corpora:
            corpus = self.config.corpus(name)
            splits = {"train": corpus.train, "dev": corpus.dev}
            for test, test_set in corpus.test_sets.items():
                splits[PLAIN_TEST if corpus.test else f"tests.{test}"] = test_set
            for key, split in splits.items():
                try:
                    for part in split.parts if split else ():
                        digests |= own_digests(part, DIGEST_CACHE)
                except (LengthlabError, OSError) as error:
                    raise LengthlabError(f"config: corpora.{name}.{key}: {error}") from None
        return digests

    def _hash_model_folders(self) -> dict[str, str]:
        digests: dict[str, str] = {}
        for study in self.config.active_studies.values():
            for name in study.recipe:
                recipe = self.config.recipe(name)
                try:
                    if isinstance(recipe, PretrainedRecipe):
                        check_existing(recipe, map(self.config.corpus, study.corpora))
                        if folder_key(recipe) not in digests:
                            digests |= folder_digests(recipe, DIGEST_CACHE)
                    elif isinstance(recipe, Recipe) and recipe.start_from:
                        digests[start_key(recipe.start_from)] = start_digest(recipe)
                except (LengthlabError, OSError) as error:
                    raise LengthlabError(f"config: recipes.{name}: {error}") from None
        return digests

    def _look_in_mirror(self, corpora: list[str]) -> dict[str, Mirrored]:
        if not self.config.mirror:
            return {}
        remotes = [each for name in corpora for each in self.config.corpus(name).remotes]
        try:
            files = mirrored_files(remotes, Path(self.config.mirror).expanduser())
        except LengthlabError as error:
            raise LengthlabError(f"config: mirror: {error}") from None
        unchecked = {remote: file for remote, file in files.items() if not remote.checksum}
        found = {remote.url: Download(remote).mirrored(file) for remote, file in unchecked.items()}
        require_not_lost(remotes, found, MIRROR_PINS)
        return found

    def _designs(self, name: str) -> Iterator[Design[Any]]:
        """A design for each name of a test set among the study's corpora."""
        study = self.config.studies[name]
        corpora = [self.corpora[each] for each in study.corpora]
        recipes = {each: self.config.recipe(each) for each in study.recipe}
        for test_set in sorted({test for corpus in corpora for test in corpus.tests}):
            tests = {each.name: each.tests[test_set] for each in corpora if test_set in each.tests}
            yield STUDY_KINDS[study.kind](name, study, test_set, tests, recipes, self.plugins)

    @cached_property
    def models(self) -> list[TrainedModel]:
        """Each model to train, once."""
        trained = (model for design in self.designs for model in design.trained.values())
        return list({model.folder: model for model in trained}.values())

    @cached_property
    def fetched(self) -> dict[str, Fetched]:
        """The model that each pretrained recipe names, by the recipe's name."""
        return {name: each for design in self.designs for name, each in design.fetched.items()}

    @cached_property
    def trained_corpora(self) -> list[CorpusPlan]:
        """Those that some model is trained on. The others' training text is never read."""
        names = {model.corpus.name for model in self.models}
        return [corpus for name, corpus in self.corpora.items() if name in names]

    @cached_property
    def decodes(self) -> list[Decode]:
        """Each decode, once."""
        decodes = (score.decode for design in self.designs for score in design.systems.values())
        return list({decode.folder: decode for decode in decodes}.values())

    @cached_property
    def stories(self) -> list[Story]:
        """Each story, once. Only the figures and the report read them."""
        stories = (story for design in self.designs for story in design.stories.values())
        return list({story.folder: story for story in stories}.values())

    @cached_property
    def results(self) -> list[Artifact]:
        """What the tables, figures and report read."""
        found: list[Artifact] = [*self.fetched.values()]
        for corpus in self.trained_corpora:
            found += [corpus.train, corpus.subwords, corpus.dev]
            found += [corpus.text["train"], corpus.text["dev"]]  # for their warnings
            found += [
                each for test in corpus.tests.values() for each in (test.encoded, test.overlap)
            ]
        for corpus in self.corpora.values():
            found += [each for test in corpus.tests.values() for each in (test.words, test.text)]
        found += [*self.models, *(model.data for model in self.models), *self.decodes]
        found += [each.model.spacing for each in self.decodes if each.model.spacing]
        found += [score for design in self.designs for score in design.systems.values()]
        return list({artifact.folder: artifact for artifact in found}.values())

    @cached_property
    def artifacts(self) -> dict[Path, Artifact]:
        """Every artifact before the summaries, by its folder."""
        found: dict[Path, Artifact] = {}
        waiting = [*self.results, *self.stories]
        while waiting:
            artifact = waiting.pop()
            if artifact.folder not in found:
                found[artifact.folder] = artifact
                waiting += artifact.needs()
        return found

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """The tables, the figures and the report."""
        studies = {name: study.resolved() for name, study in self.config.active_studies.items()}
        # Which study holds which system matters too, as two studies may share their results.
        systems = {
            design.section: [score.fingerprint for score in design.systems.values()]
            for design in self.designs
        }
        settings = {"lengthlab": __version__, "studies": studies, "systems": systems}
        settings["as_is"] = {  # It silences warnings.
            text.name: list(map(text.is_as_is, range(len(text.definition.parts))))
            for corpus in self.corpora.values()
            for text in corpus.text.values()
        }
        tables = Summary(self.root, "tables", self.results, settings)
        plots = self.config.plots.resolved()
        figures = Summary(self.root, "figures", [tables, *self.stories], plots)
        report = Summary(self.root, "report", [tables, figures, *self.stories], {})
        return {each.kind: each for each in (tables, figures, report)}

    @cached_property
    def views(self) -> list[ViewArrays]:
        """The training pairs of each view, once."""
        views = (model.data for model in self.models if isinstance(model.data, ViewArrays))
        return list({view.folder: view for view in views}.values())

    def require_enough_pairs(self, view: ViewArrays, summary: Mapping[str, Any]) -> None:
        """Refuse a view that is far too small for a study that trains on it."""
        for design in self.designs:
            models = (model for model in design.trained.values() if model.data.name == view.name)
            if (model := next(models, None)) and (cause := design.too_small(model, summary)):
                raise LengthlabError(
                    f"studies.{design.name}: the view {view.view.label} of {view.corpus.name} "
                    f"is too small to train on: {cause}"
                )

    def components(self) -> list[Component]:
        """The measures, decoders, views and losses that the config names."""
        of_studies = [each for design in self.designs for each in design.study.components()]
        losses = {model.loss.label: model.loss for model in self.models}
        return [*of_studies, *losses.values()]

    def plugins_used(self) -> list[Plugin]:
        """The plug-ins that shape its results."""
        return list(dict.fromkeys(each.plugin for each in self.components() if each.plugin))
