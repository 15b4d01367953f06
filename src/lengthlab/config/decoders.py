"""The settings of each decoder."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lengthlab.config.base import AnyOf, Count, Positive, Settings, Share, by_kind
from lengthlab.config.recipes import Recipe

BeamSize = Annotated[int, Field(ge=1, le=1_000)]
SampleCount = Annotated[int, Field(ge=0, le=100_000)]


class Decoder(Settings):
    limit: Positive | None = None
    max_length: int = Field(300, ge=1, le=10_000)

    def completed_by(self, recipe: Recipe) -> Self:
        """Take the search settings that were left out from the recipe."""
        shared = set(type(self).model_fields) & set(Recipe.model_fields)
        left_out = shared - self.model_fields_set
        return self.model_copy(update={key: getattr(recipe, key) for key in left_out})


class Beam(Decoder):
    kind: Literal["beam"] = "beam"
    size: BeamSize = 4
    stop_rule: Literal["compete", "set-aside"] = "compete"
    length_penalty: float = Field(0.0, ge=0)
    penalty_form: Literal["fairseq", "gnmt"] = "fairseq"
    word_reward: float = 0.0
    tune_reward: AnyOf[float] = ()
    block_ngrams: Count = 0
    allow_empty: bool = True

    @model_validator(mode="after")
    def _one_reward(self) -> Self:
        if self.word_reward and self.tune_reward:
            raise ValueError("allowed: word_reward or tune_reward, not both")
        return self


class Sample(Decoder):
    kind: Literal["sample"] = "sample"
    count: Annotated[SampleCount, Field(ge=1)] = 1
    temperature: float = Field(1.0, gt=0)
    top_k: Count = 0
    top_p: float = Field(1.0, gt=0, le=1)
    epsilon: Share = 0.0

    @property
    def is_ancestral(self) -> bool:
        return self.temperature == 1 and self.top_p == 1 and not (self.top_k or self.epsilon)


class Mbr(Sample):
    kind: Literal["mbr"] = "mbr"  # type: ignore[assignment]
    count: int = Field(32, ge=1, le=1_000)


class Exact(Decoder):
    kind: Literal["exact"] = "exact"
    start_beam: BeamSize = 4
    budget: int = Field(20_000, ge=1, le=1_000_000)


class Forced(Decoder):
    """Follows the reference, to measure the model's divergence from the true distribution."""

    kind: Literal["forced"] = "forced"


DECODER_KINDS: dict[str, type[Decoder]] = {
    "beam": Beam,
    "sample": Sample,
    "mbr": Mbr,
    "exact": Exact,
}
AnyDecoder = Annotated[Decoder, BeforeValidator(by_kind(DECODER_KINDS))]
