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
    """The model's width."""
    ff_dim: int = Field(2048, ge=1, le=131_072)
    """That of its feed-forward layers."""
    layers: int = Field(6, ge=1, le=1_000)
    """In each of the encoder and the decoder."""
    heads: int = Field(4, ge=1, le=1_024)
    """Of attention."""
    norm: Literal["pre-scale", "post-layer"] = "pre-scale"
    """ScaleNorm before each sublayer, or LayerNorm after it."""
    embeddings: Literal["shared-unit", "separate"] = "shared-unit"
    """One table of unit length, or a table for each side."""
    init: Literal["small", "xavier"] = "small"
    """How the first weights are drawn, as in each paper's code."""
    positions: Literal["sinusoid", "relative", "rotary", "alibi", "distance"] = "sinusoid"
    """How a token is told where it stands."""
    sinusoid_layout: Literal["interleaved", "halves"] = "interleaved"
    """The order of sines and cosines."""
    first_position: int = Field(0, ge=0, le=100_000)
    """Where the sinusoids start."""
    relative_distance: int = Field(16, ge=1, le=100_000)
    """Where relative positions are clipped."""
    source_bias: Literal["none", "proportional", "both-ends"] = "none"
    """A cure: distance biases in the attention to the source."""
    bias_distance: int = Field(6, ge=1, le=100_000)
    """Where distance biases are clipped."""
    far_keys_as_one: bool = False
    """A cure: the keys that share their distance biases weigh as one."""
    first_keys_apart: int = Field(0, ge=0, le=100_000)
    """So many keys at the start are left out of such groups."""
    countdown: bool = False
    """A cure: the decoder is told how many tokens are left of a predicted length."""
    end_gate: float = Field(0.0, ge=0, le=100)
    """With a countdown, the nats that ending loses for each token that it comes too early."""
    window: int | None = Field(None, ge=1, le=100_000)
    """A cure: how many places the decoder's self-attention sees, its own included."""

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
        if self.first_keys_apart and not self.far_keys_as_one:
            raise ValueError("first_keys_apart has no effect without far_keys_as_one: true")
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
    """A study's list overrides it."""
    # Kept as plain data, so that a stored model opens without the plug-in that trained it.
    loss: Annotated[dict[str, Any], BeforeValidator(_with_kind)] = {"kind": "cross_entropy"}
    """Or `early_end` or a plug-in, by name or with settings: `{kind: early_end, weight: 0.2}`."""

    batch_tokens: BatchTokens = 4096
    """The most that a batch holds: its sentences times its longest source or target."""
    sort_by: Literal["longer-side", "source"] = "longer-side"
    """The length that pairs are sorted by before they are cut into batches."""
    max_pieces: Positive | None = None
    """Training pairs with more pieces on either side are left out, and counted."""
    adam_betas: tuple[Share, Share] = (0.9, 0.999)
    """Of AdamW."""
    weight_decay: float = Field(0.0, ge=0, le=1_000)
    """Of AdamW."""
    clip_norm: float = Field(1.0, ge=0)
    """The gradient's greatest norm; 0 is no clipping."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What training computes in. `auto` is bfloat16 where the hardware has it natively."""

    learning_rate: float = Field(3e-4, gt=0, lt=1_000)
    """The greatest rate."""
    schedule: Literal["plateau", "inverse-sqrt", "linear"] = "plateau"
    """How the rate falls."""
    warmup_steps: Count = 0
    """The updates over which it first rises."""
    decay_from: Share = 0.5
    """The share of the run from which a linear schedule falls to 0."""
    plateau_factor: float = Field(0.8, gt=0, lt=1)
    """What the rate is multiplied by on a plateau."""
    plateau_checks: Positive = 3
    """A plateau is a dev check that is worse than each of so many before it."""
    min_rate: float = Field(5e-5, ge=0)
    """Training ends once a plateau takes the rate under this."""

    max_steps: Positive | None = None
    """A budget, trained in full unless you also write `max_checks`, `patience` or `min_rate`."""
    max_epochs: Positive | None = None
    """The same in epochs."""
    max_checks: Positive | None = 200
    """Training stops after so many dev checks."""
    patience: Positive | None = None
    """Training stops after so many dev checks without a better score."""
    check_every: Positive | None = 1000
    """Updates between dev checks; null is each epoch. The last update is always checked."""
    dev_metric: DevMetric = "bleu"
    """`bleu` is scored on tokenised text, and `sacrebleu` on detokenised text."""
    dev_beam: BeamSize = 4
    """The beam size of a dev check."""
    dev_length_cap: LengthCap | None = None
    """`[a, b]` cuts off a dev check's output at a times its source's length, plus b."""
    keep: Literal["best", "last"] = "best"
    """Which weights. A countdown with `dev_metric: perplexity` keeps the last by default."""

    stop_rule: Literal["compete", "set-aside"] = "compete"
    """How beam search ends."""
    length_penalty: LengthPenalty = 0.0
    """Beam search divides a log-probability by the length to this power."""
    allow_empty: bool = True
    """Whether a beam may write nothing."""
    max_length: int = Field(300, ge=1, le=10_000)
    """The longest output of a dev check, in pieces. If you write it, it caps test outputs too."""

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
    """A built-in recipe, or another of yours, whose settings are the defaults."""

    dropout: Share = 0.3
    """On embeddings and sublayer outputs."""
    attention_dropout: Share = 0.3
    """On attention weights."""
    ff_dropout: Share = 0.3
    """Inside feed-forward layers."""
    word_dropout: Share = 0.1
    """The share of input tokens that become UNK."""
    countdown_noise: int = Field(2, ge=0, le=1_000)
    """In training, the countdown is off by up to so many tokens."""
    start_from: str | None = Field(None, min_length=1)
    """The folder of a stored model whose weights it starts from."""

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
    """What the model reads, with `{source}` where the source goes."""
    chat: bool | None = None
    """Whether that goes through the chat template. Unless set, it does if there is one."""
    stop: str | None = Field(None, min_length=1, max_length=100)
    """A string that ends the output, for a model that rarely writes its end token."""
    source_tag: Language | str | None = None
    """A multilingual translator's own code, such as `deu_Latn`; the corpus's unless set."""
    target_tag: Language | str | None = None
    """The same for the target."""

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
    """A name on the Hugging Face hub, or a folder."""
    revision: str | None = None
    """A commit, tag or branch on the hub; the newest at the first fetch unless set."""
    trust_remote_code: bool = False
    """Whether code that comes with the model may run."""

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
