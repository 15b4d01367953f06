"""The parts of a Transformer layer."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lengthlab.config.recipes import Recipe
from lengthlab.models.transformer.layout import Layout
from lengthlab.models.transformer.positions import SOURCE_ANCHORS, DistanceBias, alibi_bias, rotated

# A softmax over fewer values than this leaves the processor's vectors mostly empty.
_SHORT_AXIS = 48 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8


def dropout_mask(like: Tensor, rate: float) -> Tensor:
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
        self.make_mask: Callable[[Tensor, float], Tensor] = dropout_mask

    def forward(self, values: Tensor, layout: Layout | None = None) -> Tensor:
        """With a layout, `values` are its tokens, and each gets the mask of its padded position."""
        if not (self.training and self.rate):
            return values
        if values.is_cuda:
            return F.dropout(values, self.rate)
        if layout and layout.skips_padding:
            # Drawn for the padding too, so that a seed's masks do not depend on the layout.
            rectangle = values.detach()[0].expand(layout.batch, layout.length, -1)
            kept = layout.tokens_of(self.make_mask(rectangle, self.rate))
        else:
            kept = self.make_mask(values.detach(), self.rate)
        return (values * kept.to(values.dtype)).mul_(1 / (1 - self.rate))


def _inverse_norm(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dim=-1, keepdim=True).clamp(min=1e-5).reciprocal()


class _Rescale(torch.autograd.Function):
    """Its hand-written gradient makes a third of autograd's passes over the data."""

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
    if torch.compiler.is_compiling() or not torch.is_grad_enabled():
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

    def leave(self, stream: Tensor, update: Tensor, layout: Layout | None = None) -> Tensor:
        stream = stream + self.dropout(update, layout)
        return stream if self.norm_first else self.norm(stream)


def _softmax(scores: Tensor) -> Tensor:
    if scores.is_cuda or torch.compiler.is_compiling() or scores.size(-1) >= _SHORT_AXIS:
        return scores.softmax(-1)
    # A CPU vectorises poorly along a short axis, so work across the rows instead.
    across = scores.reshape(-1, scores.size(-1)).T.contiguous().softmax(0)
    return across.T.contiguous().view(scores.shape)


class Context(NamedTuple):
    """What attention looks at."""

    states: Tensor  # [tokens, dim]
    layout: Layout
    visible: Tensor  # boolean; it broadcasts to [batch, heads, queries, keys]
    distances: Tensor | None = None  # from `source_distances`, if attention has a source bias


class Attention(nn.Module):
    """Multi-head attention. Only self-attention sees the recipe's `positions`."""

    def __init__(self, recipe: Recipe, is_self: bool) -> None:
        super().__init__()
        dim = recipe.dim
        self.heads, self.head_dim = recipe.heads, dim // recipe.heads
        self.positions = recipe.positions if is_self else "sinusoid"
        self.query = nn.Linear(dim, dim)
        self.key = nn.Linear(dim, dim)
        self.value = nn.Linear(dim, dim)
        self.output = nn.Linear(dim, dim)
        self.dropout = Dropout(recipe.attention_dropout)
        for linear in (self.query, self.key, self.value, self.output):
            nn.init.zeros_(linear.bias)
            if recipe.init == "small":
                nn.init.normal_(linear.weight, std=math.sqrt(2 / (5 * dim)))
            else:
                nn.init.xavier_uniform_(linear.weight, 1.0 if linear is self.output else 0.5**0.5)
        if self.positions == "relative":
            self.max_distance = recipe.relative_distance
            size = (2 * self.max_distance + 1, self.head_dim)
            self.relative_keys = nn.Parameter(nn.init.xavier_uniform_(torch.empty(size)))
            self.relative_values = nn.Parameter(nn.init.xavier_uniform_(torch.empty(size)))
        if self.positions == "distance":
            self.distance_bias = DistanceBias(recipe)
        anchors = 0 if is_self else SOURCE_ANCHORS[recipe.source_bias]
        self.source_biases = nn.ModuleList(DistanceBias(recipe) for _ in range(anchors))

    def forward(self, states: Tensor, layout: Layout, context: Context) -> Tensor:
        """[tokens, dim] to [tokens, dim]."""
        # These are [batch, heads, length, head_dim].
        queries = layout.split_heads(self.query(states))
        keys = context.layout.split_heads(self.key(context.states))
        values = context.layout.split_heads(self.value(context.states))
        places, visible = torch.arange(keys.size(2), device=states.device), context.visible
        queries, keys = self.at_places(queries, places), self.at_places(keys, places)
        # On a CPU the fused kernel's backward pass is slower than plain products.
        if states.is_cuda and self.positions in ("sinusoid", "rotary") and not self.source_biases:
            rate = self.dropout.rate if self.training else 0.0
            mixed = F.scaled_dot_product_attention(queries, keys, values, visible, rate)
        else:
            distances = places - places[:, None] if context.distances is None else context.distances
            weights = self.weights(queries @ keys.mT, queries, distances, visible)
            mixed = self.with_relative_values(weights @ values, weights, distances)
        return self.output(layout.join_heads(mixed))

    def at_places(self, heads: Tensor, places: Tensor) -> Tensor:
        """Queries or keys, [..., places, head_dim], rotated if positions are rotary."""
        return rotated(heads, places) if self.positions == "rotary" else heads

    def weights(
        self, products: Tensor, queries: Tensor, distances: Tensor, visible: Tensor | None
    ) -> Tensor:
        """From query-key products, [batch, heads, queries, keys].

        In self-attention, `distances` is key place minus query place, [queries, keys]. Towards the
        source it comes from `source_distances`.
        """
        if self.positions == "relative":
            keys = self._at(self.relative_keys, distances)
            products = products + torch.einsum("bhqd,qkd->bhqk", queries, keys)
        scores = products * self.head_dim**-0.5
        if self.positions == "alibi":
            scores = scores + alibi_bias(distances, self.heads)
        if self.positions == "distance":
            scores = scores + self.distance_bias(distances).to(scores.dtype)
        for anchor, source_bias in enumerate(self.source_biases):
            scores = scores + source_bias(distances[anchor]).to(scores.dtype)
        if visible is not None:
            scores = scores + torch.where(visible, 0.0, -math.inf).to(scores.dtype)
        return self.dropout(_softmax(scores))

    def with_relative_values(self, mixed: Tensor, weights: Tensor, distances: Tensor) -> Tensor:
        """Add each distance's value vector (Shaw et al. 2018) to the attention's output."""
        if self.positions != "relative":
            return mixed
        values = self._at(self.relative_values, distances)
        return mixed + torch.einsum("bhqk,qkd->bhqd", weights, values)

    def _at(self, table: Tensor, distances: Tensor) -> Tensor:
        return F.embedding(
            distances.clamp(-self.max_distance, self.max_distance) + self.max_distance, table
        )


class FeedForward(nn.Module):
    """Two linear layers with a ReLU between them."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.expand = nn.Linear(recipe.dim, recipe.ff_dim)
        self.contract = nn.Linear(recipe.ff_dim, recipe.dim)
        self.dropout = Dropout(recipe.ff_dropout)
        if recipe.init == "small":
            for linear in (self.expand, self.contract):
                nn.init.xavier_normal_(linear.weight)
                nn.init.zeros_(linear.bias)

    def forward(self, states: Tensor, layout: Layout) -> Tensor:
        hidden = self.expand(states.flatten(0, -2)).relu_()
        return self.contract(self.dropout(hidden, layout)).view(states.shape)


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
        self, stream: Tensor, layout: Layout, visible: Tensor, memory: Context | None = None
    ) -> Tensor:
        """[tokens, dim] to [tokens, dim]. `memory` is the encoder's output."""
        states = self.around_self.enter(stream)
        update = self.self_attention(states, layout, Context(states, layout, visible))
        stream = self.around_self.leave(stream, update, layout)
        if memory is not None:
            update = self.cross_attention(self.around_cross.enter(stream), layout, memory)
            stream = self.around_cross.leave(stream, update, layout)
        update = self.feed_forward(self.around_feed.enter(stream), layout)
        return self.around_feed.leave(stream, update, layout)
