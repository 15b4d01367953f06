"""All that the trainer sees of a model, beside its being a torch module."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.sequences import Sequences


class Prediction(NamedTuple):
    """A forward pass, stopped before the output layer."""

    states: Tensor  # [sentences, longest target + 1, dim]: what predicts each token, and the end
    weight: Tensor  # of the output layer, [vocabulary, dim]
    bias: Tensor  # [vocabulary]


class Trainable(Protocol):
    """Our Transformer, or a pretrained model to fine-tune."""

    training: bool
    end_token: int

    @property
    def recipe(self) -> CommonRecipe: ...

    @property
    def device(self) -> torch.device: ...

    def predict(self, sources: Sequences, targets: Sequences) -> Prediction:
        """The pass that a loss goes on from."""

    def score(self, sources: Sequences, targets: Sequences) -> Tensor:
        """Teacher-forced log-probabilities, [batch, length], with the end, and 0 for padding."""

    # Any torch module has the rest.
    def parameters(self) -> Iterator[nn.Parameter]: ...
    def named_parameters(self) -> Iterator[tuple[str, nn.Parameter]]: ...
    def state_dict(self) -> dict[str, Tensor]: ...
    def load_state_dict(self, weights: Mapping[str, Tensor], /) -> Any: ...
    def zero_grad(self) -> None: ...
    def train(self) -> Any: ...
    def eval(self) -> Any: ...
    def to(self, device: torch.device, /) -> Any: ...
