"""The statistics of a study's systems, of which only the last few used stay in memory."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from lengthlab.measures.statistics import Statistics
from lengthlab.results.scores import Key

# On the paper's test sets one system's take 4 MB, and its grid has 1,056.
_KEPT = 48


class StatisticsStore(Mapping[Key, Statistics]):
    """Each system's are made when they are asked for. Callers must not change them."""

    def __init__(self, makers: Mapping[Key, Callable[[], Statistics]]) -> None:
        self._keys = makers.keys()
        self._made = lru_cache(_KEPT)(lambda key: makers[key]())

    def __getitem__(self, key: Key) -> Statistics:
        return self._made(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
