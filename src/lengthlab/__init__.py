"""Measure why sequence models write output that is too short, too long or repetitive.

This is the public API. Each name is imported when it is first used, so `import lengthlab` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lengthlab.errors import LengthlabError as LengthlabError

if TYPE_CHECKING:
    from lengthlab.analysis import analyze as analyze
    from lengthlab.corpus.views.interface import View as View
    from lengthlab.corpus.views.registry import view as view
    from lengthlab.decoders.interface import Decoder as Decoder
    from lengthlab.decoders.outputs import Hypothesis as Hypothesis
    from lengthlab.decoders.registry import decoder as decoder
    from lengthlab.measures.interface import Measure as Measure
    from lengthlab.measures.interface import Metric as Metric
    from lengthlab.measures.registry import measure as measure
    from lengthlab.models.interface import Model as Model
    from lengthlab.results.run import load as load
    from lengthlab.training.losses.interface import Loss as Loss
    from lengthlab.training.losses.registry import loss as loss

__version__ = "0.3.0"

_HOMES = {
    "load": "results.run",
    "analyze": "analysis",
    "measure": "measures.registry",
    "decoder": "decoders.registry",
    "view": "corpus.views.registry",
    "loss": "training.losses.registry",
    "Measure": "measures.interface",
    "Metric": "measures.interface",
    "Decoder": "decoders.interface",
    "Hypothesis": "decoders.outputs",
    "View": "corpus.views.interface",
    "Loss": "training.losses.interface",
    "Model": "models.interface",
}
__all__ = ["LengthlabError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lengthlab' has no attribute {name!r}")
    return getattr(import_module(f"lengthlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
