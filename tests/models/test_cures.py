"""The cures' ingredients in the model, each against its definition."""

from fractions import Fraction
from itertools import product
from math import floor

import pytest
import torch
from support.models import CURED, CURED_STRINGS, NO_DROPOUT, random_pairs, tiny_model

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.transformer.layers import Context
from lengthlab.models.transformer.positions import Lengths, source_distances

SOURCE = Sequences.of([[3, 4, 5, 6, 7, 8, 9]])


def test_source_distances_are_those_of_the_method():
    sizes = [(1, 5), (10, 6), (7, 7), (3, 20)]
    lengths = Lengths(*torch.tensor(sizes).T)
    proportional, both_ends = (
        source_distances(kind, lengths, torch.arange(22), torch.arange(10))
        for kind in ("proportional", "both-ends")
    )
    for (row, (source, output)), j, i in product(enumerate(sizes), range(22), range(10)):
        expected_place = floor(Fraction(j * source, output) + Fraction(1, 2))
        assert proportional[:, row, j, i].tolist() == [i - expected_place]
        assert both_ends[:, row, j, i].tolist() == [i - j, (source - 1 - i) - j]


@torch.no_grad()
def test_a_bias_multiplies_the_odds_of_keys_at_its_distance():
    attention = tiny_model(**CURED).encoder[0].self_attention
    attention.distance_bias.table.zero_()
    attention.distance_bias.table[-1, 1] = 0.25  # the second head, 2 or more places to the right
    places, nothing = torch.arange(5), torch.zeros(1, 2, 5, 5)
    context = Context(places, places - places[:, None], mask=None)
    weights = attention.weights(nothing, nothing, context)[0, :, 1]
    odds = torch.tensor([[0.0] * 5, [0, 0, 0, 2, 2]]).exp()
    torch.testing.assert_close(weights, odds / odds.sum(1, keepdim=True))


@pytest.mark.parametrize("layers", [1, 2])
@torch.no_grad()
def test_a_window_hides_all_but_the_last_tokens(layers):
    model = tiny_model(window=3, layers=layers)
    first, second = (model.score(SOURCE, Sequences.of([[start, *[2] * 9]]))[0] for start in (3, 4))
    # The first token is predicted at place 0 and read at place 1. Each layer carries it 2 further.
    assert (first != second).tolist() == [place <= 1 + 2 * layers for place in range(11)]


@pytest.mark.parametrize("recipe", [CURED, CURED_STRINGS, {"countdown": True}])
@pytest.mark.parametrize("is_training", [False, True])
@torch.no_grad()
def test_a_score_never_knows_how_long_its_reference_is(recipe, is_training):
    model = tiny_model(**recipe, **NO_DROPOUT).train(is_training)
    short, long = (model.score(SOURCE, Sequences.of([[2] * size]))[0, :4] for size in (4, 15))
    torch.testing.assert_close(short, long)


def told_lengths(model, pairs):
    """What the countdown is given in one pass."""
    told = []
    hook = model.countdown.register_forward_pre_hook(lambda _, inputs: told.append(inputs[0]))
    model.predict(pairs.source, pairs.target)
    hook.remove()
    return told[0].cpu().numpy()


def test_only_training_is_told_the_references_lengths_and_those_with_noise(device):
    model, pairs = tiny_model(**CURED).to(device), random_pairs(200)
    predicted = [round(1.3 * (len(source) + 1) - 1e-6) for source in pairs.source]
    assert told_lengths(model, pairs).tolist() == predicted
    told = told_lengths(model.train(), pairs)
    assert set(told - (pairs.target.lengths + 1)) == {-2, -1, 0, 1, 2}
    assert told.min() == 1


@torch.no_grad()
def test_the_countdown_reaches_zero_where_the_end_is_due_and_stops_at_both_limits():
    countdown = tiny_model(**CURED, countdown_noise=5).countdown
    countdown.table[:, 0] = torch.arange(-3, 7) / 4  # Vectors are scaled by the root of 16.
    counts = countdown(torch.tensor([10]), torch.arange(15))[0, :, 0]
    assert counts.tolist() == [6, 6, 6, 6, 5, 4, 3, 2, 1, 0, -1, -2, -3, -3, -3]


@pytest.mark.parametrize("noise", [0, 2, 4])
def test_an_overdue_output_gets_no_vector_that_training_never_reaches(noise):
    model, pairs = tiny_model(**CURED, countdown_noise=noise).train(), random_pairs(200)
    model.predict(pairs.source, pairs.target).states.square().sum().backward()
    trained = model.countdown.table.grad.any(1)
    model.zero_grad()
    model.countdown(torch.tensor([10]), torch.arange(30)).sum().backward()
    assert model.countdown.table.grad.any(1).tolist() == trained.tolist()
