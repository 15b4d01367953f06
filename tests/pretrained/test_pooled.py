"""A cache read in place, and packed weights, against torch on plain tensors."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from packaging.version import Version
from support.oracle import Oracle
from support.pretrained import SOURCES, TARGETS, open_model, save_tiny

from lengthlab.decoders.beam import Beam
from lengthlab.models import interface
from lengthlab.models.pretrained import cache, loading
from lengthlab.models.pretrained.cache import RowNodes, rows_of

GENERATOR = torch.Generator().manual_seed(0)
NODES = torch.randint(11, (3, 5), generator=GENERATOR)
POOLS = torch.randn(11, 2, 8, generator=GENERATOR), torch.randn(11, 2, 4, generator=GENERATOR)
PLAIN = [pool[NODES].transpose(1, 2) for pool in POOLS]


@pytest.fixture
def copies(monkeypatch):
    made, gathered = [], cache._gathered
    monkeypatch.setattr(cache, "_gathered", lambda *args: made.append(1) or gathered(*args))
    return made


@pytest.mark.parametrize(("heads", "places"), [(2, 1), (2, 3), (6, 1), (6, 2)])
@pytest.mark.parametrize("mask", [None, "boolean", "bias"])
@pytest.mark.parametrize("options", [{}, {"scale": 1.0}, {"is_causal": True}])
def test_attention_in_place_equals_torchs(heads, places, mask, options, copies):
    queries = torch.randn(3, heads, places, 8, generator=GENERATOR)
    masks = {
        "boolean": torch.arange(5) < torch.tensor([1, 5, 3]).view(3, 1, 1, 1),
        "bias": torch.randn(1, heads, places, 5, generator=GENERATOR),
    }
    is_causal = "is_causal" in options
    options = {**options, "attn_mask": None if is_causal else masks.get(mask), "enable_gqa": True}
    rows = RowNodes(NODES)
    ours = F.scaled_dot_product_attention(
        queries, *(rows_of(pool, rows) for pool in POOLS), **options
    )
    torch.testing.assert_close(ours, F.scaled_dot_product_attention(queries, *PLAIN, **options))
    assert len(copies) == 2 * is_causal


@pytest.mark.parametrize(
    "use",
    [
        lambda keys: keys[:, :, None, -2:],
        lambda keys: torch.ones(8) @ keys.mT,
        lambda keys: torch.cat([keys, keys], 2),
        lambda keys: torch.add(torch.ones(()), other=keys),
        lambda keys: keys.to(torch.float32).contiguous(),
    ],
)
def test_any_other_use_sees_the_values(use):
    torch.testing.assert_close(use(rows_of(POOLS[0], RowNodes(NODES))), use(PLAIN[0]))


@pytest.mark.parametrize("family", ["t5", "marian", "gpt2", "llama"])
def test_a_beam_copies_no_keys_or_values(tiny, family, copies):
    if family == "llama" and Version(transformers.__version__) < Version("5.27"):
        pytest.skip("it copies the keys itself, for the heads that share them")
    model = open_model(tiny(family))
    sources = model.codec.encode_sources(SOURCES)
    outputs = dict(Beam(size=3, max_length=5).search(model.predictor, sources))
    assert (len(outputs), len(copies)) == (len(SOURCES), 0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize("most_bytes", [0, 2**30])
@pytest.mark.parametrize(
    ("family", "sizes"), [("t5", {"d_ff": 16_384}), ("marian", {"decoder_ffn_dim": 16_384})]
)
def test_packed_weights_and_encoder_batches_change_no_probability(
    tmp_path, monkeypatch, family, sizes, most_bytes
):
    monkeypatch.setattr(loading, "_MOST_PACKED_BYTES", most_bytes)
    monkeypatch.setattr(interface, "_ENCODER_TOKENS", {"cpu": 1})
    model = open_model(save_tiny(family, tmp_path, **sizes))
    layers = model.predictor.network.modules()
    assert any("forward" in vars(layer) for layer in layers) == bool(most_bytes)
    scores, oracle = model.score(SOURCES, TARGETS), Oracle(tmp_path)
    for (_, ours), *pair in zip(scores.groupby("sentence"), SOURCES, TARGETS, strict=True):
        assert ours["log_prob"].tolist() == pytest.approx(oracle.log_probs(*pair), abs=2e-3)
