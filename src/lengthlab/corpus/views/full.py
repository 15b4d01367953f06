"""The view that changes nothing, and any view as a model's folder records it."""

from typing import Any, Literal

from lengthlab.corpus.views.interface import ArrayView, View
from lengthlab.corpus.views.registry import view as view_role
from lengthlab.errors import LengthlabError
from lengthlab.plugins.files import Plugins


@view_role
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
        return view_role.parse(settings)
    if plugin["source"] is None:
        return Full()  # It changed only the training pairs.
    if not trust_code:
        raise LengthlabError(
            f"this model reads its sources through the plug-in view {settings['kind']}, whose "
            "code is stored with it; to run that code, pass --trust-code, or trust_code=True"
        )
    sliced = [] if plugin.get("whole") else [f"view {settings['kind']}"]
    return view_role.parse(settings, Plugins({plugin["path"]: plugin["source"]}, sliced=sliced))
