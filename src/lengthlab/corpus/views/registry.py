"""The decorator `view`, a view written as a function, and a view as a model's folder records it."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal
from zlib import crc32

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair
from lengthlab.corpus.views.interface import ArrayView, View, Words
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.plugins.components import FromFunction, Role, class_for, shown
from lengthlab.plugins.files import Plugins
from lengthlab.plugins.seeding import restoring_global_generators, seed_global_generators


class _WordFunction(View, FromFunction):
    offered = ("source", "target")

    def _called_on(self, source: Words, target: Words) -> Any:
        # Seeded by the text, so that the same pair always gets the same change.
        seed_global_generators(crc32(" ".join([*source, *target]).encode()))
        return self.call(source=source, target=target)


class _SourceFunction(_WordFunction):
    def held_out(self, pairs: Iterable[TextPair], vocabulary: Vocabulary) -> Encoded:
        with restoring_global_generators():
            return super().held_out(pairs, vocabulary)

    def change_source(self, source: Words) -> Words:
        changed = self._called_on(source, [])
        if not _is_words(changed):
            raise self.fault(f"returned {shown(changed)}, not a list of words")
        return list(changed)


class _PairFunction(_WordFunction):
    def change_pair(self, source: Words, target: Words) -> tuple[Words, Words] | None:
        pair = self._called_on(source, target)
        if pair is None:
            return None
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and all(map(_is_words, pair))):
            raise self.fault(f"returned {shown(pair)}, not two lists of words or None")
        return list(pair[0]), list(pair[1])


def _is_words(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)


def view_from(function: Callable[..., Any]) -> type[View]:
    """A function's view. If it reads the target it changes only training, lest references leak."""
    if "target" in inspect.signature(function).parameters:
        return class_for(function, _PairFunction)
    return class_for(function, _SourceFunction)


view = Role("view", View, view_from, "lengthlab.corpus.views")


@view
class Full(ArrayView):
    """The corpus as it is."""

    kind: Literal["full"] = "full"

    @property
    def is_whole_corpus(self) -> bool:
        return not self.plugin


def canonical(view: View) -> View:
    """`Full` in place of a view that equals it, such as prefix-100, so that both share a model."""
    return Full() if view.is_whole_corpus else view


def describe_view(view: View) -> dict[str, Any]:
    """A view's settings, and a plug-in's code, so that its model works wherever it is moved."""
    description = view.model_dump(mode="json")
    if view.plugin:
        code = view.plugin.code.source if view.changes_held_out else None
        runs_whole = not view.plugin.is_sliced
        description["plugin"] = {"path": view.plugin.path, "source": code, "whole": runs_whole}
    return description


def restore_view(description: dict[str, Any], trust_code: bool) -> View:
    """The view to read sources through. Stored code runs only if it is trusted."""
    settings = dict(description)
    if not (plugin := settings.pop("plugin", None)):
        return view.parse(settings)
    if plugin["source"] is None:
        return Full()  # It changed only the training pairs.
    if not trust_code:
        raise LengthlabError(
            f"this model reads its sources through the plug-in view {settings['kind']}, whose "
            "code is stored with it; to run that code, pass --trust-code, or trust_code=True"
        )
    sliced = [] if plugin.get("whole") else [f"view {settings['kind']}"]
    return view.parse(settings, Plugins({plugin["path"]: plugin["source"]}, sliced=sliced))
