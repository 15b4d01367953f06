"""What every measure, decoder, view and loss has in common."""

import re
from hashlib import sha256
from inspect import get_annotations
from typing import Any, ClassVar

from pydantic import SerializerFunctionWrapHandler, model_serializer

from lengthlab.config.base import Settings
from lengthlab.errors import LengthlabError
from lengthlab.plugins.files import Plugin

_LONGEST_SUFFIX = 50


class Component(Settings):
    """Its fields are its settings in the config, and its methods are what it does."""

    kind: str
    plugin: ClassVar[Plugin | None] = None  # None if it is built in

    # A subclass must define one of these methods. A misspelt one then fails before any training.
    one_needed: ClassVar[tuple[str, ...]]

    @model_serializer(mode="wrap")
    def _sets_in_order(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A set's own order differs between processes, and so would the fingerprint."""
        return {
            key: sorted(value, key=str)
            if isinstance(getattr(self, key), set | frozenset)
            else value
            for key, value in dump(self).items()
        }

    @property
    def label(self) -> str:
        """Its name in tables and folders: `noisy`, or `noisy-rate-0.2` off its defaults."""
        return _safe(self.kind) + self.suffix

    @property
    def suffix(self) -> str:
        """The part of its label that gives its settings."""
        return _safe("".join(f"-{key}-{value}" for key, value in self.departures().items()))

    def identity(self) -> dict[str, Any]:
        """All that it adds to a fingerprint."""
        if not self.plugin:
            return self.resolved()
        # The defaults that a plug-in declares are part of its code.
        declared = {
            key
            for ancestor in type(self).__mro__
            if not ancestor.__module__.startswith("lengthlab.")
            for key in get_annotations(ancestor)
        }
        inherited = {key: value for key, value in self.resolved().items() if key not in declared}
        own = {key: value for key, value in self.departures().items() if key in declared}
        return {"kind": self.kind, **inherited, **own, "plugin": self.plugin.digest}

    def fault(self, cause: str) -> LengthlabError:
        """An error that names it, and a plug-in's file and line."""
        return self.plugin.fault(cause) if self.plugin else LengthlabError(f"{self.kind} {cause}")


def _safe(text: str) -> str:
    """The text, fit for a folder's name. Where that loses anything, a hash keeps it distinct."""
    safe = re.sub(r"[^\w.]+", "-", text, flags=re.ASCII)[:_LONGEST_SUFFIX]
    return text if safe == text else f"{safe.rstrip('-')}-{sha256(text.encode()).hexdigest()[:6]}"
