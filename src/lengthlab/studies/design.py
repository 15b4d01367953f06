"""What all studies share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lengthlab.artifacts.experiments import Baseline, Decode, Model, Score
from lengthlab.artifacts.preparation import CorpusPlan
from lengthlab.config.decoders import Beam, Decoder
from lengthlab.config.recipes import Recipe
from lengthlab.config.studies import Study
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.views import View

# The name that scoring gives this; importing it here would load sacreBLEU to build the DAG.
Statistics = dict[str, np.ndarray]
StudySettings = TypeVar("StudySettings", bound=Study)


class Key(NamedTuple):
    """A system, as scores.csv names it."""

    corpus: str
    view: str
    recipe: str
    label_smoothing: float
    seed: int
    decoder: str


@dataclass(frozen=True, eq=False)
class Design(ABC, Generic[StudySettings]):
    name: str
    study: StudySettings
    corpora: dict[str, CorpusPlan]
    recipes: dict[str, Recipe]

    @abstractmethod
    def _systems(self) -> Iterator[tuple[Key, Score]]: ...

    @cached_property
    def systems(self) -> dict[Key, Score]:
        return dict(self._systems())

    def slices(self, test: Encoded) -> dict[str, np.ndarray]:
        """For each slice, which test sentences are in it."""
        return {"all": np.ones(len(test), bool)}

    def gap(self, score: Score) -> str | None:
        """Why a system is left out of the results, if it is."""
        return None

    def combined_systems(
        self, decoded: dict[Key, Statistics], tests: dict[str, Encoded]
    ) -> dict[Key, Statistics]:
        """Systems put together from the decodes of others."""
        return {}

    def comparisons(self, systems: dict[Key, Statistics]) -> Iterator[tuple[Key, Statistics]]:
        """Further statistics of a system that take a second one to compute."""
        return iter(())

    def full_models(self) -> Iterator[Model]:
        """The all-data model for each corpus, recipe, smoothing and seed."""
        for corpus, (name, recipe) in product(self.corpora.values(), self.recipes.items()):
            for smoothing in sorted(self.study.label_smoothing) or [recipe.label_smoothing]:
                smoothed = recipe.amended({"label_smoothing": smoothing})
                for seed in sorted(self.study.seeds):
                    yield Model(corpus, View(), name, smoothed, seed)

    def beams(self) -> dict[str, Decoder]:
        return {f"beam-{size}": Beam(size=size) for size in sorted(self.study.beams)}

    def decoded(
        self, model: Model | Baseline, view: str, decoders: dict[str, Decoder]
    ) -> Iterator[tuple[Key, Score]]:
        smoothing = model.recipe.label_smoothing if isinstance(model, Model) else 0.0
        max_length = self.study.max_length or model.recipe.max_length
        search = model.recipe.model_copy(update={"max_length": max_length})
        for name, decoder in decoders.items():
            key = Key(model.corpus.name, view, model.recipe_name, smoothing, model.seed, name)
            complete = decoder.completed_by(search)
            yield key, Score(Decode(model, name, complete, self.study.decode_precision))
