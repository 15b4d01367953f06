"""A recipe that starts from a model that exists already."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from lengthlab.config.base import Positive, Settings
from lengthlab.config.recipes import BatchTokens, CommonRecipe, DevMetric
from lengthlab.config.tokenisation import Language

SOURCE_SLOT = "{source}"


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
        """A shell, and YAML outside double quotes, leave \\n as two characters."""
        return text and text.replace("\\n", "\n")


class PretrainedRecipe(CommonRecipe, Prompting):
    """It is used as it is, unless it has a budget for fine-tuning."""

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
        if not self.trains and (idle := set(self.departures()) & _TRAINING_KEYS):
            raise ValueError(
                f"{min(idle)} has no effect without a budget; to fine-tune, "
                "set max_steps, max_epochs or patience"
            )
        return self


_TRAINING_KEYS = set(CommonRecipe.model_fields) - set(CommonRecipe.search_keys)
