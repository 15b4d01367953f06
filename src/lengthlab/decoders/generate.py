"""The model as people run it: through Transformers' own `generate`, or through its server."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lengthlab.config.generation import OTHER_GENERATION_KEYS, GenerationSettings
from lengthlab.decoders.interface import LONGEST_OUTPUT, DecodeTask
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.splitting import Splitting
from lengthlab.models.interface import Generator, Order

_BLOCK_OUTPUTS = 64
_OUR_NAMES = {"max_new_tokens": "max_length", "num_return_sequences": "count"}


@decoder
class Generate(Splitting, GenerationSettings):
    """The model's own settings, with any that are given here in their place.

    Its outputs have no log-probability, as a server gives none and `generate` gives a changed one.
    """

    kind: Literal["generate"] = "generate"
    count: int = Field(1, ge=1, le=100_000)
    """Outputs for each source."""
    other: dict[str, Any] = {}  # the rarer keys of GenerationConfig, which Transformers checks

    needs_log_probs = False

    @model_validator(mode="before")
    @classmethod
    def _takes_any_key_of_generation_config(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for theirs, ours in _OUR_NAMES.items():
            if theirs in data and ours in data:
                raise ValueError(f"allowed: {theirs} or {ours}, which mean the same, not both")
        named = {_OUR_NAMES.get(key, key): value for key, value in data.items()}
        if other := {key: named.pop(key) for key in OTHER_GENERATION_KEYS if key in named}:
            named["other"] = other
        return named

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.split and self.count > 1:
            raise ValueError("split gives one output for a source, so count must be 1")
        return self

    def identity(self) -> dict[str, Any]:
        # So that a key which Transformers adds one day reruns nothing.
        return {key: value for key, value in super().identity().items() if value is not None}

    @property
    def generator_settings(self) -> dict[str, Any]:
        keys = set(GenerationSettings.model_fields)
        return self.model_dump(mode="json", include=keys, exclude_none=True) | self.other

    @property
    def outputs_per_sentence(self) -> int:
        return self.count

    @property
    def block_size(self) -> int | None:
        # A draw depends on its batch, but the blocks of a test set are always the same.
        return None if self.plugin or self.split else max(1, _BLOCK_OUTPUTS // self.count)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        return {"capped": chunk.mean_over_draws(chunk.capped)}

    def shipped_caps(self, task: DecodeTask) -> np.ndarray | None:
        """The model's own cap for each source. It holds unless the user wrote one."""
        return None if task.has_written_cap else self._generator(task).shipped_caps(task.sources)

    def settled_on(self, task: DecodeTask) -> Self:
        settled = super().settled_on(task)
        if (shipped := self.shipped_caps(task)) is not None:
            task.notes.update(max_length=int(shipped.max()), has_shipped_cap=True)
        if (room := task.model.codec.room(task.sources)) is not None:
            task.notes["least_room"] = max(1, int(room.min()))
        return settled

    def caps(self, task: DecodeTask) -> np.ndarray:
        shipped = self.shipped_caps(task)
        return super().caps(task) if shipped is None else shipped.clip(1, LONGEST_OUTPUT)

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        seeds = [
            int(np.random.default_rng([task.seed, task.place(index)]).integers(2**30))
            for index in range(len(task.sources))
        ]
        order = Order(
            task.sources,
            seeds,
            self.generator_settings,
            self.count,
            self.max_length,
            task.notes,
            task.answers_folder,
        )
        for index, written in self._generator(task).generate(order):
            # The same text may have ended once and been cut off once. Both count.
            outputs = [
                Hypothesis(tokens, math.nan, capped, draws)
                for (tokens, capped), draws in Counter(written).items()
            ]
            yield index, outputs

    def _generator(self, task: DecodeTask) -> Generator:
        if task.model.generator is None:
            raise self.fault("is only for a Hugging Face model or a served one")
        return task.model.generator
