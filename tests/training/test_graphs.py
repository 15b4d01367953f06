"""`set_gradient` is the reference here; test_gradient.py checks it against torch's own loss."""

import pytest
import torch
from support.models import BASES, NO_DROPOUT, flat_gradient, random_pairs, tiny_model

from lengthlab.training.gradient import set_gradient
from lengthlab.training.graphs import GradientGraphs, padded_batch, padded_gradient

POSITIONS = ["sinusoid", "relative", "rotary", "alibi"]


@pytest.mark.parametrize("positions", POSITIONS)
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("base", BASES)
def test_spare_rows_and_columns_change_nothing(base, smoothing, positions):
    model = tiny_model(base, label_smoothing=smoothing, positions=positions, **NO_DROPOUT).train()
    batch = random_pairs(41, longest=8)
    source, target = padded_batch(batch)
    assert source.shape == target.shape == (48, 10)
    loss, *gradients = padded_gradient(model, source, target, torch.float32)
    torch.testing.assert_close(loss, set_gradient(model, batch, torch.float32))
    torch.testing.assert_close(gradients, [parameter.grad for parameter in model.parameters()])


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("positions", POSITIONS)
@pytest.mark.parametrize("base", BASES)
def test_a_replay_follows_the_batch_and_the_weights(base, positions, dtype, tolerance):
    model = tiny_model(base, positions=positions, **NO_DROPOUT).cuda().train()
    graphs = GradientGraphs(model, dtype)
    for seed, pairs in enumerate((41, 400, 45, 90, 390, 48)):
        batch = random_pairs(pairs, seed, longest=8)
        loss = set_gradient(model, batch, torch.float32).item()
        expected = flat_gradient(model)
        assert graphs.set_gradient(batch).item() == pytest.approx(loss, rel=tolerance)
        assert (flat_gradient(model) - expected).norm() < tolerance * expected.norm()
        torch.optim.SGD(model.parameters(), 0.05).step()
    assert len(graphs.recordings) == 3


@pytest.mark.gpu
@pytest.mark.parametrize("site", NO_DROPOUT)
def test_dropout_follows_the_seed_whether_a_graph_is_new_or_not(site):
    model = tiny_model(**{**NO_DROPOUT, site: 0.3}).cuda().train()
    graphs, losses = GradientGraphs(model, torch.float32), []
    for seed in (1, 2, 1):
        torch.cuda.manual_seed(seed)
        losses.append(graphs.set_gradient(random_pairs(40)).item())
    assert losses[0] == losses[2] != losses[1]
