"""A Transformer layer and its parts. Training and cached decoding run the same forward pass."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import Recipe
from lengthlab.models.paths import KeyValuePool, Paths
from lengthlab.models.transformer.layout import Layout
from lengthlab.models.transformer.positions import SOURCE_ANCHORS, DistanceBias, alibi_bias, rotated

# A softmax over fewer values than this leaves the processor's vectors mostly empty.
_SHORT_AXIS = 48 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
_LEAST_NORM = 1e-5


def _has_fused_kernels(values: Tensor) -> bool:
    """Whether torch's own norm, dropout and attention are fastest. On a CPU, ours beat them."""
    return values.is_cuda or torch.compiler.is_compiling()


def _dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Zeros at the given rate and ones elsewhere, ten times as fast as torch's own on a CPU."""
    # Each random 64-bit number is read as four 16-bit draws, from -2^15 to 2^15 - 1.
    random_bits = torch.empty(like.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    draws = random_bits.view(torch.int16)[: like.numel()].view(like.shape)
    lowest_kept = min(round(rate * 2**16), 2**16 - 2) - 2**15
    highest_dropped = lowest_kept - 1
    # The same as `draws >= lowest_kept`, but in place, and a CPU vectorises it.
    # With lowest_kept 5, the draws [-9, 4, 5, 80] clamp to [4, 4, 5, 5], and become [0, 0, 1, 1].
    return draws.clamp_(highest_dropped, lowest_kept).sub_(highest_dropped)


class Dropout(nn.Module):
    """torch's dropout, with a faster mask on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, layout: Layout | None = None) -> Tensor:
        """With a layout, `values` are its tokens, and each gets the mask of its padded position."""
        if not (self.training and self.rate):
            return values
        if _has_fused_kernels(values):
            return F.dropout(values, self.rate)
        if layout and layout.skips_padding:
            # Drawn for the padding too, so that a seed's masks do not depend on the layout.
            rectangle = values.detach()[0].expand(layout.batch, layout.length, -1)
            kept = layout.tokens_of(_dropout_mask(rectangle, self.rate))
        else:
            kept = _dropout_mask(values.detach(), self.rate)
        return (values * kept.to(values.dtype)).mul_(1 / (1 - self.rate))


def _inverse_norm(values: Tensor) -> Tensor:
    norms = torch.linalg.vector_norm(values, dim=-1, keepdim=True)
    return norms.clamp(min=_LEAST_NORM).reciprocal()


class _Rescale(torch.autograd.Function):
    """`scaled_to`, with a hand-written gradient that makes a third of autograd's passes."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, length: Tensor) -> Tensor:
        inverse = _inverse_norm(values)
        ctx.save_for_backward(values, inverse, length)
        return values * (length * inverse)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        values, inverse, length = ctx.saved_tensors
        # With u = values / |values|, the output is length * u. The gradient for the length is
        # gradient · u, and that for the values is scale * (gradient - (gradient · u) u).
        buffer = gradient * values
        along_values = buffer.sum(-1, keepdim=True) * inverse  # gradient · u, [..., 1]
        scale = length * inverse
        torch.mul(gradient, scale, out=buffer)
        return buffer.addcmul_(values, -along_values * inverse * scale), along_values.sum()


def scaled_to(values: Tensor, length: Tensor) -> Tensor:
    """Each vector along the last axis, at the given Euclidean length."""
    if _has_fused_kernels(values):
        dim = int(values.size(-1))
        return F.rms_norm(values, (dim,), length.expand(dim) * dim**-0.5, _LEAST_NORM**2 / dim)
    if not torch.is_grad_enabled():
        return values * (length * _inverse_norm(values))
    return _Rescale.apply(values, length)


class ScaleNorm(nn.Module):
    """Scales each vector to one learned length (Nguyen & Salazar 2019)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(math.sqrt(dim)))

    def forward(self, values: Tensor) -> Tensor:
        return scaled_to(values, self.gain)


class Residual(nn.Module):
    """The norm, dropout and sum around a sublayer."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.norm_first = recipe.norm == "pre-scale"
        self.norm = ScaleNorm(recipe.dim) if self.norm_first else nn.LayerNorm(recipe.dim)
        self.dropout = Dropout(recipe.dropout)

    def enter(self, stream: Tensor) -> Tensor:
        return self.norm(stream) if self.norm_first else stream

    def leave(self, stream: Tensor, update: Tensor, layout: Layout) -> Tensor:
        stream = stream + self.dropout(update, layout)
        return stream if self.norm_first else self.norm(stream)


def _softmax(scores: Tensor) -> Tensor:
    if _has_fused_kernels(scores) or scores.size(-1) >= _SHORT_AXIS:
        return scores.softmax(-1)
    # A CPU vectorises poorly along a short axis, so work across the rows instead.
    across = scores.reshape(-1, scores.size(-1)).T.contiguous().softmax(0)
    return across.T.contiguous().view(scores.shape)


class Memory(NamedTuple):
    """The encoder's output."""

    states: Tensor  # [tokens, dim]
    layout: Layout


class Context(NamedTuple):
    """Which keys a pass's queries attend to, and how far away those are. All layers share it."""

    positions: Tensor  # of the queries, [queries]
    # In self-attention, key position minus query position, [queries, keys]. Towards the source,
    # those of `source_distances`, or None if there is no source bias.
    distances: Tensor | None
    mask: Tensor | None  # from `score_mask`; it broadcasts to [batch, heads, queries, keys]
    memory: Memory | None = None  # what cross-attention reads, without a cache
    paths: Paths | None = None  # with a cache, the nodes that each row reads


def score_mask(visible: Tensor) -> Tensor:
    """What attention adds to its scores: 0 for a visible key, and minus infinity for the others."""
    return torch.where(visible, 0.0, -math.inf)


class Attention(nn.Module):
    """Multi-head attention. Only self-attention sees the recipe's `positions`."""

    def __init__(self, recipe: Recipe, is_self: bool) -> None:
        super().__init__()
        dim = recipe.dim
        self.is_self, self.heads, self.head_dim = is_self, recipe.heads, dim // recipe.heads
        self.position_kind = recipe.positions if is_self else "sinusoid"
        self.query = nn.Linear(dim, dim)
        self.key = nn.Linear(dim, dim)
        self.value = nn.Linear(dim, dim)
        self.query_key_value: nn.Module | None = None  # See `Transformer.with_joined_layers`.
        self.output = nn.Linear(dim, dim)
        self.dropout = Dropout(recipe.attention_dropout)
        for linear in (self.query, self.key, self.value, self.output):
            nn.init.zeros_(linear.bias)
            if recipe.init == "small":
                nn.init.normal_(linear.weight, std=math.sqrt(2 / (5 * dim)))
            else:
                nn.init.xavier_uniform_(linear.weight, 1.0 if linear is self.output else 0.5**0.5)
        if self.position_kind == "relative":  # Shaw et al. 2018
            self.max_distance = recipe.relative_distance
            size = (2 * self.max_distance + 1, self.head_dim)
            self.relative_keys = nn.Parameter(nn.init.xavier_uniform_(torch.empty(size)))
            self.relative_values = nn.Parameter(nn.init.xavier_uniform_(torch.empty(size)))
        if self.position_kind == "distance":
            self.distance_bias = DistanceBias(recipe)
        anchors = 0 if is_self else SOURCE_ANCHORS[recipe.source_bias]
        self.source_biases = nn.ModuleList(DistanceBias(recipe) for _ in range(anchors))

    def forward(
        self, states: Tensor, layout: Layout, context: Context, cache: KeyValuePool | None = None
    ) -> Tensor:
        """[tokens, dim] to [tokens, dim]. With a cache, each row has one token, its newest."""
        # 1. The queries, keys and values, each [batch, heads, length, head_dim].
        if self.is_self:
            queries, keys, values = map(layout.split_heads, self._project(states))
            if self.position_kind == "rotary":
                queries = rotated(queries, context.positions)
                keys = rotated(keys, context.positions)
            if cache:
                cache.append(keys, values)
        else:
            queries = layout.split_heads(self.query(states))
            if memory := context.memory:  # A cache already holds the source's keys and values.
                keys = memory.layout.split_heads(self.key(memory.states))
                values = memory.layout.split_heads(self.value(memory.states))

        # 2. Each query's weighted sum of the values, [batch, heads, queries, head_dim].
        has_position_terms = self.position_kind not in ("sinusoid", "rotary") or self.source_biases
        if cache:
            assert context.paths
            queries = queries.contiguous()
            weights = self.weights(context.paths.products(queries, cache.keys), queries, context)
            mixed = context.paths.mixture(weights, cache.values)
        elif _has_fused_kernels(states) and not has_position_terms:
            rate = self.dropout.rate if self.training else 0.0
            mixed = F.scaled_dot_product_attention(queries, keys, values, context.mask, rate)
        else:
            weights = self.weights(queries @ keys.mT, queries, context)
            mixed = weights @ values
        if self.position_kind == "relative":
            relative_values = self._by_distance(self.relative_values, context)
            mixed = mixed + torch.einsum("bhqk,qkd->bhqd", weights, relative_values)
        return self.output(layout.join_heads(mixed))

    def _project(self, states: Tensor) -> tuple[Tensor, ...]:
        if self.query_key_value is not None:
            return self.query_key_value(states).chunk(3, -1)
        return self.query(states), self.key(states), self.value(states)

    def weights(self, products: Tensor, queries: Tensor, context: Context) -> Tensor:
        """Attention weights from query-key products. Both are [batch, heads, queries, keys]."""
        if self.position_kind == "relative":
            relative_keys = self._by_distance(self.relative_keys, context)
            products = products + torch.einsum("bhqd,qkd->bhqk", queries, relative_keys)
        if context.mask is None:
            scores = products * self.head_dim**-0.5
        else:
            scores = context.mask.to(products.dtype).add(products, alpha=self.head_dim**-0.5)
        if context.distances is not None:
            if self.position_kind == "alibi":
                scores = scores + alibi_bias(context.distances, self.heads)
            if self.position_kind == "distance":
                scores = scores + self.distance_bias(context.distances).to(scores.dtype)
            for anchor, source_bias in enumerate(self.source_biases):
                scores = scores + source_bias(context.distances[anchor]).to(scores.dtype)
        return self.dropout(_softmax(scores))

    def _by_distance(self, table: Tensor, context: Context) -> Tensor:
        """The table's vector for each distance, [queries, keys, head_dim]."""
        assert context.distances is not None
        clamped = context.distances.clamp(-self.max_distance, self.max_distance)
        return F.embedding(clamped + self.max_distance, table)


class LinearReLU(nn.Linear):
    """A linear layer and a ReLU in one module, so that a predictor can fuse them."""

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values).relu_()


class FeedForward(nn.Module):
    """Two linear layers with a ReLU between them."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.expand = LinearReLU(recipe.dim, recipe.ff_dim)
        self.contract = nn.Linear(recipe.ff_dim, recipe.dim)
        self.dropout = Dropout(recipe.ff_dropout)
        if recipe.init == "small":
            for linear in (self.expand, self.contract):
                nn.init.xavier_normal_(linear.weight)
                nn.init.zeros_(linear.bias)

    def forward(self, states: Tensor, layout: Layout) -> Tensor:
        hidden = self.expand(states.flatten(0, -2))
        return self.contract(self.dropout(hidden, layout)).view(states.shape)


class LayerCache(NamedTuple):
    """A decoder layer's keys and values: those of the outputs so far, and those of the sources."""

    target: KeyValuePool
    source: KeyValuePool


class Layer(nn.Module):
    """Self-attention, attention to the source if it is a decoder layer, and feed-forward."""

    def __init__(self, recipe: Recipe, is_decoder: bool) -> None:
        super().__init__()
        self.self_attention = Attention(recipe, is_self=True)
        self.around_self = Residual(recipe)
        if is_decoder:
            self.cross_attention = Attention(recipe, is_self=False)
            self.around_cross = Residual(recipe)
        self.feed_forward = FeedForward(recipe)
        self.around_feed = Residual(recipe)

    def forward(
        self,
        stream: Tensor,
        layout: Layout,
        to_self: Context,
        to_source: Context | None = None,
        cache: LayerCache | None = None,
    ) -> Tensor:
        """[tokens, dim] to [tokens, dim]."""
        target_pool, source_pool = cache or (None, None)
        update = self.self_attention(self.around_self.enter(stream), layout, to_self, target_pool)
        stream = self.around_self.leave(stream, update, layout)
        if to_source is not None:
            states = self.around_cross.enter(stream)
            update = self.cross_attention(states, layout, to_source, source_pool)
            stream = self.around_cross.leave(stream, update, layout)
        update = self.feed_forward(self.around_feed.enter(stream), layout)
        return self.around_feed.leave(stream, update, layout)

    def new_cache(self, memory: Tensor) -> LayerCache:
        """A cache that holds the encoder's output, [tokens, dim], and no target token yet."""
        attention = self.cross_attention
        shape = (-1, attention.heads, attention.head_dim)
        keys, values = attention.key(memory).view(shape), attention.value(memory).view(shape)
        return LayerCache(KeyValuePool(keys[:0], values[:0]), KeyValuePool(keys, values))
