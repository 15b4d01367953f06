"""The models, test slices and routed systems of a bucket study."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np

from lengthlab.artifacts.corpus import TestSet
from lengthlab.artifacts.models import PlannedModel, TrainedModel
from lengthlab.config.base import Span
from lengthlab.corpus.sequences import within
from lengthlab.corpus.views.bucket import Bucket, span_label
from lengthlab.corpus.views.joined import Joined
from lengthlab.corpus.views.tagged import Tagged
from lengthlab.results.scores import Key
from lengthlab.storage import read_json
from lengthlab.studies.buckets.settings import BucketStudy
from lengthlab.studies.design import Design, Route

# Each routed system, and how the views of its specialists begin.
ROUTED_SYSTEMS = {"routed-source": "source", "routed-tuned": "tuned-source"}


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
        if not self.study.equal_tokens:
            return Bucket(side=side, span=span)
        among = tuple(self.study.spans)
        return Bucket(side=side, span=span, equal_among=among, min_pairs=self.study.min_pairs)

    def gap(self, model: PlannedModel) -> str | None:
        """`min_pairs` acts here, after training, so that changing it retrains nothing."""
        summary = read_json(model.corpus.viewed(model.view).folder / "summary.json")
        pairs = summary.get("pairs_before_cut", summary["pairs"])
        if model.view.kind == "bucket" and pairs < self.study.min_pairs:
            return f"{pairs} training pairs, fewer than min_pairs ({self.study.min_pairs})"
        return super().gap(model)

    def too_small(self, model: TrainedModel, summary: Mapping[str, Any]) -> str | None:
        """A bucket that is too small is a gap. Without its joins, an experiment has no point."""
        if not isinstance(model.view, Joined) or summary["pairs"] >= self.study.min_pairs:
            return None
        low, high = model.view.parts
        return (
            f"the {summary['part_pairs']:,} targets of {low} to {high} pieces make "
            f"{summary['pairs']:,} joins, and min_pairs is {self.study.min_pairs:,}; "
            f"leave {high} out of join_from, or `joined` out of experiments"
        )

    @property
    def smallest_slice(self) -> int:
        return self.study.min_sentences

    @property
    def story_views(self) -> list[str]:
        """Which buckets are gaps is not known until their data has been prepared."""
        side = "target" if {"target", "joined"} & set(self.study.experiments) else "source"
        return ["full", *(span_label(side, span) for span in self.study.spans)]

    def told(self, models: list[Key]) -> list[Key]:
        """The all-data model, and those of the shortest and the longest bucket."""
        in_order = sorted(models, key=lambda key: self.story_views.index(key.view))
        return in_order if len(in_order) <= 3 else [*in_order[:2], in_order[-1]]

    def model_title(self, key: Key) -> str:
        if key.view == "full":
            return "Trained on all lengths"
        side, low, high = key.view.split("-")
        return f"Trained on {side}s of {low} to {high} pieces"

    @property
    def join_span(self) -> Span:
        """The long bucket that the joins imitate."""
        return self.study.spans[self.study.edges.index(self.study.join_to)]

    @property
    def joins(self) -> list[Joined]:
        """A view for each bucket that is joined, the shortest first."""
        return [
            Joined(parts=span, span=self.join_span)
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
        routes = {}
        all_data = [key for key in decoded if key.view == "full"]
        routed = ROUTED_SYSTEMS if "systems" in self.study.experiments else {}
        for key, (view, side) in product(all_data, routed.items()):
            specialists = {
                specialist: within(self.tests[key.corpus].arrays.source.lengths, span)
                for span in self.study.spans
                if (specialist := key._replace(view=span_label(side, span))) in decoded
            }
            if specialists:
                left_over = ~np.any(list(specialists.values()), axis=0)
                routes[key._replace(view=view)] = {key: left_over, **specialists}
        return routes
