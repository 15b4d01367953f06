"""Rounding a batch up to a fixed shape changes the work, and nothing else."""

import numpy as np
import pytest
import torch
from support.models import CURED, CURED_STRINGS, NO_DROPOUT, random_pairs, tiny_model
from torch.profiler import profile

from lengthlab.corpus.batches import epoch_batches, pair_sizes
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.training.gradient import new_optimiser, optimiser_step, set_gradient
from lengthlab.training.losses.registry import loss as loss_role
from lengthlab.training.padded import PaddedUpdate, padded_ids
from lengthlab.training.shapes import Shape, few_shapes

RECIPES = [
    {"base": "without-tears", "label_smoothing": 0.1},
    {"base": "fairseq"},
    *({"positions": kind} for kind in ("relative", "rotary", "alibi")),
    CURED_STRINGS,
    {**CURED, "countdown_noise": 0, "loss": {"kind": "early_end", "weight": 2}},
]
SHAPE = Shape(rows=17, source_length=11, target_length=9)


def flat_gradient(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters()])


def assert_same_updates(recipe, dtype, device, tolerance, is_compiled=False):
    # Without clipping, which would hide a gradient of the wrong size.
    recipe = {**recipe, **NO_DROPOUT, "clip_norm": 0}
    plain, padded = (tiny_model(**recipe).to(device).train() for _ in range(2))
    loss, optimiser = loss_role.parse(plain.recipe.loss), new_optimiser(plain)
    update = PaddedUpdate(padded, new_optimiser(padded), loss, dtype)
    if is_compiled:
        update.compile()
    for count, rate in [(17, 0.01), (1, 0.003), (12, 0.01)]:
        pairs = random_pairs(count, seed=count)
        expected = set_gradient(plain, loss, pairs, dtype)
        optimiser_step(optimiser, 0, rate)
        update.rate.fill_(rate)
        total = update(*(ids.to(device) for ids in padded_ids(pairs, SHAPE)))
        assert total.item() == pytest.approx(expected.item(), rel=tolerance)
        gradient = flat_gradient(plain)
        assert (flat_gradient(padded) - gradient).norm() < tolerance * gradient.norm()
    return update


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_it_gives_the_plain_losses_and_gradients(recipe, device):
    assert_same_updates(recipe, torch.float32, device, tolerance=1e-3)


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_so_it_does_in_bfloat16(recipe):
    assert_same_updates(recipe, torch.bfloat16, "cpu", tolerance=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_so_it_does_with_compiled_layers(device):
    update = assert_same_updates(RECIPES[0], torch.float32, device, 1e-3, is_compiled=True)
    with profile() as steps:
        update(*(ids.to(device) for ids in padded_ids(random_pairs(5), SHAPE)))
    assert any("Compiled" in event.name for event in steps.events())


def like_europarl(source_share):
    """Its count of pairs, and lengths with its mean, its long tail and its ratios."""
    generator = np.random.default_rng(0)
    targets = generator.gamma(3.3, 9, 206_000) + 1
    sources = targets * generator.lognormal(0.12, 0.2, len(targets)) * source_share + 1
    lengths = [side.astype(np.int32) for side in (sources, targets)]
    source, target = (Sequences.from_lengths(np.ones(side.sum()), side) for side in lengths)
    return Encoded(source, target, source)


@pytest.mark.parametrize("source_share", [0, 0.1, 1])
def test_an_epoch_that_they_were_not_fitted_to_needs_few_shapes_and_little_padding(source_share):
    pairs = like_europarl(source_share)
    epochs = (epoch_batches(pair_sizes(pairs), 4096, 1, epoch) for epoch in range(99))
    shapes = few_shapes(pairs, epochs)
    plain = [Shape.of(pairs, rows) for rows in next(epochs)]
    padded = [shape.rounded_up(shapes) for shape in plain]
    assert (np.array(padded) >= np.array(plain)).all()
    assert len(set(padded)) < 40 < len(set(plain))
    added = sum(shape.positions for shape in padded) / sum(shape.positions for shape in plain) - 1
    assert added < 0.15


def test_a_batch_that_no_shape_suits_keeps_its_own():
    shapes = [Shape(10, 5, 5), Shape(100, 4, 4), Shape(12, 5, 6)]
    assert Shape(9, 4, 4).rounded_up(shapes) == Shape(10, 5, 5)
    assert Shape(9, 6, 4).rounded_up(shapes) == Shape(9, 6, 4)
    assert Shape(13, 4, 4).rounded_up(shapes) == Shape(13, 4, 4)
