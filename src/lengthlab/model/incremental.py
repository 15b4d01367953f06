"""A Transformer behind the next-token interface, with a key-value cache."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.model.layers import Attention, Layer
from lengthlab.model.paths import GatheredPaths, Paths, SparsePaths
from lengthlab.model.transformer import TARGET, Padded, Transformer

_CPU_CACHE_BYTES = 2 * 2**30


class TransformerPredictor:
    def __init__(self, model: Transformer) -> None:
        self.model = model.eval()
        self.device, self.outputs = model.device, model.outputs
        self.paths_class: type[Paths] = SparsePaths if self.device.type == "cpu" else GatheredPaths
        with torch.no_grad():
            self.tables = model.tables()
        cache_bytes = _CPU_CACHE_BYTES
        if self.device.type == "cuda":
            cache_bytes = torch.cuda.mem_get_info(self.device)[1] // 8
        self.capacity = cache_bytes // (2 * 4 * model.recipe.layers * model.recipe.dim)

    def start(self, sources: Sequences) -> "CachedPrefixes":
        return CachedPrefixes(self, sources)


class CachedPrefixes:
    def __init__(self, predictor: TransformerPredictor, sources: Sequences) -> None:
        self.model, self.tables = predictor.model, predictor.tables
        self.paths_class = predictor.paths_class
        self.layers: list[Layer] = list(self.model.decoder)  # type: ignore[arg-type]
        recipe, device = self.model.recipe, predictor.device
        self.node_shape = (recipe.heads, recipe.dim // recipe.heads)

        source = Padded.of(sources, device)
        memory = self.model.encode(source, self.tables)
        self.source_pools = [
            (
                cross.key(memory).view(-1, *self.node_shape),
                cross.value(memory).view(-1, *self.node_shape),
            )
            for cross in (layer.cross_attention for layer in self.layers)
        ]
        self.source_nodes = torch.arange(source.tokens.numel(), device=device).view_as(
            source.tokens
        )
        self.source_real = None if sources.lengths.min() == sources.lengths.max() else source.real

        # [layers, key or value, nodes, heads, head_dim]
        self.pool = memory.new_empty(recipe.layers, 2, 0, *self.node_shape)
        self.used = 0
        self.sentences = torch.arange(len(sources), device=device)
        self.nodes = self.sentences.new_empty(len(sources), 0)
        self.states = self._step(torch.full_like(self.sentences, self.model.start_token))

    def log_probs(self, rows: slice) -> Tensor:
        return F.linear(self.states[rows], self.tables.output, self.tables.bias).log_softmax(-1)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        self.sentences = self.sentences.index_select(0, parents)
        self.nodes = self.nodes.index_select(0, parents)
        self.states = self._step(tokens)

    def _step(self, tokens: Tensor) -> Tensor:
        place = self.nodes.size(1)
        fresh = self._add_nodes(len(tokens))
        heads = self.node_shape[0]
        own_paths = self.paths_class(self.nodes, heads)
        source_paths = self.paths_class(self.source_nodes.index_select(0, self.sentences), heads)
        visible = None
        if self.source_real is not None:
            visible = self.source_real.index_select(0, self.sentences)[:, None, None]
        here = torch.full((1,), place, device=tokens.device)
        distances = torch.arange(-place, 1, device=tokens.device)[None]

        def attend(
            attention: Attention, states: Tensor, paths: Paths, keys: Tensor, values: Tensor
        ) -> Tensor:
            queries = attention.split(attention.query(states), here)
            mask = visible if paths is source_paths else None
            weights = attention.weights(paths.products(queries, keys), queries, distances, mask)
            mixed = attention.with_relative_values(
                paths.mixture(weights, values), weights, distances
            )
            return attention.output(mixed.view(states.shape))

        stream = self.model.embed(tokens[:, None], TARGET, self.tables, place)
        for layer, (keys, values), source_pool in zip(
            self.layers, self.pool, self.source_pools, strict=True
        ):
            own, states = layer.self_attention, layer.around_self.enter(stream)
            keys[fresh] = own.split(own.key(states), here)[:, :, 0]
            values[fresh] = own.split(own.value(states), None)[:, :, 0]
            stream = layer.around_self.leave(stream, attend(own, states, own_paths, keys, values))
            states = layer.around_cross.enter(stream)
            update = attend(layer.cross_attention, states, source_paths, *source_pool)
            stream = layer.around_cross.leave(stream, update)
            update = layer.feed_forward(layer.around_feed.enter(stream))
            stream = layer.around_feed.leave(stream, update)
        return self.model.decoder_norm(stream[:, 0])

    def _add_nodes(self, count: int) -> slice:
        fresh = slice(self.used, self.used + count)
        if fresh.stop > self.pool.size(2):
            size = max(2 * fresh.stop, 16 * count)
            grown = self.pool.new_empty(len(self.layers), 2, size, *self.node_shape)
            grown[:, :, : self.used] = self.pool[:, :, : self.used]
            self.pool = grown
        self.used = fresh.stop
        added = torch.arange(fresh.start, fresh.stop, device=self.nodes.device)
        self.nodes = torch.cat([self.nodes, added[:, None]], 1)
        return fresh
