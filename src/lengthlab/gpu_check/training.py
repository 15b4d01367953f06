"""Small models trained on the card, beside the same training on the CPU or with no interruption."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from lengthlab.config.recipes import BASE_RECIPES, Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError
from lengthlab.gpu_check.steps import Finding, Setup
from lengthlab.gpu_check.text import random_pairs
from lengthlab.models.transformer.network import Transformer
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.losses.registry import loss
from lengthlab.training.trainer import Trainer
from lengthlab.training.updater import COMPILED_GRAPH, METHOD_VARIABLE

_PIECES, _MEAN_LENGTH = 12, 6
_SMALL = {"dim": 64, "ff_dim": 96, "layers": 2, "heads": 2}
# Five epochs or so. Each shape of batch thus comes up several times, with other pairs in it.
_PAIRS, _UPDATES, _CHECK_EVERY = 200, 48, 12
_COPYING_UPDATES = 144
_SCHEDULE = {
    "batch_tokens": 200,
    "max_steps": _UPDATES,
    "check_every": _CHECK_EVERY,
    "keep": "last",
    "precision": "float32",
    # The rate changes at every update, so one that is fixed in a graph shows.
    "schedule": "inverse-sqrt",
    "warmup_steps": 16,
    "learning_rate": 1e-3,
}
# The two devices draw different random numbers.
_NO_NOISE = dict.fromkeys(
    ["dropout", "attention_dropout", "ff_dropout", "word_dropout", "countdown_noise"], 0
)
# Losses are in nats a token. The weights' distance is a share of how far training moved them:
# Adam turns the rounding of a zero gradient into whole steps, so single weights say nothing.
_TOLERANCES = {"loss_error": 1e-3, "weights_error": 0.05}


def against_the_cpu(setup: Setup) -> Iterator[Finding]:
    """Each built-in recipe must train on the card as it does on the CPU."""
    for base in BASE_RECIPES:
        recipe = _recipe(base, _NO_NOISE)
        expected, found = _trainer(recipe, "cpu"), _trainer(recipe, setup.device)
        expected.run()
        found.run()
        yield _compared(base, found, expected, setup)


def resuming(setup: Setup) -> Iterator[Finding]:
    """A run that the card stops half way must end as if it had not, on the card and on the CPU."""
    on_card = {"on the card": setup.device}
    yield from _resumed(setup, "without dropout", _NO_NOISE, on_card | {"on the CPU": "cpu"})
    yield from _resumed(setup, "with dropout", {}, on_card)


def compiling(setup: Setup) -> Iterator[Finding]:
    """The same on the card, for the compiled layers that a long run gets."""
    os.environ[METHOD_VARIABLE] = COMPILED_GRAPH  # Each step has a process of its own.
    yield from _resumed(setup, "compiled, with dropout", {}, {"on the card": setup.device})


def _resumed(
    setup: Setup, name: str, changes: dict[str, Any], devices: dict[str, str]
) -> Iterator[Finding]:
    recipe, file = _recipe("without-tears", changes), Path(f"{name}.safetensors")
    expected = _trainer(recipe, setup.device)
    expected.run()
    _stop_half_way(_trainer(recipe, setup.device, file))
    for place, device in devices.items():
        resumed = _trainer(recipe, device, file)
        # A run that started afresh would agree too.
        if resumed.progress.step != _UPDATES // 2:
            raise LengthlabError(f"training resumed at update {resumed.progress.step}")
        resumed.run()
        yield _compared(f"{place}, {name}", resumed, expected, setup)


def pairs_to_copy(count: int, seed: int) -> Encoded:
    """Targets that are their sources, less the first piece."""
    pairs = random_pairs(count, _MEAN_LENGTH, _PIECES, seed)
    return replace(pairs, target=Sequences.of([source[1:] for source in pairs.source]))


def half_trained(base: str) -> Transformer:
    """A model on the CPU that heeds its source and ends its outputs, but is still unsure."""
    changes = {"max_steps": _COPYING_UPDATES, "learning_rate": 2.5e-3}
    trainer = _trainer(_recipe(base, _NO_NOISE | changes), "cpu")
    trainer.run()
    return cast(Transformer, trainer.model)


def _recipe(base: str, changes: dict[str, Any]) -> Recipe:
    return Recipe.model_validate({"base": base, **_SMALL, **_SCHEDULE, **changes})


def _new_model(recipe: Recipe) -> Transformer:
    """The same weights each time."""
    torch.manual_seed(0)
    return Transformer(recipe, _PIECES, _PIECES)


def _trainer(recipe: Recipe, device: str, file: Path = Path("unused")) -> Trainer:
    data, dev = pairs_to_copy(_PAIRS, seed=0), pairs_to_copy(16, seed=1)
    model, checkpoint = _new_model(recipe).to(device), Checkpoint(file, "check", math.inf)
    return Trainer(model, loss.parse(recipe.loss), data, dev, lambda _: 0, 0, checkpoint)


def _stop_half_way(trainer: Trainer) -> None:
    """Interrupt it as a signal does, so that it saves its checkpoint."""

    def dev_check(_: object) -> float:
        if trainer.progress.step == _UPDATES // 2:
            trainer.interrupt.set()
        return 0

    trainer.dev_bleu = dev_check
    try:
        trainer.run()
    except LengthlabError:
        if not trainer.checkpoint.path.exists():
            raise


def _compared(name: str, found: Trainer, expected: Trainer, setup: Setup) -> Finding:
    def losses(trainer: Trainer) -> np.ndarray:
        curve = trainer.progress.curve
        return np.array([(at["train_loss"], math.log(at["dev_perplexity"])) for at in curve])

    def weights(model: torch.nn.Module) -> torch.Tensor:
        return parameters_to_vector(model.parameters()).detach().cpu()

    end, start = weights(expected.model), weights(_new_model(cast(Recipe, found.recipe)))
    errors = {
        "loss_error": float(np.abs(losses(found) - losses(expected)).max()),
        "weights_error": float((weights(found.model) - end).norm() / (end - start).norm()),
    }
    agrees = all(errors[key] < tolerance for key, tolerance in _TOLERANCES.items())
    fallback = found.updater.fallback or expected.updater.fallback
    return {
        "check": name,
        "passed": agrees and setup.accepts(fallback),
        **errors,
        **{f"{key}_allowed": tolerance for key, tolerance in _TOLERANCES.items()},
        "method": found.updater.method,
        "fallback": fallback,
    }
