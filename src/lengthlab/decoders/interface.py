"""What a decoder is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from lengthlab.config.base import Positive
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.models.interface import Model, Predictor
from lengthlab.plugins.component import Component


@dataclass(frozen=True)
class DecodeTask:
    """A test set to decode with one model."""

    model: Model
    sources: Sequences  # as the model reads them
    seed: int = 0
    references: Sequence[str] = ()  # only for a decoder that follows them
    # Any decoder's tokenised BLEU on dev, for a decoder that `needs_dev`.
    dev_bleu: Callable[["Decoder"], float] | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # What is put here goes into decode.json.


class Decoder(Component):
    """A way to get outputs from a model. Override `search`, or `run` if it needs text."""

    limit: Positive | None = None
    max_length: int = Field(300, ge=1, le=10_000)

    one_needed = ("search", "run")
    # The settings that are the recipe's unless the config gives them.
    from_recipe: ClassVar[tuple[str, ...]] = ("max_length",)
    # False if its outputs are not the model's own, so that no measure applies to them.
    writes_outputs: ClassVar[bool] = True

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        """Yield each sentence's index and its distinct outputs once, in any order."""
        return self.search(task.model.predictor, task.sources, task.seed)

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        """The same, from the next-token interface alone."""
        raise NotImplementedError

    def check(self, outputs: list[Hypothesis], predictor: Predictor) -> None:
        """Refuse a sentence's outputs if the model could not have written them."""
        if not outputs or len({tuple(each.tokens) for each in outputs}) < len(outputs):
            raise self.fault(
                "must give each sentence some distinct outputs; `draws` counts repeats"
            )
        for tokens, log_prob, _, draws, *_ in outputs:
            if predictor.end_token in tokens:
                raise self.fault("wrote the end token among an output's tokens")
            if unknown := [each for each in tokens if not 0 <= each < predictor.vocabulary_size]:
                raise self.fault(f"wrote the id {unknown[0]}, which the model cannot write")
            if len(tokens) > self.max_length:
                raise self.fault(f"wrote {len(tokens)} tokens, over max_length ({self.max_length})")
            if not (log_prob <= 0 and draws >= 1):
                raise self.fault(f"gave an output the log-probability {log_prob} and {draws} draws")

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        """A number for each sentence of the chunk, by name. The mean of each is a metric."""
        return {
            "capped": chunk.mean_over_draws(chunk.capped),
            "log_prob": chunk.mean_over_draws(chunk.log_prob),
        }

    @property
    def needs_dev(self) -> bool:
        """Whether it chooses a setting on the dev set."""
        return False

    @property
    def outputs_per_sentence(self) -> int:
        """The most that it stores, for the plan's estimate of the disk."""
        return 1

    def completed_by(self, recipe: Recipe) -> Self:
        """Take the search settings that were left out from the recipe."""
        left_out = set(self.from_recipe) - self.model_fields_set
        return self.model_copy(update={key: getattr(recipe, key) for key in left_out})
