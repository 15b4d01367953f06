"""Tiny Transformers and data for them."""

import numpy as np
import torch

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.transformer.network import Transformer

INPUTS, OUTPUTS = 15, 11
BASES = ["without-tears", "fairseq"]
# Each of the cures' ingredients in the model, with distances that short sentences already exceed.
CURED = {"base": "cured", "bias_distance": 2}
CURED_STRINGS = {"positions": "distance", "source_bias": "both-ends", "bias_distance": 2}
CURED_STRINGS |= {"far_keys_as_one": True, "first_keys_apart": 2}
NO_DROPOUT = dict.fromkeys(["dropout", "attention_dropout", "ff_dropout", "word_dropout"], 0)


def tiny_model(base="without-tears", seed=0, **changes):
    """Every weight is disturbed, so that no bias or gain hides a fault by being 0 or 1."""
    shape = {"dim": 16, "ff_dim": 24, "layers": 2, "heads": 2, "precision": "float32"}
    torch.manual_seed(seed)
    model = Transformer(Recipe(base=base, **{**shape, **changes}), INPUTS, OUTPUTS)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    if model.recipe.predicts_length:
        model.length_ratio.fill_(1.3)
    return model.eval()


def random_sequences(count, ids, seed, longest=7):
    generator = np.random.default_rng(seed)
    lengths = [0, *generator.integers(longest + 1, size=count - 1)]
    return Sequences.of([generator.integers(1, ids, size=length) for length in lengths])


def random_pairs(count, seed=0):
    source = random_sequences(count, INPUTS, seed)
    word_sizes = Sequences(np.ones_like(source.values), source.offsets)
    return Encoded(source, random_sequences(count, OUTPUTS, seed + 1), word_sizes)
