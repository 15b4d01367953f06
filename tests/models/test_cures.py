"""The cures' ingredients in the model, each against its definition."""

from fractions import Fraction
from itertools import product
from math import floor, inf, log

import pytest
import torch
import torch.nn.functional as F
from support.models import CURED, CURED_STRINGS, NO_DROPOUT, random_pairs, tiny_model

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.trainable import with_mask
from lengthlab.models.transformer.layers import Context, score_mask
from lengthlab.models.transformer.positions import Lengths, far_keys_as_one, source_distances

SOURCE = Sequences.of([[3, 4, 5, 6, 7, 8, 9]])
TEN_TOKENS = Lengths(torch.tensor([8]), torch.tensor([10]))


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
    return told[0][:, 0].cpu().numpy() + 1  # All but the end token are left at the start.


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
    counts = countdown(TEN_TOKENS.left_at(torch.arange(15)))[0, :, 0]
    assert counts.tolist() == [6, 6, 6, 6, 5, 4, 3, 2, 1, 0, -1, -2, -3, -3, -3]


@pytest.mark.parametrize("noise", [0, 2, 4])
def test_an_overdue_output_gets_no_vector_that_training_never_reaches(noise):
    model, pairs = tiny_model(**CURED, countdown_noise=noise).train(), random_pairs(200)
    model.predict(pairs.source, pairs.target).states.square().sum().backward()
    trained = model.countdown.table.grad.any(1)
    model.zero_grad()
    model.countdown(TEN_TOKENS.left_at(torch.arange(30))).sum().backward()
    assert model.countdown.table.grad.any(1).tolist() == trained.tolist()


@pytest.mark.parametrize("apart", [0, 3])
@pytest.mark.parametrize("kind", ["proportional", "both-ends"])
def test_each_key_loses_the_logarithm_of_how_many_share_its_biases(kind, apart):
    sizes = [(1, 5), (12, 6), (7, 7), (9, 14)]
    lengths, keys = Lengths(*torch.tensor(sizes).T), torch.arange(12)
    distances = source_distances(kind, lengths, torch.arange(14), keys)
    mask = score_mask(keys < lengths.source[:, None])[:, None, None]
    shape = Recipe(base="cured", bias_distance=2, first_keys_apart=apart)
    pooled = far_keys_as_one(mask, distances, keys, shape)
    for (row, (source, _)), query in product(enumerate(sizes), range(14)):
        biases = distances[:, row, query, :source].clamp(-2, 2).T.tolist()
        biases[:apart] = range(min(apart, source))  # Each of these is like no other.
        expected = [-log(biases.count(bias)) for bias in biases] + [-inf] * (12 - source)
        assert pooled[row, 0, query].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("as_one", [True, False])
@torch.no_grad()
def test_with_far_keys_as_one_the_near_keys_weigh_the_same_at_any_length(as_one):
    model, weights = tiny_model(**CURED | {"far_keys_as_one": as_one}), []
    for size in (20, 300):
        places = torch.arange(size)
        context = model.to_self(places, places - places[:, None], None)
        nothing = torch.zeros(1, 2, size, size)
        weights.append(model.encoder[0].self_attention.weights(nothing, nothing, context))
    assert torch.allclose(weights[0][..., 10, 9:12], weights[1][..., 10, 9:12]) == as_one


@pytest.mark.parametrize("base", ["without-tears", "fairseq"])
@torch.no_grad()
def test_the_gate_divides_the_odds_of_ending_for_each_token_too_early(base):
    gated, free = (tiny_model(base, countdown=True, end_gate=gate) for gate in (1.5, 0))
    target = Sequences.of([[2] * 11])  # The source's 8 tokens foretell 10, the end among them.
    with_gate, without = (F.linear(*model.predict(SOURCE, target))[0] for model in (gated, free))
    expected = torch.zeros_like(without)
    expected[:7, 0] = -1.5 * torch.arange(7, 0, -1)
    torch.testing.assert_close(with_gate - without, expected)


def test_the_gate_costs_no_training_pair_any_likelihood():
    pairs, scores = random_pairs(200), []
    for gate in (8, 0):
        model = tiny_model(countdown=True, end_gate=gate, **NO_DROPOUT).train()
        torch.manual_seed(0)  # the same noise
        log_probs = F.linear(*model.predict(pairs.source, pairs.target)).log_softmax(-1)
        tokens, real = with_mask(pairs.target, model.end_token)
        scores.append(log_probs.gather(2, tokens[..., None])[..., 0][real])
    assert (scores[0] >= scores[1] - 1e-6).all()
    assert scores[0].sum() > scores[1].sum()
