"""Quantised checkpoints. Transformers reads one that it does not know as if it were plain."""

import re
from collections.abc import Iterable
from typing import Any

from lengthlab.errors import LengthlabError

_SCALE = re.compile(r"\.(scales|weight_scale\w*|scale_weight|SCB|qzeros|absmax)$")


def quantisation_method(stored: dict[str, Any]) -> str | None:
    """The method that a config.json names, if its model is quantised."""
    for part in (stored, stored.get("text_config") or {}):
        if settings := part.get("quantization_config"):
            if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
                return "bitsandbytes"
            if method := settings.get("quant_method"):
                return str(method)
        if "group_size" in _as_dict(part.get("quantization")):  # MLX names no method.
            return "MLX"
        if settings:
            return "an unnamed method"
    return None


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def require_known_method(name: object, stored: dict[str, Any]) -> None:
    """Refuse a config.json whose method of quantisation Transformers does not have."""
    method = quantisation_method(stored)
    if method in (None, "bitsandbytes"):  # Transformers lists that one under two longer names.
        return
    from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

    if method not in AUTO_QUANTIZATION_CONFIG_MAPPING:
        raise cannot_run(name, method, "Transformers does not know it")


def require_no_unused_scales(name: object, unused_weights: Iterable[str]) -> None:
    """Refuse weights that were read without the scales that they need."""
    if scales := sorted(filter(_SCALE.search, unused_weights)):
        raise cannot_run(name, "a method", f"Transformers leaves out scales such as {scales[0]}")


def cannot_run(name: object, method: object, cause: str) -> LengthlabError:
    """The error for a quantised model."""
    return LengthlabError(
        f"{name} is quantised by {method}, which cannot run here: {cause}; "
        "name the model that it was made from"
    )
