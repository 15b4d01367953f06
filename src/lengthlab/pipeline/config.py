"""The whole config, and the checks that span its sections."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from lengthlab.config.base import Name, Positive, Settings, SomeOf, unknown
from lengthlab.config.builtin import BUILTIN_CORPORA
from lengthlab.config.corpora import Corpus, EditingPart, GeneratedPart
from lengthlab.config.recipes import BASE_RECIPES, Recipe
from lengthlab.config.studies import AnyStudy, BucketStudy, EditingStudy, Study, TruncationStudy
from lengthlab.errors import LengthlabError

BASELINES = ("truth", "unigram")


class Plots(Settings):
    dpi: int = Field(200, ge=50, le=1200)
    panel_width: float = Field(3.2, ge=1, le=20)
    panel_height: float = Field(2.5, ge=1, le=20)
    palette: Literal["colorblind", "deep", "dark", "muted"] = "colorblind"


class Demand(Settings):
    threads: Positive = 1
    mem_mb: Positive = 4_000
    runtime: Positive = 240


class Resources(Settings):
    download: Demand = Demand()
    prepare: Demand = Demand()
    train: Demand = Demand()
    decode: Demand = Demand()
    score: Demand = Demand()
    report: Demand = Demand()


class Config(Settings):
    name: Name
    run: SomeOf[Name] | None = None
    mirror: str | None = None
    corpora: dict[Name, Corpus] = {}
    recipes: dict[Name, Recipe] = {}
    studies: dict[Name, AnyStudy] = Field(min_length=1)
    plots: Plots = Plots()
    resources: Resources = Resources()
    device: Literal["auto", "cpu"] = "auto"
    jobs_per_gpu: Positive = 1
    checkpoint_seconds: float = Field(120, ge=0)

    @field_validator("name")
    @classmethod
    def _name_is_free(cls, name: str) -> str:
        if name in ("downloads", "published"):
            raise ValueError(f"results/{name} has another use; any other name is allowed")
        return name

    @field_validator("recipes", mode="before")
    @classmethod
    def _expand_own_bases(cls, recipes: Any) -> Any:
        if not isinstance(recipes, Mapping):
            return recipes

        def expand(name: str, below: tuple[str, ...]) -> Any:
            recipe = recipes[name]
            base = str(recipe.get("base")) if isinstance(recipe, Mapping) else ""
            if base in BASE_RECIPES or not isinstance(recipes.get(base), Mapping):
                return recipe
            if base in below:
                raise ValueError(f"{name} is its own base, through {base}")
            own = {key: value for key, value in recipe.items() if key != "base"}
            return {**expand(base, (*below, base)), **own}

        if taken := sorted(set(recipes) & {*BASE_RECIPES, *BASELINES}):
            raise ValueError(f"{taken[0]!r} is built in; any other name is allowed")
        return {name: expand(name, (name,)) for name in recipes}

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        _require("run", "study", self.run or (), list(self.studies))
        for name, study in self.studies.items():
            key = f"studies.{name}"
            _require(f"{key}.corpora", "corpus", study.corpora, [*self.corpora, *BUILTIN_CORPORA])
            _require(f"{key}.recipe", "recipe", study.recipe, [*self.recipes, *BASE_RECIPES])
            self._check_fit(key, study)
        return self

    def _check_fit(self, key: str, study: Study) -> None:
        for name in study.corpora:
            corpus = self.corpus(name)
            formats = {type(part) for part in corpus.test.parts}
            if isinstance(study, EditingStudy) and (formats != {EditingPart} or corpus.merges):
                raise ValueError(f"{key}.corpora: {name} is not a string-editing task")
            whole_words = corpus.tokeniser == "spaces" and not corpus.merges
            wants_truth = isinstance(study, TruncationStudy) and "truth" in study.baselines
            if wants_truth and not (formats == {GeneratedPart} and whole_words):
                raise ValueError(
                    f"{key}.baselines: the truth is known only for the generated language "
                    f"in whole words; allowed for {name}: unigram"
                )
        if isinstance(study, EditingStudy):
            _require(f"{key}.task_epochs", "task", tuple(study.task_epochs), list(study.corpora))
        if isinstance(study, BucketStudy):
            changes = {"bucket_training": study.bucket_changes, "tuning": study.tuning_changes}
            for field, change in changes.items():
                try:
                    for name in study.recipe:
                        self.recipe(name).amended(change)
                except ValidationError as error:
                    raise ValueError(_describe(error, f"{key}.{field}")) from error

    @property
    def active_studies(self) -> dict[str, Study]:
        return {name: self.studies[name] for name in sorted(self.run or self.studies)}

    def corpus(self, name: str) -> Corpus:
        return self.corpora.get(name) or Corpus.model_validate({"base": name})

    def recipe(self, name: str) -> Recipe:
        return self.recipes.get(name) or Recipe.model_validate({"base": name})


def _require(key: str, what: str, names: tuple[str, ...], allowed: list[str]) -> None:
    for name in names:
        if name not in allowed:
            raise ValueError(f"{key}: {unknown(what, name, allowed)}")


def _describe(error: ValidationError, prefix: str = "") -> str:
    faults: dict[str, str] = {}
    for fault in error.errors():
        key = ".".join(str(step) for step in (prefix, *fault["loc"]) if step not in ("", "[key]"))
        # A list whose only item is at fault is also reported as too short.
        if fault["type"] == "too_short" and any(other.startswith(key) for other in faults):
            continue
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {fault['input']!r:.60}"
        faults[key] = message
    return "; ".join(f"{key}: {message}" if key else message for key, message in faults.items())


def load_config(raw: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(raw)
    except ValidationError as error:
        raise LengthlabError(f"config: {_describe(error)}") from None
