"""The settings of a bucket study."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from lengthlab.config.base import AnyOf, Count, Positive, SomeOf, Span, describe_faults
from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import Architecture, CommonRecipe
from lengthlab.corpus.views.joined import why_unjoinable
from lengthlab.studies.settings import Study

Experiment = Literal["target", "joined", "source", "tuned", "systems"]


class BucketStudy(Study):
    """A model for each range of lengths. The defaults are the paper's."""

    kind: Literal["buckets"]
    experiments: SomeOf[Experiment] = ("target", "joined", "source", "tuned", "systems")
    edges: SomeOf[Positive] = (10, 20, 30, 40, 50, 60, 70, 80)
    equal_tokens: bool = False
    min_pairs: Positive = 100
    min_sentences: Positive = 10
    join_from: AnyOf[Positive] = (10, 20, 30)
    join_to: Positive = 60
    bucket_training: dict[str, Any] = {}
    tuning: dict[str, Any] = {}
    tuning_optimiser: Literal["fresh", "kept"] = "fresh"
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 1000

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if list(self.edges) != sorted(self.edges):
            raise ValueError("edges: allowed: each bucket's greatest length, in rising order")
        if "joined" in self.experiments:
            shorter = [edge for edge in self.edges if edge < self.join_to]
            if self.join_to not in self.edges[1:]:
                raise ValueError(f"join_to is {self.join_to}; allowed: {list(self.edges[1:])}")
            if not self.join_from or not set(self.join_from) <= set(shorter):
                raise ValueError(f"join_from is {list(self.join_from)}; allowed: some of {shorter}")
            long = self.spans[self.edges.index(self.join_to)]
            for low, high in self.spans:
                if high in self.join_from and (cause := why_unjoinable((low, high), long)):
                    raise ValueError(
                        f"join_from: {cause}; leave {high} out, or choose another join_to"
                    )
        if fixed := sorted(set(self.tuning) & set(Architecture.model_fields)):
            raise ValueError(f"tuning cannot change the model's shape: {', '.join(fixed)}")
        for key in ("bucket_training", "tuning"):
            if fixed := sorted({"base", "pretrained", "label_smoothing"} & set(getattr(self, key))):
                raise ValueError(f"{key} cannot change {fixed[0]}, which labels the results")
        return self

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        changes = {"bucket_training": self.bucket_changes, "tuning": self.tuning_changes}
        for key, change in changes.items():
            try:
                for recipe in recipes.values():
                    if not recipe.amended(change).trains:
                        raise ValueError(f"{key}: it leaves a recipe with no budget for training")
            except ValidationError as error:
                raise ValueError(describe_faults(error, key)) from error
        for name, recipe in recipes.items() if self.keeps_optimiser else ():
            if recipe.keep != "last" and "keep" in recipe.model_fields_set:
                raise ValueError(
                    "tuning_optimiser: the optimiser's state belongs to the last weights; "
                    f"give the recipe {name} `keep: last`"
                )

    @property
    def tunes(self) -> bool:
        """Whether any of its experiments needs fine-tuned models."""
        return bool({"tuned", "systems"} & set(self.experiments))

    @property
    def keeps_optimiser(self) -> bool:
        return self.tunes and self.tuning_optimiser == "kept"

    @property
    def spans(self) -> list[Span]:
        """Each bucket's least and greatest length."""
        return [(low + 1, high) for low, high in pairwise((0, *self.edges))]

    @property
    def bucket_changes(self) -> dict[str, Any]:
        """A length in steps replaces one in epochs, and the other way round."""
        limits = dict.fromkeys(("max_steps", "max_epochs"))
        return {
            **(limits if set(limits) & set(self.bucket_training) else {}),
            **self.bucket_training,
        }

    @property
    def tuning_changes(self) -> dict[str, Any]:
        """Fine-tuning runs for a fixed time and keeps its last weights."""
        length = {"max_steps": None, "max_epochs": None if "max_steps" in self.tuning else 30}
        return {**length, "max_checks": None, "patience": None, "keep": "last", **self.tuning}
