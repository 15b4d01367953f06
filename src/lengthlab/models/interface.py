"""All that search, scoring and the user see of a model: a codec and a predictor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from lengthlab.corpus.batches import sorted_batches
from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError
from lengthlab.lazy import pd, torch

if TYPE_CHECKING:
    from torch import Tensor

# On a CPU, a predictor is asked for rows in multiples of this, so that it meets few shapes.
ROW_MULTIPLE = 64
# A CPU's block has enough rows to repay reading the weights. A small vocabulary's has more, as
# many as stay in the cache, and a large one's fewer, so that the allocator can reuse its memory.
_CPU_BLOCK_ROWS, _CACHED_LOG_PROBS, _REUSED_LOG_PROBS = 256, 2**19, 2**23
# An encoder reads so many tokens at once. On a CPU, small batches pad less and stay in the cache.
_ENCODER_TOKENS = {"cpu": 512, "cuda": 16_000}
# The most log-probabilities to hold at once. It limits the rows only of a large vocabulary.
_MOST_LOG_PROBS = {"cpu": 2**27, "cuda": 2**29}
_FORCED_BATCH_TOKENS = 4_000


class Codec(Protocol):
    """A model's mapping between text and ids. No output or target holds the end token."""

    @property
    def unknown_token(self) -> int | None:
        """The id of text that it has no pieces for, if there can be any."""
        return None

    def encode_sources(self, texts: Sequence[str]) -> Sequences:
        """The sources as the model reads them, through its view."""

    def as_read(self, source: str) -> str:
        """What `encode_sources` gives, turned back into text for a reader."""

    def encode_targets(self, texts: Sequence[str]) -> Sequences:
        """The ids that the model would write for these texts."""

    def text(self, ids: Sequence[int]) -> str:
        """An output as detokenised text."""

    def reasoning(self, ids: Sequence[int]) -> str:
        """What an output marks as reasoning, which `text` and `words` leave out."""
        return ""

    def words(self, ids: Sequence[int]) -> list[str]:
        """An output as the words that length and repetition count."""

    def words_in(self, text: str) -> list[str]:
        """A reference as the words that length and repetition count."""

    def rewritten(self, text: str) -> str:
        """The text of an output that has exactly the tokens of this reference."""

    def word_ids(self, outputs: Sequences) -> Sequences:
        """The `words` of many outputs at once, with equal words given equal numbers."""

    def token(self, index: int) -> str:
        """One id as the model's vocabulary spells it."""

    def joined(self, outputs: Sequence[Sequence[int]]) -> list[int]:
        """One output that reads as these do, one after another."""
        return [token for output in outputs for token in output]

    def room(self, sources: Sequences) -> np.ndarray | None:
        """For each source, the longest output that the model has positions for; None if any."""
        return None

    def reading_notes(self, texts: Sequence[str], references: Sequence[str] = ()) -> dict[str, Any]:
        """What a decode should record about how these sources and references suit the model."""
        return {}


class Prefixes(Protocol):
    """Output prefixes of one length, a row each. At first there is an empty one for each source.

    They may also offer `logits(rows)`, the log-probabilities plus any constant for each row.
    """

    def log_probs(self, rows: slice) -> Tensor:
        """[rows, vocabulary] for the next token, in float32. The caller may overwrite it."""

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """Replace the rows: the new row i is the old row parents[i] followed by tokens[i]."""


class Predictor(Protocol):
    """The next-token interface, which is all that a search needs.

    One whose rows each hold a large state may also give `row_limit`, how many fit in memory.
    """

    device: torch.device
    vocabulary_size: int  # how many ids it may write
    end_token: int
    capacity: int  # how many prefixes, over all lengths, it can hold at once

    def start(self, sources: Sequences) -> Prefixes:
        """Read the sources."""


class Order(NamedTuple):
    """What a generator is asked to write."""

    sources: Sequences
    seeds: list[int]  # one for each source
    settings: Mapping[str, Any]  # in place of the model's own, by the names of GenerationConfig
    draws: int  # how many outputs for each source
    max_length: int
    notes: dict[str, Any]  # What is put here goes into decode.json.
    answers_folder: Path | None = None


# An output's tokens, and whether the cap cut it off.
Written = tuple[tuple[int, ...], bool]


class Generator(Protocol):
    """A model as people run it, such as through Transformers' `generate` or a server."""

    def generate(self, order: Order) -> Iterator[tuple[int, list[Written]]]:
        """Yield each source's index and its outputs once, in any order."""

    def shipped(self) -> dict[str, Any]:
        """The model's own settings, as far as they can be known."""

    def shipped_caps(self, sources: Sequences) -> np.ndarray | None:
        """For each source, the most tokens that those settings allow, if they set a cap."""

    def export(
        self, settings: Mapping[str, Any], cap: int | None, room: int | None, folder: Path
    ) -> dict[str, Any]:
        """Write any file that deploys these settings, and return them as a call's arguments.

        `room` is the least that the tested inputs left of the model's positions.
        """


@dataclass(frozen=True)
class Model:
    """Anything that can be decoded and scored."""

    codec: Codec
    predictor: Predictor
    generator: Generator | None = None

    @property
    def end_token(self) -> int:
        """The id that ends an output."""
        return self.predictor.end_token

    def text(self, ids: Sequence[int]) -> str:
        """An output as detokenised text."""
        return self.codec.text(ids)

    def score(self, sources: str | Sequence[str], targets: str | Sequence[str]) -> pd.DataFrame:
        """A row for each token of each target, and a last one for its end token.

        `log_prob` is the token's log-probability after the source and the tokens before it.
        `end_log_prob` is that of ending there instead.
        """
        sources = [sources] if isinstance(sources, str) else list(sources)
        targets = [targets] if isinstance(targets, str) else list(targets)
        if len(sources) != len(targets):
            raise LengthlabError(f"{len(sources)} sources for {len(targets)} targets")
        target_ids = self.codec.encode_targets(targets)
        scores = teacher_forced(self.predictor, self.codec.encode_sources(sources), target_ids)
        rows = [
            (sentence, position, self.codec.token(token), *log_probs[position])
            for sentence, (ids, log_probs) in enumerate(zip(target_ids, scores, strict=True))
            for position, token in enumerate([*ids, self.end_token])
        ]
        columns = ["sentence", "position", "token", "log_prob", "end_log_prob"]
        return pd.DataFrame(rows, columns=columns)


def most_rows(predictor: Predictor) -> int:
    """How many rows, with their log-probabilities, fit in memory together."""
    rows = _MOST_LOG_PROBS[predictor.device.type] // predictor.vocabulary_size
    return max(1, min(rows, getattr(predictor, "row_limit", rows)))


def encoder_batches(sources: Sequences, device: torch.device) -> list[np.ndarray]:
    """The indices of a search's sources, in batches of similar length."""
    return sorted_batches(sources.lengths + 1, _ENCODER_TOKENS[device.type])


def block_rows(predictor: Predictor) -> int:
    """How many rows' log-probabilities are worth computing at once."""
    if predictor.device.type != "cpu":
        return min(8192, max(1, most_rows(predictor) // 2))
    rows_wanted = max(_CPU_BLOCK_ROWS, _CACHED_LOG_PROBS // predictor.vocabulary_size)
    rows_wanted = min(rows_wanted, _REUSED_LOG_PROBS // predictor.vocabulary_size)
    return ROW_MULTIPLE * max(1, rows_wanted // ROW_MULTIPLE)


def row_blocks(predictor: Predictor, rows: int) -> Iterator[slice]:
    """The rows, cut into blocks of `block_rows`."""
    size = block_rows(predictor)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def along_targets(
    predictor: Predictor, sources: Sequences, targets: Sequences
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Follow given targets: yield a step for each position, up to the longest one's end token.

    A step holds the sentences that reach it, [rows]; their tokens there, [rows]; and the model's
    log-probabilities there, [rows, vocabulary]. All are on the CPU.
    """
    prefixes = predictor.start(sources)
    padded = torch.from_numpy(targets.padded(predictor.end_token))
    lengths, sentences = torch.tensor(targets.lengths), torch.arange(len(targets))
    for position in range(padded.size(1)):
        tokens = padded[sentences, position]
        yield sentences, tokens, prefixes.log_probs(slice(0, len(sentences))).cpu()
        going_on = (lengths[sentences] > position).nonzero()[:, 0]
        sentences = sentences[going_on]
        if len(sentences):
            prefixes.extend(going_on.to(predictor.device), tokens[going_on].to(predictor.device))


def teacher_forced(
    predictor: Predictor, sources: Sequences, targets: Sequences
) -> list[np.ndarray]:
    """For each target, [tokens + 1, 2]: each token's log-probability, and that of ending there."""
    by_sentence: dict[int, np.ndarray] = {}
    # Each pair counts as at least so many tokens, which bounds the rows of a batch.
    least_size = ceil(2 * _FORCED_BATCH_TOKENS / most_rows(predictor))
    sizes = np.maximum(np.maximum(sources.lengths, targets.lengths) + 1, least_size)
    with torch.inference_mode():
        for batch in sorted_batches(sizes, _FORCED_BATCH_TOKENS):
            lengths = targets.lengths[batch]
            scores = torch.zeros(len(batch), int(lengths.max()) + 1, 2)
            steps = along_targets(predictor, sources.take(batch), targets.take(batch))
            for position, (sentences, tokens, log_probs) in enumerate(steps):
                scores[sentences, position, 0] = log_probs.gather(1, tokens[:, None])[:, 0]
                scores[sentences, position, 1] = log_probs[:, predictor.end_token]
            for index, row, length in zip(batch.tolist(), scores.double(), lengths, strict=True):
                by_sentence[index] = row[: length + 1].numpy()
    return [by_sentence[index] for index in range(len(targets))]
