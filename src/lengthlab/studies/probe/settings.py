"""The settings of a probe."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, SerializeAsAny, field_validator

from lengthlab.config.base import SomeOf
from lengthlab.corpus.views.full import Full
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import view
from lengthlab.decoders.beam import BeamSize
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

    @field_validator("views")
    @classmethod
    def _views_differ(cls, views: tuple[View, ...]) -> tuple[View, ...]:
        require_distinct_labels(views)
        return views

    def components(self) -> list[Component]:
        return [*super().components(), *self.views]
