"""Leaving the padding out changes the work, and nothing else."""

from functools import partial

import numpy as np
import pytest
import torch
from support.models import BASES, random_pairs, tiny_model

from lengthlab.models.transformer import network
from lengthlab.models.transformer.layout import Layout
from lengthlab.training.gradient import set_gradient
from lengthlab.training.losses.cross_entropy import CrossEntropy


def gradient_and_rows(model, pairs):
    rows = []
    model.encoder[0].feed_forward.register_forward_hook(
        lambda _, __, output: rows.append(output[..., 0].numel())
    )
    torch.manual_seed(1)
    set_gradient(model.train(), CrossEntropy(), pairs, torch.float32)
    return [parameter.grad for parameter in model.parameters()], rows[0]


@pytest.mark.parametrize("positions", ["sinusoid", "relative", "rotary", "alibi"])
@pytest.mark.parametrize("base", BASES)
def test_a_seed_gives_the_gradient_of_the_padded_batch(base, positions, monkeypatch):
    rates = {"dropout": 0.2, "ff_dropout": 0.2, "attention_dropout": 0.2, "word_dropout": 0.1}
    model, pairs = partial(tiny_model, base, positions=positions, **rates), random_pairs(90)
    gradient, rows = gradient_and_rows(model(), pairs)
    monkeypatch.setattr(
        network, "Layout", lambda *sizes_and_lengths: Layout(*sizes_and_lengths[:3])
    )
    expected, padded_rows = gradient_and_rows(model(), pairs)
    torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-4)
    tokens = len(pairs.source.values) + len(pairs)
    assert tokens <= rows < tokens + 64 < padded_rows


def test_the_gradients_of_its_moves_match_finite_differences():
    layout = Layout(3, 40, heads=2, lengths=np.array([1, 40, 2]))

    def through_the_rectangle(tokens):
        return layout.tokens_of(layout.rectangle(tokens).cumsum(1))

    def through_the_heads(tokens):
        return layout.join_heads(layout.split_heads(tokens).cumsum(2))

    tokens = torch.randn(64, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(through_the_rectangle, tokens)
    assert torch.autograd.gradcheck(through_the_heads, tokens)


def test_a_loss_may_divide_by_the_length_of_any_state():
    pairs = random_pairs(90)
    assert tiny_model().predict(pairs.source, pairs.target).states.norm(dim=2).min() > 1
