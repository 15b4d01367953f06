"""Sequences of ids as the arguments of a Transformers model's `forward`, and what it gives."""

import functools
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.pretrained.framing import Framing


def padded(sequences: Sequences, device: torch.device, left: bool = False) -> tuple[Tensor, Tensor]:
    """The ids and the attention mask, both [rows, longest].

    The mask comes from the lengths, as a model's padding may be its end token too.
    """
    lengths = sequences.lengths
    mask = np.arange(lengths.max()) < lengths[:, None]
    if left:
        mask = mask[:, ::-1].copy()
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = sequences.values
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).long().to(device)


def where_accepted(network: Any, **arguments: Any) -> dict[str, Any]:
    """The arguments, without any that this model's `forward` does not name."""
    accepted = _parameters(type(network).forward)
    return {name: value for name, value in arguments.items() if name in accepted}


def cache_argument(network: Any, cache: Any) -> dict[str, Any]:
    """The arguments that pass a cache, whose name differs between versions of Transformers."""
    name = "cache" if "cache" in _parameters(type(network).forward) else "past_key_values"
    return {name: cache, "use_cache": True}


@functools.cache
def _parameters(forward: Any) -> set[str]:
    return set(signature(forward).parameters)


def forced_inputs(
    framing: Framing, sources: Sequences, targets: Sequences, device: torch.device
) -> tuple[dict[str, Any], Tensor]:
    """The arguments of `forward`, and the place whose output predicts each target token.

    The places are [rows, longest target + 1], as the last predicts the end token.
    """
    leads = list(framing.leads(sources))
    texts = Sequences.of([lead + target for lead, target in zip(leads, targets, strict=True)])
    ids, mask = padded(texts, device)
    if framing.is_decoder_only:
        arguments = {"input_ids": ids, "attention_mask": mask}
    else:
        source_ids, source_mask = padded(sources, device)
        arguments = {
            "input_ids": source_ids,
            "attention_mask": source_mask,
            "decoder_input_ids": ids,
        }
    firsts = torch.tensor([len(lead) - 1 for lead in leads], device=device)
    places = firsts[:, None] + torch.arange(int(targets.lengths.max()) + 1, device=device)
    return {**arguments, "use_cache": False}, places.clamp(max=ids.size(1) - 1)


def at_places(outputs: Tensor, places: Tensor) -> Tensor:
    """Each row's outputs at its places: [rows, length, features] to [rows, places, features]."""
    return outputs.gather(1, places[..., None].expand(-1, -1, outputs.size(2)))


def are_alike(logits: Tensor, others: Tensor, dtype: torch.dtype) -> bool:
    """Whether two tensors of logits, [..., vocabulary], differ only by rounding in this type."""
    first, second = (tensor.float().log_softmax(-1) for tensor in (logits, others))
    if dtype == torch.float32:
        return torch.allclose(first, second, atol=2e-3, rtol=1e-4)
    # Half precision is too coarse for unlikely tokens, so this is the probability that has moved.
    return bool((first.exp() - second.exp()).abs().sum(-1).max() / 2 <= 0.25)
