import cmath

import pytest
import torch
from support.models import tiny_model

from lengthlab.models.transformer.layers import Context, Dropout, scaled_to
from lengthlab.models.transformer.layout import Layout


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(401, 999))
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


def test_scale_norms_gradient_matches_finite_differences():
    values = torch.randn(3, 2, 5, dtype=torch.float64, requires_grad=True)
    gain = torch.tensor(1.7, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(scaled_to, (values, gain))


def turned(vector, place):
    half = len(vector) // 2
    points = [
        complex(vector[i], vector[half + i]) * cmath.exp(1j * place / 10_000 ** (i / half))
        for i in range(half)
    ]
    return torch.tensor([point.real for point in points] + [point.imag for point in points])


@pytest.mark.parametrize("positions", ["relative", "rotary", "alibi"])
@torch.no_grad()
def test_each_position_scheme_follows_its_papers_formula(positions):
    attention = tiny_model(positions=positions, relative_distance=2).encoder[0].self_attention
    states, length, heads, width = torch.randn(6, 16), 6, 2, 8
    parts = (attention.query, attention.key, attention.value)
    queries, keys, values = (part(states).view(length, heads, width) for part in parts)
    mixed = torch.zeros(length, heads, width)
    for head in range(heads):
        for i in range(length):
            scores, seen = [], []
            for j in range(length):
                query, key, value, bias = queries[i, head], keys[j, head], values[j, head], 0
                if positions == "relative":
                    row = max(-2, min(2, j - i)) + 2
                    key, value = (
                        key + attention.relative_keys[row],
                        value + attention.relative_values[row],
                    )
                elif positions == "rotary":
                    query, key = turned(query, i), turned(key, j)
                else:
                    bias = -abs(i - j) * [1 / 16, 1 / 256][head]
                scores.append(query @ key / width**0.5 + bias)
                seen.append(value)
            mixed[i, head] = torch.stack(scores).softmax(0) @ torch.stack(seen)
    places = torch.arange(length)
    context = Context(places, places - places[:, None], mask=None)
    ours = attention(states[None], Layout(1, length, heads), context)[0]
    torch.testing.assert_close(ours, attention.output(mixed.flatten(1)), atol=1e-5, rtol=0)
