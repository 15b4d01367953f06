"""What every measure, decoder, view and loss has in common."""

import re
from typing import Any, ClassVar

from lengthlab.config.base import Settings
from lengthlab.errors import LengthlabError
from lengthlab.plugins.files import Plugin

_LONGEST_LABEL = 80


class Component(Settings):
    """Its fields are its settings in the config, and its methods are what it does."""

    kind: str
    plugin: ClassVar[Plugin | None] = None  # None if it is built in

    @property
    def label(self) -> str:
        """Its name in tables and folders: `noisy`, or `noisy-rate-0.2` off its defaults."""
        settings = (f"{key}-{value}" for key, value in self.departures().items())
        label = re.sub(r"[^\w.-]+", "-", "-".join([self.kind, *settings]), flags=re.ASCII)
        return label.rstrip("-")[:_LONGEST_LABEL]

    def identity(self) -> dict[str, Any]:
        """All that it adds to a fingerprint."""
        code = {"plugin": self.plugin.digest} if self.plugin else {}
        return {"kind": self.kind, **self.departures(), **code}

    def fault(self, cause: str) -> LengthlabError:
        """An error that names it, and a plug-in's file and line."""
        return self.plugin.fault(cause) if self.plugin else LengthlabError(f"{self.kind} {cause}")
