import pytest
import torch
from support.models import random_pairs, tiny_model
from torch.profiler import profile

from lengthlab.models.transformer.network import compile_layers
from lengthlab.training.gradient import set_gradient
from lengthlab.training.losses.cross_entropy import CrossEntropy


@pytest.mark.slow
def test_compiled_layers_give_the_same_gradient_under_the_same_dropout():
    plain, compiled = tiny_model().train(), tiny_model().train()
    compile_layers(compiled)
    for pairs in (11, 23):
        for model in (plain, compiled):
            torch.manual_seed(pairs)
            set_gradient(model, CrossEntropy(), random_pairs(pairs), torch.float32)
        for expected, weight in zip(plain.parameters(), compiled.parameters(), strict=True):
            torch.testing.assert_close(weight.grad, expected.grad, atol=1e-5, rtol=1e-3)
    with profile() as steps:
        set_gradient(compiled, CrossEntropy(), random_pairs(11), torch.float32)
    assert any("Compiled" in event.name for event in steps.events())
