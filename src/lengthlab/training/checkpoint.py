"""Stored training state: a checkpoint to resume from, and an optimiser for a later run to use."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.optim import Optimizer

from lengthlab import __version__
from lengthlab.errors import LengthlabError
from lengthlab.models.trainable import Trainable
from lengthlab.storage import FORMAT_VERSION, parse_json, replacing
from lengthlab.training.schedule import Progress

Weights = dict[str, Tensor]
OPTIMISER_FILE = "optimiser.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    """The resume state of the run with this fingerprint, in one file that is replaced whole."""

    path: Path
    fingerprint: str
    interval_seconds: float

    def save(
        self, model: Trainable, optimiser: Optimizer, best: Weights, progress: Progress
    ) -> None:
        """Write the weights, Adam's moments, the best weights so far, and the progress."""
        tensors = _moments_of(model, optimiser)
        tensors |= {f"model/{name}": weight.cpu() for name, weight in model.state_dict().items()}
        tensors |= {f"best/{name}": weight.cpu() for name, weight in best.items()}
        state = {"format": FORMAT_VERSION, "fingerprint": self.fingerprint, **progress.stored()}
        metadata = {
            "state": json.dumps(state),
            "sha256": _checksum(tensors),
            "lengthlab": __version__,
        }
        with replacing(self.path) as scratch:
            scratch.write_bytes(save(tensors, metadata))

    def _read(self) -> tuple[dict[str, Any], Weights]:
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
            tensors = _load_copies(self.path)
        except SafetensorError as error:
            raise self._damaged(str(error)) from None
        # Version 0.1 kept no checksum.
        if "sha256" in metadata and metadata["sha256"] != _checksum(tensors):
            raise self._damaged("its checksum is wrong")
        return parse_json(metadata["state"], self.path), tensors

    def _damaged(self, cause: str) -> LengthlabError:
        return LengthlabError(f"{self.path} is damaged ({cause}); delete it to start over")

    def can_resume(self) -> bool:
        """Whether this very run left a checkpoint."""
        return self.path.exists() and self._read()[0]["fingerprint"] == self.fingerprint

    def restore(self, model: Trainable, optimiser: Optimizer) -> tuple[Weights, Progress]:
        """Load the model and optimiser in place; return the best weights and the progress.

        Unless this very run left a checkpoint, it loads nothing and training starts afresh.
        """
        if not self.path.exists():
            return {}, Progress()
        state, tensors = self._read()
        if state.pop("fingerprint") != self.fingerprint:
            return {}, Progress()
        model.load_state_dict(_take_group(tensors, "model/"))
        best = _take_group(tensors, "best/")
        _set_moments(model, optimiser, tensors)  # the rest
        return best, Progress.from_stored(state)


def _moments_of(model: Trainable, optimiser: Optimizer) -> Weights:
    """Adam's moments, on the CPU, under keys such as `exp_avg/output_bias`."""
    return {
        f"{moment}/{name}": value.cpu()
        for name, parameter in model.named_parameters()
        for moment, value in optimiser.state[parameter].items()
    }


def _set_moments(model: Trainable, optimiser: Optimizer, moments: Weights) -> None:
    """Load what `_moments_of` gave. A weight that gets no gradient has no moments."""
    indices = {name: index for index, (name, _) in enumerate(model.named_parameters())}
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in moments.items():
        moment, name = key.split("/")
        state.setdefault(indices[name], {})[moment] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})


def save_optimiser(path: Path, model: Trainable, optimiser: Optimizer, updates: int) -> None:
    """Store the moments, and the count of updates that the schedule goes on from."""
    state = json.dumps({"format": FORMAT_VERSION, "updates": updates})
    path.write_bytes(save(_moments_of(model, optimiser), {"state": state}))


def load_optimiser(path: Path, model: Trainable, optimiser: Optimizer) -> int:
    """Load the moments in place, and return the count of updates."""
    with safe_open(path, "pt") as file:
        state = parse_json(file.metadata()["state"], path)
    _set_moments(model, optimiser, _load_copies(path))
    return int(state["updates"])


def _load_copies(path: Path) -> Weights:
    """Adam changes its moments in place, so they cannot stay mapped from the file."""
    return {key: tensor.clone() for key, tensor in load_file(path).items()}


def _checksum(tensors: Weights) -> str:
    digest = sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].detach().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _take_group(tensors: Weights, prefix: str) -> Weights:
    """Remove the tensors whose keys have this prefix, and return them without it."""
    keys = [key for key in tensors if key.startswith(prefix)]
    return {key.removeprefix(prefix): tensors.pop(key) for key in keys}
