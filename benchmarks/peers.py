"""Our weights in CTranslate2, and Transformers' Marian at our sizes."""

import math
from pathlib import Path

import ctranslate2
import numpy as np
import torch
from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
from transformers import MarianConfig, MarianMTModel

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.transformer.network import Padded, Transformer
from lengthlab.models.transformer.positions import sinusoids


def as_words(sequences: Sequences) -> list[list[str]]:
    """The converted model's tokens are our ids, written out."""
    return [list(map(str, row)) for row in sequences]


@torch.no_grad()
def to_ctranslate2(model: Transformer, folder: Path, device: str) -> ctranslate2.Translator:
    """For the `without-tears` recipe."""
    recipe, tables = model.recipe, model.tables()

    def array(tensor: torch.Tensor) -> np.ndarray:
        return tensor.detach().cpu().numpy().copy()

    def set_norm(spec, norm: torch.nn.Module) -> None:
        spec.gamma = np.full(recipe.dim, norm.gain.item() / math.sqrt(recipe.dim), np.float32)

    def set_linear(spec, *parts: torch.nn.Linear) -> None:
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
            own = layer.self_attention
            set_norm(spec.self_attention.layer_norm, layer.around_self.norm)
            set_linear(spec.self_attention.linear[0], own.query, own.key, own.value)
            set_linear(spec.self_attention.linear[1], own.output)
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
    return ctranslate2.Translator(str(folder), device, compute_type="float32", intra_threads=1)


@torch.no_grad()
def check_agreement(model: Transformer, translator: ctranslate2.Translator, data: Encoded) -> float:
    ours = model.score(data.source, data.target).cpu()
    theirs = translator.score_batch(as_words(data.source), as_words(data.target))
    padded = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(each.log_probs) for each in theirs], True
    )
    torch.testing.assert_close(ours, padded, atol=1e-3, rtol=0)
    return (ours - padded).abs().max().item()


class MarianTrainer:
    def __init__(self, like: Transformer, attention: str, dtype: torch.dtype) -> None:
        recipe, self.device, self.dtype = like.recipe, like.device, dtype
        sizes = {"layers": recipe.layers, "attention_heads": recipe.heads, "ffn_dim": recipe.ff_dim}
        config = MarianConfig(
            vocab_size=len(like.embedding),
            decoder_vocab_size=like.target_size,
            share_encoder_decoder_embeddings=False,
            d_model=recipe.dim,
            activation_function="relu",
            dropout=recipe.dropout,
            attention_dropout=recipe.attention_dropout,
            activation_dropout=recipe.ff_dropout,
            scale_embedding=True,
            pad_token_id=1,
            decoder_start_token_id=0,
            use_cache=False,
            attn_implementation=attention,
            **{
                f"{stack}_{key}": value
                for stack in ("encoder", "decoder")
                for key, value in sizes.items()
            },
        )
        self.model = MarianMTModel(config).to(self.device).train()
        self.optimiser = torch.optim.Adam(self.model.parameters(), 1e-4, fused=True)

    def update(self, batch: Encoded) -> None:
        source, target = Padded.of(batch.source, self.device), Padded.of(batch.target, self.device)
        labels = target.tokens.masked_fill(~target.real, -100)
        self.optimiser.zero_grad()
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            loss = self.model(source.tokens, source.real, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimiser.step()
