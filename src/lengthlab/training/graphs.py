"""Updates replayed as CUDA graphs, so that the card does not wait for Python to launch kernels."""

import copy
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.optim import Optimizer

from lengthlab.corpus.encoded import Encoded
from lengthlab.models.devices import cache_share, card_share, sent_to
from lengthlab.models.transformer.network import Transformer
from lengthlab.training.gradient import new_optimiser, optimiser_step, set_gradient
from lengthlab.training.losses.interface import Loss
from lengthlab.training.padded import PaddedUpdate, padded_ids
from lengthlab.training.shapes import Shape

# How far a replay may lie from the plain update, as a share of it. The two round differently.
_TOLERANCES = {torch.float32: 0.01, torch.bfloat16: 0.1}
_TRIAL_RATE = 1e-3


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]  # what a replay reads
    total: Tensor  # where it leaves the loss, until any other graph is replayed


class GraphedUpdates:
    """Each shape runs eagerly once, is captured when it comes again, and is then replayed."""

    def __init__(
        self,
        model: Transformer,
        optimiser: Optimizer,
        loss: Loss,
        dtype: torch.dtype,
        shapes: Sequence[Shape],
        is_compiled: bool,
    ) -> None:
        self.device, self.optimiser, self.shapes = model.device, optimiser, shapes
        self.padded_update = PaddedUpdate(model, optimiser, loss, dtype)
        if is_compiled:
            self.padded_update.compile()
        self.stream = torch.cuda.Stream(self.device)
        # No graph reads what another wrote there, so all can share one pool of memory.
        self.pool = torch.cuda.graph_pool_handle()
        self.warmed_up: set[Shape] = set()
        self.graphs: dict[Shape, _Graph] = {}

    def update(self, pairs: Encoded, rate: float, shape: Shape | None = None) -> Tensor:
        """One update; return the summed negative log-likelihood. If it raises, none was made."""
        shape = shape or Shape.of(pairs).rounded_up(self.shapes)
        with self._on_own_stream():
            inputs = [sent_to(self.device, ids) for ids in padded_ids(pairs, shape)]
            self.padded_update.rate.fill_(rate)
            if shape in self.warmed_up and shape not in self.graphs:
                self.graphs[shape] = self._capture(inputs)
            if shape in self.graphs:
                graph = self.graphs[shape]
                for fixed, new in zip(graph.inputs, inputs, strict=True):
                    fixed.copy_(new)
                graph.graph.replay()
                return graph.total
            # Libraries set themselves up, and Adam makes its moments, which no capture may do.
            total = self.padded_update(*inputs)
            if shape in self.shapes:
                self.warmed_up.add(shape)
            return total

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """The default stream cannot be captured. The two take turns, and the host never waits."""
        default = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(default)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            default.wait_stream(self.stream)

    def _capture(self, inputs: Sequence[Tensor]) -> _Graph:
        """Record an update without making it."""
        graph, inputs = torch.cuda.CUDAGraph(), [ids.clone() for ids in inputs]
        self.padded_update.working.zero_grad()
        generator = torch.cuda.default_generators[self.device.index]
        sound_state = generator.clone_state()
        [group] = self.optimiser.param_groups
        group["capturable"] = True  # Fused Adam always is, but warns of this outside a capture.
        gc.disable()  # To destroy some older graph now would spoil the capture.
        try:
            with torch.cuda.graph(graph, self.pool, self.stream):
                total = self.padded_update(*inputs)
        except Exception:
            # A failed capture can leave the generator refusing all eager work.
            generator.graphsafe_set_state(sound_state)
            raise
        finally:
            group["capturable"] = False
            gc.enable()
        # The pool is never given back, so it must leave room for the dev check's search.
        room = card_share(self.device) - cache_share(self.device)
        if torch.cuda.memory_reserved(self.device) > room:
            raise MemoryError("the graphs take too much of this job's share of the card")
        return _Graph(graph, inputs, total)


class _Outcome(NamedTuple):
    """What one update did, on the host."""

    loss: Tensor
    gradient: Tensor
    # Only its length, as Adam turns the rounding of a gradient near 0 into a whole step.
    step: Tensor


def require_same_update(
    model: Transformer, loss: Loss, dtype: torch.dtype, pairs: Encoded, is_compiled: bool
) -> None:
    """Raise unless a replay makes the plain update. Both work on copies, with dropout off.

    The replay gets other pairs and another rate than were captured, in a shape too large for them.
    """
    other_pairs = pairs.take(np.arange(len(pairs))[::-2])
    turns = [(pairs, 0.0), (pairs, 0.0), (other_pairs, _TRIAL_RATE)]
    shape = Shape(*(size + 1 for size in Shape.of(pairs)))

    def outcome(is_replayed: bool) -> _Outcome:
        trial = copy.deepcopy(model).eval()
        optimiser = new_optimiser(trial)
        if is_replayed:
            graphs = GraphedUpdates(trial, optimiser, loss, dtype, [shape], is_compiled)
        for batch, rate in turns:
            if is_replayed:
                total = graphs.update(batch, rate, shape)
            else:
                total = set_gradient(trial, loss, batch, dtype)
                optimiser_step(optimiser, trial.recipe.clip_norm, rate)
        gradients = [weight.grad for weight in trial.parameters() if weight.grad is not None]
        weights = zip(trial.parameters(), model.parameters(), strict=True)
        step = get_total_norm([new.detach() - old.detach() for new, old in weights])
        gradient = torch.cat([gradient.flatten().cpu() for gradient in gradients])
        return _Outcome(total.cpu(), gradient, step.cpu())

    plain, replayed = outcome(is_replayed=False), outcome(is_replayed=True)
    gc.collect()  # The trial's graph goes before any other is captured.
    for name, expected, found in zip(_Outcome._fields, plain, replayed, strict=True):
        error = float((found - expected).norm() / expected.norm().clamp(min=1e-3))
        if not error <= _TOLERANCES[dtype]:
            raise ArithmeticError(f"a replay's {name} is {error:.0%} off the plain update's")
