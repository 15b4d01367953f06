"""One encoder-decoder Transformer whose settings cover both papers."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.models.devices import sent_to
from lengthlab.models.trainable import Prediction
from lengthlab.models.transformer.layers import Context, Dropout, Layer, ScaleNorm, scaled_to
from lengthlab.models.transformer.layout import Layout
from lengthlab.models.transformer.positions import Countdown, Lengths, sinusoids, source_distances

SOURCE, TARGET = 0, 1
EOS, UNK = Vocabulary.end_token, Vocabulary.unknown_token


class Padded(NamedTuple):
    """A batch of sequences as one tensor, with its mask."""

    tokens: Tensor  # [batch, length], each row closed by EOS
    real: Tensor  # [batch, length], true up to and with that EOS
    lengths: np.ndarray  # [batch], with that EOS, on the host

    @classmethod
    def of(cls, sequences: Sequences, device: torch.device) -> "Padded":
        tokens = torch.from_numpy(sequences.padded(EOS))
        real = torch.arange(tokens.size(1)) <= torch.from_numpy(sequences.lengths)[:, None]
        return cls(sent_to(device, tokens), sent_to(device, real), sequences.lengths + 1)


class Tables(NamedTuple):
    """The embeddings as they are used, computed once for a pass."""

    source: Tensor
    target: Tensor
    weight: Tensor  # of the output layer
    bias: Tensor


class Transformer(nn.Module):
    """The source has `source_size` ids. The target has the first `target_size` of them."""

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
        self.encoder = nn.ModuleList(Layer(recipe, False) for _ in range(recipe.layers))
        self.decoder = nn.ModuleList(Layer(recipe, True) for _ in range(recipe.layers))
        self.encoder_norm, self.decoder_norm = (
            ScaleNorm(recipe.dim) if recipe.norm == "pre-scale" else nn.Identity() for _ in range(2)
        )
        if recipe.countdown:
            self.countdown = Countdown(recipe.dim, recipe.countdown_noise)
        if recipe.predicts_length:
            self.register_buffer("length_ratio", torch.ones(()))

    def fit_length_ratio(self, pairs: Encoded, rows: np.ndarray | None = None) -> None:
        """Take it from the training pairs, or from these rows of them."""
        if self.recipe.predicts_length:
            chosen = slice(None) if rows is None else rows
            # End tokens count, so that empty sources have a ratio too.
            source, target = (
                side.lengths[chosen].mean() + 1 for side in (pairs.source, pairs.target)
            )
            self.length_ratio.fill_(float(target / source))

    def predicted_lengths(self, source_lengths: Tensor) -> Lengths:
        """From the sources alone. Their lengths, [batch], count the end token."""
        if not self.recipe.predicts_length:
            return Lengths(source_lengths, source_lengths)
        output_lengths = (source_lengths * self.length_ratio).round().long()
        return Lengths(source_lengths, output_lengths.clamp(min=1))

    def _training_lengths(self, source: Padded, target: Padded) -> Lengths:
        """The references' lengths, with noise, so that the model learns not to trust a count."""
        source_lengths, exact = source.real.sum(1), target.real.sum(1)
        most = self.recipe.countdown_noise
        noise = torch.randint(-most, most + 1, exact.shape, device=exact.device)
        return Lengths(source_lengths, (exact + noise).clamp(min=1))

    def _table(self, rows: int) -> nn.Parameter:
        table = torch.empty(rows, self.recipe.dim)
        if self.recipe.init == "small":
            return nn.Parameter(table.uniform_(-0.01, 0.01))
        return nn.Parameter(table.normal_(std=self.recipe.dim**-0.5))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tables(self) -> Tables:
        """Compute them once, and hand them to each call of the pass."""
        if self.shared:
            unit = scaled_to(self.embedding, self.embedding.new_ones(()))
            return Tables(unit, unit, unit[: self.target_size], self.output_bias)
        target = self.target_embedding
        return Tables(self.source_embedding, target, target, target.new_zeros(self.target_size))

    def embed(
        self,
        tokens: Tensor,
        side: int,
        tables: Tables,
        first_place: int = 0,
        lengths: Lengths | None = None,
    ) -> Tensor:
        """[batch, length] ids of one side to [batch, length, dim], with their positions.

        The target's countdown needs `lengths`.
        """
        if self.training and self.recipe.word_dropout:
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.recipe.word_dropout
            tokens = tokens.masked_fill(dropped, UNK)
        states = F.embedding(tokens, tables[side]) * math.sqrt(self.recipe.dim)
        if self.shared:
            states = states + self.languages[side]
        places = torch.arange(first_place, first_place + tokens.size(1), device=tokens.device)
        if self.recipe.positions == "sinusoid":
            states = states + sinusoids(places, self.recipe)
        if self.recipe.countdown and side == TARGET:
            assert lengths
            states = states + self.countdown(lengths.output, places)
        return self.dropout(states)

    def _layout(self, side: Padded) -> Layout:
        # On a GPU, further small kernels may cost more than the padding does. The compiler would
        # start anew whenever a side had none.
        keep_padding = self.device.type != "cpu" or self.recipe.compile
        return Layout(side.lengths, self.recipe.heads, keep_padding)

    def encode(
        self, source: Padded, tables: Tables, layers: nn.ModuleList | None = None
    ) -> Context:
        """The encoder's output. `layers` stand in for its own."""
        layout, visible = self._layout(source), source.real[:, None, None, :]
        stream = layout.tokens_of(self.embed(source.tokens, SOURCE, tables))
        for layer in layers or self.encoder:
            stream = layer(stream, layout, visible)
        return Context(self.encoder_norm(stream), layout, visible)

    def source_distances(self, lengths: Lengths, places: Tensor, source_length: int) -> Tensor:
        """What the source bias reads for these places of the output."""
        source_places = torch.arange(source_length, device=places.device)
        return source_distances(self.recipe.source_bias, lengths, places, source_places)

    def forward(
        self, source: Padded, target: Padded, tables: Tables, lengths: Lengths | None = None
    ) -> Tensor:
        """The states that predict each target token, [batch, length, dim].

        Unless `lengths` are given, they are predicted from the sources.
        """
        lengths = lengths or self.predicted_lengths(source.real.sum(1))
        memory, layout = self.encode(source, tables), self._layout(target)
        if self.recipe.source_bias != "none":
            places = torch.arange(layout.length, device=self.device)
            distances = self.source_distances(lengths, places, memory.layout.length)
            memory = memory._replace(distances=distances)
        previous = F.pad(target.tokens[:, :-1], (1, 0), value=self.start_token)
        causal_mask = target.real.new_ones(layout.length, layout.length).tril()
        if self.recipe.window:
            causal_mask = causal_mask.triu(1 - self.recipe.window)
        stream = layout.tokens_of(self.embed(previous, TARGET, tables, lengths=lengths))
        for layer in self.decoder:
            stream = layer(stream, layout, causal_mask, memory)
        return layout.rectangle(self.decoder_norm(stream))

    def predict(self, sources: Sequences, targets: Sequences) -> Prediction:
        """The pass that a loss goes on from. No other is told the references' lengths."""
        with torch.autocast(self.device.type, enabled=False):
            tables = self.tables()
        source, target = Padded.of(sources, self.device), Padded.of(targets, self.device)
        is_told = self.training and self.recipe.countdown
        lengths = self._training_lengths(source, target) if is_told else None
        return Prediction(self(source, target, tables, lengths), tables.weight, tables.bias)

    def score(self, sources: Sequences, targets: Sequences) -> Tensor:
        """Teacher-forced log-probabilities, [batch, length], with EOS, and 0 for padding."""
        target, tables = Padded.of(targets, self.device), self.tables()
        states = self(Padded.of(sources, self.device), target, tables)
        log_probs = F.linear(states, tables.weight, tables.bias).log_softmax(-1)
        return log_probs.gather(2, target.tokens[..., None])[..., 0].masked_fill(~target.real, 0)
