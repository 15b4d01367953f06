"""A pretrained model under our trainer."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from support.oracle import Oracle
from support.pretrained import FAMILIES, PAIRS, SOURCES, TARGETS, open_model, save_tiny

from lengthlab import LengthlabError
from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.pretrained.tunable import Tunable
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.gradient import set_gradient
from lengthlab.training.losses.cross_entropy import CrossEntropy
from lengthlab.training.trainer import Trainer

SHORT = {"max_steps": 8, "check_every": 2, "batch_tokens": 120, "learning_rate": 0.01}


def tunable(folder, device="cpu", **changes):
    codec = open_model(folder).codec
    recipe = PretrainedRecipe(pretrained=str(folder), precision="float32", **SHORT | changes)
    sides = codec.encode_sources(SOURCES), codec.encode_targets(TARGETS)
    data = Encoded(*sides, Sequences.of([[]] * len(PAIRS)))
    return Tunable(folder, codec.framing, recipe).to(device), data


def trainer(folder, checkpoint):
    model, data = tunable(folder)
    stored = Checkpoint(checkpoint, "a", math.inf)
    return Trainer(model, CrossEntropy(), data, data, lambda _: 0.0, 1, stored)


def gradients(network):
    return torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_is_autograds_on_one_pair_at_a_time(tiny, family, device):
    model, data = tunable(tiny(family), device, label_smoothing=0.1)
    framing = model.framing
    network = type(model.network).from_pretrained(tiny(family)).to(device)
    for name, weight in network.named_parameters():
        weight.requires_grad_(not (family == "marian" and "embed_positions" in name))
    count = len(data.target.values) + len(data)
    for source, target in zip(data.source, data.target, strict=True):
        if framing.is_decoder_only:
            logits = network(torch.tensor([source + target], device=device)).logits
        else:
            written = torch.tensor([framing.forced_tokens + target], device=device)
            logits = network(
                torch.tensor([source], device=device), decoder_input_ids=written
            ).logits
        labels = torch.tensor([*target, model.end_token], device=device)
        logits = logits[0, -len(labels) :]
        (F.cross_entropy(logits, labels, label_smoothing=0.1, reduction="sum") / count).backward()
    expected = gradients(network)
    set_gradient(model, CrossEntropy(), data, torch.float32)
    assert (gradients(model) - expected).norm() < 1e-4 * expected.norm()


def test_every_weight_trains_in_a_model_wide_enough_to_be_packed_for_decoding(tmp_path):
    made = trainer(save_tiny("t5", tmp_path / "wide", d_ff=4096), tmp_path / "checkpoint")
    before = {name: weight.clone() for name, weight in made.model.state_dict().items()}
    made.run()
    after = made.model.state_dict()
    assert [name for name in before if torch.equal(before[name], after[name])] == []


@pytest.mark.parametrize("family", ["t5", "marian", "gpt2"])
def test_a_resumed_run_equals_an_uninterrupted_one(tiny, tmp_path, family):
    whole = trainer(tiny(family), tmp_path / "whole")
    whole.run()
    for _ in range(3):
        part = trainer(tiny(family), tmp_path / "parts")
        part.interrupt.set()
        with pytest.raises(LengthlabError, match="interrupted"):
            part.run()
    resumed = trainer(tiny(family), tmp_path / "parts")
    assert resumed.progress.step == 3
    resumed.run()
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tuned_model_has_learned_and_loads_in_transformers(tiny, tmp_path, family):
    made = trainer(tiny(family), tmp_path / "checkpoint")
    before = made.model.score(made.data.source, made.data.target).sum()
    made.run()
    with torch.no_grad():
        after = made.model.eval().score(made.data.source, made.data.target)
    assert after.sum() > before
    made.model.save(tmp_path / "tuned")
    oracle = Oracle(tmp_path / "tuned")
    oracle.ends = {made.model.end_token}
    for ours, pair in zip(after, PAIRS, strict=True):
        expected = oracle.log_probs(*pair)
        np.testing.assert_allclose(ours[: len(expected)], expected, atol=1e-4)


def test_a_model_that_caps_its_logits_is_probed_but_not_tuned(tiny, tmp_path):
    hf.AutoTokenizer.from_pretrained(tiny("gpt2")).save_pretrained(tmp_path)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 8}
    shape |= {"num_attention_heads": 2, "num_key_value_heads": 2, "sliding_window": 4}
    config = hf.Gemma2Config(vocab_size=330, final_logit_softcapping=0.1, eos_token_id=0, **shape)
    torch.manual_seed(0)
    hf.Gemma2ForCausalLM(config).save_pretrained(tmp_path)
    scores = open_model(tmp_path).score(*PAIRS[0])["log_prob"]
    np.testing.assert_allclose(scores, Oracle(tmp_path).log_probs(*PAIRS[0]), atol=1e-4)
    with pytest.raises(LengthlabError, match="can be probed but not tuned"):
        tunable(tmp_path)
