"""Adam's state as named tensors, for a checkpoint or for fine-tuning to go on from."""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from lengthlab.models.trainable import Trainable
from lengthlab.storage import FORMAT_VERSION, parse_json

OPTIMISER_FILE = "optimiser.safetensors"


def moments_of(model: Trainable, optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    """On the CPU, under keys such as `exp_avg/output_bias`."""
    return {
        f"{moment}/{name}": value.cpu()
        for name, parameter in model.named_parameters()
        for moment, value in optimiser.state[parameter].items()
    }


def set_moments(
    model: Trainable, optimiser: torch.optim.Optimizer, moments: dict[str, Tensor]
) -> None:
    """Load what `moments_of` gave. A weight that gets no gradient has no moments."""
    indices = {name: index for index, (name, _) in enumerate(model.named_parameters())}
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in moments.items():
        moment, name = key.split("/")
        state.setdefault(indices[name], {})[moment] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


def save_optimiser(
    path: Path, model: Trainable, optimiser: torch.optim.Optimizer, updates: int
) -> None:
    """Store the moments, and the count of updates that the schedule goes on from."""
    state = json.dumps({"format": FORMAT_VERSION, "updates": updates})
    path.write_bytes(save(moments_of(model, optimiser), {"state": state}))


def load_optimiser(path: Path, model: Trainable, optimiser: torch.optim.Optimizer) -> int:
    """Load the moments in place, and return the count of updates."""
    with safe_open(path, "pt") as file:
        state = parse_json(file.metadata()["state"], path)
    # Copies, as Adam changes them in place and these are mapped from the file.
    set_moments(model, optimiser, {key: value.clone() for key, value in load_file(path).items()})
    return int(state["updates"])
