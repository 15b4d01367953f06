"""The settings of a probe."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from lengthlab.config.base import Positive, SomeOf
from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.corpus.views.full import Full
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import view
from lengthlab.plugins.component import Component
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
        if not any(recipe.trains for recipe in recipes.values()):
            for key in {"views", "label_smoothing"} & set(self.departures()):
                raise ValueError(f"{key}: it changes training, and no recipe here has a budget")

    def components(self) -> list[Component]:
        return [*super().components(), *self.views]
