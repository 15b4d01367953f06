"""The whole config, and the checks that span its sections."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)

from lengthlab.config.base import (
    AnyOf,
    Name,
    Settings,
    SomeOf,
    describe_faults,
    require_known,
)
from lengthlab.config.corpora import BUILTIN_CORPORA, Corpus
from lengthlab.config.recipes import BASE_RECIPES, CommonRecipe, Recipe
from lengthlab.config.run import RunSettings
from lengthlab.errors import LengthlabError
from lengthlab.models.kinds.baselines import BASELINES
from lengthlab.models.opening import model_kinds, recipe_class_for
from lengthlab.plugins.files import Plugins
from lengthlab.store.digests import RESULTS
from lengthlab.store.migrate import sliced_plugins
from lengthlab.store.plugin_inputs import inputs_of
from lengthlab.studies.kinds import parse_study
from lengthlab.studies.settings import Study


class _PluginPaths(Settings):
    """The key `plugins`. It is read first, as other keys may name what its files define."""

    plugins: AnyOf[str] = ()
    """Python files with your own measures, decoders, views and losses."""


def _recipe(data: Any) -> CommonRecipe:
    if not isinstance(data, Mapping):
        return Recipe.model_validate(data)
    recipe_class = recipe_class_for(data)
    misplaced = set(data) & set(Recipe.model_fields) - set(recipe_class.model_fields)
    if misplaced:
        kind = next(name for name in model_kinds() if name in data)
        raise ValueError(
            f"{min(misplaced)} is a setting of a new Transformer; a {kind} model has its own"
        )
    return recipe_class.model_validate(data)


class Config(RunSettings, _PluginPaths):
    """A run's whole config. docs/config.md explains each key."""

    name: Name
    """Outputs go to `results/<name>/`."""
    run: SomeOf[Name] | None = None
    """The studies to build; all of them unless set."""
    corpora: dict[Name, Corpus] = {}
    """Your corpora, by name."""
    recipes: dict[Name, Annotated[SerializeAsAny[CommonRecipe], BeforeValidator(_recipe)]] = {}
    """Your recipes, by name."""
    studies: dict[Name, Annotated[Study, BeforeValidator(parse_study)]] = Field(min_length=1)
    """Your studies, by name."""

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
            amends_built_in = base == name and base in BASE_RECIPES
            if amends_built_in or not isinstance(recipes.get(base), Mapping):
                return recipe
            if base in below:
                raise ValueError(f"{name} is its own base, through {base}")
            written = {key: value for key, value in recipe.items() if key != "base"}
            return {**expand(base, (*below, base)), **written}

        # A recipe of the user's own may take the place of the built-in `cured`.
        if taken := sorted(set(recipes) & {*BASE_RECIPES, *BASELINES} - {"cured"}):
            raise ValueError(f"{taken[0]!r} is built in; any other name is allowed")
        return {name: expand(name, (name,)) for name in recipes}

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        require_known("run", "study", self.run or (), list(self.studies))
        for name, study in self.studies.items():
            try:
                require_known("corpora", "corpus", study.corpora, [*self.corpora, *BUILTIN_CORPORA])
                require_known("recipe", "recipe", study.recipe, [*self.recipes, *BASE_RECIPES])
                corpora = {
                    corpus: study.as_tested(self._defined(corpus)) for corpus in study.corpora
                }
                recipes = {recipe: self.recipe(recipe) for recipe in study.recipe}
                study.check_data(corpora, recipes)
                study.check_fit(corpora, recipes)
            except ValueError as error:
                raise ValueError(f"studies.{name}.{error}") from error
        return self

    @model_validator(mode="after")
    def _test_sets_agree(self) -> Self:
        for name, study in self.active_studies.items():
            for corpus in study.corpora:
                if study.as_tested(self._defined(corpus)) != self.corpus(corpus):
                    raise ValueError(
                        f"studies.{name}: another study tests the corpus {corpus} on other "
                        "buckets; give one of them a copy under another name, "
                        f"such as {{base: {corpus}}}, or give editing studies the same test_buckets"
                    )
        return self

    @property
    def active_studies(self) -> dict[str, Study]:
        """The studies that `run` lists, or else all."""
        return {name: self.studies[name] for name in sorted(self.run or self.studies)}

    def corpus(self, name: str) -> Corpus:
        """The corpus of that name, as its studies test it."""
        corpus = self._defined(name)
        studies = (study for study in self.active_studies.values() if name in study.corpora)
        return next((study.as_tested(corpus) for study in studies), corpus)

    def _defined(self, name: str) -> Corpus:
        """The user's corpus of that name, or else the built-in one."""
        return self.corpora.get(name) or Corpus.model_validate({"base": name})

    def recipe(self, name: str) -> CommonRecipe:
        """The user's recipe of that name, or else the built-in one."""
        return self.recipes.get(name) or Recipe.model_validate({"base": name})


def read_plugins(raw: Mapping[str, Any]) -> Plugins:
    """The plug-in files that a config names, as they are now."""
    try:
        paths = _PluginPaths(plugins=raw.get("plugins") or ()).plugins
    except ValidationError as error:
        raise LengthlabError(f"config: {describe_faults(error)}") from None
    plugins = Plugins.read(paths)
    run_folder = RESULTS / str(raw.get("name"))
    inputs = {path: inputs_of(code, run_folder) for path, code in plugins.files.items()}
    sliced = sliced_plugins(Plugins(plugins.sources, inputs), run_folder)
    return Plugins(plugins.sources, inputs, sliced)


def load_config(raw: Mapping[str, Any], plugins: Plugins | None = None) -> Config:
    """Check a config, and fill in its defaults."""
    plugins = plugins or read_plugins(raw)
    try:
        return Config.model_validate({**raw, "plugins": list(plugins.sources)}, context=plugins)
    except ValidationError as error:
        raise LengthlabError(f"config: {describe_faults(error)}") from None
