"""Rewrite the tables of config.md from the settings' own descriptions. `make docs` runs it.

A line `<!-- keys of A B -->` is followed by a table of the keys that those classes add. A key's
description is the string under it in its class.
"""

import ast
import inspect
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from lengthlab.config.base import Settings
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.corpus.views.registry import view
from lengthlab.decoders.registry import decoder
from lengthlab.pipeline.config import Config
from lengthlab.studies.kinds import STUDY_KINDS

PAGE = Path(__file__).with_name("config.md")
_TABLE = re.compile(r"^(<!-- keys of (.+) -->\n)(?:\|.*\n)*", re.M)


def settings_classes() -> dict[str, type[Settings]]:
    """Every class of settings that a config can hold, and their parents, by name."""
    waiting: list[type[Settings]] = [Config, *view.built_in.values(), *decoder.built_in.values()]
    waiting += [design.settings_class for design in STUDY_KINDS.values()] + [Settings]
    classes = {}
    while waiting:
        settings = waiting.pop()
        waiting += settings.__subclasses__()
        if settings.__module__.startswith("lengthlab."):
            classes[settings.__name__] = settings
    return classes


def descriptions(settings: type[Settings]) -> dict[str, str]:
    """The string under each key that this very class declares."""
    [definition] = ast.parse(inspect.getsource(settings)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(key.target): ast.literal_eval(text.value)
        for key, text in pairwise(definition.body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _typed(value: Any) -> str:
    """A value as a config holds it."""
    text = yaml.safe_dump([to_jsonable_python(value)], default_flow_style=True, width=1_000)
    return f"`{text.strip()[1:-1]}`"


def _default(key: str, field: FieldInfo, is_recipe: bool) -> str:
    if field.is_required():
        return "needed"
    is_unset = field.default in (None, (), {}) or isinstance(field.default, Settings)
    text = "" if is_unset else _typed(field.default)
    for name, base in BASE_RECIPES.items() if is_recipe else ():
        if key in base:
            text = f"{text or '`null`'}; {name} {_typed(base[key])}"
    return text


def _row(settings: type[Settings], key: str, meaning: str) -> str:
    field = settings.model_fields[key]
    if get_origin(field.annotation) is Literal:
        meaning += f" Allowed: {', '.join(map(_typed, get_args(field.annotation)))}."
    is_recipe = settings.__name__ in ("Architecture", "CommonRecipe", "Recipe")
    return f"| `{key}` | {_default(key, field, is_recipe)} | {meaning} |\n"


def _table(names: list[str]) -> str:
    classes, rows = settings_classes(), []
    for settings in map(classes.__getitem__, names):
        kind = settings.model_fields.get("kind")
        if kind and len(names) > 1 and not kind.is_required():
            rows.append(f"| **kind: {kind.default}** | | |\n")
        described = descriptions(settings)
        for key in inspect.get_annotations(settings):
            if key in described:
                rows.append(_row(settings, key, described[key]))
            elif key in settings.model_fields and key not in ("kind", "other"):
                rows.append(_row(settings, key, "As above."))  # It only changes a default.
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)


def with_tables(page: str) -> str:
    """The page, with each of its tables made anew."""
    return _TABLE.sub(lambda match: match[1] + _table(match[2].split()), page)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
