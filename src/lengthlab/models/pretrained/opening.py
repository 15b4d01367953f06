"""A pretrained model from its folder, checked before it gives any number."""

from pathlib import Path
from typing import Any

import torch

from lengthlab.config.recipes import Prompting
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError
from lengthlab.models.devices import once_it_fits
from lengthlab.models.interface import along_targets
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import at_places, forced_inputs
from lengthlab.models.pretrained.loading import (
    load_config,
    load_generation_config,
    load_network,
    load_tokeniser,
    pack_linear_layers,
    unsupported,
)
from lengthlab.models.pretrained.predictor import PretrainedPredictor

# The most by which two ways of computing a probability may differ.
_TOLERANCE = {torch.float32: 2e-3, torch.bfloat16: 0.25}


def open_framing(
    folder: Path, prompting: Prompting, tokenisation: Tokenisation, trust_code: bool
) -> Framing:
    """All but the weights."""
    config = load_config(folder, trust_code)
    return Framing(
        load_tokeniser(folder, trust_code),
        config,
        load_generation_config(folder, config),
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
    return once_it_fits(lambda: checked_predictor(network.to(device), framing), "the model")


@torch.no_grad()
def checked_predictor(network: Any, framing: Framing) -> PretrainedPredictor:
    """Refuse a model whose cached steps in a padded batch differ from its own plain pass.

    Transformers has hundreds of architectures, and some keep other state than keys and values.
    """
    names = framing.config.name_or_path, type(network).__name__
    sources = Sequences.of([framing.source_ids(text) for text in ("a", "a b c d")])
    # Ids from the text itself are in any model's range, and unlikely to end an output.
    targets = Sequences.of([framing.target_ids("b a")[:2]] * 2)
    try:
        predictor = PretrainedPredictor(network, framing)
        steps = [log_probs for _, _, log_probs in along_targets(predictor, sources, targets)]
    except (LengthlabError, torch.OutOfMemoryError):
        raise
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise unsupported(*names, f"it does not run with a key-value cache ({error})") from error
    arguments, places = forced_inputs(framing, sources, targets, predictor.device)
    plain = at_places(network(**arguments).logits, places).float().softmax(-1).cpu()
    difference = (torch.stack(steps, 1).exp() - plain).abs()  # [sources, places, vocabulary]
    difference[..., framing.end_tokens] = 0  # The predictor pools these.
    if framing.stop:
        difference[torch.stack(steps, 1)[..., predictor.end_token] == 0] = 0
    if not difference.sum(2).max() / 2 <= _TOLERANCE[network.dtype]:
        raise unsupported(*names, "its output changes with a key-value cache or with padding")
    return predictor
