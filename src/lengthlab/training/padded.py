"""An update whose tensors all have fixed shapes, and which never waits for the device.

That is what a CUDA graph can capture. It runs on a CPU too, where the tests hold it equal to the
plain update of gradient.py.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.torch_internals import copy_all
from lengthlab.models.transformer.network import EOS, Padded, Transformer
from lengthlab.training.gradient import optimiser_step
from lengthlab.training.losses.interface import Batch, Loss
from lengthlab.training.shapes import Shape

_PADDING = -1


def padded_ids(pairs: Encoded, shape: Shape) -> tuple[Tensor, Tensor]:
    """The sources and the targets in this shape, on the host, with -1 on padding."""

    def side(sequences: Sequences, length: int) -> Tensor:
        ids = np.full((shape.rows, length), _PADDING)
        ids[: len(pairs)][np.arange(length) < sequences.lengths[:, None]] = sequences.values
        ids[np.arange(len(pairs)), sequences.lengths] = EOS
        return torch.from_numpy(ids)

    source = side(pairs.source, shape.source_length)
    source[len(pairs) :, 0] = EOS  # Attention to no token at all would give NaN.
    return source, side(pairs.target, shape.target_length)


class PaddedUpdate:
    """Updates a model in place, through a working copy of it.

    The copy's linear layers are joined where they read the same input, and hold their weights in
    the type that they multiply in. So one kernel casts all the weights and one all their gradients,
    where autocast would take two for each weight.
    """

    def __init__(
        self, model: Transformer, optimiser: Optimizer, loss: Loss, dtype: torch.dtype
    ) -> None:
        self.optimiser, self.loss, self.dtype = optimiser, loss, dtype
        self.rate = torch.zeros((), device=model.device)
        # Each joined weight or bias, and the model's own that make it up.
        self._joined: list[tuple[nn.Parameter, list[Tensor]]] = []
        self.working = model.with_joined_layers(self._join)

    def _join(self, parts: Sequence[nn.Linear]) -> nn.Linear:
        layer = type(parts[0])(1, 1, device="meta")  # Its weights are replaced.
        for name in ("weight", "bias"):
            originals = [getattr(part, name) for part in parts]
            for original in originals:
                original.grad = torch.zeros_like(original)
            setattr(layer, name, nn.Parameter(torch.cat(originals).detach().to(self.dtype)))
            self._joined.append((getattr(layer, name), originals))
        return layer

    def compile(self) -> None:
        """Fuse each layer's small kernels from now on. The first update then takes a minute."""
        for layer in (*self.working.encoder, *self.working.decoder):
            layer.compile(dynamic=True)

    def __call__(self, source_ids: Tensor, target_ids: Tensor) -> Tensor:
        """One update at `self.rate`, on `padded_ids`; return the summed negative log-likelihood."""
        # 1. The working copy takes the model's weights.
        originals: list[Tensor] = []
        copies: list[Tensor] = []
        for joined, parts in self._joined:
            originals += [part.detach() for part in parts]
            copies += joined.detach().chunk(len(parts))
        copy_all(copies, originals)

        # 2. It finds the gradient, in which padding weighs nothing.
        self.working.zero_grad()
        batch = self._forward(source_ids, target_ids)
        total = self.loss.backward(batch, 1 / batch.real.sum())

        # 3. The model takes that gradient, and a step.
        originals, copies = [], []
        for joined, parts in self._joined:
            assert joined.grad is not None
            originals += [part.grad for part in parts if part.grad is not None]
            copies += joined.grad.chunk(len(parts))
        copy_all(originals, copies)
        optimiser_step(self.optimiser, self.working.recipe.clip_norm, self.rate)
        return total

    def _forward(self, source_ids: Tensor, target_ids: Tensor) -> Batch:
        source, target = (
            Padded(ids.masked_fill(ids == _PADDING, EOS), ids != _PADDING, lengths=None)
            for ids in (source_ids, target_ids)
        )
        device, is_cast = target_ids.device, self.dtype != torch.float32
        # Autocast's cache would keep tensors from one capture for the next.
        with torch.autocast(device.type, self.dtype, enabled=is_cast, cache_enabled=False):
            prediction = self.working.predict_padded(source, target)
        return Batch(
            *prediction,
            targets=target.tokens,
            real=target.real,
            real_indices=torch.arange(target_ids.numel(), device=device),
            end_token=EOS,
            label_smoothing=self.working.recipe.label_smoothing,
            dtype=self.dtype,
            includes_padding=True,
        )
