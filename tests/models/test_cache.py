import math

import pytest
import torch
from support.models import (
    BASES,
    CURED,
    CURED_STRINGS,
    INPUTS,
    OUTPUTS,
    random_pairs,
    random_sequences,
    tiny_model,
)

from lengthlab.corpus.sequences import Sequences
from lengthlab.models import interface, projection, torch_internals
from lengthlab.models.interface import teacher_forced
from lengthlab.models.paths import Paths
from lengthlab.models.transformer.predictor import TransformerPredictor

POSITIONS = ["sinusoid", "relative", "rotary", "alibi"]
RECIPES = [{"base": base, "positions": kind} for base in BASES for kind in POSITIONS]
RECIPES += [{**CURED_STRINGS, "window": 5}]
RECIPES += [CURED, CURED_STRINGS, {**CURED, "positions": "relative", "countdown": False}]
RECIPES += [{"base": "fairseq", "positions": "rotary", "countdown": True, "window": 1}]


# Only a wide model is big enough for packed weights, which positions do not bear on.
CASES = [(recipe, 16) for recipe in RECIPES]
CASES += [(recipe, 256) for recipe in ({"base": "fairseq", "positions": "rotary"}, CURED)]


@pytest.mark.parametrize(("recipe", "dim"), CASES, ids=str)
@torch.no_grad()
def test_cached_decoding_equals_a_full_pass_while_rows_fork_and_die(recipe, dim, device):
    model = tiny_model(**recipe, dim=dim, relative_distance=3).to(device)
    predictor = TransformerPredictor(model)
    sources = random_sequences(4, INPUTS, seed=1)
    prefixes = predictor.start(sources)
    rows = [(source, []) for source in sources]
    for place, width in enumerate([9, 3, 270, 64, 5, 5, 1, 2]):
        parents, tokens = torch.randint(len(rows), (width,)), torch.randint(1, OUTPUTS, (width,))
        cached = prefixes.log_probs(slice(0, len(rows))).cpu()[parents, tokens]
        rows = [
            (rows[at][0], [*rows[at][1], int(token)])
            for at, token in zip(parents, tokens, strict=True)
        ]
        full = model.score(*(Sequences.of(side) for side in zip(*rows, strict=True)))
        torch.testing.assert_close(cached, full[:, place].cpu(), atol=1e-4, rtol=0)
        prefixes.extend(parents.to(device), tokens.to(device))


@pytest.mark.parametrize("most_packed_rows", [0, math.inf])
@torch.no_grad()
def test_either_matrix_product_and_any_encoder_batches_equal_a_full_pass(
    most_packed_rows, device, monkeypatch
):
    monkeypatch.setattr(projection, "_MOST_PACKED_ROWS", most_packed_rows)
    monkeypatch.setattr(interface, "_ENCODER_TOKENS", {"cpu": 700, "cuda": 700})
    model, data = tiny_model(dim=256).to(device), random_pairs(270)
    assert len(interface.encoder_batches(data.source, model.device)) > 2
    cached = teacher_forced(TransformerPredictor(model), data.source, data.target)
    for steps, full in zip(cached, model.score(data.source, data.target).cpu(), strict=True):
        assert steps[:, 0] == pytest.approx(full[: len(steps)].numpy(), abs=1e-4)


@torch.no_grad()
def test_bfloat16_decoding_gives_nearly_the_same_float32_log_probabilities(device):
    model, sources = tiny_model().to(device), random_sequences(4, INPUTS, seed=1)
    exact, rough = (
        TransformerPredictor(model, dtype).start(sources).log_probs(slice(0, 4))
        for dtype in (torch.float32, torch.bfloat16)
    )
    torch.testing.assert_close(rough, exact, atol=0.1, rtol=0)
    assert not rough.equal(exact)


@pytest.mark.parametrize("kernel", ["whole", "in parts", "gone"])
def test_attention_in_place_equals_that_over_copies(kernel, device, monkeypatch):
    if kernel == "in parts":
        monkeypatch.setattr(torch_internals, "_MOST_DOTS", 7)
    if kernel == "gone":
        monkeypatch.setattr(torch_internals, "getattr", lambda *_: None, raising=False)
    torch.manual_seed(0)
    nodes, pool = torch.randint(11, (3, 5)), torch.randn(11, 2, 8)
    queries, weights = torch.randn(3, 2, 4, 8), torch.rand(3, 2, 4, 5)
    copies, paths = pool[nodes].transpose(1, 2), Paths(nodes.to(device), heads=2, queries=4)
    products = paths.products(queries.to(device), pool.to(device))
    mixture = paths.mixture(weights.to(device), pool.to(device))
    torch.testing.assert_close(products.cpu(), queries @ copies.mT)
    torch.testing.assert_close(mixture.cpu(), weights @ copies)
