"""A pretrained model from its folder, checked before it gives any number."""

from pathlib import Path

import torch

from lengthlab.config.recipes import Prompting
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.models.devices import once_it_fits
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.loading import (
    load_config,
    load_generation_config,
    load_network,
    load_tokeniser,
    pack_linear_layers,
)
from lengthlab.models.pretrained.predictor import PretrainedPredictor


def open_framing(
    folder: Path, prompting: Prompting, tokenisation: Tokenisation, trust_code: bool
) -> Framing:
    """All but the weights."""
    config = load_config(folder, trust_code)
    return Framing(
        load_tokeniser(folder, trust_code),
        config,
        load_generation_config(folder),
        prompting,
        tokenisation.languages,
    )


def open_predictor(
    folder: Path, framing: Framing, device: str, precision: str, trust_code: bool
) -> PretrainedPredictor:
    """The weights, behind the next-token interface. They are for decoding, and cannot train."""
    network = load_network(folder, framing.config, getattr(torch, precision), trust_code)
    if device == "cpu":
        pack_linear_layers(network)
    return once_it_fits(lambda: PretrainedPredictor(network.to(device), framing), "the model")
