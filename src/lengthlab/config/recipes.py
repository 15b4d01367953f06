"""A recipe: the model to start from, how it is trained, and its usual beam search."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import Count, Positive, Settings, Share, unknown
from lengthlab.config.tokenisation import Language
from lengthlab.migration.implied import RETIRED_RECIPE_KEYS

DevMetric = Literal["bleu", "sacrebleu", "perplexity"]
BeamSize = Annotated[int, Field(ge=1, le=1_000)]
BatchTokens = Annotated[int, Field(ge=1, le=10_000_000)]
LengthPenalty = Annotated[float, Field(ge=0, le=9)]  # 10,000 to the tenth would overflow.
# (a, b) allows an output a times its source's length, plus b.
LengthCap = tuple[Annotated[float, Field(ge=0, le=1_000)], Annotated[int, Field(ge=1, le=10_000)]]
# Training keeps 16 bytes for each, on one device.
_MAX_PARAMETERS = 20_000_000_000
_BUILT_IN_CAPS = (200, 300)  # the base recipes' max_length
SOURCE_SLOT = "{source}"  # in a prompt
# What can end training before its budget, and the value with which it never does.
EARLY_STOPS = {"max_checks": None, "patience": None, "min_rate": 0.0}


def _with_kind(value: Any) -> Any:
    return {"kind": value} if isinstance(value, str) else value


class Architecture(Settings):
    """The model's shape."""

    dim: int = Field(512, ge=1, le=16_384)
    ff_dim: int = Field(2048, ge=1, le=131_072)
    layers: int = Field(6, ge=1, le=1_000)
    heads: int = Field(4, ge=1, le=1_024)
    norm: Literal["pre-scale", "post-layer"] = "pre-scale"
    embeddings: Literal["shared-unit", "separate"] = "shared-unit"
    init: Literal["small", "xavier"] = "small"
    positions: Literal["sinusoid", "relative", "rotary", "alibi", "distance"] = "sinusoid"
    sinusoid_layout: Literal["interleaved", "halves"] = "interleaved"
    first_position: int = Field(0, ge=0, le=100_000)
    relative_distance: int = Field(16, ge=1, le=100_000)
    source_bias: Literal["none", "proportional", "both-ends"] = "none"
    bias_distance: int = Field(6, ge=1, le=100_000)
    far_keys_as_one: bool = False
    countdown: bool = False
    end_gate: float = Field(0.0, ge=0, le=100)
    window: int | None = Field(None, ge=1, le=100_000)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.dim % (2 * self.heads) or self.dim < 4:
            raise ValueError(
                f"dim is {self.dim}; allowed: a multiple of twice the heads ({2 * self.heads}), "
                "and at least 4"
            )
        if self.layer_parameters > _MAX_PARAMETERS:
            raise ValueError(
                f"dim, ff_dim and layers give {self.layer_parameters:,} parameters, "
                f"over the limit of {_MAX_PARAMETERS:,}"
            )
        if self.end_gate and not self.countdown:
            raise ValueError("end_gate needs the countdown; write countdown: true, or end_gate: 0")
        if self.far_keys_as_one and not self.has_distance_biases:
            raise ValueError("far_keys_as_one needs positions: distance, or a source_bias")
        return self

    @property
    def has_distance_biases(self) -> bool:
        return self.positions == "distance" or self.source_bias != "none"

    @property
    def predicts_length(self) -> bool:
        """Whether the decoder is told how long its output should be."""
        return self.countdown or self.source_bias == "proportional"

    @property
    def layer_parameters(self) -> int:
        """How many parameters the layers' matrices have, in the encoder and the decoder."""
        return self.layers * (12 * self.dim**2 + 4 * self.dim * self.ff_dim)


class CommonRecipe(Settings):
    """How any model is trained and searched."""

    search_keys: ClassVar = ("max_length", "stop_rule", "length_penalty", "allow_empty")

    label_smoothing: Share = 0.0
    # Kept as plain data, so that a stored model opens without the plug-in that trained it.
    loss: Annotated[dict[str, Any], BeforeValidator(_with_kind)] = {"kind": "cross_entropy"}

    batch_tokens: BatchTokens = 4096
    sort_by: Literal["longer-side", "source"] = "longer-side"
    max_pieces: Positive | None = None
    adam_betas: tuple[Share, Share] = (0.9, 0.999)
    weight_decay: float = Field(0.0, ge=0, le=1_000)
    clip_norm: float = Field(1.0, ge=0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    learning_rate: float = Field(3e-4, gt=0, lt=1_000)
    schedule: Literal["plateau", "inverse-sqrt", "linear"] = "plateau"
    warmup_steps: Count = 0
    decay_from: Share = 0.5
    plateau_factor: float = Field(0.8, gt=0, lt=1)
    plateau_checks: Positive = 3
    min_rate: float = Field(5e-5, ge=0)

    max_steps: Positive | None = None
    max_epochs: Positive | None = None
    max_checks: Positive | None = 200
    patience: Positive | None = None
    check_every: Positive | None = 1000
    dev_metric: DevMetric = "bleu"
    dev_beam: BeamSize = 4
    dev_length_cap: LengthCap | None = None
    keep: Literal["best", "last"] = "best"

    stop_rule: Literal["compete", "set-aside"] = "compete"
    length_penalty: LengthPenalty = 0.0
    allow_empty: bool = True
    max_length: int = Field(300, ge=1, le=10_000)

    @model_validator(mode="after")
    def _schedule_fits(self) -> Self:
        bounded = self.max_steps or self.max_epochs
        if self.schedule == "linear" and not bounded:
            raise ValueError("the linear schedule needs max_steps or max_epochs")
        if self.schedule == "inverse-sqrt" and not self.warmup_steps:
            raise ValueError("the inverse-sqrt schedule needs warmup_steps of at least 1")
        if self.schedule == "plateau" and self.learning_rate < self.min_rate:
            raise ValueError("learning_rate is under min_rate, so training would stop at once")
        return self

    @classmethod
    def training_keys(cls) -> set[str]:
        """The keys that only a model that trains has a use for."""
        return set(CommonRecipe.model_fields) - set(cls.search_keys)

    @property
    def trains(self) -> bool:
        """Whether it has a budget for training."""
        return bool(self.max_steps or self.max_epochs or self.max_checks or self.patience)

    @property
    def unused_in_training(self) -> set[str]:
        """The keys that change no weight. Training searches only to get dev BLEU."""
        if self.dev_metric == "perplexity":
            return {*self.search_keys, "dev_beam", "dev_length_cap"}
        return set()

    @property
    def written_max_length(self) -> int | None:
        """The user's own cap on outputs. The default one holds only for dev checks."""
        return self.max_length if "max_length" in self.model_fields_set else None

    @classmethod
    def stored(cls, settings: Mapping[str, Any]) -> Self:
        current = {key: settings[key] for key in settings if key not in RETIRED_RECIPE_KEYS}
        recipe = super().stored(current)
        # A model's record does not say what its user wrote, so a built-in cap counts as a default.
        if recipe.max_length in _BUILT_IN_CAPS:
            recipe.model_fields_set.discard("max_length")
        return recipe

    def defaults_from_written(self) -> dict[str, Any]:
        """The defaults that differ from its base's, because of what the user wrote."""
        return {}

    def amended(self, changes: Mapping[str, Any]) -> Self:
        """The recipe as if the user had written these keys too."""
        written = {key: getattr(self, key) for key in self.model_fields_set}
        return self.model_validate({**written, **changes})


class RecipeWithoutTraining(CommonRecipe):
    """The base for a kind of model that never trains. Only the search settings apply to it."""

    max_checks: Positive | None = None

    @model_validator(mode="after")
    def _has_no_training_settings(self) -> Self:
        if idle := self.model_fields_set & self.training_keys():
            raise ValueError(f"{min(idle)} has no effect, as this kind of model never trains")
        return self


class Recipe(CommonRecipe, Architecture):
    """A Transformer to train from scratch. The defaults are the `without-tears` recipe."""

    base: str = Field("without-tears", exclude=True)

    dropout: Share = 0.3
    attention_dropout: Share = 0.3
    ff_dropout: Share = 0.3
    word_dropout: Share = 0.1
    countdown_noise: int = Field(2, ge=0, le=1_000)
    start_from: str | None = Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _has_no_retired_key(cls, data: Any) -> Any:
        for key, reason in RETIRED_RECIPE_KEYS.items():
            if isinstance(data, Mapping) and key in data:
                raise ValueError(f"{key} is no longer a setting, as {reason}; delete that key")
        return data

    @field_validator("base")
    @classmethod
    def _is_built_in(cls, base: str) -> str:
        if base not in BASE_RECIPES:
            raise ValueError(unknown("base", base, list(BASE_RECIPES)))
        return base

    def model_post_init(self, context: Any) -> None:
        """Fill in the defaults that follow from the base, and from what the user wrote."""
        self._default_to(BASE_RECIPES[self.base])
        # Turning off one of a base's ingredients turns off those that build on it.
        if not self.countdown:
            self._default_to({"end_gate": 0.0})
        if not self.has_distance_biases:
            self._default_to({"far_keys_as_one": False})
        if self.max_steps or self.max_epochs:
            self._default_to({key: EARLY_STOPS[key] for key in self._stops_within_budget()})
        if self.countdown and self.dev_metric == "perplexity":
            # Dev checks use the predicted length, so perplexity can rise as such a model improves.
            self._default_to({"keep": "last"})

    def defaults_from_written(self) -> dict[str, Any]:
        base = Recipe(base=self.base)
        keys = (key for key in (*EARLY_STOPS, "keep") if key not in self.model_fields_set)
        return {key: getattr(self, key) for key in keys if getattr(self, key) != getattr(base, key)}

    def _default_to(self, defaults: Mapping[str, Any]) -> None:
        # It is frozen to everything but its own validation.
        vars(self).update(
            {key: value for key, value in defaults.items() if key not in self.model_fields_set}
        )

    def _stops_within_budget(self) -> list[str]:
        """The early stops that could come before max_steps or max_epochs."""
        most_checks = math.inf
        if self.max_steps:
            most_checks = math.ceil(self.max_steps / (self.check_every or 1))
        if self.max_epochs and not self.check_every:
            most_checks = min(most_checks, self.max_epochs)

        stops = []
        if self.max_checks and self.max_checks < most_checks:
            stops.append("max_checks")
        if self.patience and self.patience + 1 < most_checks:
            stops.append("patience")
        # The rate can fall at each check but the first few, and a fall at the last stops nothing.
        most_falls = max(0, most_checks - self.plateau_checks - 1)
        least_rate = self.learning_rate * self.plateau_factor**most_falls
        if self.schedule == "plateau" and least_rate < self.min_rate:
            stops.append("min_rate")
        return stops

    @model_validator(mode="after")
    def _training_ends(self) -> Self:
        if not self.trains:
            raise ValueError("training never ends; set max_steps, max_epochs or patience")
        return self


BASE_RECIPES: dict[str, dict[str, Any]] = {
    "without-tears": {},
    "fairseq": {
        "heads": 8,
        "norm": "post-layer",
        "embeddings": "separate",
        "init": "xavier",
        "sinusoid_layout": "halves",
        "first_position": 2,
        "attention_dropout": 0.0,
        "ff_dropout": 0.0,
        "word_dropout": 0.0,
        "label_smoothing": 0.1,
        "adam_betas": (0.9, 0.98),
        "weight_decay": 1e-4,
        "clip_norm": 0.0,
        "learning_rate": 5e-4,
        "schedule": "inverse-sqrt",
        "warmup_steps": 4000,
        "max_checks": None,
        "patience": 10,
        "check_every": None,
        "stop_rule": "set-aside",
        "length_penalty": 0.6,
        "allow_empty": False,
        "max_length": 200,
    },
    # docs/cures.md says what each ingredient does.
    "cured": {
        "positions": "distance",
        "source_bias": "proportional",
        "far_keys_as_one": True,
        "countdown": True,
        "end_gate": 8.0,
        "window": 3,
    },
}


class Prompting(Settings):
    """How a pretrained model is asked for an output, and where that output ends."""

    prompt: str | None = None
    chat: bool | None = None  # None: through the chat template, if the tokeniser has one
    stop: str | None = Field(None, min_length=1, max_length=100)
    source_tag: Language | str | None = None
    target_tag: Language | str | None = None

    @field_validator("prompt")
    @classmethod
    def _has_a_place_for_the_source(cls, prompt: str | None) -> str | None:
        if prompt is not None and SOURCE_SLOT not in prompt:
            raise ValueError(f"it must hold {SOURCE_SLOT}, which stands for the text to work on")
        return prompt

    @field_validator("prompt", "stop")
    @classmethod
    def _line_breaks_are_real(cls, text: str | None) -> str | None:
        """Read \\n as a line break. A shell, and YAML outside double quotes, leave it as typed."""
        return text and text.replace("\\n", "\n")


class PretrainedRecipe(CommonRecipe, Prompting):
    """A model that exists. It is used as it is, unless it has a budget for fine-tuning."""

    pretrained: str = Field(min_length=1)
    revision: str | None = None
    trust_remote_code: bool = False

    # These differ from a new model's defaults.
    batch_tokens: BatchTokens = 1024
    learning_rate: float = Field(1e-4, gt=0)
    min_rate: float = Field(0.0, ge=0)
    max_checks: Positive | None = None
    dev_metric: DevMetric = "perplexity"

    @property
    def prompting(self) -> Prompting:
        return Prompting(**{key: getattr(self, key) for key in Prompting.model_fields})

    @model_validator(mode="after")
    def _trains_if_told_how(self) -> Self:
        idle = self.training_keys() & set(self.departures())
        if idle and not self.trains:
            raise ValueError(
                f"{min(idle)} has no effect without a budget; to fine-tune, "
                "set max_steps, max_epochs or patience"
            )
        return self
