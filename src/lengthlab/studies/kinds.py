"""Finding each kind of study by its name, which is that of a module or a package in this folder.

A small kind is one module, `<kind>.py`, with a subclass of `Study` and one of `Design`. It may also
define any of these names. A big kind is a package, which holds the two classes in `design.py`, and
these names in the files below, so that the DAG is built without importing them.

    findings.py   description(design), answer(evidence), findings(results), CLAIMS, EVIDENCE,
                  CAVEATS
    exhibits.py   tables(results), figures(design, scores)

`description` says what was done, in a sentence. `answer` gives the `Statement` that opens the study
in the report, and `findings` pairs of a model's name and a `Finding`. `CLAIMS` are those that it
tests, `EVIDENCE` is the class that they read, and `CAVEATS` are its own warnings.

By default a design has each recipe's model and one slice; override `models` or `slices` for more.
To allow models that never train, give the study `is_about_training = False`.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from pydantic import ValidationInfo

from lengthlab import studies
from lengthlab.config.base import kind_of
from lengthlab.studies.design import Design
from lengthlab.studies.settings import Study

# Messages list the papers' studies in the manual's order. Any other kind follows them.
_LISTED_FIRST = ("truncation", "editing", "buckets")


def _module_of(kind: str, part: str) -> ModuleType | None:
    """The module that holds a part of a kind: its only one, or that file of its package."""
    module = import_module(f"{studies.__name__}.{kind}")
    if not hasattr(module, "__path__"):
        return module
    path = f"{module.__name__}.{part}"
    return import_module(path) if find_spec(path) else None


def _module_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(studies.__path__)]


class _Kinds(Mapping[str, type[Design[Any]]]):
    """Each kind's design, by the kind's name. Looking one up imports no other."""

    def __getitem__(self, kind: str) -> type[Design[Any]]:
        if kind in _module_names() and (module := _module_of(kind, "design")):
            for value in vars(module).values():
                is_design = isinstance(value, type) and issubclass(value, Design)
                if is_design and value is not Design and value.__module__ == module.__name__:
                    return value
        raise KeyError(kind)

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys([*_LISTED_FIRST, *_module_names()])
        return (name for name in names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


STUDY_KINDS = _Kinds()


def parse_study(data: Any, info: ValidationInfo) -> Study:
    """A pydantic validator: the settings of the study's kind."""
    kind = str(data.get("kind")) if isinstance(data, Mapping) else ""
    if kind not in STUDY_KINDS:  # Listing the kinds imports every module, so only an error does.
        kind = kind_of(data, list(STUDY_KINDS))
    return STUDY_KINDS[kind].settings_class.model_validate(data, context=info.context)


def part_of(design: Design[Any], module: str, name: str) -> Any:
    """What the design's kind defines by this name, or None. A package has it in `module`."""
    return getattr(_module_of(design.study.kind, module), name, None)
