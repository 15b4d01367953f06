"""Slow libraries, imported at first use, so that planning a run and scoring never wait for them.

    from __future__ import annotations  # or the annotations would be that first use


`lazy_loader.load` would not do. It puts its stand-in in `sys.modules`, where any call of
`inspect.stack` sets it off.
"""

from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def _module(self) -> ModuleType:
        return import_module(self._name)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._module, attribute)


if TYPE_CHECKING:
    import pandas as pd
    import torch
else:
    pd = _LazyModule("pandas")
    torch = _LazyModule("torch")

__all__ = ["pd", "torch"]
