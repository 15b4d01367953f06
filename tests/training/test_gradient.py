import pytest
import torch
import torch.nn.functional as F
from support.models import BASES, NO_DROPOUT, random_pairs, tiny_model

from lengthlab.models.transformer.network import Padded
from lengthlab.training import gradient


def flat_gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parametrize(
    ("dtype", "pieces", "tolerance"),
    [(torch.float32, 1, 1e-4), (torch.float32, 7, 1e-4), (torch.bfloat16, 1, 0.08)],
)
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("base", BASES)
def test_it_equals_autograd_on_torchs_cross_entropy(
    base, smoothing, dtype, pieces, tolerance, device, monkeypatch
):
    monkeypatch.setattr(gradient, "_CPU_LOGITS", 1)
    model = tiny_model(base, label_smoothing=smoothing, **NO_DROPOUT).to(device).train()
    data, tables = random_pairs(40), model.tables()
    target = Padded.of(data.target, device)
    states = model(Padded.of(data.source, device), target.tokens, tables)[target.real]
    logits, labels = F.linear(states, tables.weight, tables.bias), target.tokens[target.real]
    F.cross_entropy(logits, labels, label_smoothing=smoothing).backward()
    expected = flat_gradient(model)

    loss = gradient.set_gradient(model, data, dtype, pieces)
    assert (flat_gradient(model) - expected).norm() < tolerance * expected.norm()
    assert loss.item() == pytest.approx(
        F.cross_entropy(logits, labels, reduction="sum").item(), rel=tolerance
    )
