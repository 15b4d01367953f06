"""The same weights in torch's own Transformer layers, one unpadded sentence at a time."""

import math

import pytest
import torch
from support.models import BASES, random_pairs, tiny_model
from torch import nn


def torch_norm(ours, dim):
    if isinstance(ours, nn.LayerNorm | nn.Identity):
        return ours
    # ScaleNorm is an RMS norm whose gain is g / sqrt(d).
    norm = nn.RMSNorm(dim, eps=1e-12)
    norm.weight.fill_(ours.gain.item() / math.sqrt(dim))
    return norm


def copy_attention(theirs, ours):
    parts = (ours.query, ours.key, ours.value)
    theirs.in_proj_weight.copy_(torch.cat([part.weight for part in parts]))
    theirs.in_proj_bias.copy_(torch.cat([part.bias for part in parts]))
    theirs.out_proj.load_state_dict(ours.output.state_dict())


def torch_layer(ours, recipe):
    is_decoder = hasattr(ours, "cross_attention")
    kind = nn.TransformerDecoderLayer if is_decoder else nn.TransformerEncoderLayer
    layer = kind(
        recipe.dim, recipe.heads, recipe.ff_dim, 0.0, norm_first=recipe.norm == "pre-scale"
    )
    copy_attention(layer.self_attn, ours.self_attention)
    if is_decoder:
        copy_attention(layer.multihead_attn, ours.cross_attention)
    layer.linear1, layer.linear2 = ours.feed_forward.expand, ours.feed_forward.contract
    around = [ours.around_self, *([ours.around_cross] if is_decoder else []), ours.around_feed]
    for number, residual in enumerate(around, 1):
        setattr(layer, f"norm{number}", torch_norm(residual.norm, recipe.dim))
    return layer


def position(place, dim, base):
    if base == "fairseq":
        angles = [(place + 2) / 10_000 ** (i / (dim / 2 - 1)) for i in range(dim // 2)]
        return [*map(math.sin, angles), *map(math.cos, angles)]
    return [
        wave(place / 10_000 ** (2 * i / dim))
        for i in range(dim // 2)
        for wave in (math.sin, math.cos)
    ]


def torch_log_probs(model, base, source, target):
    recipe, dim = model.recipe, model.recipe.dim
    if base == "fairseq":
        tables, languages, start, bias = (
            (model.source_embedding, model.target_embedding),
            (0, 0),
            0,
            0,
        )
    else:
        unit = model.embedding / model.embedding.norm(dim=1, keepdim=True)
        tables, languages, start, bias = (unit, unit), model.languages, -1, model.output_bias

    def embedded(side, tokens):
        places = torch.tensor([position(place, dim, base) for place in range(len(tokens))])
        return tables[side][tokens] * math.sqrt(dim) + languages[side] + places

    memory, states = embedded(0, [*source, 0]), embedded(1, [start, *target])
    for layer in model.encoder:
        memory = torch_layer(layer, recipe)(memory)
    memory = torch_norm(model.encoder_norm, dim)(memory)
    mask = nn.Transformer.generate_square_subsequent_mask(len(states))
    for layer in model.decoder:
        states = torch_layer(layer, recipe)(states, memory, tgt_mask=mask)
    logits = torch_norm(model.decoder_norm, dim)(states) @ tables[1][: model.target_size].T + bias
    return logits.log_softmax(1)[range(len(states)), [*target, 0]]


@pytest.mark.parametrize("base", BASES)
@torch.no_grad()
def test_log_probabilities_agree(base, device):
    model, data = tiny_model(base), random_pairs(6)
    expected = [
        torch_log_probs(model, base, *pair) for pair in zip(data.source, data.target, strict=True)
    ]
    ours = model.to(device).score(data.source, data.target).cpu()
    torch.testing.assert_close(ours, nn.utils.rnn.pad_sequence(expected, True), atol=1e-4, rtol=0)
