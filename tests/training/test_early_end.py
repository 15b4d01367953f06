import pytest
import torch
from support.models import OUTPUTS, random_sequences

from lengthlab.training.losses import cross_entropy
from lengthlab.training.losses.cross_entropy import EarlyEnd
from lengthlab.training.losses.interface import Batch

END = 0


def by_definition(logits, references, weight, smoothing):
    """The loss, the negative log-likelihood, and ending's lead at each place before the end."""
    smoothed, likelihood, leads = 0, 0, []
    for log_probs, reference in zip(logits.log_softmax(-1), references, strict=True):
        steps = log_probs[range(len(reference) + 1), [*reference, END]]
        likelihood -= steps.sum()
        uniform = log_probs[: len(steps)].mean(1).sum()
        smoothed -= (1 - smoothing) * steps.sum() + smoothing * uniform
        leads += [log_probs[at, END] - steps[at:].sum().detach() for at in range(len(reference))]
    leads = torch.stack(leads)
    return smoothed + weight * leads.relu().sum(), likelihood, leads


@pytest.mark.parametrize("smoothing", [0, 0.1])
# At over 100 nats, the probability of ending is too small for a float.
@pytest.mark.parametrize(("longest", "greatest_end_cost"), [(7, 15), (90, 200)])
def test_the_gradient_equals_autograd_on_the_definition(
    longest, greatest_end_cost, smoothing, device, monkeypatch
):
    monkeypatch.setattr(cross_entropy, "_CPU_LOGITS", 1)  # Blocks then end inside sentences.
    references = random_sequences(30, OUTPUTS, seed=0, longest=longest)
    targets = torch.from_numpy(references.padded(END))
    real = torch.arange(targets.size(1)) <= torch.from_numpy(references.lengths)[:, None]
    torch.manual_seed(0)
    logits = torch.randn(*targets.shape, OUTPUTS)
    logits[..., END] -= greatest_end_cost * torch.rand(targets.shape) * (targets != END)

    exact = logits.double().requires_grad_()
    loss, likelihood, leads = by_definition(exact, references, 0.3, smoothing)
    assert 0.2 < (leads > 0).double().mean() < 0.8
    loss.backward()

    # With this output layer, the states are the logits.
    tensors = (logits, torch.eye(OUTPUTS), torch.zeros(OUTPUTS), targets, real)
    states, *others = (tensor.to(device) for tensor in (*tensors, real.flatten().nonzero()[:, 0]))
    batch = Batch(states.requires_grad_(), *others, END, smoothing, torch.float32)
    reported = EarlyEnd(weight=0.3).backward(batch, scale=0.5)
    torch.testing.assert_close(states.grad.cpu(), 0.5 * exact.grad.float())
    assert reported.item() == pytest.approx(likelihood.item(), rel=1e-5)
