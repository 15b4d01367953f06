"""A study's design: its models, its test slices, and the systems that follow from them.

A kind of study subclasses `Design`. It must give `settings_class`, and may override whatever stands
above `full_models`.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.views.registry import Full
from lengthlab.decoders.interface import Decoder
from lengthlab.errors import LengthlabError
from lengthlab.plugins.files import Plugins
from lengthlab.results.scores import Key, section_name
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.decode import Decode
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.models import PlannedModel, UntrainedModel
from lengthlab.stages.score import Score
from lengthlab.stages.story import Story
from lengthlab.stages.train import TrainedModel
from lengthlab.store.artifact import Artifact
from lengthlab.studies.settings import Study

_MAX_DECODES = 20_000  # Riley & Chiang's whole grid has 1,056.
StudySettings = TypeVar("StudySettings", bound=Study)
# For each decoded system that a routed one draws on, which test sentences it takes from it.
Route = dict[Key, np.ndarray]


@dataclass(frozen=True, eq=False)
class Design(Generic[StudySettings]):
    """A study on one test set. With named test sets, each has a design, and they share models."""

    settings_class: ClassVar[type[Study]]
    paper: ClassVar[str] = ""  # whose claims it tests
    cures: ClassVar[tuple[str, ...]] = ()  # those of `claims.CURES` that it can judge
    unchanged_view: ClassVar[str] = "full"  # the name of the view that keeps the pairs as they are
    quality: ClassVar[str] = "bleu"  # the metric by which one recipe is better than another

    name: str
    study: StudySettings
    test_set: str
    tests: dict[str, TestSet]  # that test set of each corpus that has it, by the corpus's name
    recipes: dict[str, CommonRecipe]
    plugins: Plugins

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        """Each model, after the name of its view in scores.csv. By default, each recipe's own."""
        for model in (*self.untrained_models(), *self.full_models()):
            yield "full", model

    def slices(self, test: TestSet) -> dict[str, np.ndarray]:
        """For each slice, which test sentences are in it."""
        return {"all": np.array([True for _ in test.pairs()])}

    @property
    def joins_tested(self) -> list[int]:
        """How many test sentences its models are given at a time, the fewest first."""
        return [1]

    @property
    def smallest_slice(self) -> int:
        """A slice other than `all` gets no scores from fewer sentences than this."""
        return 1

    @property
    def compares_decoders(self) -> bool:
        """Whether it gets the common table and figure of all its decoders."""
        return bool(self.study.samples or self.study.exact or self.study.remedies)

    @property
    def story_views(self) -> Collection[str] | None:
        """The views whose models follow the example sentences. None is all."""
        return None

    def shown_in_story(self, models: list[Key]) -> list[Key]:
        """Which of the models that followed an example sentence are shown in its story."""
        return models

    def examples(self, test: TestSet) -> tuple[int, ...]:
        """The numbers of the example sentences, from 1."""
        return self.study.examples

    def model_title(self, key: Key) -> str:
        """What sets a model apart from the others of its corpus and recipe, for a reader."""
        return key.recipe if key.view == "full" else f"{key.recipe} ({key.view})"

    def gap(self, model: PlannedModel) -> str | None:
        """Why a model is left out of the results, if it is."""
        return model.gap()

    def too_small(self, model: TrainedModel, summary: Mapping[str, Any]) -> str | None:
        """Why the run must not train this model, given the summary of its view's pairs."""
        return None

    def routes(self, decoded: Collection[Key]) -> dict[Key, Route]:
        """Systems put together from the decodes of others."""
        return {}

    def decoders(self, model: PlannedModel) -> dict[str, Decoder]:
        """What a model is decoded with. Remedies run on the lowest seed and least smoothing."""
        study = self.study
        is_least_smoothed = model.label_smoothing <= min(study.label_smoothing, default=1)
        if is_least_smoothed and model.seed == min(study.seeds):
            return study.plain_decoders() | dict(sorted(study.remedies.items()))
        return study.plain_decoders()

    def decoders_on_joins(self, model: PlannedModel, join: int) -> dict[str, Decoder]:
        """A model's decoders for inputs of `join` sentences, if its study has any such."""
        return {}

    def main_decoder(self, model: PlannedModel) -> str:
        """The decoder that a model's findings are about."""
        return self.study.main_beam

    def further_results(self) -> list[Artifact]:
        """What its tables read beside the scores."""
        return []

    def full_models(self) -> Iterator[TrainedModel]:
        """The all-data model for each corpus, recipe that trains, smoothing and seed."""
        training = {name: recipe for name, recipe in self.recipes.items() if recipe.trains}
        for test, (name, recipe) in product(self.tests.values(), training.items()):
            for smoothing in sorted(self.study.label_smoothing) or [recipe.label_smoothing]:
                smoothed = recipe.amended({"label_smoothing": smoothing})
                for seed in sorted(self.study.seeds):
                    yield TrainedModel(test.corpus, Full(), name, smoothed, seed, self.plugins)

    def untrained_models(self) -> Iterator[UntrainedModel]:
        """The model for each corpus, recipe that is used as it is, and seed."""
        seeds = sorted(self.study.seeds)
        for test, (name, recipe), seed in product(self.tests.values(), self.recipes.items(), seeds):
            if not recipe.trains:
                yield UntrainedModel(test.corpus, name, recipe, seed)

    @cached_property
    def systems(self) -> dict[Key, Score]:
        """Every model with each of its decoders."""
        systems: dict[Key, Score] = {}
        for view, model in self.models():
            if len(systems) > _MAX_DECODES:
                raise LengthlabError(
                    f"config: studies.{self.name}: its models and decoders make more than the "
                    f"limit of {_MAX_DECODES:,} decodes; list fewer, or make several studies"
                )
            setup = (model.corpus.name, view, model.recipe_name, model.label_smoothing, model.seed)
            for join, name, decode in self._decodes(model):
                systems[Key(*setup, name, join)] = Score(decode, self.study.measures)
        if not systems:
            raise LengthlabError(f"config: studies.{self.name}: it has no model to decode")
        return systems

    def _decodes(self, model: PlannedModel) -> Iterator[tuple[int, str, Decode]]:
        """Each decode of a model, after its join and its decoder's name."""
        study, test = self.study, self.tests[model.corpus.name]
        written_cap = study.max_length or model.recipe.written_max_length
        max_length = written_cap or model.recipe.max_length
        search = model.recipe.model_copy(update={"max_length": max_length})
        for join in self.joins_tested:
            decoders = self.decoders(model) if join == 1 else self.decoders_on_joins(model, join)
            for name, decoder in decoders.items():
                complete = decoder.completed_by(search)
                has_cap = bool(written_cap) or "max_length" in decoder.model_fields_set
                fits_cap = decoder.writes_outputs and not has_cap
                how = (study.decode_precision, study.decode_shards, fits_cap)
                yield join, name, Decode(model, test.joined(join), name, complete, *how)

    @cached_property
    def setups(self) -> list[Key]:
        """One key for each corpus and recipe: its least smoothing, first seed and main beam."""
        setups: dict[tuple[str, str], Key] = {}
        for key, score in self.systems.items():  # They come in that order.
            if key.recipe in self.recipes:
                model = score.decode.model
                has_beams = model.kind.gives_log_probs
                decoder = self.study.main_beam if has_beams else self.main_decoder(model)
                setup = key._replace(view="full", decoder=decoder, join=1)
                setups.setdefault((key.corpus, key.recipe), setup)
        return list(setups.values())

    @cached_property
    def stories(self) -> dict[Key, Story]:
        """The story of each model in `story_views`, for each setup in turn."""
        stories = {}
        for key in chain.from_iterable(map(self.in_story_views, self.setups)):
            model, test = self.systems[key].decode.model, self.tests[key.corpus]
            if numbers := self.examples(test):
                stories[key] = Story(model, test, numbers, self.study.decode_precision)
        return stories

    def in_story_views(self, setup: Key) -> list[Key]:
        """The systems that differ from a setup only in their view, which is a story's."""
        views = self.story_views
        keys = (key for key in self.systems if key._replace(view=setup.view) == setup)
        return [key for key in keys if views is None or key.view in views]

    @cached_property
    def fetched(self) -> dict[str, Fetched]:
        """The model that each pretrained recipe names, by the recipe's name."""
        corpus = next(iter(self.tests.values())).corpus
        models = {name: Fetched.of(corpus, recipe) for name, recipe in self.recipes.items()}
        return {name: model for name, model in models.items() if model}

    @cached_property
    def trained(self) -> dict[Key, TrainedModel]:
        """The model of each system, if it is one that trains."""
        models = {key: score.decode.model for key, score in self.systems.items()}
        return {key: model for key, model in models.items() if isinstance(model, TrainedModel)}

    @property
    def hint_note(self) -> str:
        """What to say beside entropy if a recipe has a countdown, which changes its meaning."""
        models = {key.recipe: score.decode.model for key, score in self.systems.items()}
        names = [name for name in self.recipes if name in models and models[name].has_countdown]
        return " ".join(
            f"Recipe {name} is told a length that is predicted from the source, so its entropy, "
            "mass and log-probabilities are conditional on that hint."
            for name in names
        )

    @property
    def section(self) -> str:
        """Its name in the report, and its folder under tables/ and figures/."""
        return section_name(self.name, self.test_set)
