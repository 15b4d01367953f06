"""The best output of each length, from one beam that is never let end.

At each step it notes its best prefix plus the end token. A plain beam drops an ending that is
improbable at its step, though the whole output may be the most probable of all. This one does not,
so the best of its notes is a cheap estimate of the mode.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from lengthlab.config.recipes import BeamSize
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.search import (
    Extensions,
    Frontier,
    best_first,
    ranks_within,
    row_budget,
    search_distinct,
)
from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch
from lengthlab.models.devices import on_host
from lengthlab.models.interface import Predictor, row_blocks

if TYPE_CHECKING:
    from torch import Tensor

_BLOCK_HYPOTHESES = 2_000
# (a, b) asks for a times the source's length with its end token, rounded, plus b.
LeastLength = tuple[
    Annotated[float, Field(ge=0, le=1_000)], Annotated[int, Field(ge=-10_000, le=10_000)]
]


@decoder
class ByLength(Decoder):
    """For each length, the best output that a beam of `size` finds.

    The best of all comes first. The others follow by length, with no draws, and are not measured.
    """

    kind: Literal["by-length"] = "by-length"
    size: BeamSize = 4
    """The beam's size."""
    overrun: float = Field(2.0, ge=1, le=10_000)
    """It goes on to this multiple of the length at which it would rather have ended."""
    least_length: LeastLength = (0.0, 0)
    """`[a, b]` allows no output under a times the source's length with its end, plus b."""

    uses_seed = False

    @property
    def block_size(self) -> int | None:
        return None if self.plugin else max(1, _BLOCK_HYPOTHESES // self.size)

    @property
    def outputs_per_sentence(self) -> int:
        return self.max_length

    def search(self, predictor: Predictor, sources: Sequences, seed: int = 0) -> Iterator[Decoded]:
        batch_size = row_budget(predictor, sources, self.max_length) // self.size
        return search_distinct(predictor, sources, batch_size, self.search_batch)

    def search_batch(self, predictor: Predictor, sources: Sequences) -> list[list[Hypothesis]]:
        """The outputs for each source of one batch."""
        frontier = Frontier(predictor, sources)
        notes: list[list[Hypothesis]] = [[] for _ in range(len(sources))]
        # Each of these three is [sentences].
        least_lengths = self._least_lengths(sources)
        best_noted = torch.full_like(frontier.log_probs, -math.inf)
        far_enough = torch.full_like(frontier.log_probs, math.inf)
        while len(frontier) and frontier.length < self.max_length:
            endings, extensions = _next_step(frontier, self.size)

            # 1. Note each sentence's best ending.
            endings, ended = best_first(endings, frontier)
            is_noted = (ranks_within(ended) == 0) & (least_lengths[ended] <= frontier.length)
            endings, ended = endings.where(is_noted), ended[is_noted]
            for sentence, output in zip(ended.tolist(), frontier.finish(endings), strict=True):
                notes[sentence].append(output)
            best_noted[ended] = best_noted[ended].maximum(endings.log_probs)

            # 2. Where that beats every way to go on, the output has its natural length.
            extensions, sentences = best_first(extensions, frontier)
            best_going_on = torch.full_like(best_noted, -math.inf)
            best_going_on.scatter_reduce_(0, sentences, extensions.log_probs, "amax")
            natural = ended[endings.log_probs > best_going_on[ended]]
            last_length = self.overrun * (frontier.length + 1)
            far_enough[natural] = far_enough[natural].clamp(max=last_length)

            # 3. Go on with the best k, until that is far behind and no prefix can beat the notes.
            goes_on = (frontier.length < far_enough) | (best_going_on > best_noted)
            is_kept = (ranks_within(sentences) < self.size) & goes_on[sentences]
            frontier.extend(extensions.where(is_kept))
        return [_mode_first(outputs) for outputs in notes]

    def _least_lengths(self, sources: Sequences) -> Tensor:
        factor, offset = self.least_length
        lengths = np.round(factor * (sources.lengths + 1)) + offset
        return torch.from_numpy(lengths.clip(max=self.max_length - 1))


def _next_step(frontier: Frontier, count: int) -> tuple[Extensions, Extensions]:
    """Each row with the end token; and each row with its `count` best other tokens."""
    end, blocks = frontier.end_token, []
    for rows in row_blocks(frontier.predictor, len(frontier)):
        log_probs = frontier.prefixes.log_probs(rows)  # [rows, vocabulary]
        of_ending = log_probs[:, end].clone()
        log_probs[:, end] = -math.inf
        blocks.append((of_ending, *log_probs.topk(min(count, log_probs.size(1)))))
    # [rows], [rows, count] and [rows, count]
    of_ending, of_tokens, tokens = on_host(*map(torch.cat, zip(*blocks, strict=True)))
    parents, so_far = torch.arange(len(frontier)), frontier.log_probs
    return (
        Extensions(parents, torch.full_like(parents, end), so_far + of_ending),
        Extensions(
            parents.repeat_interleave(tokens.size(1)),
            tokens.flatten(),
            (so_far[:, None] + of_tokens).flatten(),
        ),
    )


def _mode_first(outputs: list[Hypothesis]) -> list[Hypothesis]:
    if not outputs:
        raise LengthlabError("by-length found no output that can end within max_length")
    mode = max(outputs, key=lambda output: output.log_prob)
    return [mode, *(output._replace(draws=0) for output in outputs if output is not mode)]
