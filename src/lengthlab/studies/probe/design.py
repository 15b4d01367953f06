"""A probe: its settings, its models and its test slices."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from lengthlab.config.base import Positive, SomeOf
from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import Full, canonical, view
from lengthlab.plugins.components import Component
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.stages.train import TrainedModel
from lengthlab.studies.design import Design
from lengthlab.studies.settings import Study, require_distinct_labels


def _from_label(value: Any) -> Any:
    """A prefix or a bucket may be written as scores.csv names it."""
    if match := re.fullmatch(r"prefix-(\d+)", str(value)):
        return {"kind": "prefix", "percent": match[1]}
    if match := re.fullmatch(r"(source|target)-(\d+)-(\d+)", str(value)):
        return {"kind": "bucket", "side": match[1], "span": match.group(2, 3)}
    return value


# pydantic applies these from the last to the first.
AnyView = Annotated[
    SerializeAsAny[View], BeforeValidator(view.validate), BeforeValidator(_from_label)
]


class ProbeStudy(Study):
    """A model for each recipe and view."""

    kind: Literal["probe"]
    beams: SomeOf[BeamSize] = (1, 4)
    views: SomeOf[AnyView] = (Full(),)
    joins: SomeOf[Annotated[int, Field(ge=1, le=1_000)]] = (1,)
    edges: SomeOf[Positive] = (10, 20, 40, 80)
    min_pairs: Positive = 100
    min_sentences: Positive = 10

    is_about_training = False

    @field_validator("views")
    @classmethod
    def _views_differ(cls, views: tuple[View, ...]) -> tuple[View, ...]:
        require_distinct_labels(views)
        return views

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        trains = any(recipe.trains for recipe in recipes.values())
        for key in ("views", "label_smoothing"):
            if key in self.departures() and not trains:
                raise ValueError(f"{key}: it changes training, and no recipe here has a budget")

    def components(self) -> list[Component]:
        return [*super().components(), *self.views]


SLICE_PREFIX = "source-words-"
_LEAST_SHARE = 0.1


def source_lengths(test: TestSet) -> np.ndarray:
    """The number of source words in each input of a test set."""
    return np.array([len(sentence.source_words) for sentence in test.sentences()])


def mean_source_words(test: TestSet, join: int, sentences: int | None = None) -> float:
    """The mean words in an input that joins `join` sentences, leaving out a shorter last one."""
    lengths = source_lengths(test)[:sentences]
    inputs = len(lengths) // join
    return float(lengths[: inputs * join].sum() / inputs if inputs else lengths.sum())


class ProbeDesign(Design[ProbeStudy]):
    """Each recipe trained on each view, or used as it is if it has no budget."""

    settings_class = ProbeStudy
    cures = ("C3",)

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        for model in self.untrained_models():
            yield "full", model
        for full, change in product(self.full_models(), self.study.views):
            yield change.label, replace(full, view=canonical(change))

    @property
    def joins_tested(self) -> list[int]:
        """The config's joins, and single sentences to compare them with."""
        return sorted({1, *self.study.joins})

    def slices(self, test: TestSet) -> dict[str, np.ndarray]:
        """Buckets of the source's length in words, which are the same for every model."""
        lengths, edges = source_lengths(test), sorted(self.study.edges)
        buckets = {
            f"{SLICE_PREFIX}{low + 1}-{high}": (lengths > low) & (lengths <= high)
            for low, high in pairwise([0, *edges])
        }
        longest = {f"{SLICE_PREFIX}{edges[-1] + 1}-up": lengths > edges[-1]}
        return super().slices(test) | buckets | longest

    def too_small(self, model: TrainedModel, summary: Mapping[str, Any]) -> str | None:
        """A view needs `min_pairs`, unless it keeps a good share of a tiny corpus."""
        if not model.corpus.train.is_finished:  # Then the view was checked when it was made.
            return None
        pairs, in_corpus = summary["pairs"], len(Encoded.open(model.corpus.train.folder))
        if pairs >= min(self.study.min_pairs, _LEAST_SHARE * in_corpus):
            return None
        return (
            f"it has {pairs:,} pairs, of the corpus's {in_corpus:,}, and min_pairs is "
            f"{self.study.min_pairs:,}; choose a view that keeps more"
        )

    @property
    def smallest_slice(self) -> int:
        return self.study.min_sentences

    @property
    def compares_decoders(self) -> bool:
        """The comparison of decoders is a probe's main result."""
        return True
