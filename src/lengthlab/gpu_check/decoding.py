"""Every built-in decoder on the card, beside the same model on the CPU."""

import string
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lengthlab.config.recipes import BASE_RECIPES, PretrainedRecipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.registry import Full, describe_view
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.by_length import ByLength
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.generate import Generate
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.mbr import Mbr
from lengthlab.decoders.outputs import OutputChunk, in_output_chunks
from lengthlab.decoders.sample import Sample
from lengthlab.gpu_check.steps import Finding, Setup, require
from lengthlab.gpu_check.training import half_trained, pairs_to_copy
from lengthlab.models.codecs import ByteCodec
from lengthlab.models.interface import Model
from lengthlab.models.opening import ModelFiles, recipe_fields
from lengthlab.models.transformer.predictor import TransformerPredictor

DECODERS: dict[str, Decoder] = {
    "beam-4": Beam(size=4),
    "beam-20": Beam(size=20, word_reward=1),
    "set-aside": Beam(stop_rule="set-aside", length_penalty=1, block_ngrams=3, allow_empty=False),
    "sample": Sample(count=20),
    "mbr": Mbr(count=16, top_p=0.9),
    "exact": Exact(budget=200),
    "by-length": ByLength(),
    # Its samples come from each device's own random numbers, so only its searches compare.
    "generate": Generate(),
    "generate-beam": Generate(num_beams=4),
}
SENTENCES = 8
_MAX_LENGTH = 12
# Rounding may turn a near tie the other way, so this share of the outputs may differ, or one.
_SHARE_CHANGED = 0.02
_LOG_PROB_TOLERANCE = 0.01  # in nats, for a whole output
_LANGUAGES = Tokenisation(source="de", target="en")
_SPECIAL_TOKENS = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_TINY_PRETRAINED: dict[str, dict[str, Any]] = {
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    | {"decoder_start_token_id": 0},
    "llama": {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2}
    | {"num_attention_heads": 4, "num_key_value_heads": 2, "bos_token_id": None},
}


def small_models(setup: Setup) -> Iterator[Finding]:
    """A model of each built-in recipe. With random weights, the best output would be empty."""
    sources, codec = pairs_to_copy(SENTENCES, seed=2).source, ByteCodec(_LANGUAGES)
    for base in BASE_RECIPES:
        network = half_trained(base)
        on_card = Model(codec, TransformerPredictor(deepcopy(network).to(setup.device)))
        on_cpu = Model(codec, TransformerPredictor(network))
        yield from every_decoder(base, on_card, on_cpu, sources, _MAX_LENGTH)


def pretrained_models(setup: Setup) -> Iterator[Finding]:
    """A Hugging Face model with an encoder and one without, with random weights."""
    require("transformers", "pretrained")
    letters = string.ascii_lowercase
    sentences = pairs_to_copy(SENTENCES, seed=2).source
    texts = [" ".join(letters[index] for index in sentence) for sentence in sentences]
    for family, shape in _TINY_PRETRAINED.items():
        _save_pretrained(family, shape, letters)
        recipe = recipe_fields(PretrainedRecipe(pretrained=family, prompt="{source}"))
        files = ModelFiles(
            folder=family,
            vocabulary=None,
            tokenisation=_LANGUAGES.model_dump(),
            view=describe_view(Full()),
            **recipe,
        )
        on_card, on_cpu = (files.open(Path(), device) for device in (setup.device, "cpu"))
        sources = on_cpu.codec.encode_sources(texts)
        yield from every_decoder(family, on_card, on_cpu, sources, _MAX_LENGTH)


def _save_pretrained(family: str, shape: Mapping[str, Any], words: Iterable[str]) -> None:
    """Into a folder of the family's name."""
    import tokenizers
    import transformers

    ids = {token: index for index, token in enumerate([*_SPECIAL_TOKENS.values(), *words])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **_SPECIAL_TOKENS)
    tokeniser.save_pretrained(family)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(ids), pad_token_id=ids["<pad>"], eos_token_id=ids["</s>"], **shape
    )
    torch.manual_seed(0)
    if config.is_encoder_decoder:
        network = transformers.AutoModelForSeq2SeqLM.from_config(config)
    else:
        network = transformers.AutoModelForCausalLM.from_config(config)
    for weight in network.parameters():  # As they start, they all but ignore the source.
        weight.data += 0.1 * torch.randn_like(weight)
    network.save_pretrained(family)


def every_decoder(
    name: str, on_card: Model, on_cpu: Model, sources: Sequences, max_length: int
) -> Iterator[Finding]:
    """A check for each decoder that works with the model."""
    for decoder_name, uncapped in DECODERS.items():
        if uncapped.generator_settings is None or on_cpu.generator:
            decoder = uncapped.model_copy(update={"max_length": max_length})
            found, expected = (
                in_output_chunks(decoder.decode_all(DecodeTask(model, sources)))
                for model in (on_card, on_cpu)
            )
            yield compared(f"{name}, {decoder_name}", decoder, found, expected)


def compared(
    name: str, decoder: Decoder, found: Iterable[OutputChunk], expected: Iterable[OutputChunk]
) -> Finding:
    """Both sides must write the same outputs, as often, and with the same log-probabilities."""
    found_draws, found_log_probs = _by_output(found)
    expected_draws, expected_log_probs = _by_output(expected)
    outputs, shared = expected_draws.total(), found_draws & expected_draws
    changed = max(outputs, found_draws.total()) - shared.total()
    allowed = max(1, int(_SHARE_CHANGED * outputs))
    finding = {
        "check": name,
        "passed": found_draws.total() == outputs and changed <= allowed,
        "outputs": outputs,
        "outputs_changed": changed,
        "outputs_changed_allowed": allowed,
    }
    if decoder.needs_log_probs:
        differences = [found_log_probs[output] - expected_log_probs[output] for output in shared]
        error = float(np.abs(differences).max(initial=0))
        finding |= {"log_prob_error": error, "log_prob_error_allowed": _LOG_PROB_TOLERANCE}
        finding["passed"] = finding["passed"] and error < _LOG_PROB_TOLERANCE
    return finding


def _by_output(chunks: Iterable[OutputChunk]) -> tuple[Counter[tuple], dict[tuple, float]]:
    """The draws and the log-probability of each distinct output of each sentence."""
    draws: Counter[tuple] = Counter()
    log_probs = {}
    for chunk in chunks:
        for row, tokens in enumerate(chunk.sequences):
            output = (chunk.sentence[row], chunk.capped[row], chunk.proven_or_kl[row], *tokens)
            draws[output] += int(chunk.draws[row])
            log_probs[output] = float(chunk.log_prob[row])
    return draws, log_probs
