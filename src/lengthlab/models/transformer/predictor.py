"""A Transformer behind the next-token interface, with a key-value cache.

The cache is a pool with one node, a key and a value, for each token of each prefix ever extended.
A row of the search lists the nodes of its prefix; see paths.py.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.devices import cache_share, sent_to
from lengthlab.models.interface import encoder_batches
from lengthlab.models.paths import GatheredPaths, Paths, SparsePaths
from lengthlab.models.projection import Projection, padded_rows, with_projections
from lengthlab.models.transformer.layers import Attention, Layer
from lengthlab.models.transformer.network import EOS, TARGET, Padded, Transformer

_CPU_CACHE_BYTES = 2 * 2**30


class _Pool(NamedTuple):
    """One layer's cache. Held apart, the two are small enough for the allocator to reuse."""

    keys: Tensor  # [nodes, heads, head_dim]
    values: Tensor


class _DecoderLayer:
    """A decoder layer's weights, packed for decoding."""

    def __init__(self, layer: Layer, dtype: torch.dtype) -> None:
        own, cross, feed = layer.self_attention, layer.cross_attention, layer.feed_forward
        self.layer = layer
        self.self_query_key_value = Projection.of([own.query, own.key, own.value], dtype)
        self.self_output = Projection.of([own.output], dtype)
        self.cross_query = Projection.of([cross.query], dtype)
        self.cross_key = Projection.of([cross.key], dtype)
        self.cross_value = Projection.of([cross.value], dtype)
        self.cross_output = Projection.of([cross.output], dtype)
        self.expand = Projection.of([feed.expand], dtype, relu=True)
        self.contract = Projection.of([feed.contract], dtype)


class TransformerPredictor:
    """Predicts with a copy of the Transformer's weights as they are now."""

    end_token = EOS

    @torch.no_grad()
    def __init__(self, model: Transformer, dtype: torch.dtype = torch.float32) -> None:
        self.model = model.eval()
        self.device, self.vocabulary_size = model.device, model.target_size
        self.paths_class: type[Paths] = SparsePaths if self.device.type == "cpu" else GatheredPaths
        self.tables = model.tables()
        self.encoder = with_projections(model.encoder, dtype)
        self.layers = [
            _DecoderLayer(layer, dtype) for layer in model.decoder if isinstance(layer, Layer)
        ]
        self.logits = Projection.of([self.tables], dtype)
        cache_bytes = _CPU_CACHE_BYTES
        if self.device.type == "cuda":
            cache_bytes = cache_share(self.device)
        node_bytes = 2 * 4 * model.recipe.layers * model.recipe.dim  # keys and values in float32
        self.capacity = cache_bytes // node_bytes

    def start(self, sources: Sequences) -> "CachedPrefixes":
        return CachedPrefixes(self, sources)


class CachedPrefixes:
    """A search's rows. A few spare ones may follow the caller's, and nothing ever extends those."""

    def __init__(self, predictor: TransformerPredictor, sources: Sequences) -> None:
        self.predictor, self.model = predictor, predictor.model
        recipe, device = self.model.recipe, predictor.device
        self.node_shape = (recipe.heads, recipe.dim // recipe.heads)

        memory, first_nodes = self._encode(sources)
        self.source_pools = [
            _Pool(
                packed.cross_key(memory).view(-1, *self.node_shape),
                packed.cross_value(memory).view(-1, *self.node_shape),
            )
            for packed in predictor.layers
        ]
        # Both are [sentences, source length]. Padding names the sentence's last node again.
        places, lengths = np.arange(sources.lengths.max() + 1), sources.lengths[:, None]
        nodes, real = first_nodes[:, None] + np.minimum(places, lengths), places <= lengths
        self.source_nodes = sent_to(device, torch.from_numpy(nodes))
        self.source_real = None if real.all() else sent_to(device, torch.from_numpy(real))
        source_lengths = sent_to(device, torch.from_numpy(sources.lengths + 1))
        self.lengths = self.model.predicted_lengths(source_lengths)

        no_nodes = memory.new_empty(0, *self.node_shape)
        self.target_pools = [_Pool(no_nodes, no_nodes) for _ in predictor.layers]
        self.nodes_used = 0
        self.position = 0  # of the next token that the decoder reads
        self.sentences = torch.arange(len(sources), device=device)  # [rows]: each row's source
        self.nodes = self.sentences.new_empty(len(sources), 0)  # [rows, length]: what it sees
        self.extend(self.sentences, torch.full_like(self.sentences, self.model.start_token))

    def _encode(self, sources: Sequences) -> tuple[Tensor, np.ndarray]:
        """The encoder's output, [tokens, dim], and the token at which each source starts."""
        predictor = self.predictor
        states: list[Tensor] = []
        first_tokens = np.empty(len(sources), np.int64)
        for batch in encoder_batches(sources, predictor.device):
            source = Padded.of(sources.take(batch), predictor.device)
            encoded = self.model.encode(source, predictor.tables, predictor.encoder)
            first_tokens[batch] = sum(map(len, states)) + encoded.layout.first_tokens
            states.append(encoded.states.flatten(0, -2))
        return torch.cat(states), first_tokens

    def logits(self, rows: slice) -> Tensor:
        logits: Tensor = self.predictor.logits(self.states[rows])
        return logits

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
        model, heads = self.model, self.node_shape[0]
        new_nodes = self._add_nodes(len(tokens))
        target_paths = self.predictor.paths_class(self.nodes, heads)
        source_paths = self.predictor.paths_class(self.source_nodes[self.sentences], heads)
        visible = None if self.source_real is None else self.source_real[self.sentences, None, None]
        positions = torch.full((1,), self.position, device=tokens.device)
        to_prefix = torch.arange(1 - self.nodes.size(1), 1, device=tokens.device)[None]
        to_source = to_prefix  # unread without a source bias
        if model.recipe.source_bias != "none":
            # Alike for all the rows of a sentence: [anchors, rows, 1, source length].
            to_source = model.source_distances(self.lengths, positions, self.source_nodes.size(1))
            to_source = to_source.index_select(1, self.sentences)

        def split(projected: Tensor) -> Tensor:
            return projected.view(len(tokens), heads, 1, -1)  # [rows, heads, 1, head_dim]

        def attend(
            attention: Attention,
            query: Tensor,
            paths: Paths,
            pool: _Pool,
            distances: Tensor,
            mask: Tensor | None = None,
        ) -> Tensor:
            queries = attention.at_places(split(query), positions).contiguous()
            products = paths.products(queries, pool.keys)  # [rows, heads, 1, length]
            weights = attention.weights(products, queries, distances, mask)
            mixed = paths.mixture(weights, pool.values)
            return attention.with_relative_values(mixed, weights, distances).flatten(1)

        lengths = self.lengths.take(self.sentences) if model.recipe.countdown else None
        tables = self.predictor.tables
        stream = model.embed(tokens[:, None], TARGET, tables, self.position, lengths)[:, 0]
        for packed, target_pool, source_pool in zip(
            self.predictor.layers, self.target_pools, self.source_pools, strict=True
        ):
            layer = packed.layer
            # Self-attention: cache the new token's key and value, then attend over the prefix.
            projected = packed.self_query_key_value(layer.around_self.enter(stream))
            query, key, value = projected.chunk(3, 1)
            key = layer.self_attention.at_places(split(key), positions)
            target_pool.keys[new_nodes] = key[:, :, 0]
            target_pool.values[new_nodes] = split(value)[:, :, 0]
            mixed = attend(layer.self_attention, query, target_paths, target_pool, to_prefix)
            stream = layer.around_self.leave(stream, packed.self_output(mixed))

            query = packed.cross_query(layer.around_cross.enter(stream))
            mixed = attend(
                layer.cross_attention, query, source_paths, source_pool, to_source, visible
            )
            stream = layer.around_cross.leave(stream, packed.cross_output(mixed))

            hidden = packed.expand(layer.around_feed.enter(stream))
            stream = layer.around_feed.leave(stream, packed.contract(hidden))
        return model.decoder_norm(stream)

    def _add_nodes(self, rows: int) -> slice:
        """Give each row one more node, and return where those lie in the pools."""
        new_nodes = slice(self.nodes_used, self.nodes_used + rows)
        if new_nodes.stop > len(self.target_pools[0].keys):
            size = max(3 * new_nodes.stop // 2, 24 * rows)
            self.target_pools = [
                _Pool(self._grown(pool.keys, size), self._grown(pool.values, size))
                for pool in self.target_pools
            ]
        self.nodes_used = new_nodes.stop
        added = torch.arange(new_nodes.start, new_nodes.stop, device=self.nodes.device)
        self.nodes = torch.cat([self.nodes, added[:, None]], 1)
        if window := self.model.recipe.window:
            self.nodes = self.nodes[:, -window:]
        return new_nodes

    def _grown(self, nodes: Tensor, size: int) -> Tensor:
        grown = nodes.new_empty(size, *self.node_shape)
        grown[: self.nodes_used] = nodes[: self.nodes_used]
        return grown
