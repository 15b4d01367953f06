"""What a model's config says of length: where its positions end, and where its rules change."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
import transformers

Side = Literal["encoder", "decoder"]

# Transformers maps most other names, such as GPT-2's `n_positions`, to the first of these.
_SHARED_KEYS = ("max_position_embeddings", "max_seq_len")
_KEYS = {
    "encoder": ("max_encoder_position_embeddings", "max_source_positions", *_SHARED_KEYS),
    "decoder": ("max_decoder_position_embeddings", "max_target_positions", *_SHARED_KEYS),
}
_SPAN_KEY = re.compile(r"(window(_size|_len)?|chunk_size)$")


def side_config(config: Any, side: Side) -> Any:
    """The part of a config that describes this side's network for text."""
    if side in config.sub_configs:
        return getattr(config, side).get_text_config()
    # Given a flat encoder-decoder's config, Transformers would rename its keys.
    return config if config.is_encoder_decoder else config.get_text_config(decoder=True)


def stated_positions(config: Any, side: Side) -> int | None:
    """How many tokens this side is made for, if the config says."""
    sizes = (getattr(side_config(config, side), key, None) for key in _KEYS[side])
    return next((size for size in sizes if size and size > 0), None)


def table_positions(config: Any, side: Side) -> int | None:
    """How many tokens this side's table of positions holds. Rotary and relative ones have none."""
    part, size = side_config(config, side), stated_positions(config, side)
    if size is None or getattr(part, "rope_parameters", None):
        return None
    if side == "encoder" and (window := getattr(part, "attention_window", None)):
        size -= size % int(np.max(window))  # LED pads a source to whole windows.
    return size - _unused_positions(part)


def _unused_positions(part: Any) -> int:
    """RoBERTa and its like keep a row of the table for padding, and count from the next one."""
    if type(part) not in transformers.MODEL_MAPPING:
        return 0
    with torch.device("meta"):
        network = transformers.AutoModel.from_config(type(part).from_dict(part.to_dict()))
    for name, table in network.named_modules():
        is_table = isinstance(table, torch.nn.Embedding) and name.endswith("position_embeddings")
        if is_table and table.padding_idx is not None:
            # ProphetNet also looks one place ahead.
            return table.padding_idx + 1 + hasattr(part, "ngram")
    return 0


def switch_length(config: Any) -> int | None:
    """The length past which a batch's longest text changes how the model reads them all."""
    switches = []
    for part in _text_parts(config):
        if has_sparse_blocks(part):  # This is BigBird's own rule.
            switches.append((5 + 2 * part.num_random_blocks) * part.block_size)
        for rotation in _rotations(part):
            kind = rotation.get("rope_type", "")
            if kind == "longrope":
                switches.append(rotation["original_max_position_embeddings"])
            elif "dynamic" in kind:
                switches.append(part.max_position_embeddings)
    return min(switches, default=None)


def has_sparse_blocks(config: Any) -> bool:
    """Whether the model attends to only some blocks of a long text, as BigBird does."""
    return getattr(config, "attention_type", None) == "block_sparse"


def attention_spans(config: Any) -> list[int]:
    """The lengths, such as a sliding window's, past which a model works in a new way. Sorted."""
    spans = {
        value
        for part in _text_parts(config)
        for key, value in part.to_dict().items()
        if _SPAN_KEY.search(key) and type(value) is int and value > 0
    }
    return sorted(spans)


def _text_parts(config: Any) -> list[Any]:
    return [side_config(config, "encoder"), side_config(config, "decoder")]


def _rotations(part: Any) -> Iterator[dict[str, Any]]:
    """The settings of rotary positions. Each type of layer may have its own."""
    settings = getattr(part, "rope_parameters", None) or {}
    yield settings
    yield from (value for value in settings.values() if isinstance(value, dict))
