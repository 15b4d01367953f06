"""Makes each update in the fastest way that has proved right on this device."""

import gc
import logging
import os
import traceback
from collections.abc import Callable
from itertools import chain
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from lengthlab.config.base import unknown
from lengthlab.corpus.encoded import Encoded
from lengthlab.errors import LengthlabError
from lengthlab.models.devices import Splitter, once_it_fits
from lengthlab.models.trainable import Trainable
from lengthlab.models.transformer.network import Transformer
from lengthlab.plugins.seeding import seed_global_generators
from lengthlab.training.gradient import optimiser_step, set_gradient
from lengthlab.training.graphs import GraphedUpdates, require_same_update
from lengthlab.training.losses.interface import Loss
from lengthlab.training.schedule import expected_updates
from lengthlab.training.shapes import Shape, few_shapes

logger = logging.getLogger(__name__)

EAGER, GRAPH, COMPILED_GRAPH = "eager", "graph", "compiled graph"
# The graphs to try in turn, by the fastest method that is wanted.
_GRAPHS_FROM = {COMPILED_GRAPH: (COMPILED_GRAPH, GRAPH), GRAPH: (GRAPH,), EAGER: ()}
# A method that crashes or hangs the card leaves nothing to fall back with, so a user can name one.
METHOD_VARIABLE = "LENGTHLAB_UPDATES"
# On an H100, compiling took about a minute, and saved 0.4 ms an update for each layer of the
# recipe. The check compiles as much again, without dropout. So it pays from updates * layers of:
_LEAST_WORK_TO_COMPILE = 300_000
_MOST_FITTED_EPOCHS = 20


def _fastest_method(work: int) -> str:
    method = os.environ.get(METHOD_VARIABLE)
    if not method:
        return COMPILED_GRAPH if work >= _LEAST_WORK_TO_COMPILE else GRAPH
    if method not in _GRAPHS_FROM:
        raise LengthlabError(unknown(METHOD_VARIABLE, method, list(_GRAPHS_FROM)))
    return method


class Updater:
    """It chooses its `method` at the first update, and takes a slower one if that ever fails."""

    def __init__(
        self, model: Trainable, optimiser: Optimizer, loss: Loss, dtype: torch.dtype, seed: int
    ) -> None:
        self.model, self.optimiser, self.loss = model, optimiser, loss
        self.dtype, self.seed = dtype, seed
        self.splitter = Splitter()
        self.method: str | None = None
        self.fallback: str | None = None  # why a faster method was given up
        self.graphs: GraphedUpdates | None = None
        self._shapes: list[Shape] = []
        self._untried: list[str] = []

    def choose_method(
        self, data: Encoded, batches_of: Callable[[int], list[np.ndarray]], batch: Encoded
    ) -> None:
        """Take the fastest method that gives `batch` its plain update.

        It reads the batches from epoch 0 on, so a resumed run finds the same shapes, and with them
        the same dropout masks.
        """
        model, loss, self.method = self.model, self.loss, EAGER
        can_capture = model.device.type == "cuda" and loss.can_be_captured and not loss.plugin
        if not (can_capture and isinstance(model, Transformer)):
            return
        first_epoch, later_epochs = batches_of(0), map(batches_of, range(1, _MOST_FITTED_EPOCHS))
        self._shapes = few_shapes(data, chain([first_epoch], later_epochs))
        work = expected_updates(model.recipe, len(first_epoch)) * model.recipe.layers
        self._untried = list(_GRAPHS_FROM[_fastest_method(work)])
        self._take_next_method(batch)

    def _take_next_method(self, batch: Encoded) -> None:
        """Take the first untried kind of graph that passes its check, if any does."""
        model, loss = cast(Transformer, self.model), self.loss
        while self._untried:
            method = self._untried.pop(0)
            is_compiled = method == COMPILED_GRAPH
            try:
                require_same_update(model, loss, self.dtype, batch, is_compiled)
                self.graphs = GraphedUpdates(
                    model, self.optimiser, loss, self.dtype, self._shapes, is_compiled
                )
            except Exception as error:
                self._report_failure(method, error)
            else:
                self.method = method
                logger.info("Updating by a %s for each of %d shapes", method, len(self._shapes))
                return
            self._free_graphs()

    def update(self, batch: Encoded, rate: float, step: int) -> Tensor:
        """Make the update after `step` others; return the summed negative log-likelihood."""
        while self.graphs:
            self._seed(step)
            try:
                return self.graphs.update(batch, rate)
            except Exception as error:  # Compiling is lazy, so it can fail here too.
                self._report_failure(f"{self.method} from update {step + 1} on", error)
            self._free_graphs()
            self._take_next_method(batch)
        return once_it_fits(lambda: self._plain_update(batch, rate, step), "the optimiser")

    def _plain_update(self, batch: Encoded, rate: float, step: int) -> Tensor:
        self._seed(step)
        total = self.splitter.run(
            lambda parts: set_gradient(self.model, self.loss, batch, self.dtype, parts), len(batch)
        )
        optimiser_step(self.optimiser, self.model.recipe.clip_norm, rate)
        return total

    def _seed(self, step: int) -> None:
        """Seeding each update spares the checkpoint the state of every generator."""
        seed = int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0])
        seed_global_generators(seed)
        if self.model.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _report_failure(self, what: str, error: Exception) -> None:
        # Only the first line, as model.json keeps it.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        self.fallback = f"no {what}: {cause}"
        logger.warning("warning: training is slower, with %s", self.fallback)
        logger.info("".join(traceback.format_exception(error)))

    def _free_graphs(self) -> None:
        """Call it outside a handler, whose error would keep their memory."""
        self.method, self.graphs = EAGER, None
        self.model.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()  # Otherwise neither eager updates nor other jobs get their pool.
