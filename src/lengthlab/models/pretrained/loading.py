"""A model's config, tokeniser and weights, from a local folder and never from the network."""

import json
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn
from transformers.models.auto import configuration_auto, modeling_auto

from lengthlab.errors import LengthlabError
from lengthlab.models.projection import Projection

transformers.logging.disable_progress_bar()

_SUPPORTED = "lengthlab needs an encoder-decoder or a decoder-only model that writes text"
_CUSTOM_CODE = (
    "needs code of its own, which lengthlab never runs unasked; read that code, and then set "
    "`trust_remote_code: true` in the recipe, or pass --trust-code or trust_code=True"
)
# Packed weights are a second copy, so a large model goes without.
_MOST_PACKED_BYTES = 2**30
_LEAST_LAYER_WEIGHTS = 2**16


def unsupported(name: object, architecture: str, cause: str) -> LengthlabError:
    """The error for a model that cannot be studied."""
    return LengthlabError(f"{name}: unsupported architecture {architecture}: {cause}")


def load_config(folder: Path, trust_code: bool, name: str | None = None) -> Any:
    """The config of a model that writes text. `name` is what messages call the model."""
    name = name or str(folder)
    try:
        stored = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    except (FileNotFoundError, json.JSONDecodeError):
        raise LengthlabError(f"{name} has no readable config.json; {_SUPPORTED}") from None
    kind, classes = stored.get("model_type"), stored.get("architectures") or []
    has_own_code = "auto_map" in stored
    if kind in configuration_auto.CONFIG_MAPPING_NAMES:
        if not (_writes_text(stored, classes) or (has_own_code and trust_code)):
            raise unsupported(name, classes[0] if classes else kind, _SUPPORTED)
    elif not has_own_code:
        raise unsupported(name, kind, f"transformers {transformers.__version__} does not know it")
    elif not trust_code:
        raise LengthlabError(f"{name} {_CUSTOM_CODE}")
    config = transformers.AutoConfig.from_pretrained(folder, **_local(trust_code))
    if config.is_encoder_decoder and kind in modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES:
        raise unsupported(name, kind, "it reads speech, not text")
    return config


def _writes_text(stored: dict[str, Any], classes: list[str]) -> bool:
    """Whether this config.json, of a kind that Transformers knows, is that of a text generator."""
    kind = stored["model_type"]
    if any(name.endswith(("Classification", "Answering")) for name in classes):
        return False
    if kind in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
        return True
    # BERT, say, has a class that writes text, but its usual weights were not trained for it.
    if kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not stored.get("is_decoder"):
        return False
    return kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def load_tokeniser(folder: Path, trust_code: bool) -> Any:
    """The model's tokeniser."""
    try:
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **_local(trust_code))
    except (ValueError, TypeError, OSError) as error:
        cause = _CUSTOM_CODE if "trust_remote_code" in str(error) else f"does not load: {error}"
        raise LengthlabError(f"the tokeniser in {folder} {cause}") from None
    # Where its files are missing, Transformers makes one that knows only its special tokens.
    names = {"tokenizer.json", *tokeniser.vocab_files_names.values()} - {"tokenizer_config.json"}
    if tokeniser.vocab_files_names and not any((folder / name).exists() for name in names):
        raise LengthlabError(f"{folder} holds no tokeniser; save it there with save_pretrained")
    return tokeniser


def load_generation_config(folder: Path, config: Any) -> Any:
    """The generation config, for its special tokens. Its penalties would hide what we measure."""
    if (folder / "generation_config.json").exists():
        return transformers.GenerationConfig.from_pretrained(folder, local_files_only=True)
    # Older models keep these settings in config.json, where Transformers no longer shows them.
    stored = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    keys = ("decoder_start_token_id", "forced_bos_token_id", "bos_token_id", "eos_token_id")
    return transformers.GenerationConfig(
        **{key: stored.get(key, getattr(config, key, None)) for key in keys}
    )


def load_network(folder: Path, config: Any, dtype: torch.dtype, trust_code: bool) -> Any:
    """The weights, on the CPU and in evaluation mode."""
    auto_class: Any = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        auto_class = transformers.AutoModelForSeq2SeqLM
    try:
        network, report = auto_class.from_pretrained(
            folder, dtype=dtype, output_loading_info=True, **_local(trust_code)
        )
    except (SafetensorError, UnpicklingError, ImportError, OSError, RuntimeError) as error:
        raise LengthlabError(f"the weights in {folder} do not load: {error}") from error
    # Transformers would fill these with random numbers, and only log it.
    if missing := sorted(report["missing_keys"]):
        raise LengthlabError(
            f"{folder} lacks {len(missing)} of the weights of a {type(network).__name__}, "
            f"such as {missing[0]}"
        )
    return network.eval()


def _local(trust_code: bool) -> dict[str, Any]:
    return {"local_files_only": True, "trust_remote_code": trust_code}


@torch.no_grad()
def pack_linear_layers(network: Any) -> None:
    """Make the large linear layers Projections, in place. The network can then no longer train."""
    # A subclass may compute something else from its weight.
    layers = [
        module
        for module in network.modules()
        if type(module) is nn.Linear and module.weight.numel() >= _LEAST_LAYER_WEIGHTS
    ]
    if sum(layer.weight.nbytes for layer in layers) > _MOST_PACKED_BYTES:
        return
    for layer in layers:
        bias = None if layer.bias is None else layer.bias.detach()
        projection = Projection(layer.weight.detach(), bias)
        if projection.packed is not None:
            layer.forward = projection.forward  # type: ignore[assignment]
