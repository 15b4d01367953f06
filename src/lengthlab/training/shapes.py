"""The few shapes that batches are rounded up to on a GPU, where each shape has its own graph."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lengthlab.corpus.encoded import Encoded

_MOST_SHAPES = 32
# The shapes are fitted to at least so many batches, so that those of later epochs fit them too.
_FITTED_BATCHES = 6_000
# A batch that would grow by more keeps its own shape, as it might no longer fit in memory.
_MOST_GROWTH = 2


class Shape(NamedTuple):
    """A batch's rectangles. Both lengths count the end token."""

    rows: int
    source_length: int
    target_length: int

    @classmethod
    def of(cls, pairs: Encoded, rows: np.ndarray | None = None) -> "Shape":
        """The shape of these rows of the pairs, or of them all."""
        chosen = slice(None) if rows is None else rows
        source, target = pairs.source.lengths[chosen], pairs.target.lengths[chosen]
        return cls(len(source), int(source.max()) + 1, int(target.max()) + 1)

    @property
    def positions(self) -> int:
        """Its tokens and its padding, on both sides."""
        return self.rows * (self.source_length + self.target_length)

    def rounded_up(self, shapes: Iterable["Shape"]) -> "Shape":
        """The smallest of the shapes that holds it, or itself if none is near."""
        fitting = (
            shape
            for shape in shapes
            if all(size <= room for size, room in zip(self, shape, strict=True))
            and shape.positions <= _MOST_GROWTH * self.positions
        )
        return min(fitting, key=lambda shape: shape.positions, default=self)


def few_shapes(pairs: Encoded, epochs: Iterable[Sequence[np.ndarray]]) -> list[Shape]:
    """Shapes that hold the first epochs' batches with little padding. A batch lists rows.

    All batches start as one group, which is padded to its largest sizes. The group that gains most
    from a cut is then cut in two, again and again.
    """
    seen: list[Shape] = []
    for batches in epochs:
        seen += [Shape.of(pairs, rows) for rows in batches]
        if len(seen) >= _FITTED_BATCHES:
            break
    groups = [_Group(np.array(seen))]
    while len(groups) < _MOST_SHAPES:
        best = max(groups, key=lambda group: group.saving)
        if not best.saving:
            break
        groups.remove(best)
        groups += map(_Group, best.halves)
    return [Shape(*group.shapes.max(0).tolist()) for group in groups]


class _Group:
    """Batches that share a shape, and the cut of them that saves the most positions."""

    def __init__(self, shapes: np.ndarray) -> None:
        self.shapes = shapes  # [batches, 3]
        self.saving = 0
        self.halves: Sequence[np.ndarray] = ()
        for sizes in shapes.T:
            ordered = shapes[sizes.argsort(kind="stable")]
            # Entry i is the cost of the first i batches as a group, plus that of the others.
            costs = _running_costs(ordered) + _running_costs(ordered[::-1])[::-1]
            cut = int(costs.argmin())
            if costs[0] - costs[cut] > self.saving:
                self.saving, self.halves = costs[0] - costs[cut], np.split(ordered, [cut])


def _running_costs(shapes: np.ndarray) -> np.ndarray:
    """The positions that the first 0, 1, 2, ... batches take, if they share a shape."""
    rows, source_lengths, target_lengths = np.maximum.accumulate(shapes).T
    costs = np.arange(1, len(shapes) + 1) * rows * (source_lengths + target_lengths)
    return np.append(0, costs)
