"""What a decoder is, the cap on its outputs, and the blocks in which it works."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from lengthlab.config.base import Positive
from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis, OutputChunk
from lengthlab.models.interface import Model, Predictor
from lengthlab.plugins.components import Component

LONGEST_OUTPUT = 10_000
_OVER_REFERENCES = 3
# A tokeniser made for the source's script can need five times as many tokens for another.
_OVER_FOREIGN_SOURCES = 8


def cap_for_references(longest: int) -> int:
    """One cap for the whole test set, so that it tells nothing of any one sentence's length."""
    return min(LONGEST_OUTPUT, _OVER_REFERENCES * longest)


def cap_for_sources(longest: int, is_translation: bool) -> int:
    """The same where there are no references."""
    factor = _OVER_FOREIGN_SOURCES if is_translation else _OVER_REFERENCES
    return min(LONGEST_OUTPUT, factor * longest)


# An output for joined sentences may have this many tokens for each of the longest source's.
_JOINED_LENGTH_FACTOR = 3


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

    def place(self, index: int) -> int:
        """What seeds a sentence, so that its draws do not depend on how the set is cut."""
        return index if self.places is None else int(self.places[index])

    def take(self, rows: np.ndarray) -> "DecodeTask":
        """The same task for just these sources."""
        texts, references = (
            [each[row] for row in rows] if each else () for each in (self.texts, self.references)
        )
        sources = self.sources.take(rows)
        places = rows if self.places is None else self.places[rows]
        return replace(self, sources=sources, texts=texts, references=references, places=places)


class Decoder(Component):
    """A way to get outputs from a model. Override `search`, or `run` if it needs text."""

    limit: Positive | None = None
    max_length: int = Field(300, ge=1, le=LONGEST_OUTPUT)

    one_needed = ("search", "run")
    # The settings that are the recipe's unless the config gives them.
    from_recipe: ClassVar[tuple[str, ...]] = ("max_length",)
    # False if its outputs are not the model's own, so that no measure applies to them.
    writes_outputs: ClassVar[bool] = True
    # False if a built-in one draws no random number, so that seeds can share a decode.
    uses_seed: ClassVar[bool] = True

    def run_within_limits(self, task: DecodeTask) -> Iterator[Decoded]:
        """`run`, with max_length raised for joined sentences and lowered to a model's positions."""
        return self.settled_on(task).run_settled(task)

    def settled_on(self, task: DecodeTask) -> Self:
        """This decoder, with all that depends on the whole test set chosen and noted."""
        if task.texts:
            task.notes.update(task.model.codec.reading_notes(task.texts, task.references))
        if task.join == 1:
            return self
        needed = _JOINED_LENGTH_FACTOR * int(task.sources.lengths.max())
        max_length = max(self.max_length, min(needed, task.join * self.max_length, LONGEST_OUTPUT))
        task.notes["max_length"] = max_length
        return self.model_copy(update={"max_length": max_length})

    def run_settled(self, task: DecodeTask) -> Iterator[Decoded]:
        """Decode any part of the test set that it was settled on."""
        room = task.model.codec.room(task.sources)
        limits = np.full(len(task.sources), self.max_length)
        if room is not None:
            limits = room.clip(1, self.max_length)
        for number, limit in enumerate(np.unique(limits)[::-1].tolist()):
            rows = np.flatnonzero(limits == limit)
            group = task.take(rows)
            if self.block_size is None:
                # It may seed by a source's index, and those start afresh in each group.
                group = replace(group, seed=task.seed + number * 2**31)
            for index, outputs in self.model_copy(update={"max_length": limit})._run_checked(group):
                yield int(rows[index]), outputs

    def _run_checked(self, task: DecodeTask) -> Iterator[Decoded]:
        for index, outputs in self.run(task):
            if self.plugin:
                if not 0 <= index < len(task.sources):
                    raise self.fault(f"gave outputs for the sentence {index}, which does not exist")
                self.check(outputs, task.model.predictor)
            yield index, outputs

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
    def block_size(self) -> int | None:
        """The most sentences between two saves. None decodes all in one call, and never resumes.

        It may be a number only if a sentence's outputs do not depend on which others come with it.
        """
        return None

    @property
    def outputs_per_sentence(self) -> int:
        """The most that it stores, for the plan's estimate of the disk."""
        return 1

    def with_cap_of_at_least(self, cap: int) -> Self:
        """The same decoder, with max_length raised to `cap` if it is lower."""
        return self.model_copy(update={"max_length": max(self.max_length, cap)})

    def completed_by(self, recipe: CommonRecipe) -> Self:
        """Take the search settings that were left out from the recipe."""
        left_out = set(self.from_recipe) - self.model_fields_set
        return self.model_copy(update={key: getattr(recipe, key) for key in left_out})


# As many as one batch takes on a GPU.
_BLOCK_SOURCE_TOKENS = 16_000


def blocks_of(decoder: Decoder, sources: Sequences) -> list[np.ndarray]:
    """The sentences of each block, from the shortest sources to the longest."""
    if (most := decoder.block_size) is None:
        return [np.arange(len(sources))]
    # A search runs once for equal sources, so they stay together and count as one.
    equal: dict[object, list[int]] = {}
    for index, source in enumerate(sources):
        equal.setdefault(index if decoder.uses_seed else tuple(source), []).append(index)
    groups = list(equal.values())
    lengths = sources.lengths[[group[0] for group in groups]]
    return [
        np.sort(list(chain.from_iterable(groups[each] for each in block)))
        for similar in sorted_batches(lengths + 1, _BLOCK_SOURCE_TOKENS)
        for block in np.array_split(similar, -(-len(similar) // most))
    ]
