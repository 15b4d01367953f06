"""The settings of each kind of study."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import (
    AnyOf,
    Count,
    Name,
    Positive,
    Settings,
    Share,
    SomeOf,
    by_kind,
)
from lengthlab.config.decoders import AnyDecoder, BeamSize, Exact, SampleCount
from lengthlab.config.recipes import Architecture

Seed = Annotated[int, Field(ge=0, lt=2**31)]
Span = tuple[int, int]


class Study(Settings):
    kind: str
    corpora: SomeOf[Name]
    recipe: SomeOf[Name]
    label_smoothing: AnyOf[Share] = ()
    seeds: SomeOf[Seed] = (1,)
    beams: SomeOf[BeamSize] = (4,)
    max_length: int | None = Field(None, ge=1, le=10_000)
    decode_precision: Literal["float32", "bfloat16"] = "float32"
    examples: AnyOf[Positive] = (1, 2, 3)

    @property
    def main_beam(self) -> str:
        """The decoder of figures that show only one: the papers' k = 4, or the nearest."""
        return f"beam-{min(sorted(self.beams), key=lambda size: abs(size - 4))}"


def _exact(value: Any) -> Any:
    if isinstance(value, Mapping) or value is None:
        return value
    if str(value).lower() not in ("true", "false"):
        raise ValueError("allowed: true, false, or a mapping of the search's settings")
    return {} if str(value).lower() == "true" else None


class TruncationStudy(Study):
    kind: Literal["truncation"]
    percents: SomeOf[Annotated[int, Field(ge=0, le=100)]] = tuple(range(0, 101, 10))
    beams: SomeOf[BeamSize] = (1, 2, 3, 4, 5, 10, 20)
    samples: SampleCount = 1000
    sample_limit: Positive | None = None
    exact: Annotated[Exact | None, BeforeValidator(_exact)] = None
    remedies: dict[Name, AnyDecoder] = {}
    baselines: AnyOf[Literal["truth", "unigram"]] = ()

    @field_validator("remedies")
    @classmethod
    def _names_are_free(cls, remedies: dict[str, Any]) -> dict[str, Any]:
        for name in remedies:
            plain_beam = name.startswith("beam-") and name.removeprefix("beam-").isdigit()
            if plain_beam or name in ("sample", "exact", "reference", "forced"):
                raise ValueError(f"{name!r} names a built-in decoder; any other name is allowed")
        return remedies


class EditingStudy(Study):
    kind: Literal["editing"]
    task_epochs: dict[Name, Positive] = {}


Experiment = Literal["target", "joined", "source", "tuned", "systems"]


class BucketStudy(Study):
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
        if fixed := sorted(set(self.tuning) & set(Architecture.model_fields)):
            raise ValueError(f"tuning cannot change the model's shape: {', '.join(fixed)}")
        for key in ("bucket_training", "tuning"):
            if fixed := sorted({"base", "label_smoothing"} & set(getattr(self, key))):
                raise ValueError(f"{key} cannot change {fixed[0]}, which labels the results")
        return self

    @property
    def spans(self) -> list[Span]:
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


STUDY_KINDS: dict[str, type[Study]] = {
    "truncation": TruncationStudy,
    "editing": EditingStudy,
    "buckets": BucketStudy,
}
AnyStudy = Annotated[Study, BeforeValidator(by_kind(STUDY_KINDS))]
