import pytest
import torch
import torch.nn.functional as F
from support.models import BASES, NO_DROPOUT, random_pairs, tiny_model

from lengthlab.models.transformer.network import Padded
from lengthlab.training import gradient
from lengthlab.training.losses import cross_entropy
from lengthlab.training.losses.registry import loss_from


def smoothed(log_probs, targets, label_smoothing):
    """The same loss, as a user would write it."""
    of_targets = log_probs.gather(2, targets[..., None])[..., 0]
    return -(1 - label_smoothing) * of_targets - label_smoothing * log_probs.mean(-1)


LOSSES = [cross_entropy.CrossEntropy(), loss_from(smoothed)(kind="smoothed")]


def flat_gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parametrize(
    ("dtype", "parts", "tolerance"),
    [(torch.float32, 1, 1e-4), (torch.float32, 7, 1e-4), (torch.bfloat16, 1, 0.08)],
)
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("objective", LOSSES, ids=lambda loss: loss.kind)
def test_it_equals_autograd_on_torchs_cross_entropy(
    objective, base, smoothing, dtype, parts, tolerance, device, monkeypatch
):
    monkeypatch.setattr(cross_entropy, "_CPU_LOGITS", 1)
    model = tiny_model(base, label_smoothing=smoothing, **NO_DROPOUT).to(device).train()
    data = random_pairs(40)
    target = Padded.of(data.target, device)
    logits = F.linear(*model.predict(data.source, data.target))[target.real]
    labels = target.tokens[target.real]
    F.cross_entropy(logits, labels, label_smoothing=smoothing).backward()
    expected = flat_gradient(model)

    loss = gradient.set_gradient(model, objective, data, dtype, parts)
    assert (flat_gradient(model) - expected).norm() < tolerance * expected.norm()
    assert loss.item() == pytest.approx(
        F.cross_entropy(logits, labels, reduction="sum").item(), rel=tolerance
    )
