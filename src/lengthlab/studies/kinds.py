"""Every kind of study. This table is the one place where a kind is registered."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pydantic import ValidationInfo

from lengthlab.config.base import kind_of
from lengthlab.studies.buckets.design import BucketDesign
from lengthlab.studies.design import Design
from lengthlab.studies.editing.design import EditingDesign
from lengthlab.studies.probe.design import ProbeDesign
from lengthlab.studies.settings import Study
from lengthlab.studies.truncation.design import TruncationDesign

STUDY_KINDS: dict[str, type[Design[Any]]] = {
    "truncation": TruncationDesign,
    "editing": EditingDesign,
    "buckets": BucketDesign,
    "probe": ProbeDesign,
}


def parse_study(data: Any, info: ValidationInfo) -> Study:
    """A pydantic validator: the settings of the study's kind."""
    settings_class = STUDY_KINDS[kind_of(data, list(STUDY_KINDS))].settings_class
    return settings_class.model_validate(data, context=info.context)


def part_of(design: Design[Any], module: str, name: str) -> Any:
    """A name from `exhibits`, `claims` or `findings` in the design's folder, or None.

    Those need pandas and seaborn, which are slow to import, so the DAG is built without them.
    """
    path = f"{type(design).__module__.rpartition('.')[0]}.{module}"
    return getattr(import_module(path), name) if find_spec(path) else None
