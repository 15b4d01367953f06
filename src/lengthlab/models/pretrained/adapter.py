"""Merging an adapter, such as LoRA's, into its base model. Only this file imports peft."""

import re
import warnings
from pathlib import Path
from typing import Any

import peft
import torch
from torch import Tensor, nn

from lengthlab.errors import LengthlabError, in_one_line
from lengthlab.models.pretrained.inputs import are_alike

_TEXT_TASKS = (None, "CAUSAL_LM", "SEQ_2_SEQ_LM")
_WRAPPERS = ("", ".base_layer", ".token_adapter.base_layer")  # of a layer, in its stored name
_SECOND_NAME = re.compile(r"\.(modules_to_save|original_module|token_adapter)\.")


@torch.no_grad()
def merged(network: Any, folder: Path) -> Any:
    """The network with this folder's adapter in its weights, as a plain Transformers model."""
    try:
        was_tied = _is_tied(network)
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
    if was_tied and not _is_tied(network):
        _store_untied(network)
    return network


def _refusal(folder: Path, cause: str) -> LengthlabError:
    return LengthlabError(f"the adapter in {folder} cannot be merged into its base model: {cause}")


def _adapted(network: Any, folder: Path) -> Any:
    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.task_type not in _TEXT_TASKS:
        raise _refusal(folder, f"it is for the task {config.task_type}, and not for writing text")
    if config.is_prompt_learning:
        raise _refusal(folder, "it is a learned prompt, and not a change to the weights")
    _make_room_for_added_tokens(network, folder)
    adapted = peft.PeftModel.from_pretrained(network, folder, torch_device="cpu")
    # Only this call reports the weights that found no place.
    report = adapted.load_adapter(folder, adapted.active_adapter, torch_device="cpu")
    # peft stores whole layers and tied tokens under several names, and reads only one.
    unused = [name for name in report.unexpected_keys if not _SECOND_NAME.search(name)]
    if unmatched := [*report.missing_keys, *unused]:
        raise _refusal(folder, f"{len(unmatched)} weights do not match, such as {unmatched[0]}")
    return adapted.eval()


def _make_room_for_added_tokens(network: Any, folder: Path) -> None:
    """An adapter that was trained with more tokens holds whole tables of the new size."""
    weights = peft.load_peft_weights(str(folder), device="cpu")
    tables = {network.get_input_embeddings().weight, network.get_output_embeddings().weight}
    sizes = {}  # of each table that the adapter holds
    for name, table in network.named_parameters(remove_duplicate=False):
        for wrapper in _WRAPPERS:
            stored = f"base_model.model.{name.removesuffix('.weight')}{wrapper}.weight"
            if table in tables and stored in weights:
                sizes[table] = len(weights[stored])
    if any(size != len(table) for table, size in sizes.items()):
        if len(sizes) < len(tables):  # The other's new rows would be random.
            raise _refusal(folder, "it adds tokens, but lacks their input or output embeddings")
        network.resize_token_embeddings(max(sizes.values()), mean_resizing=False)


def _untie_where_adapted(network: Any) -> None:
    """Merging into a weight that two layers share would change them both."""
    shared = network.get_input_embeddings().weight, network.get_output_embeddings().weight
    for module in network.modules():
        layer = getattr(module, "base_layer", None)
        if any(getattr(layer, "weight", None) is weight for weight in shared):
            layer.weight = nn.Parameter(layer.weight.clone())  # type: ignore[union-attr]


def _is_tied(network: Any) -> bool:
    return network.get_output_embeddings().weight is network.get_input_embeddings().weight


def _store_untied(network: Any) -> None:
    """Once the output layer is its own, a saved model must hold each embedding table in full."""
    for config in (network.config, network.config.get_text_config()):
        config.tie_word_embeddings = False
    seen = set()
    for table in network.modules():
        if isinstance(table, nn.Embedding):
            if table.weight in seen:
                table.weight = nn.Parameter(table.weight.clone())
            seen.add(table.weight)


def _trial_logits(network: Any) -> Tensor:
    ids = torch.arange(4, 12)[None]
    outputs = {"decoder_input_ids": ids} if network.config.is_encoder_decoder else {}
    return network(input_ids=ids, **outputs, use_cache=False).logits
