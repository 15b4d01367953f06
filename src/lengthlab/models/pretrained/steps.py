"""The interface of the ways to run a Transformers model one token at a time."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.devices import cache_share
from lengthlab.models.pretrained.framing import Framing

_CPU_CACHE_BYTES = 2**30


class Steps(ABC):
    """A search's rows as the network sees them. At first there is one for each source.

    Each row follows its *lead*: the prompt, or the decoder's forced tokens.
    """

    def __init__(self, network: Any, framing: Framing, sources: Sequences) -> None:
        self.network, self.framing, self.sources = network, framing, sources
        self.cache_bytes = cache_bytes(network)

    @abstractmethod
    def logits(self, rows: slice) -> Tensor:
        """[rows, vocabulary] for the next token. The caller may overwrite it."""

    @abstractmethod
    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """Replace the rows: the new row i is the old row parents[i] followed by tokens[i]."""

    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """The bytes that a row holds at any length, and for each token. It may extend the rows."""


def cache_bytes(network: Any) -> int:
    """The memory that a search's cache may take."""
    return cache_share(network.device) if network.device.type == "cuda" else _CPU_CACHE_BYTES
