"""A Transformer behind the next-token interface.

Each step is the decoder's own forward pass, on one new token for each row. This file keeps the
key-value cache for it, and each row's path through that cache; see paths.py.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.devices import cache_share, sent_to
from lengthlab.models.interface import encoder_batches
from lengthlab.models.paths import Paths
from lengthlab.models.projection import Projection, padded_rows
from lengthlab.models.transformer.layers import LinearReLU, score_mask
from lengthlab.models.transformer.layout import StepLayout
from lengthlab.models.transformer.network import EOS, Padded, Transformer

_CPU_CACHE_BYTES = 2 * 2**30


class TransformerPredictor:
    """Predicts with a Transformer's present weights. After more training, make a new one."""

    end_token = EOS

    @torch.no_grad()
    def __init__(self, model: Transformer, dtype: torch.dtype = torch.float32) -> None:
        self.model = model.eval()
        self.packed_model = model.with_joined_layers(
            lambda parts: Projection.of(parts, dtype, relu=type(parts[0]) is LinearReLU)
        )
        self.device, self.vocabulary_size = model.device, model.target_size
        self.tables = model.tables()
        weight, bias = self.tables.weight.detach(), self.tables.bias.detach()
        self.logits = Projection(weight.to(dtype), bias.to(dtype))
        cache_bytes = cache_share(self.device) if self.device.type == "cuda" else _CPU_CACHE_BYTES
        node_bytes = 2 * 4 * model.recipe.layers * model.recipe.dim  # keys and values in float32
        self.capacity = cache_bytes // node_bytes

    def start(self, sources: Sequences) -> "CachedPrefixes":
        return CachedPrefixes(self, sources)


class CachedPrefixes:
    """A search's rows. A few spare ones may follow the caller's, and nothing ever extends those."""

    def __init__(self, predictor: TransformerPredictor, sources: Sequences) -> None:
        self.predictor, self.model = predictor, predictor.packed_model
        device = predictor.device
        memory, first_nodes = self._encode(sources)
        self.cache = [layer.new_cache(memory) for layer in self.model.decoder]

        # Both are [sentences, source length]. Padding names the sentence's last node again.
        positions, lengths = np.arange(sources.lengths.max() + 1), sources.lengths[:, None]
        nodes, real = first_nodes[:, None] + np.minimum(positions, lengths), positions <= lengths
        self.source_nodes = sent_to(device, torch.from_numpy(nodes))
        mask = score_mask(sent_to(device, torch.from_numpy(real))[:, None, None])
        self.source_mask = None if real.all() else mask
        source_lengths = sent_to(device, torch.from_numpy(sources.lengths + 1))
        self.lengths = self.model.predicted_lengths(source_lengths)

        self.position = 0  # of the next token that the decoder reads
        self.sentences = torch.arange(len(sources), device=device)  # [rows]: each row's source
        self.nodes = self.sentences.new_empty(len(sources), 0)  # [rows, length]: each row's path
        self.extend(self.sentences, torch.full_like(self.sentences, self.model.start_token))

    def _encode(self, sources: Sequences) -> tuple[Tensor, np.ndarray]:
        """The encoder's output, [tokens, dim], and the token at which each source starts."""
        device = self.predictor.device
        states: list[Tensor] = []
        first_tokens = np.empty(len(sources), np.int64)
        for batch in encoder_batches(sources, device):
            source = Padded.of(sources.take(batch), device)
            memory = self.model.encode(source, self.predictor.tables)
            first_tokens[batch] = sum(map(len, states)) + memory.layout.first_tokens
            states.append(memory.states.flatten(0, -2))
        return torch.cat(states), first_tokens

    def logits(self, rows: slice) -> Tensor:
        return self.predictor.logits(self.states[rows])

    def log_probs(self, rows: slice) -> Tensor:
        return self.logits(rows).log_softmax(-1)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        if spare := padded_rows(len(parents), parents.device) - len(parents):
            parents, tokens = F.pad(parents, (0, spare)), F.pad(tokens, (0, spare))
        self.sentences = self.sentences.index_select(0, parents)
        self.nodes = self.nodes.index_select(0, parents)
        self.states = self._step(tokens)
        self.position += 1

    def _step(self, tokens: Tensor) -> Tensor:
        """Run the decoder on one new token for each row: [rows] to [rows, dim]."""
        model, rows, device = self.model, len(tokens), tokens.device
        heads = model.recipe.heads
        positions = torch.full((1,), self.position, device=device)

        # 1. Each row attends to its path, and to the node that this step appends for it.
        first_new = self.cache[0].target.size
        new_nodes = torch.arange(first_new, first_new + rows, device=device)
        self.nodes = torch.cat([self.nodes, new_nodes[:, None]], 1)
        if model.recipe.window:
            self.nodes = self.nodes[:, -model.recipe.window :]
        distances = torch.arange(1 - self.nodes.size(1), 1, device=device)[None]
        to_prefix = model.to_self(positions, distances, None, Paths(self.nodes, heads))

        # 2. It also attends to its sentence's source.
        lengths = self.lengths.take(self.sentences)
        source_nodes = self.source_nodes.index_select(0, self.sentences)
        mask = self.source_mask
        if mask is not None:
            mask = mask.index_select(0, self.sentences)
        paths = Paths(source_nodes, heads)
        to_source = model.to_source(positions, lengths, mask, source_nodes.size(1), paths=paths)

        layout, tables = StepLayout(rows, heads), self.predictor.tables
        states = model.decode(
            tokens[:, None], layout, to_prefix, to_source, tables, lengths, self.cache
        )
        return states[:, 0]
