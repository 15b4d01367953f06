"""One encoder-decoder Transformer whose settings cover both papers."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.models.devices import sent_to
from lengthlab.models.paths import Paths
from lengthlab.models.trainable import Prediction, Trainable, with_mask
from lengthlab.models.transformer.layers import (
    Attention,
    Context,
    Dropout,
    Layer,
    LayerCache,
    Memory,
    ScaleNorm,
    scaled_to,
    score_mask,
)
from lengthlab.models.transformer.layout import Layout
from lengthlab.models.transformer.positions import (
    Countdown,
    Lengths,
    far_keys_as_one,
    sinusoids,
    source_distances,
)

SOURCE, TARGET = 0, 1
EOS, UNK = Vocabulary.end_token, Vocabulary.unknown_token
_GATE_WIDTH = 8  # The gate needs one feature, but a GPU multiplies fastest in multiples of 8.


class Padded(NamedTuple):
    """A batch of sequences as one tensor, with its mask."""

    tokens: Tensor  # [batch, length], each row closed by EOS
    real: Tensor  # [batch, length], true up to and with that EOS
    lengths: np.ndarray | None  # [batch], with that EOS, on the host; None keeps the padding

    @classmethod
    def of(cls, sequences: Sequences, device: torch.device) -> "Padded":
        tokens, real = with_mask(sequences, EOS)
        return cls(sent_to(device, tokens), sent_to(device, real), sequences.lengths + 1)


class Tables(NamedTuple):
    """The embeddings as they are used, computed once for a pass."""

    source: Tensor
    target: Tensor
    weight: Tensor  # of the output layer
    bias: Tensor


def _with_feature(vectors: Tensor, feature: Tensor) -> Tensor:
    """[..., dim] and a number for each vector give [..., dim + 8]: that number, and then zeros."""
    padded = F.pad(feature[..., None].to(vectors.dtype), (0, _GATE_WIDTH - 1))
    return torch.cat([vectors, padded], -1)


class Transformer(Trainable):
    """A Transformer that reads `source_size` ids, and writes the first `target_size` of them."""

    recipe: Recipe
    end_token = EOS
    length_ratio: Tensor  # target tokens for each source token, if the recipe predicts lengths

    def __init__(self, recipe: Recipe, source_size: int, target_size: int) -> None:
        super().__init__()
        self.recipe, self.target_size = recipe, target_size
        self.shared = recipe.embeddings == "shared-unit"
        # A shared table has a last row of its own to start the target; fairseq starts with EOS.
        self.start_token = source_size if self.shared else EOS
        if self.shared:
            self.embedding = self._table(source_size + 1)
            self.languages = nn.Parameter(torch.randn(2, recipe.dim) * recipe.dim**-0.5)
            self.output_bias = nn.Parameter(torch.zeros(target_size))
        else:
            self.source_embedding = self._table(source_size)
            self.target_embedding = self._table(target_size)
        self.dropout = Dropout(recipe.dropout)
        self.encoder: Any = nn.ModuleList(Layer(recipe, False) for _ in range(recipe.layers))
        self.decoder: Any = nn.ModuleList(Layer(recipe, True) for _ in range(recipe.layers))
        self.encoder_norm, self.decoder_norm = self._final_norm(), self._final_norm()
        if recipe.countdown:
            self.countdown = Countdown(recipe.dim, recipe.countdown_noise)
        if recipe.predicts_length:
            self.register_buffer("length_ratio", torch.ones(()))

    def _table(self, rows: int) -> nn.Parameter:
        table = torch.empty(rows, self.recipe.dim)
        if self.recipe.init == "small":
            return nn.Parameter(table.uniform_(-0.01, 0.01))
        return nn.Parameter(table.normal_(std=self.recipe.dim**-0.5))

    def _final_norm(self) -> nn.Module:
        return ScaleNorm(self.recipe.dim) if self.recipe.norm == "pre-scale" else nn.Identity()

    def tables(self) -> Tables:
        """The embeddings and the output layer, to compute once and hand to each call of a pass."""
        bias: Tensor
        if self.shared:
            source = target = scaled_to(self.embedding, self.embedding.new_ones(()))
            weight, bias = target[: self.target_size], self.output_bias
        else:
            source, target = self.source_embedding, self.target_embedding
            weight, bias = target, target.new_zeros(self.target_size)
        if self.recipe.end_gate:  # Only the end token reads the feature that `_with_gate` adds.
            is_end = torch.arange(self.target_size, device=weight.device) == EOS
            weight = _with_feature(weight, is_end)
        return Tables(source, target, weight, bias)

    def predict(self, sources: Sequences, targets: Sequences, for_loss: bool = True) -> Prediction:
        source, target = Padded.of(sources, self.device), Padded.of(targets, self.device)
        return self.predict_padded(source, target, for_loss)

    def predict_padded(self, source: Padded, target: Padded, for_loss: bool = True) -> Prediction:
        """`predict`, for a batch that is already on the device."""
        with torch.autocast(self.device.type, enabled=False):
            tables = self.tables()
        if for_loss and self.training and self.recipe.countdown:
            lengths = self._noisy_lengths(source, target)
        else:
            lengths = self.predicted_lengths(source.real.sum(1))
        return Prediction(self(source, target, tables, lengths), tables.weight, tables.bias)

    def forward(self, source: Padded, target: Padded, tables: Tables, lengths: Lengths) -> Tensor:
        """The states that predict each target token, [batch, length, dim]."""
        memory, layout = self.encode(source, tables), self._layout(target)
        positions = torch.arange(layout.length, device=self.device)
        distances = positions - positions[:, None]
        visible = distances <= 0
        if self.recipe.window:
            visible &= distances > -self.recipe.window
        to_prefix = self.to_self(positions, distances, score_mask(visible))
        source_mask = score_mask(source.real[:, None, None, :])
        to_source = self.to_source(positions, lengths, source_mask, memory.layout.length, memory)
        previous = F.pad(target.tokens[:, :-1], (1, 0), value=self.start_token)
        return self.decode(previous, layout, to_prefix, to_source, tables, lengths)

    def encode(self, source: Padded, tables: Tables) -> Memory:
        """The encoder's forward pass."""
        layout = self._layout(source)
        positions = torch.arange(layout.length, device=source.tokens.device)
        mask = score_mask(source.real[:, None, None, :])
        to_self = self.to_self(positions, positions - positions[:, None], mask)
        states = self._embed(source.tokens, SOURCE, tables, positions)
        stream = layout.tokens_of(self.dropout(states))
        for layer in self.encoder:
            stream = layer(stream, layout, to_self)
        return Memory(self.encoder_norm(stream), layout)

    def decode(
        self,
        tokens: Tensor,
        layout: Layout,
        to_prefix: Context,
        to_source: Context,
        tables: Tables,
        lengths: Lengths,
        cache: Sequence[LayerCache] | None = None,
    ) -> Tensor:
        """The decoder's forward pass: [batch, length] ids to [batch, length, dim].

        With a cache, `tokens` holds only each row's newest token, and the cache gains it.
        """
        states = self._embed(tokens, TARGET, tables, to_prefix.positions)
        if self.recipe.countdown:
            states = states + self.countdown(lengths.left_at(to_prefix.positions))
        stream = layout.tokens_of(self.dropout(states))
        for index, layer in enumerate(self.decoder):
            stream = layer(stream, layout, to_prefix, to_source, cache[index] if cache else None)
        states = layout.rectangle(self.decoder_norm(stream))
        if self.recipe.end_gate:
            return self._with_gate(states, lengths.left_at(to_prefix.positions))
        return states

    def _with_gate(self, states: Tensor, left: Tensor) -> Tensor:
        """The states, with one more feature: what the gate adds to the end token's logit.

        So every loss, score and decoder gets the gate from the output layer. No training pair ends
        while more is left than the noise, and each token beyond that costs `end_gate` nats.
        """
        too_early = (left - self.recipe.countdown_noise).clamp(min=0)  # [batch, length]
        return _with_feature(states, -self.recipe.end_gate * too_early)

    def _embed(self, tokens: Tensor, side: int, tables: Tables, positions: Tensor) -> Tensor:
        """[batch, length] ids of one side to [batch, length, dim]."""
        if self.training and self.recipe.word_dropout:
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.recipe.word_dropout
            tokens = tokens.masked_fill(dropped, UNK)
        states = F.embedding(tokens, tables[side]) * math.sqrt(self.recipe.dim)
        if self.shared:
            states = states + self.languages[side]
        if self.recipe.positions == "sinusoid":
            states = states + sinusoids(positions, self.recipe)
        return states

    def _layout(self, side: Padded) -> Layout:
        # On a GPU, further small kernels may cost more than the padding does.
        batch, length = side.tokens.shape
        return Layout(
            batch, length, self.recipe.heads, side.lengths if side.tokens.is_cpu else None
        )

    def to_self(
        self, positions: Tensor, distances: Tensor, mask: Tensor | None, paths: Paths | None = None
    ) -> Context:
        """The context of self-attention."""
        if self.recipe.far_keys_as_one and self.recipe.positions == "distance":
            keys = positions[0] + distances[0]  # A window's first key may not be position 0.
            mask = far_keys_as_one(mask, distances[None, None], keys, self.recipe)
        return Context(positions, distances, mask, paths=paths)

    def to_source(
        self,
        positions: Tensor,
        lengths: Lengths,
        mask: Tensor | None,
        source_length: int,
        memory: Memory | None = None,
        paths: Paths | None = None,
    ) -> Context:
        """The context of attention to the source, from these positions of the output."""
        recipe, distances = self.recipe, None
        if recipe.source_bias != "none":
            source_positions = torch.arange(source_length, device=positions.device)
            distances = source_distances(recipe.source_bias, lengths, positions, source_positions)
            if recipe.far_keys_as_one:
                mask = far_keys_as_one(mask, distances, source_positions, recipe)
        return Context(positions, distances, mask, memory, paths)

    def prepare(self, pairs: Encoded, rows: np.ndarray | None) -> None:
        """Take the length ratio from the training pairs."""
        if self.recipe.predicts_length:
            chosen = slice(None) if rows is None else rows
            # End tokens count, so that empty sources have a ratio too.
            source = pairs.source.lengths[chosen].mean() + 1
            target = pairs.target.lengths[chosen].mean() + 1
            self.length_ratio.fill_(float(target / source))

    def with_joined_layers(self, join: Callable[[list[nn.Linear]], nn.Module]) -> "Transformer":
        """A copy whose linear layers are made by `join`, and which shares all other weights.

        Self-attention's query, key and value go to it together, as one product beats three.
        """
        joined = copy.deepcopy(self, {id(weight): weight for weight in self.parameters()})
        for module in list(joined.modules()):
            layers = {
                name: child
                for name, child in module.named_children()
                if isinstance(child, nn.Linear)
            }
            if isinstance(module, Attention) and module.is_self:
                parts = [layers.pop(name) for name in ("query", "key", "value")]
                module.query_key_value = join(parts)
                del module.query, module.key, module.value
            for name, layer in layers.items():
                setattr(module, name, join([layer]))
        return joined

    def predicted_lengths(self, source_lengths: Tensor) -> Lengths:
        """The outputs' lengths as predicted from the sources', [batch], with the end token."""
        if not self.recipe.predicts_length:
            return Lengths(source_lengths, source_lengths)
        output_lengths = (source_lengths * self.length_ratio).round().long()
        return Lengths(source_lengths, output_lengths.clamp(min=1))

    def _noisy_lengths(self, source: Padded, target: Padded) -> Lengths:
        """The references' lengths, with noise, so that the model learns not to trust a count."""
        source_lengths, exact = source.real.sum(1), target.real.sum(1)
        most = self.recipe.countdown_noise
        noise = torch.randint(-most, most + 1, exact.shape, device=exact.device)
        return Lengths(source_lengths, (exact + noise).clamp(min=1))
