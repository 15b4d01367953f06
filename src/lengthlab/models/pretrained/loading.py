"""A model's config, tokeniser and weights, from a local folder and never from the network."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import nn
from transformers.models.auto import configuration_auto, modeling_auto

from lengthlab.errors import LengthlabError, in_one_line
from lengthlab.models.pretrained import quantisation
from lengthlab.models.pretrained.files import ADAPTER_CONFIG, adapter_weights, has_adapter
from lengthlab.models.pretrained.positions import has_sparse_blocks
from lengthlab.models.projection import Projection

transformers.logging.disable_progress_bar()

_SUPPORTED = "lengthlab needs an encoder-decoder or a decoder-only model that writes text"
_CUSTOM_CODE = (
    "needs code of its own, which lengthlab never runs unasked; read that code, and then set "
    "`trust_remote_code: true` in the recipe, or pass --trust-code or trust_code=True"
)
_LOADING_ERRORS = (SafetensorError, UnpicklingError, ImportError, OSError, RuntimeError, ValueError)
# Packed weights are a second copy, so a large model goes without.
_MOST_PACKED_BYTES = 2**30
_LEAST_LAYER_WEIGHTS = 2**16


def unsupported(name: object, architecture: str, cause: str) -> LengthlabError:
    """The error for a model that cannot be studied."""
    return LengthlabError(f"{name}: unsupported architecture {architecture}: {cause}")


def load_config(folder: Path, trust_code: bool, name: str | None = None) -> Any:
    """The config of a model that writes text. `name` is what messages call the model."""
    name = name or str(folder)
    stored = _stored_config(folder, name)
    kind, classes = str(stored.get("model_type")), stored.get("architectures") or []
    has_own_code = "auto_map" in stored
    if kind in configuration_auto.CONFIG_MAPPING_NAMES:
        if not (_writes_text(stored, classes) or (has_own_code and trust_code)):
            raise unsupported(name, classes[0] if classes else kind, _SUPPORTED)
    elif not has_own_code:
        raise unsupported(name, kind, f"transformers {transformers.__version__} does not know it")
    elif not trust_code:
        raise LengthlabError(f"{name} {_CUSTOM_CODE}")
    quantisation.require_known_method(name, stored)
    config = transformers.AutoConfig.from_pretrained(folder, **_local(trust_code))
    if config.is_encoder_decoder and kind in modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES:
        raise unsupported(name, kind, "it reads speech, not text")
    return config


def _stored_config(folder: Path, name: object) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_text(encoding="utf-8")))
    except (FileNotFoundError, json.JSONDecodeError):
        raise LengthlabError(f"{name} has no readable config.json; {_SUPPORTED}") from None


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
    if kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return True
    # A chat model that can also see images needs none.
    return kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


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


def load_generation_config(folder: Path) -> Any:
    """The generation config that `generate` would use."""
    path = folder / "generation_config.json"
    try:
        if path.exists():
            stored = json.loads(path.read_text(encoding="utf-8"))
            generation = transformers.GenerationConfig.from_dict(dict(stored))
        else:  # Older models keep these settings in config.json, and a loaded config drops them.
            stored = _stored_config(folder, folder)
            generation = transformers.GenerationConfig.from_model_config(dict(stored))
    except (OSError, TypeError, ValueError) as error:
        message = f"the generation config in {folder} does not load: {in_one_line(error)}"
        raise LengthlabError(message) from None
    # Transformers now keeps this key only for speech.
    generation.forced_decoder_ids = stored.get("forced_decoder_ids")  # type: ignore[attr-defined]
    return generation


def load_network(folder: Path, config: Any, dtype: torch.dtype, trust_code: bool) -> Any:
    """The weights, with the folder's adapter if it has one, on the CPU and in evaluation mode."""
    if has_adapter(folder):
        from lengthlab.models.pretrained.adapter import merged

        adapter_weights(folder)  # It says if they are missing. peft would ask the hub for them.
        network = merged(_load_base(folder, config, dtype, trust_code), folder)
    else:
        network = _load_base(folder, config, dtype, trust_code)
    for module in network.modules():
        if "dynamic" in str(getattr(module, "rope_type", "")):
            module.register_forward_pre_hook(_forget_longest_text)
    if config.is_encoder_decoder and has_sparse_blocks(config):
        network.get_encoder().register_forward_pre_hook(_forget_short_texts)
    return network.eval()


def _forget_longest_text(rotation: nn.Module, _: Any) -> None:
    """A dynamic rotation stays stretched for the longest text so far, even another source's."""
    for name in vars(rotation):
        if name.endswith("max_seq_len_cached"):
            setattr(rotation, name, 0)


def _forget_short_texts(encoder: Any, _: Any) -> None:
    """After one short source, BigBird would give all later ones full attention."""
    encoder.set_attention_type("block_sparse")


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    for auto_class, kinds in (
        ("AutoModelForCausalLM", modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
        ("AutoModelForImageTextToText", modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES),
        ("AutoModelForSeq2SeqLM", modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES),
    ):
        if config.model_type in kinds:
            return getattr(transformers, auto_class)
    return transformers.AutoModelForCausalLM  # It has code of its own.


@contextmanager
def _without_adapter(folder: Path) -> Iterator[Path]:
    """The folder, or links to its other files. Transformers would load the adapter unchecked."""
    if not has_adapter(folder):
        yield folder
        return
    with TemporaryDirectory() as links:
        for file in folder.iterdir():
            if file.name != ADAPTER_CONFIG:
                Path(links, file.name).symlink_to(file.resolve())
        yield Path(links)


def _load_base(folder: Path, config: Any, dtype: torch.dtype, trust_code: bool) -> Any:
    try:
        with _without_adapter(folder) as base:
            network, report = _auto_class(config).from_pretrained(
                base, dtype=dtype, output_loading_info=True, **_local(trust_code)
            )
    except Exception as error:
        # Each method of quantisation has its own way to say that it lacks a package or a GPU.
        if method := quantisation.quantisation_method(_stored_config(folder, folder)):
            raise quantisation.cannot_run(folder, method, in_one_line(error)) from error
        if isinstance(error, _LOADING_ERRORS):
            message = f"the weights in {folder} do not load: {in_one_line(error)}"
            raise LengthlabError(message) from error
        raise
    network.name_or_path = network.config.name_or_path = str(folder)
    quantisation.require_no_unused_scales(folder, report["unexpected_keys"])
    # Transformers would fill these with random numbers, and only log it.
    if missing := sorted(report["missing_keys"]):
        raise LengthlabError(
            f"{folder} lacks {len(missing)} of the weights of a {type(network).__name__}, "
            f"such as {missing[0]}"
        )
    return network


def _local(trust_code: bool) -> dict[str, Any]:
    return {"local_files_only": True, "trust_remote_code": trust_code}


@torch.no_grad()
def pack_linear_layers(network: Any) -> None:
    """Make the large linear layers Projections, in place. The network can then no longer train."""
    if getattr(network, "is_quantized", False):
        return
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
