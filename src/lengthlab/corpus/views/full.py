"""The view that changes nothing."""

from typing import Literal

from lengthlab.corpus.views.interface import ArrayView, View
from lengthlab.corpus.views.registry import view


@view
class Full(ArrayView):
    """The corpus as it is."""

    kind: Literal["full"] = "full"

    @property
    def is_whole_corpus(self) -> bool:
        return not self.plugin


def canonical(chosen: View) -> View:
    """`Full` for another name of it, such as prefix-100, so that studies share that model."""
    return Full() if chosen.is_whole_corpus else chosen
