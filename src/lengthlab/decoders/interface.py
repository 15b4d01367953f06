"""What a decoder is, the cap on its outputs, and the blocks in which it works.

A decode takes three steps. `settled_on` fixes what depends on the whole test set. `blocks_of` cuts
the set into blocks, which a job saves one by one. `decode_block` decodes a block, by calling the
method that a kind of decoder defines: `search`, or `run` if it needs more than a predictor.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from lengthlab.config.base import Positive
from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.decoders.search import distinct_sources, length_batches
from lengthlab.models.interface import Model, Predictor
from lengthlab.plugins.components import Component

LONGEST_OUTPUT = 10_000
# A cap is so many times the longest reference or source.
_CAP_FACTOR = 3
# A tokeniser made for the source's script can need five times as many tokens for another.
_TRANSLATION_CAP_FACTOR = 8
_BLOCK_SOURCE_TOKENS = 16_000  # as many as one batch takes on a GPU


def cap_for_references(longest: int) -> int:
    """One cap for the whole test set, so that it tells nothing of any one sentence's length."""
    return min(LONGEST_OUTPUT, _CAP_FACTOR * longest)


def cap_for_sources(longest: int, is_translation: bool) -> int:
    """The cap for a test set that has no references, from its longest source."""
    factor = _TRANSLATION_CAP_FACTOR if is_translation else _CAP_FACTOR
    return min(LONGEST_OUTPUT, factor * longest)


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
    texts: Sequence[str] = ()  # the sources as typed
    language: str = ""  # of the sources
    join: int = 1  # how many test sentences each source holds
    # Each source's number in the whole test set, if these are only some of it.
    places: np.ndarray | None = None
    has_written_cap: bool = True  # False if max_length is only our default
    answers_folder: Path | None = None  # where a served model's answers are kept

    def place(self, index: int) -> int:
        """A source's number in the whole test set. It seeds the source's draws."""
        return index if self.places is None else int(self.places[index])

    def take(self, rows: np.ndarray) -> "DecodeTask":
        """The same task for just these sources."""
        return replace(
            self,
            sources=self.sources.take(rows),
            texts=[self.texts[row] for row in rows] if self.texts else (),
            references=[self.references[row] for row in rows] if self.references else (),
            places=rows if self.places is None else self.places[rows],
        )


class Decoder(Component):
    """A way to get outputs from a model. Override `search`, or `run` if it needs text."""

    limit: Positive | None = None
    """Decode only the first so many test sentences."""
    max_length: int = Field(300, ge=1, le=LONGEST_OUTPUT)
    """The longest output; the study's cap unless set."""

    one_needed = ("search", "run")
    # The settings that are the recipe's unless the config gives them.
    from_recipe: ClassVar[tuple[str, ...]] = ("max_length",)
    # False if its outputs are not the model's own, so that no measure applies to them.
    writes_outputs: ClassVar[bool] = True
    # False if a built-in one draws no random number, so that seeds can share a decode.
    uses_seed: ClassVar[bool] = True
    # False if it also works with a model that gives only text.
    needs_log_probs: ClassVar[bool] = True

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        """Yield each source's index and its distinct outputs once, in any order."""
        raise NotImplementedError

    def run(self, task: DecodeTask) -> Iterator[Decoded]:
        """Yield what `search` does, with the whole task at hand: the codec, texts and places."""
        return self.search(task.model.predictor, task.sources, task.seed)

    def statistics(self, chunk: OutputChunk) -> dict[str, np.ndarray]:
        """A number for each sentence of the chunk, by name. The mean of each is a metric."""
        return {
            "capped": chunk.mean_over_draws(chunk.capped),
            "log_prob": chunk.mean_over_draws(chunk.log_prob),
        }

    @property
    def splits_sources(self) -> bool:
        """Whether it decodes each sentence of a source alone, so that its cap is for one."""
        return False

    @property
    def generator_settings(self) -> dict[str, Any] | None:
        """What it asks of a model's generator, if it uses that and not the predictor."""
        return None

    @property
    def needs_dev(self) -> bool:
        """Whether it chooses a setting on the dev set."""
        return False

    @property
    def block_size(self) -> int | None:
        """The most sentences between two saves. None decodes all in one call, and never resumes.

        It may be a number only if a sentence's outputs do not depend on which others come with it.
        """
        return None

    @property
    def outputs_per_sentence(self) -> int:
        """The most outputs that it stores for a sentence, for the plan's estimate of the disk."""
        return 1

    def decode_all(self, task: DecodeTask) -> Iterator[Decoded]:
        """Decode a whole test set, as one block."""
        return self.settled_on(task).decode_block(task)

    def settled_on(self, task: DecodeTask) -> Self:
        """This decoder, with all that depends on the whole test set chosen and noted."""
        if task.texts:
            task.notes.update(task.model.codec.reading_notes(task.texts, task.references))
        if task.join == 1:
            return self
        # Joined sentences need a higher cap, but no more than the sum of their own.
        needed = _CAP_FACTOR * int(task.sources.lengths.max())
        settled = self.with_cap_of_at_least(
            min(needed, task.join * self.max_length, LONGEST_OUTPUT)
        )
        task.notes["max_length"] = settled.max_length
        return settled

    def decode_block(self, task: DecodeTask) -> Iterator[Decoded]:
        """Decode a block. A source's cap is lowered to the positions that the model has left."""
        caps, room = self.caps(task), task.model.codec.room(task.sources)
        if room is not None:
            caps = room.clip(1, caps)
        for number, cap in enumerate(np.unique(caps)[::-1].tolist()):
            rows = np.flatnonzero(caps == cap)
            decoder, group = self.model_copy(update={"max_length": cap}), task.take(rows)
            if self.block_size is None:
                # It may seed by a source's index, and those start afresh in each group.
                group = replace(group, seed=task.seed + number * 2**31)
            for index, outputs in decoder.run(group):
                if not 0 <= index < len(rows):
                    raise self.fault(f"gave outputs for the sentence {index}, which does not exist")
                if self.plugin:
                    decoder.check(outputs, task.model.predictor)
                yield int(rows[index]), outputs

    def caps(self, task: DecodeTask) -> np.ndarray:
        """The most tokens in each source's output."""
        return np.full(len(task.sources), self.max_length)

    def check(self, outputs: Sequence[Hypothesis], predictor: Predictor) -> None:
        """Refuse a sentence's outputs if the model could not have written them."""
        if not outputs or len({tuple(output.tokens) for output in outputs}) < len(outputs):
            raise self.fault(
                "must give each sentence some distinct outputs; `draws` counts repeats"
            )
        for output in outputs:
            tokens, log_prob, draws = output.tokens, output.log_prob, output.draws
            if predictor.end_token in tokens:
                raise self.fault("wrote the end token among an output's tokens")
            for token in tokens:
                if not 0 <= token < predictor.vocabulary_size:
                    raise self.fault(f"wrote the id {token}, which the model cannot write")
            if len(tokens) > self.max_length:
                raise self.fault(f"wrote {len(tokens)} tokens, over max_length ({self.max_length})")
            if not (log_prob <= 0 and draws >= 1):
                raise self.fault(f"gave an output the log-probability {log_prob} and {draws} draws")

    def with_cap_of_at_least(self, cap: int) -> Self:
        """The same decoder, with max_length raised to `cap` if it is lower."""
        return self.model_copy(update={"max_length": max(self.max_length, cap)})

    def completed_by(self, recipe: CommonRecipe) -> Self:
        """This decoder, with the recipe's value for each search setting that was left out."""
        left_out = set(self.from_recipe) - self.model_fields_set
        return self.model_copy(update={key: getattr(recipe, key) for key in left_out})


def blocks_of(decoder: Decoder, sources: Sequences) -> list[np.ndarray]:
    """The sentences of each block, from the shortest sources to the longest."""
    if decoder.block_size is None:
        return [np.arange(len(sources))]
    if decoder.uses_seed:
        blocks = length_batches(sources, _BLOCK_SOURCE_TOKENS, decoder.block_size)
        return [np.sort(block) for block in blocks]
    # A search runs once for equal sources, so they stay together and count as one.
    distinct, sentences_of = distinct_sources(sources)
    return [
        np.sort([index for source in block for index in sentences_of[source]])
        for block in length_batches(distinct, _BLOCK_SOURCE_TOKENS, decoder.block_size)
    ]
