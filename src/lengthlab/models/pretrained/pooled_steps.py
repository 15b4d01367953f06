"""The fast way to run a model: all sources in one padded batch, over our own pool of keys.

Every step goes through the model's own `forward`, so each architecture's scaling is its own.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.devices import sent_to
from lengthlab.models.interface import encoder_batches
from lengthlab.models.pretrained.cache import NodePool
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import cache_argument, padded, where_accepted
from lengthlab.models.pretrained.steps import Steps

# The rows of one call of `forward` may copy this share of the cache's memory.
_BLOCK_SHARE = 1 / 2


class PooledSteps(Steps):
    """For a model whose whole state is a key and a value for each token.

    A row's last token goes through the model only when the row's logits are wanted, so those of
    all the rows are never held at once.
    """

    def __init__(self, network: Any, framing: Framing, sources: Sequences) -> None:
        super().__init__(network, framing, sources)
        self.reader: _Prompts | _EncodedSources
        if framing.is_decoder_only:
            self.reader = _Prompts(network, sources)
        else:
            self.reader = _EncodedSources(network, framing, sources)
        self.row_sources = torch.arange(len(sources), device=network.device)  # [rows]
        cache = DynamicCache()
        first_logits = self.reader.logits(self.reader.lead, self.row_sources, cache)
        self.first_logits: Tensor | None = first_logits  # until the rows are extended
        self.pool = NodePool(cache)
        self.node_bytes = sum(tensor[0].nbytes for tensor in self.pool.tensors)
        self.paths = self.pool.first_nodes  # [rows, length]: each row's nodes
        self.has_run = torch.ones(len(sources), dtype=torch.bool)

    def logits(self, rows: slice) -> Tensor:
        if self.first_logits is not None:
            return self.first_logits[rows].clone()
        tokens_per_row = self.paths.size(1) + self.reader.tokens_beside_cache
        size = max(1, int(self.cache_bytes * _BLOCK_SHARE / (tokens_per_row * self.node_bytes)))
        starts = range(rows.start, rows.stop, size)
        blocks = [self._run(slice(start, min(start + size, rows.stop))) for start in starts]
        return blocks[0] if len(blocks) == 1 else torch.cat(blocks)

    def _run(self, rows: slice) -> Tensor:
        new_nodes = slice(self.first_node + rows.start, self.first_node + rows.stop)
        cache = self.pool.cache(self.paths[rows, :-1], new_nodes)
        logits = self.reader.logits(self.last_tokens[rows, None], self.row_sources[rows], cache)
        self.has_run[rows] = True
        return logits

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        if not self.has_run.all():  # A caller may extend rows that it never asked about.
            for row in parents.cpu()[~self.has_run[parents.cpu()]].unique().tolist():
                self._run(slice(row, row + 1))
        self.row_sources, self.last_tokens = self.row_sources[parents], tokens
        # Row i's last token is to be the node first_node + i, once it has run.
        self.first_node = self.pool.reserve(len(parents))
        new_nodes = self.first_node + torch.arange(len(parents), device=parents.device)
        self.paths = torch.cat([self.paths[parents], new_nodes[:, None]], 1)
        self.has_run, self.first_logits = torch.zeros(len(parents), dtype=torch.bool), None

    def sizes(self) -> tuple[int, int]:
        return 0, self.node_bytes


class _Prompts:
    """A decoder-only model's sources. Padded on the left, they all end at the same place."""

    def __init__(self, network: Any, sources: Sequences) -> None:
        self.network = network
        self.lead, self.mask = padded(sources, network.device, left=True)  # [sources, longest]
        self.tokens_beside_cache = 0

    def logits(self, tokens: Tensor, sources: Tensor, cache: DynamicCache) -> Tensor:
        """[rows, vocabulary] after `tokens`, [rows, new], which it adds to the cache."""
        written = cache.get_seq_length() + tokens.size(1) - self.mask.size(1)
        mask = F.pad(self.mask[sources], (0, written), value=1)
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.size(1) :]
        output = self.network(
            input_ids=tokens,
            attention_mask=mask,
            **where_accepted(self.network, position_ids=positions, logits_to_keep=1),
            **cache_argument(self.network, cache),
        )
        return output.logits[:, -1]


class _EncodedSources:
    """An encoder-decoder's sources, with their keys and values for cross-attention."""

    def __init__(self, network: Any, framing: Framing, sources: Sequences) -> None:
        self.network = network
        ids, self.mask = padded(sources, network.device)  # [sources, longest]
        self.states = self._encode(sources)  # [sources, longest, dim]
        self.lead = ids.new_tensor(framing.forced_tokens).expand(len(sources), -1)
        self.tokens_beside_cache = ids.size(1)
        self.cross: NodePool | None = None  # The first call, with a row for each source, fills it.

    def _encode(self, sources: Sequences) -> Tensor:
        device, longest = self.network.device, self.mask.size(1)
        batches, states = encoder_batches(sources, device), []
        for batch in batches:
            ids, mask = padded(sources.take(batch), device)
            encoded = self.network.get_encoder()(input_ids=ids, attention_mask=mask)[0]
            states.append(F.pad(encoded, (0, 0, 0, longest - ids.size(1))))
        place_of_source = torch.from_numpy(np.concatenate(batches).argsort())
        return torch.cat(states)[sent_to(device, place_of_source)]

    def logits(self, tokens: Tensor, sources: Tensor, cache: DynamicCache) -> Tensor:
        """[rows, vocabulary] after `tokens`, [rows, new], which it adds to the cache."""
        cross = self.cross.cache(self.cross.first_nodes[sources]) if self.cross else DynamicCache()
        output = self.network(
            encoder_outputs=BaseModelOutput(last_hidden_state=self.states.index_select(0, sources)),
            attention_mask=self.mask[sources],
            decoder_input_ids=tokens,
            **cache_argument(self.network, EncoderDecoderCache(cache, cross)),
        )
        if self.cross is None:
            self.cross = NodePool(cross)
        return output.logits[:, -1]
