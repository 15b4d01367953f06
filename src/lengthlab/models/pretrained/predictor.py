"""A Transformers model behind the next-token interface.

Every step goes through the model's own `forward`, so each architecture's scaling is its own.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError
from lengthlab.models.devices import cache_share, sent_to
from lengthlab.models.interface import encoder_batches
from lengthlab.models.pretrained.cache import NodePool
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import cache_argument, padded, where_accepted

_CPU_CACHE_BYTES = 2**30
# The rows of one call of `forward` may copy this share of the cache's capacity.
_BLOCK_SHARE = 1 / 4


class PretrainedPredictor:
    """Predicts with the network's weights as they are at each call, unless they are packed."""

    @torch.no_grad()
    def __init__(self, network: Any, framing: Framing) -> None:
        self.network, self.framing = network.eval(), framing
        self.device: torch.device = network.device
        self.end_token = framing.end_tokens[0]
        self.end_tokens = torch.tensor(framing.end_tokens, device=self.device)
        # A trial with one token shows the sizes, which configs name in many ways.
        self.capacity = 1
        trial = self.start(Sequences.of([[self.end_token]]))
        self.vocabulary_size = trial.log_probs(slice(0, 1)).size(1)
        cache_bytes = cache_share(self.device) if self.device.type == "cuda" else _CPU_CACHE_BYTES
        node_bytes = sum(tensor[0].nbytes for tensor in trial.pool.tensors)
        self.capacity = cache_bytes // node_bytes

    def start(self, sources: Sequences) -> "PretrainedPrefixes":
        if self.framing.is_decoder_only:
            return PretrainedPrefixes(self, _Prompts(self.network, sources))
        return PretrainedPrefixes(self, _EncodedSources(self.network, self.framing, sources))


class _Prompts:
    """A decoder-only model's sources. Padded on the left, they all end at the same place."""

    def __init__(self, network: Any, sources: Sequences) -> None:
        self.network = network
        self.lead, self.mask = padded(sources, network.device, left=True)  # [sources, longest]
        self.lead_lengths = self.mask.sum(1)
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
        self.lead_lengths = ids.new_full((len(sources),), self.lead.size(1))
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
            encoder_outputs=BaseModelOutput(last_hidden_state=self.states[sources]),
            attention_mask=self.mask[sources],
            decoder_input_ids=tokens,
            **cache_argument(self.network, EncoderDecoderCache(cache, cross)),
        )
        if self.cross is None:
            self.cross = NodePool(cross)
        return output.logits[:, -1]


class PretrainedPrefixes:
    """A search's rows. Each follows its lead: the prompt, or the decoder's forced tokens.

    A row's last token goes through the model only when the row's log-probabilities are wanted,
    so those of all the rows are never held at once.
    """

    @torch.no_grad()
    def __init__(self, predictor: PretrainedPredictor, reader: _Prompts | _EncodedSources) -> None:
        self.predictor, self.reader = predictor, reader
        rows = len(reader.lead)
        self.sources = torch.arange(rows, device=predictor.device)  # [rows]: each row's source
        cache = DynamicCache()
        reader.logits(reader.lead, self.sources, cache)
        self.pool = NodePool(cache)
        self.written = reader.lead[:, :0]  # [rows, tokens]: the output so far
        self._set_rows(self.pool.first_nodes[:, :-1], reader.lead[:, -1])

    def _set_rows(self, paths: Tensor, last_tokens: Tensor) -> None:
        """Row i is the nodes paths[i], and then a token that is to be the node first_node + i."""
        self.paths, self.last_tokens = paths, last_tokens
        self.first_node = self.pool.reserve(len(paths))
        self.has_run = torch.zeros(len(paths), dtype=torch.bool)

    @torch.no_grad()
    def log_probs(self, rows: slice) -> Tensor:
        predictor = self.predictor
        self._check_positions(rows)
        tokens_per_row = self.paths.size(1) + 1 + self.reader.tokens_beside_cache
        size = max(1, int(predictor.capacity * _BLOCK_SHARE / tokens_per_row))
        starts = range(rows.start, rows.stop, size)
        blocks = [self._run(slice(start, min(start + size, rows.stop))) for start in starts]
        logits = blocks[0] if len(blocks) == 1 else torch.cat(blocks)
        log_probs = logits.float().log_softmax(-1)

        # A search knows one end token, so that one gets the probability of them all.
        if len(predictor.end_tokens) > 1:
            ending = log_probs[:, predictor.end_tokens].logsumexp(1).clamp(max=0)
            log_probs[:, predictor.end_tokens] = -math.inf
            log_probs[:, predictor.end_token] = ending

        # An output that has written the stop string can only end.
        if predictor.framing.stop and self.written.size(1):
            stopped = torch.tensor(predictor.framing.have_stopped(self.written[rows].tolist()))
            stopped = sent_to(predictor.device, stopped)
            log_probs.masked_fill_(stopped[:, None], -math.inf)
            log_probs[:, predictor.end_token].masked_fill_(stopped, 0)
        return log_probs

    def _run(self, rows: slice) -> Tensor:
        new_nodes = slice(self.first_node + rows.start, self.first_node + rows.stop)
        cache = self.pool.cache(self.paths[rows], new_nodes)
        logits = self.reader.logits(self.last_tokens[rows, None], self.sources[rows], cache)
        self.has_run[rows] = True
        return logits

    def _check_positions(self, rows: slice) -> None:
        limit = self.predictor.framing.positions
        # The padded length is known without waiting for a GPU, and mostly settles it.
        if limit and self.reader.lead.size(1) + self.written.size(1) > limit:
            longest = int(self.reader.lead_lengths[self.sources[rows]].max())
            if longest + self.written.size(1) > limit:
                raise LengthlabError(f"a text runs past the model's {limit} positions")

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        if not self.has_run.all():  # A caller may extend rows that it never asked about.
            for row in parents.cpu()[~self.has_run[parents.cpu()]].unique().tolist():
                self.log_probs(slice(row, row + 1))
        self.sources = self.sources[parents]
        self.written = torch.cat([self.written[parents], tokens[:, None]], 1)
        parent_nodes = self.first_node + parents
        self._set_rows(torch.cat([self.paths[parents], parent_nodes[:, None]], 1), tokens)
