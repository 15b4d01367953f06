"""A bucket study: its settings, its models and its test slices."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from lengthlab.config.base import AnyOf, Count, Positive, SomeOf, Span, describe_faults
from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import Architecture, CommonRecipe
from lengthlab.corpus.sequences import within
from lengthlab.corpus.views.bucket import Bucket, Tagged, span_label
from lengthlab.corpus.views.joined import Joined, why_unjoinable
from lengthlab.results.scores import Key
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json
from lengthlab.studies.design import Design, Route
from lengthlab.studies.settings import Study

Experiment = Literal["target", "joined", "source", "tuned", "systems"]


class BucketStudy(Study):
    """A model for each range of lengths. The defaults are the paper's."""

    kind: Literal["buckets"]
    experiments: SomeOf[Experiment] = ("target", "joined", "source", "tuned", "systems")
    """Which of the paper's five to run."""
    edges: SomeOf[Positive] = (10, 20, 30, 40, 50, 60, 70, 80)
    """Each bucket's greatest length, in pieces."""
    shortest: Positive = 1
    """The first bucket's least length."""
    equal_tokens: bool = False
    """Cut each bucket and join at random to the smallest bucket's target pieces."""
    min_pairs: Positive = 100
    """A bucket with fewer, before that cut, is a gap. Fewer joins stop the run."""
    min_sentences: Positive = 10
    """A test slice with fewer is a gap."""
    join_from: AnyOf[Positive] = (10, 20, 30)
    """The buckets whose pairs are joined, by their edges."""
    join_to: Positive = 60
    """The bucket whose length the joins reach."""
    bucket_training: dict[str, Any] = {}
    """Recipe keys to change for buckets and joins. Steps replace epochs, and the reverse."""
    tuning: dict[str, Any] = {}
    """Recipe keys to change for fine-tuning, which takes 30 epochs and keeps the last weights."""
    tuning_optimiser: Literal["fresh", "kept"] = "fresh"
    """With `kept`, it goes on with the all-data model's optimiser and last weights."""
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 1000
    """For the intervals of the paper's Table 4."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if list(self.edges) != sorted(self.edges):
            raise ValueError("edges: allowed: each bucket's greatest length, in rising order")
        if self.shortest > self.edges[0]:
            raise ValueError(f"shortest is {self.shortest}; allowed: up to the first of the edges")
        if "joined" in self.experiments:
            self._check_joins()
        if fixed := sorted(set(self.tuning) & set(Architecture.model_fields)):
            raise ValueError(f"tuning cannot change the model's shape: {', '.join(fixed)}")
        for key in ("bucket_training", "tuning"):
            if fixed := sorted({"base", "pretrained", "label_smoothing"} & set(getattr(self, key))):
                raise ValueError(f"{key} cannot change {fixed[0]}, which labels the results")
        return self

    def _check_joins(self) -> None:
        if self.join_to not in self.edges[1:]:
            raise ValueError(f"join_to is {self.join_to}; allowed: {list(self.edges[1:])}")
        shorter = [edge for edge in self.edges if edge < self.join_to]
        if not self.join_from or not set(self.join_from) <= set(shorter):
            raise ValueError(f"join_from is {list(self.join_from)}; allowed: some of {shorter}")
        long = self.spans[self.edges.index(self.join_to)]
        for low, high in self.spans:
            if high in self.join_from and (cause := why_unjoinable((low, high), long)):
                raise ValueError(f"join_from: {cause}; leave {high} out, or choose another join_to")

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        changes = {"bucket_training": self.bucket_changes, "tuning": self.tuning_changes}
        for key, change in changes.items():
            try:
                for recipe in recipes.values():
                    if not recipe.amended(change).trains:
                        raise ValueError(f"{key}: it leaves a recipe with no budget for training")
            except ValidationError as error:
                raise ValueError(describe_faults(error, key)) from error
        for name, recipe in recipes.items():
            if self.keeps_optimiser and recipe.keep != "last" and "keep" in recipe.model_fields_set:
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
        return [(low + 1, high) for low, high in pairwise((self.shortest - 1, *self.edges))]

    @property
    def bucket_changes(self) -> dict[str, Any]:
        """What `bucket_training` changes in a recipe. Steps replace epochs, and the reverse."""
        if {"max_steps", "max_epochs"} & set(self.bucket_training):
            return {"max_steps": None, "max_epochs": None, **self.bucket_training}
        return self.bucket_training

    @property
    def tuning_changes(self) -> dict[str, Any]:
        """What fine-tuning changes in a recipe: a fixed time, and the last weights kept."""
        length = {"max_steps": None, "max_epochs": None if "max_steps" in self.tuning else 30}
        return {**length, "max_checks": None, "patience": None, "keep": "last", **self.tuning}


# Each routed system, and how the views of its specialists begin.
ROUTED_SYSTEMS = {"routed-source": "source", "routed-tuned": "tuned-source"}


def _pairs_before_cut(summary: Mapping[str, Any]) -> int:
    """What `min_pairs` judges: a view's pairs before `equal_tokens` drops any."""
    return int(summary.get("pairs_before_cut", summary["pairs"]))


class BucketDesign(Design[BucketStudy]):
    """The all-data model beside those of each experiment, all tested on every bucket."""

    settings_class = BucketStudy
    paper = "Variš & Bojar 2021"
    cures = ("C2", "C3")

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        for full in self.full_models():
            yield from ((model.view_label, model) for model in self._variants(full))

    def _variants(self, full: TrainedModel) -> Iterator[TrainedModel]:
        study, wanted = self.study, set(self.study.experiments)
        if study.keeps_optimiser:  # Its state belongs to the last weights.
            full = replace(full, recipe=full.recipe.amended({"keep": "last"}))
        scratch = replace(full, recipe=full.recipe.amended(study.bucket_changes))
        parent = replace(full, stores_optimiser=True) if study.keeps_optimiser else full
        yield parent
        if "target" in wanted:
            yield from (replace(scratch, view=self._bucket("target", span)) for span in study.spans)
        if "joined" in wanted:
            yield replace(scratch, view=self._bucket("target", self.join_span))
            yield from (replace(scratch, view=view) for view in self.joins)
        if wanted & {"source", "systems"}:
            yield from (replace(scratch, view=self._bucket("source", span)) for span in study.spans)
        if study.tunes:
            tuned = replace(full, recipe=full.recipe.amended(study.tuning_changes), parent=parent)
            yield from (replace(tuned, view=self._bucket("source", span)) for span in study.spans)
        if "systems" in wanted:
            yield replace(full, view=Tagged(edges=study.edges))

    def _bucket(self, side: Literal["source", "target"], span: Span) -> Bucket:
        return Bucket(side=side, span=span, **self._cut)

    @property
    def _cut(self) -> dict[str, Any]:
        """The settings that give each bucket and each join the same amount of text, if asked."""
        if not self.study.equal_tokens:
            return {}
        return {"equal_among": tuple(self.study.spans), "min_pairs": self.study.min_pairs}

    def gap(self, model: PlannedModel) -> str | None:
        """`min_pairs` acts here, after training, so that changing it retrains nothing."""
        summary = read_json(model.corpus.viewed(model.view).folder / "summary.json")
        pairs = _pairs_before_cut(summary)
        if model.view.kind == "bucket" and pairs < self.study.min_pairs:
            return f"{pairs} training pairs, fewer than min_pairs ({self.study.min_pairs})"
        return super().gap(model)

    def too_small(self, model: TrainedModel, summary: Mapping[str, Any]) -> str | None:
        """A bucket that is too small is a gap. Without its joins, an experiment has no point."""
        joins = _pairs_before_cut(summary)
        if not isinstance(model.view, Joined) or joins >= self.study.min_pairs:
            return None
        low, high = model.view.parts
        return (
            f"the {summary['part_pairs']:,} targets of {low} to {high} pieces make "
            f"{joins:,} joins, and min_pairs is {self.study.min_pairs:,}; "
            f"leave {high} out of join_from, or `joined` out of experiments"
        )

    @property
    def smallest_slice(self) -> int:
        return self.study.min_sentences

    @property
    def main_side(self) -> str:
        """The side whose buckets open the report."""
        return "target" if {"target", "joined"} & set(self.study.experiments) else "source"

    @property
    def story_views(self) -> list[str]:
        """The all-data model and every bucket, as gaps are known only once the data is ready."""
        return ["full", *(span_label(self.main_side, span) for span in self.study.spans)]

    def shown_in_story(self, models: list[Key]) -> list[Key]:
        """The all-data model, and those of the shortest and the longest bucket."""
        in_order = sorted(models, key=lambda key: self.story_views.index(key.view))
        return in_order if len(in_order) <= 3 else [*in_order[:2], in_order[-1]]

    def model_title(self, key: Key) -> str:
        if key.view == "full":
            return "Trained on all lengths"
        side, low, high = key.view.split("-")
        return f"Trained on the {side} bucket {low}-{high}"

    @property
    def join_span(self) -> Span:
        """The long bucket that the joins imitate."""
        return self.study.spans[self.study.edges.index(self.study.join_to)]

    @property
    def joins(self) -> list[Joined]:
        """A view for each bucket that is joined, the shortest first."""
        return [
            Joined(parts=span, span=self.join_span, **self._cut)
            for span in self.study.spans
            if span[1] in self.study.join_from
        ]

    @property
    def routable_slice(self) -> str:
        """The test sentences that some source bucket covers."""
        return span_label("source", (1, self.study.edges[-1]))

    def slices(self, test: TestSet) -> dict[str, np.ndarray]:
        spans = [(side, span) for side in ("target", "source") for span in self.study.spans]
        spans.append(("source", (1, self.study.edges[-1])))
        members = {
            span_label(side, span): within(test.arrays.lengths(side), span) for side, span in spans
        }
        least = self.study.min_sentences
        # A slice too small to score stays, empty, so that figures can mark its place.
        return super().slices(test) | {
            name: mask & (mask.sum() >= least) for name, mask in members.items()
        }

    def routes(self, decoded: Collection[Key]) -> dict[Key, Route]:
        """Each sentence goes to its source bucket's model, or else to the all-data model."""
        if "systems" not in self.study.experiments:
            return {}
        routes = {}
        all_data = [key for key in decoded if key.view == "full"]
        for key, (view, side) in product(all_data, ROUTED_SYSTEMS.items()):
            lengths = self.tests[key.corpus].arrays.source.lengths
            specialists = {}
            for span in self.study.spans:
                specialist = key._replace(view=span_label(side, span))
                if specialist in decoded:
                    specialists[specialist] = within(lengths, span)
            if specialists:
                left_over = ~np.any(list(specialists.values()), axis=0)
                routes[key._replace(view=view)] = {key: left_over, **specialists}
        return routes
