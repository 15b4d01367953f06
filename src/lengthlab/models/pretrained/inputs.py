"""Sequences of ids as the arguments of a Transformers model's `forward`."""

from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences


def padded(sequences: Sequences, device: torch.device, left: bool = False) -> tuple[Tensor, Tensor]:
    """The ids and the attention mask, both [rows, longest].

    The mask comes from the lengths, as a model's padding may be its end token too.
    """
    lengths = sequences.lengths
    mask = np.arange(lengths.max()) < lengths[:, None]
    mask = mask[:, ::-1].copy() if left else mask
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = sequences.values
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).long().to(device)


def where_accepted(network: Any, **arguments: Any) -> dict[str, Any]:
    """Those of the arguments that this kind of model names."""
    accepted = _parameters(network.forward.__func__)
    return {name: value for name, value in arguments.items() if name in accepted}


def cache_argument(network: Any, held: Any) -> dict[str, Any]:
    """Transformers renamed this argument between the versions that lengthlab supports."""
    name = "cache" if "cache" in _parameters(network.forward.__func__) else "past_key_values"
    return {name: held, "use_cache": True}


@cache
def _parameters(forward: Any) -> set[str]:
    return set(signature(forward).parameters)
