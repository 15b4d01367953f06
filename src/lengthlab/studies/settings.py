"""The settings that every kind of study has."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from lengthlab.config.base import AnyOf, Name, Positive, Settings, Share, SomeOf, require_known
from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.by_length import ByLength
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.sample import Sample, SampleCount
from lengthlab.measures.interface import Measure
from lengthlab.measures.metrics import Measures
from lengthlab.measures.registry import measure
from lengthlab.plugins.components import Component

BY_LENGTH = "by-length"  # the decoder that `explain` adds
# How many samples of a sentence `explain` draws by default, and how many it needs for a spread.
_SAMPLES_TO_EXPLAIN, _LEAST_TO_EXPLAIN = 50, 10
Seed = Annotated[int, Field(ge=0, lt=2**31)]
AnyDecoder = Annotated[SerializeAsAny[Decoder], BeforeValidator(decoder.validate)]
AnyMeasure = Annotated[SerializeAsAny[Measure], BeforeValidator(measure.validate)]


def _optional_search(value: Any) -> Any:
    """`true` is the search with its defaults, and `false` is none."""
    if isinstance(value, Mapping) or value is None:
        return value
    if str(value).lower() not in ("true", "false"):
        raise ValueError("allowed: true, false, or a mapping of the search's settings")
    return {} if str(value).lower() == "true" else None


def require_distinct_labels(components: Sequence[Component]) -> None:
    """Refuse two components with one label, as the results could not tell them apart."""
    labels = [component.label for component in components]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"two of them would be named {label!r} in the results")


class Study(Settings):
    """An entry of the `studies` section."""

    # False lets it study models that are used as they are, and test sets with no references.
    is_about_training: ClassVar[bool] = True

    kind: str
    """`truncation`, `editing`, `buckets` or `probe`."""
    corpora: SomeOf[Name]
    """Your own or built-in names."""
    recipe: SomeOf[Name]
    """One, or several to compare."""
    plain: Name | None = None
    """The recipe that the others are compared with, and judged against as cures."""
    label_smoothing: AnyOf[Share] = ()
    """A model is trained with each value; the recipe's unless set."""
    seeds: SomeOf[Seed] = (1,)
    """A model is trained with each."""
    beams: SomeOf[BeamSize] = (4,)
    """The beam sizes to decode with."""
    samples: SampleCount = 0
    """How many to draw for each test sentence."""
    sample_limit: Positive | None = None
    """Sample only the first so many test sentences."""
    exact: Annotated[Exact | None, BeforeValidator(_optional_search)] = None
    """True, or the settings of an `exact` decoder."""
    explain: Annotated[ByLength | None, BeforeValidator(_optional_search)] = None
    """True, or the settings of a `by-length` decoder. It says why the modes are short."""
    remedies: dict[Name, AnyDecoder] = {}
    """Further decoders, by name. They run on the lowest seed and the least smoothing."""
    measures: AnyOf[AnyMeasure] = ()
    """Plug-in measures, beside the built-in ones that always run."""
    max_length: int | None = Field(None, ge=1, le=10_000)
    """The longest output of its decoders; far above any reference unless set."""
    decode_precision: Literal["float32", "bfloat16"] = "float32"
    """bfloat16 moves log-probabilities a little, so outputs may vary with the batch."""
    decode_shards: int = Field(1, ge=1, le=100, exclude=True)
    """Jobs that share each decode. It changes no result."""
    examples: AnyOf[Positive] = (1, 2, 3)
    """The test sentences shown in example tables and stories, counted from 1."""

    @field_validator("remedies")
    @classmethod
    def _names_are_free(cls, remedies: dict[str, Any]) -> dict[str, Any]:
        for name in remedies:
            plain_beam = name.startswith("beam-") and name.removeprefix("beam-").isdigit()
            if plain_beam or name in ("sample", "exact", "reference", "forced"):
                raise ValueError(f"{name!r} names a built-in decoder; any other name is allowed")
        return remedies

    @field_validator("measures")
    @classmethod
    def _measures_are_new(cls, measures: tuple[Measure, ...]) -> tuple[Measure, ...]:
        for listed in measures:
            if not listed.plugin:
                raise ValueError(f"{listed.kind} is always measured; list only your own here")
        require_distinct_labels(measures)
        Measures(measures)  # It refuses a metric whose name is taken.
        return measures

    @model_validator(mode="after")
    def _plain_has_a_rival(self) -> Self:
        if self.plain:
            require_known("plain", "recipe of this study", [self.plain], list(self.recipe))
            if len(self.recipe) == 1:
                raise ValueError("plain: list a second recipe under `recipe`, to compare with it")
        return self

    def model_post_init(self, context: Any) -> None:
        """`explain` needs samples, so it brings some to a study that says nothing of them."""
        if self.explain and not self.samples and "samples" not in self.model_fields_set:
            limit = self.sample_limit or self.explain.limit
            vars(self).update(samples=_SAMPLES_TO_EXPLAIN, sample_limit=limit)  # It is frozen.

    @model_validator(mode="after")
    def _can_explain(self) -> Self:
        if self.explain and self.samples < _LEAST_TO_EXPLAIN:
            raise ValueError(
                f"samples is {self.samples}, and explain needs at least {_LEAST_TO_EXPLAIN} "
                "to measure the spread of their lengths"
            )
        if self.explain and BY_LENGTH in self.remedies:
            raise ValueError(f"remedies: explain adds {BY_LENGTH!r}; any other name is allowed")
        return self

    def as_tested(self, corpus: Corpus) -> Corpus:
        """The corpus, with whatever the study adds to its test sets."""
        return corpus

    def check_data(
        self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]
    ) -> None:
        """Raise a ValueError, starting with the key at fault, if a corpus or recipe is unfit."""
        plain_settings = recipes[self.plain].departures() if self.plain else None
        for name, recipe in recipes.items():
            if self.is_about_training and not recipe.trains:
                raise ValueError(
                    f"recipe: {name} is used as it is, and a {self.kind} study trains its models; "
                    "use a probe, or give a model that can be tuned max_steps or max_epochs"
                )
            if self.plain not in (None, name) and recipe.departures() == plain_settings:
                raise ValueError(
                    f"plain: the recipe {name} is the same as {self.plain}, so it can cure "
                    "nothing; for the built-in cure's settings, give it `base: cured`"
                )
        needs = self._splits_needed(recipes)
        for name, corpus in corpora.items():
            for split, reason in needs.items():
                if not getattr(corpus, split):
                    raise ValueError(f"corpora: {name} needs the key {split!r}, as {reason}")
            tests = corpus.test_sets.values()
            if self.is_about_training and any(test.has_whole_inputs for test in tests):
                raise ValueError(f"corpora: only a probe can read the chats or documents of {name}")
            has_references = all(test.has_targets for test in tests)
            if self.is_about_training and not has_references:
                raise ValueError(
                    f"corpora: a test set of {name} needs the key 'target'; "
                    "only a probe can do without references"
                )

    def _splits_needed(self, recipes: Mapping[str, CommonRecipe]) -> dict[str, str]:
        """The splits that each corpus needs besides a test set, each with a reason."""
        for name, recipe in recipes.items():
            if recipe.trains:
                return dict.fromkeys(("train", "dev"), f"the recipe {name} trains")
        for name, remedy in self.remedies.items():
            if remedy.needs_dev:
                return {"dev": f"{name} is tuned on it"}
        return {}

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        """The further checks of one kind of study, which raise as `check_data` does."""

    def components(self) -> list[Component]:
        """The decoders, measures and views that the config gives it."""
        return [*self.remedies.values(), *self.measures]

    def beam_decoders(self) -> dict[str, Decoder]:
        """The plain beams, by their names in scores.csv."""
        return {f"beam-{size}": Beam(size=size) for size in sorted(self.beams)}

    def plain_decoders(self) -> dict[str, Decoder]:
        """The decoders that every model runs: all but the remedies."""
        decoders = self.beam_decoders()
        if self.samples:
            decoders["sample"] = Sample(count=self.samples, limit=self.sample_limit)
        if self.exact:
            decoders["exact"] = self.exact
        if self.explain:
            decoders[BY_LENGTH] = self.explain
        return decoders

    @property
    def compared_with(self) -> str:
        """The recipe that the others are set beside."""
        return self.plain or self.recipe[0]

    @property
    def main_beam(self) -> str:
        """The decoder of figures that show only one: the papers' k = 4, or the nearest."""
        return f"beam-{min(sorted(self.beams), key=lambda size: abs(size - 4))}"
