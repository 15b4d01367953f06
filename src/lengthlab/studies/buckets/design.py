"""Variš & Bojar's translation experiments: train on one range of lengths, test on all."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np

from lengthlab.artifacts.experiments import Model, Score
from lengthlab.config.studies import BucketStudy, Span
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.views import Bucket, Joined, Tagged, within
from lengthlab.storage import read_json
from lengthlab.studies.design import Design, Key, Statistics

# Each routed system, and how the views of its specialists begin.
ROUTED_SYSTEMS = {"routed-source": "source", "routed-tuned": "tuned-source"}


def span_label(side: str, span: Span) -> str:
    return f"{side}-{span[0]}-{span[1]}"


class BucketDesign(Design[BucketStudy]):
    def _systems(self) -> Iterator[tuple[Key, Score]]:
        for full in self.full_models():
            for model in self._models(full):
                yield from self.decoded(model, model.view_label, self.beams())

    def _models(self, full: Model) -> Iterator[Model]:
        study, wanted = self.study, set(self.study.experiments)
        scratch = replace(full, recipe=full.recipe.amended(study.bucket_changes))
        yield full
        if "target" in wanted:
            yield from (replace(scratch, view=self._bucket("target", span)) for span in study.spans)
        if "joined" in wanted:
            yield replace(scratch, view=self._bucket("target", self.join_span))
            yield from (replace(scratch, view=view) for view in self.joins)
        if wanted & {"source", "systems"}:
            yield from (replace(scratch, view=self._bucket("source", span)) for span in study.spans)
        if wanted & {"tuned", "systems"}:
            tuned = replace(full, recipe=full.recipe.amended(study.tuning_changes), parent=full)
            yield from (replace(tuned, view=self._bucket("source", span)) for span in study.spans)
        if "systems" in wanted:
            yield replace(full, view=Tagged(edges=study.edges))

    def _bucket(self, side: Literal["source", "target"], span: Span) -> Bucket:
        if not self.study.equal_tokens:
            return Bucket(side=side, span=span)
        among = tuple(self.study.spans)
        return Bucket(side=side, span=span, equal_among=among, min_pairs=self.study.min_pairs)

    def gap(self, score: Score) -> str | None:
        """`min_pairs` acts here, after training, so that changing it retrains nothing."""
        model = score.decode.model
        assert isinstance(model, Model)
        summary = read_json(model.data.folder / "summary.json")
        pairs = summary.get("pairs_before_cut", summary["pairs"])
        if isinstance(model.view, Bucket | Joined) and pairs < self.study.min_pairs:
            return f"{pairs} training pairs, fewer than min_pairs ({self.study.min_pairs})"
        return None

    @property
    def join_span(self) -> Span:
        return self.study.spans[self.study.edges.index(self.study.join_to)]

    @property
    def joins(self) -> list[Joined]:
        return [
            Joined(parts=span, span=self.join_span)
            for span in self.study.spans
            if span[1] in self.study.join_from
        ]

    @property
    def routable_slice(self) -> str:
        """The test sentences that some source bucket covers."""
        return span_label("source", (1, self.study.edges[-1]))

    def slices(self, test: Encoded) -> dict[str, np.ndarray]:
        spans = [(side, span) for side in ("target", "source") for span in self.study.spans]
        spans.append(("source", (1, self.study.edges[-1])))
        members = {span_label(side, span): within(test.lengths(side), span) for side, span in spans}
        least = self.study.min_sentences
        # A slice too small to score stays, empty, so that figures can mark its place.
        return super().slices(test) | {
            name: mask & (mask.sum() >= least) for name, mask in members.items()
        }

    def combined_systems(
        self, decoded: dict[Key, Statistics], tests: dict[str, Encoded]
    ) -> dict[Key, Statistics]:
        """Each sentence goes to its source bucket's model, or else to the all-data model."""
        routed = {}
        baselines = [key for key in decoded if key.view == "full"]
        for key, view in product(
            baselines, ROUTED_SYSTEMS if "systems" in self.study.experiments else ()
        ):
            specialists = {
                span: decoded[specialist]
                for span in self.study.spans
                if (specialist := key._replace(view=span_label(ROUTED_SYSTEMS[view], span)))
                in decoded
            }
            statistics = {name: values.copy() for name, values in decoded[key].items()}
            for span, specialist_statistics in specialists.items():
                members = within(tests[key.corpus].source.lengths, span)
                for name, values in statistics.items():
                    values[members] = specialist_statistics[name][members]
            if specialists:
                routed[key._replace(view=view)] = statistics
        return routed
