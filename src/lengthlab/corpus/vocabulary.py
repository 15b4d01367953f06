"""The pieces of a corpus and their ids."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from lengthlab.storage import read_json, write_json

# Ends a piece that the next one continues. No word holds a space, so no text can imitate it.
CONTINUES = " @@"
SIDES = ("source", "target")


@dataclass(frozen=True)
class Vocabulary:
    """A corpus's pieces, in the order of their ids.

    That is EOS, UNK, the target's pieces, any padding, then the pieces that only sources have.
    So the ids that a model may write come first.
    """

    end_token: ClassVar[int] = 0
    unknown_token: ClassVar[int] = 1

    pieces: list[str]
    counts: dict[str, list[int]]  # for each side, each piece's count in the training text
    merges: dict[str, list[str]]  # for each side
    uses_bpe: bool
    restrict_pieces: bool

    @staticmethod
    def ordered(counts: Mapping[str, Mapping[str, int]], pad_outputs: int = 1) -> list[str]:
        """The pieces after EOS and UNK. Unused ones pad the outputs to a multiple of a number."""
        source, target = counts["source"], counts["target"]
        pieces = sorted(
            {*source, *target},
            key=lambda piece: (-target.get(piece, 0), -source.get(piece, 0), piece),
        )
        names = (f"<unused{number}>" for number in itertools.count(1))
        unused = (name for name in names if name not in source and name not in target)
        padding = itertools.islice(unused, -(2 + len(target)) % pad_outputs)
        return [*pieces[: len(target)], *padding, *pieces[len(target) :]]

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def target_size(self) -> int:
        """How many ids a model may write."""
        counts = zip(self.counts["source"], self.counts["target"], strict=True)
        return len(self) - sum(source > 0 and not target for source, target in counts)

    def ids(self, side: str) -> dict[str, int]:
        """The id of each piece that this side showed in training. Any other becomes UNK."""
        seen = zip(self.pieces, self.counts[side], strict=True)
        return {piece: index for index, (piece, count) in enumerate(seen) if count}

    def words(self, ids: Iterable[int]) -> list[str]:
        return "".join([self._spellings[index] for index in ids]).split()

    @cached_property
    def _spellings(self) -> list[str]:
        return [
            piece.removesuffix(CONTINUES) if piece.endswith(CONTINUES) else piece + " "
            for piece in self.pieces
        ]

    def save(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        return cls(**read_json(path))
