"""Merging an adapter, such as LoRA's, into its base model. Only this file imports peft."""

import warnings
from pathlib import Path
from typing import Any

import peft
import torch
from torch import Tensor, nn

from lengthlab.errors import LengthlabError, in_one_line
from lengthlab.models.pretrained.inputs import are_alike

_TEXT_TASKS = (None, "CAUSAL_LM", "SEQ_2_SEQ_LM")


@torch.no_grad()
def merged(network: Any, folder: Path) -> Any:
    """The network with this folder's adapter in its weights, as a plain Transformers model."""
    try:
        # What peft only warns of, such as missing weights, is checked here.
        with warnings.catch_warnings(action="ignore"):
            adapted = _adapted(network, folder)
            expected = _trial_logits(adapted)
            _untie_where_adapted(network)
            network = adapted.merge_and_unload()
    except (LengthlabError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # Each of peft's many methods fails in its own way.
        raise _refusal(folder, f"peft says {type(error).__name__}: {in_one_line(error)}") from error
    if not are_alike(_trial_logits(network), expected, network.dtype):
        raise _refusal(folder, "the merged weights give other output")
    if network.get_output_embeddings().weight is not network.get_input_embeddings().weight:
        # Or a tuned copy would be saved without its output layer.
        for config in (network.config, network.config.get_text_config()):
            config.tie_word_embeddings = False
    return network


def _refusal(folder: Path, cause: str) -> LengthlabError:
    return LengthlabError(f"the adapter in {folder} cannot be merged into its base model: {cause}")


def _adapted(network: Any, folder: Path) -> Any:
    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.task_type not in _TEXT_TASKS:
        raise _refusal(folder, f"it is for the task {config.task_type}, and not for writing text")
    if config.is_prompt_learning:
        raise _refusal(folder, "it is a learned prompt, and not a change to the weights")
    _make_room_for_added_tokens(network, peft.load_peft_weights(str(folder), device="cpu"))
    adapted = peft.PeftModel.from_pretrained(network, folder, torch_device="cpu")
    # Only this call reports the weights that found no place.
    report = adapted.load_adapter(folder, adapted.active_adapter, torch_device="cpu")
    if unmatched := [*report.missing_keys, *report.unexpected_keys]:
        raise _refusal(folder, f"{len(unmatched)} weights do not match, such as {unmatched[0]}")
    return adapted.eval()


def _make_room_for_added_tokens(network: Any, weights: dict[str, Tensor]) -> None:
    """An adapter that was trained with more tokens holds whole tables of the new size."""
    tables = (network.get_input_embeddings(), network.get_output_embeddings())
    endings = tuple(
        f".{name}{inner}.weight"
        for name, module in network.named_modules()
        if module in tables
        for inner in ("", ".base_layer", ".token_adapter.base_layer")
    )
    sizes = {len(weight) for name, weight in weights.items() if name.endswith(endings)}
    if sizes - {len(table.weight) for table in tables}:
        network.resize_token_embeddings(max(sizes), mean_resizing=False)


def _untie_where_adapted(network: Any) -> None:
    """Merging into a weight that two layers share would change them both."""
    shared = network.get_input_embeddings().weight, network.get_output_embeddings().weight
    for module in network.modules():
        layer = getattr(module, "base_layer", None)
        if any(getattr(layer, "weight", None) is weight for weight in shared):
            layer.weight = nn.Parameter(layer.weight.clone())  # type: ignore[union-attr]


def _trial_logits(network: Any) -> Tensor:
    ids = torch.arange(4, 12)[None]
    outputs = {"decoder_input_ids": ids} if network.config.is_encoder_decoder else {}
    return network(input_ids=ids, **outputs, use_cache=False).logits
