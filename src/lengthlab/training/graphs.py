"""The gradient through CUDA graphs. Launched one by one, the kernels leave a GPU mostly idle."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import EOS
from lengthlab.model.transformer import Padded, Transformer

_PADDING = -1


def _rounded_up(size: int) -> int:
    """To three significant bits, which adds under a quarter."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return -(-size // step) * step


def _in_common_shape(sequences: Sequences) -> np.ndarray:
    tokens = sequences.padded()
    tokens[np.arange(tokens.shape[1]) > sequences.lengths[:, None]] = _PADDING
    spare = [(0, _rounded_up(size) - size) for size in tokens.shape]
    return np.pad(tokens, spare, constant_values=_PADDING)


def padded_batch(batch: Encoded) -> tuple[Tensor, Tensor]:
    """Source and target in one of a few shapes, since each shape needs a graph of its own."""
    source, target = _in_common_shape(batch.source), _in_common_shape(batch.target)
    # Attention over nothing is undefined, so a spare row gets an empty sentence to read.
    source[len(batch) :, 0] = EOS
    return torch.from_numpy(source), torch.from_numpy(target)


def padded_gradient(
    model: Transformer, source: Tensor, target: Tensor, dtype: torch.dtype
) -> tuple[Tensor, ...]:
    """The summed negative log-likelihood, then the mean loss's gradient for each parameter.

    No shape here depends on a value, as a graph requires.
    """
    tables, tokens, real = model.tables(), target.clamp(min=EOS), target != _PADDING
    with torch.autocast(source.device.type, dtype, enabled=dtype != torch.float32):
        states = model(Padded(source.clamp(min=EOS), source != _PADDING), tokens, tables)
        logits = F.linear(states, tables.weight, tables.bias)
    log_probs = logits.log_softmax(-1, dtype=torch.float32)
    loss = surprisal = -(log_probs.gather(2, tokens[..., None])[..., 0] * real).sum()
    if smoothing := model.recipe.label_smoothing:
        loss = (1 - smoothing) * surprisal - smoothing * (log_probs.mean(-1) * real).sum()
    return surprisal.detach(), *torch.autograd.grad(loss / real.sum(), list(model.parameters()))


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    source: Tensor
    target: Tensor


class GradientGraphs:
    """The graphs share their working memory, and all write to the same results."""

    def __init__(self, model: Transformer, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        self.loss = torch.zeros((), device=model.device)
        self.gradients = {each: torch.zeros_like(each) for each in model.parameters()}
        self.recordings: dict[tuple[int, ...], _Recording] = {}
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(model.device)

    def set_gradient(self, batch: Encoded) -> Tensor:
        """Return the summed negative log-likelihood, which the next call overwrites."""
        source, target = padded_batch(batch)
        shape = (*source.shape, target.size(1))
        if shape not in self.recordings:
            device = self.model.device
            self.recordings[shape] = self._record(source.to(device), target.to(device))
        recording = self.recordings[shape]
        recording.source.copy_(source.pin_memory(), non_blocking=True)
        recording.target.copy_(target.pin_memory(), non_blocking=True)
        recording.graph.replay()
        for parameter, gradient in self.gradients.items():
            parameter.grad = gradient
        return self.loss

    def _record(self, source: Tensor, target: Tensor) -> _Recording:
        graph, device = torch.cuda.CUDAGraph(), self.model.device
        torch.cuda.synchronize(device)
        # The rehearsal lets libraries set themselves up. It must not use up random numbers, or
        # a resumed run, which records at other updates, would get other dropout masks.
        with torch.random.fork_rng([device]), torch.cuda.stream(self.stream):
            padded_gradient(self.model, source, target, self.dtype)
        with torch.cuda.graph(graph, self.pool, self.stream):
            loss, *gradients = padded_gradient(self.model, source, target, self.dtype)
            self.loss.copy_(loss)
            torch._foreach_copy_(list(self.gradients.values()), gradients)
        return _Recording(graph, source, target)
