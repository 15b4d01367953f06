"""What the searches share: the frontier of unfinished hypotheses, and batches that fit in memory.

A search keeps its hypotheses on the host. Only the model's step runs on the device.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.outputs import Decoded, Hypothesis
from lengthlab.lazy import torch
from lengthlab.models.devices import Splitter, sent_to
from lengthlab.models.interface import Predictor, most_rows

if TYPE_CHECKING:
    from torch import Tensor

_MOST_ROWS = {"cpu": 2_000, "cuda": 8_000}
_SOURCE_TOKENS = {"cpu": 4_000, "cuda": 16_000}
# A batch ends in steps with few rows, which cost a small model nearly as much as full ones. So its
# batches grow, for as long as the sources take no more than this share of its cache.
_SOURCE_SHARE, _MOST_SOURCE_TOKENS = 1 / 16, 16_000
# A truncated source says little of its output's length, so at least this much is expected.
_LEAST_EXPECTED_LENGTH = 40
_LOG2_E = math.log2(math.e)


class Extensions(NamedTuple):
    """Rows of a frontier, each followed by one more token. The three tensors have one shape."""

    parents: Tensor  # the rows that they extend
    tokens: Tensor
    log_probs: Tensor  # of the whole hypothesis

    @classmethod
    def joined(cls, parts: Sequence[Extensions]) -> Extensions:
        """Flat extensions, one part after another."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, indices: Tensor | tuple[Tensor, ...]) -> Extensions:
        """The extensions at these indices."""
        return Extensions(self.parents[indices], self.tokens[indices], self.log_probs[indices])

    def where(self, mask: Tensor) -> Extensions:
        """The extensions where the mask is true, as flat tensors."""
        return self.take(mask.nonzero(as_tuple=True))


class Frontier:
    """A row for each unfinished hypothesis. All have one length, and are ordered by sentence."""

    def __init__(self, predictor: Predictor, sources: Sequences) -> None:
        self.predictor, self.end_token = predictor, predictor.end_token
        self.prefixes = predictor.start(sources)
        self.sentences = torch.arange(len(sources))  # [rows]
        self.tokens = self.sentences.new_empty(len(sources), 0)  # [rows, length]
        self.log_probs = torch.zeros(len(sources), dtype=torch.float64)  # [rows]

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def length(self) -> int:
        """How many tokens each hypothesis has so far."""
        return self.tokens.size(1)

    def extend(self, extensions: Extensions) -> None:
        """Replace the rows by these extensions of them."""
        parents, tokens, self.log_probs = extensions
        if len(parents):  # First, so that a GPU works while the host does.
            device = self.predictor.device
            self.prefixes.extend(sent_to(device, parents), sent_to(device, tokens))
        self.sentences = self.sentences.index_select(0, parents)
        self.tokens = torch.cat([self.tokens.index_select(0, parents), tokens[:, None]], 1)

    def finish(self, extensions: Extensions) -> list[Hypothesis]:
        """These extensions as outputs. One with no end token has reached the length limit."""
        parents, tokens, log_probs = extensions
        rows = zip(self.tokens[parents].tolist(), tokens.tolist(), log_probs.tolist(), strict=True)
        return [
            Hypothesis(tuple(prefix), log_prob)
            if last == self.end_token
            else Hypothesis((*prefix, last), log_prob, capped=True)
            for prefix, last, log_prob in rows
        ]


def relative_probabilities(logits: Tensor, maxima: Tensor, out: Tensor | None = None) -> Tensor:
    """exp(logits - maxima), for [rows, vocabulary] and each row's maximum, [rows, 1].

    A softmax is this over its sum. A CPU finds powers of 2 twice as fast as powers of e.
    """
    return torch.add(maxima * -_LOG2_E, logits, alpha=_LOG2_E, out=out).exp2_()


def ranks_within(sorted_groups: Tensor) -> Tensor:
    """Each item's place among the items of its group: [4, 4, 4, 7, 7] gives [0, 1, 2, 0, 1]."""
    places = torch.arange(len(sorted_groups))
    return places - torch.searchsorted(sorted_groups, sorted_groups)


def best_first(
    extensions: Extensions, frontier: Frontier, bounds: Tensor | None = None
) -> tuple[Extensions, Tensor]:
    """The extensions above their sentences' bounds, and those sentences: by sentence, best first.

    With no bounds, only the impossible ones are left out.
    """
    sentences = frontier.sentences[extensions.parents]
    is_above = extensions.log_probs > (-math.inf if bounds is None else bounds[sentences])
    order = is_above.nonzero()[:, 0]
    order = order[extensions.log_probs[order].argsort(descending=True)]
    order = order[sentences[order].argsort(stable=True)]
    return extensions.take(order), sentences[order]


def distinct_sources(sources: Sequences) -> tuple[Sequences, list[list[int]]]:
    """Each source once, and the sentences that have it: [a, b, a] gives [a, b] and [[0, 2], [1]].

    Truncated sources are often equal, and the model need read them only once.
    """
    sentences_of: dict[tuple[int, ...], list[int]] = {}
    for index, source in enumerate(sources):
        sentences_of.setdefault(tuple(source), []).append(index)
    return Sequences.of(list(sentences_of)), list(sentences_of.values())


def length_batches(sources: Sequences, most_tokens: int, most_sources: int) -> Iterator[np.ndarray]:
    """The indices of sources of similar length, from the shortest to the longest."""
    for similar in sorted_batches(sources.lengths + 1, most_tokens):
        yield from np.array_split(similar, math.ceil(len(similar) / most_sources))


def row_budget(predictor: Predictor, sources: Sequences, max_length: int) -> int:
    """How many hypotheses may be under way at once."""
    length = max_length
    # A GPU that runs out of memory only says so, and the batch is cut. A CPU's job is killed.
    if predictor.device.type == "cuda" and len(sources):
        length = min(max_length, max(_LEAST_EXPECTED_LENGTH, 2 * int(sources.lengths.mean())))
    most = min(_MOST_ROWS[predictor.device.type], most_rows(predictor))
    return max(1, min(most, predictor.capacity // length))


def search_distinct(
    predictor: Predictor,
    sources: Sequences,
    batch_size: int,
    search_batch: Callable[[Predictor, Sequences], list[list[Hypothesis]]],
) -> Iterator[Decoded]:
    """Run a search that draws no random number, once for each distinct source."""
    distinct, sentences_of = distinct_sources(sources)

    def search(batch: np.ndarray, parts: int) -> list[list[Hypothesis]]:
        return search_batch(predictor, distinct.take(batch))

    for source, outputs in in_batches(predictor, distinct, batch_size, search):
        for index in sentences_of[source]:
            yield index, outputs


def in_batches(
    predictor: Predictor,
    sources: Sequences,
    batch_size: int,
    search: Callable[[np.ndarray, int], Sequence[Sequence[Hypothesis]]],
    parts_per_sentence: int = 1,
) -> Iterator[Decoded]:
    """Call `search` on the indices of up to `batch_size` sources of similar length.

    When memory runs out, the batch is cut into parts, and `search` is told into how many. A sampler
    can cut even one sentence, into `parts_per_sentence`.
    """

    @torch.inference_mode()
    def in_parts(batch: np.ndarray, parts: int) -> list[Sequence[Hypothesis]]:
        smaller = np.array_split(batch, min(parts, len(batch)))
        return [outputs for part in smaller for outputs in search(part, parts)]

    splitter = Splitter()
    affordable = min(_MOST_SOURCE_TOKENS, int(predictor.capacity * _SOURCE_SHARE))
    source_tokens = max(_SOURCE_TOKENS[predictor.device.type], affordable)
    for batch in length_batches(sources, source_tokens, max(1, batch_size)):
        outputs = splitter.run(partial(in_parts, batch), len(batch) * parts_per_sentence)
        yield from zip(batch.tolist(), outputs, strict=True)
