"""The private names of Snakemake and torch."""

import re
from types import SimpleNamespace

import pytest
import torch
from support.models import INPUTS, random_sequences, tiny_model
from support.project import REPOSITORY

from lengthlab.config.recipes import Recipe
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.training.gradient import compute_dtype


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@torch.no_grad()
def test_a_torch_with_none_of_them(monkeypatch):
    model, sources = tiny_model(dim=256), random_sequences(20, INPUTS, seed=1)
    fast = TransformerPredictor(model)
    expected = fast.start(sources).log_probs(slice(0, 20))
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    plain = TransformerPredictor(model)
    assert (fast.logits.packed is None, plain.logits.packed is None) == (False, True)
    torch.testing.assert_close(
        plain.start(sources).log_probs(slice(0, 20)), expected, atol=1e-4, rtol=0
    )
    assert compute_dtype(Recipe(), torch.device("cpu")) == torch.float32


@pytest.mark.parametrize(
    ("architecture", "dtype"),
    [
        *((name, torch.float32) for name in ("gfx803", "gfx906:sramecc+:xnack-", "gfx1030")),
        *((name, torch.bfloat16) for name in ("gfx908", "gfx90a:xnack-", "gfx942", "gfx1100")),
    ],
)
def test_an_amd_card_trains_in_bfloat16_only_if_it_has_it(monkeypatch, architecture, dtype):
    card = SimpleNamespace(gcnArchName=architecture)
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert compute_dtype(Recipe(), torch.device("cuda")) == dtype


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r"\btorch(\.\w+)*\._[a-z]", "torch_internals.py"),
        (r"\bworkflow\.(?!source_path)[a-z]", "snakemake_internals.py"),
    ],
)
def test_they_are_used_in_one_file_each(pattern, home):
    files = [
        *REPOSITORY.glob("src/**/*.py"),
        *REPOSITORY.glob("workflow/*/*.*"),
        REPOSITORY / "Snakefile",
    ]
    assert [path.name for path in files if re.search(pattern, path.read_text())] == [home]
