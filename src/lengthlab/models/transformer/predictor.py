"""A Transformer behind the next-token interface, with a key-value cache."""

import torch
import torch.nn.functional as F
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.transformer.layers import Attention, Layer
from lengthlab.models.transformer.network import TARGET, Padded, Transformer
from lengthlab.models.transformer.paths import GatheredPaths, Paths, SparsePaths
from lengthlab.models.transformer.projection import Projection, padded_rows, with_projections

_CPU_CACHE_BYTES = 2 * 2**30


class _DecoderLayer:
    def __init__(self, layer: Layer, dtype: torch.dtype) -> None:
        own, cross, feed = layer.self_attention, layer.cross_attention, layer.feed_forward
        self.layer = layer
        self.own_input = Projection([own.query, own.key, own.value], dtype)
        self.own_output = Projection([own.output], dtype)
        self.cross_query = Projection([cross.query], dtype)
        self.cross_pools = [Projection([part], dtype) for part in (cross.key, cross.value)]
        self.cross_output = Projection([cross.output], dtype)
        self.expand = Projection([feed.expand], dtype, relu=True)
        self.contract = Projection([feed.contract], dtype)


class TransformerPredictor:
    """It copies the weights as they are now."""

    @torch.no_grad()
    def __init__(self, model: Transformer, dtype: torch.dtype = torch.float32) -> None:
        self.model = model.eval()
        self.device, self.outputs = model.device, model.outputs
        self.paths_class: type[Paths] = SparsePaths if self.device.type == "cpu" else GatheredPaths
        self.tables = model.tables()
        self.encoder = with_projections(model.encoder, dtype)
        self.layers = [
            _DecoderLayer(layer, dtype) for layer in model.decoder if isinstance(layer, Layer)
        ]
        self.logits = Projection([self.tables], dtype)
        cache_bytes = _CPU_CACHE_BYTES
        if self.device.type == "cuda":
            cache_bytes = torch.cuda.mem_get_info(self.device)[1] // 8
        self.capacity = cache_bytes // (2 * 4 * model.recipe.layers * model.recipe.dim)

    def start(self, sources: Sequences) -> "CachedPrefixes":
        return CachedPrefixes(self, sources)


class CachedPrefixes:
    """It may hold a few spare rows after the caller's, which nothing ever extends."""

    def __init__(self, predictor: TransformerPredictor, sources: Sequences) -> None:
        self.predictor, self.model = predictor, predictor.model
        recipe, device = self.model.recipe, predictor.device
        self.node_shape = (recipe.heads, recipe.dim // recipe.heads)

        source = Padded.of(sources, device)
        memory = self.model.encode(source, predictor.tables, predictor.encoder)
        self.source_pools = [
            [part(memory).view(-1, *self.node_shape) for part in each.cross_pools]
            for each in predictor.layers
        ]
        self.source_nodes = torch.arange(source.real.numel(), device=device).view_as(source.real)
        self.source_real = None if sources.lengths.min() == sources.lengths.max() else source.real

        # Each layer's keys and values, [nodes, heads, head_dim]. Apart, they are small enough
        # for the allocator to reuse their pages.
        self.own_pools = [[memory.new_empty(0, *self.node_shape)] * 2 for _ in predictor.layers]
        self.used = 0
        self.sentences = torch.arange(len(sources), device=device)
        self.nodes = self.sentences.new_empty(len(sources), 0)
        self.extend(self.sentences, torch.full_like(self.sentences, self.model.start_token))

    def log_probs(self, rows: slice) -> Tensor:
        return self.predictor.logits(self.states[rows]).log_softmax(-1)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        if spare := padded_rows(len(parents), parents.device) - len(parents):
            parents, tokens = F.pad(parents, (0, spare)), F.pad(tokens, (0, spare))
        self.sentences = self.sentences.index_select(0, parents)
        self.nodes = self.nodes.index_select(0, parents)
        self.states = self._step(tokens)

    def _step(self, tokens: Tensor) -> Tensor:
        place, heads = self.nodes.size(1), self.node_shape[0]
        fresh = self._add_nodes(len(tokens))
        own_paths = self.predictor.paths_class(self.nodes, heads)
        source_paths = self.predictor.paths_class(self.source_nodes[self.sentences], heads)
        visible = None if self.source_real is None else self.source_real[self.sentences, None, None]
        here = torch.full((1,), place, device=tokens.device)
        distances = torch.arange(-place, 1, device=tokens.device)[None]

        def attend(
            attention: Attention, projected: Tensor, paths: Paths, keys: Tensor, values: Tensor
        ) -> Tensor:
            queries = attention.split(projected[:, None], here)
            mask = visible if paths is source_paths else None
            weights = attention.weights(paths.products(queries, keys), queries, distances, mask)
            mixed = paths.mixture(weights, values)
            return attention.with_relative_values(mixed, weights, distances).flatten(1)

        stream = self.model.embed(tokens[:, None], TARGET, self.predictor.tables, place)[:, 0]
        for each, (keys, values), source_pool in zip(
            self.predictor.layers, self.own_pools, self.source_pools, strict=True
        ):
            layer, own = each.layer, each.layer.self_attention
            query, key, value = each.own_input(layer.around_self.enter(stream)).chunk(3, 1)
            keys[fresh] = own.split(key[:, None], here)[:, :, 0]
            values[fresh] = value.unflatten(1, self.node_shape)
            mixed = attend(own, query, own_paths, keys, values)
            stream = layer.around_self.leave(stream, each.own_output(mixed))
            query = each.cross_query(layer.around_cross.enter(stream))
            mixed = attend(layer.cross_attention, query, source_paths, *source_pool)
            stream = layer.around_cross.leave(stream, each.cross_output(mixed))
            hidden = each.expand(layer.around_feed.enter(stream))
            stream = layer.around_feed.leave(stream, each.contract(hidden))
        return self.model.decoder_norm(stream)

    def _add_nodes(self, count: int) -> slice:
        fresh = slice(self.used, self.used + count)
        if fresh.stop > len(self.own_pools[0][0]):
            size = max(3 * fresh.stop // 2, 24 * count)
            self.own_pools = [[self._grown(pool, size) for pool in pair] for pair in self.own_pools]
        self.used = fresh.stop
        added = torch.arange(fresh.start, fresh.stop, device=self.nodes.device)
        self.nodes = torch.cat([self.nodes, added[:, None]], 1)
        return fresh

    def _grown(self, pool: Tensor, size: int) -> Tensor:
        grown = pool.new_empty(size, *self.node_shape)
        grown[: self.used] = pool[: self.used]
        return grown
