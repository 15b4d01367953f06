"""CTranslate2 as a peer, with the weights that lengthlab decodes with."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Predictor, teacher_forced
from lengthlab.models.transformer.network import Transformer
from lengthlab.models.transformer.positions import sinusoids

# It shares the encoder among a sentence's samples, so each input asks for up to this many.
SAMPLES_AT_ONCE = 100
_COMPARED_PAIRS, _LOG_PROB_TOLERANCE = 8, 1e-3


class CTranslate2:
    """`spell` turns ids into the converted model's tokens, and `read` turns them back."""

    def __init__(
        self,
        folder: Path,
        device: str,
        compute_type: str,
        spell: Callable[[list[int]], list[str]] = lambda ids: list(map(str, ids)),
        read: Callable[[list[str]], list[int]] = lambda tokens: list(map(int, tokens)),
    ) -> None:
        self.name = "CTranslate2 int8" if compute_type == "int8" else "CTranslate2"
        self.is_quantised = compute_type == "int8"
        self.spell, self.read = spell, read
        self.translator = ctranslate2.Translator(
            str(folder), device, compute_type=compute_type, intra_threads=1
        )

    def decode(
        self, sources: Sequences, decoder: Beam | Sample, batch_size: int
    ) -> Iterable[Sequence[int]]:
        inputs = list(map(self.spell, sources))
        if isinstance(decoder, Beam):
            options = {"beam_size": decoder.size}
        else:
            at_once = min(decoder.count, SAMPLES_AT_ONCE)
            inputs = [source for source in inputs for _ in range(decoder.count // at_once)]
            options = {"beam_size": 1, "sampling_topk": 0, "num_hypotheses": at_once}
        results = self.translator.translate_batch(
            inputs,
            max_batch_size=batch_size,
            length_penalty=0,
            min_decoding_length=0,
            max_decoding_length=decoder.max_length,
            return_scores=True,
            **options,
        )
        return (self.read(tokens) for result in results for tokens in result.hypotheses)

    def require_same_model(
        self, predictor: Predictor, sources: Sequences, targets: Sequences
    ) -> None:
        """Refuse to be timed unless the first pairs' tokens get the predictor's probabilities."""
        first = np.arange(min(_COMPARED_PAIRS, len(sources)))
        pairs = sources.take(first), targets.take(first)
        scored = self.translator.score_batch(*(list(map(self.spell, side)) for side in pairs))
        ours = np.concatenate(teacher_forced(predictor, *pairs))[:, 0]
        difference = np.abs(ours - np.concatenate([pair.log_probs for pair in scored])).max()
        if not difference < _LOG_PROB_TOLERANCE:
            raise LengthlabError(
                f"CTranslate2's log-probabilities differ from ours by {difference:.0e}"
            )


def convert_pretrained(source: Path, folder: Path) -> None:
    """For a model that Transformers loads."""
    ctranslate2.converters.TransformersConverter(str(source)).convert(str(folder))


@torch.no_grad()
def convert_transformer(model: Transformer, folder: Path) -> None:
    """For the `without-tears` recipe. The converted model's tokens are our ids, written out."""
    recipe, tables = model.recipe, model.tables()

    def array(tensor: torch.Tensor) -> np.ndarray:
        return tensor.detach().cpu().numpy().copy()

    def set_norm(spec: Any, norm: Any) -> None:
        spec.gamma = np.full(recipe.dim, norm.gain.item() / math.sqrt(recipe.dim), np.float32)

    def set_linear(spec: Any, *parts: torch.nn.Linear) -> None:
        spec.weight = array(torch.cat([part.weight for part in parts]))
        spec.bias = array(torch.cat([part.bias for part in parts]))

    shape = {"num_layers": recipe.layers, "num_heads": recipe.heads, "rms_norm": True}
    encoder, decoder = TransformerEncoderSpec(**shape), TransformerDecoderSpec(**shape)
    stacks = [
        (encoder, model.encoder, model.encoder_norm),
        (decoder, model.decoder, model.decoder_norm),
    ]
    for side, (stack, layers, last_norm) in enumerate(stacks):
        places = sinusoids(torch.arange(1024, device=model.device), recipe)
        stack.position_encodings.encodings = array(places + model.languages[side])
        set_norm(stack.layer_norm, last_norm)
        for spec, layer in zip(stack.layer, layers, strict=True):
            to_self = layer.self_attention
            set_norm(spec.self_attention.layer_norm, layer.around_self.norm)
            set_linear(spec.self_attention.linear[0], to_self.query, to_self.key, to_self.value)
            set_linear(spec.self_attention.linear[1], to_self.output)
            set_norm(spec.ffn.layer_norm, layer.around_feed.norm)
            set_linear(spec.ffn.linear_0, layer.feed_forward.expand)
            set_linear(spec.ffn.linear_1, layer.feed_forward.contract)
            if side:
                cross = layer.cross_attention
                set_norm(spec.attention.layer_norm, layer.around_cross.norm)
                set_linear(spec.attention.linear[0], cross.query)
                set_linear(spec.attention.linear[1], cross.key, cross.value)
                set_linear(spec.attention.linear[2], cross.output)
    encoder.embeddings[0].weight = array(tables.source)
    # It needs the start token among its outputs; the bias rules that token out.
    decoder.embeddings.weight = array(torch.cat([tables.weight, tables.target[-1:]]))
    decoder.projection.weight = decoder.embeddings.weight
    decoder.projection.bias = np.append(array(tables.bias), np.float32(-1e4))

    spec = TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary([*map(str, range(len(tables.source) - 1)), "start"])
    spec.register_target_vocabulary([*map(str, range(model.target_size)), "start"])
    spec.config.eos_token, spec.config.unk_token = "0", "1"
    spec.config.bos_token = spec.config.decoder_start_token = "start"
    spec.config.add_source_eos, spec.config.layer_norm_epsilon = True, 1e-12
    spec.validate()
    spec.optimize()
    folder.mkdir()
    spec.save(str(folder))
