"""A Transformers model behind the next-token interface, run in the fastest way that is right."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.errors import LengthlabError
from lengthlab.models.devices import sent_to
from lengthlab.models.pretrained.agreement import as_generated, fault_of, plain_pass
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.loading import unsupported
from lengthlab.models.pretrained.own_steps import CachedSteps, PlainSteps
from lengthlab.models.pretrained.pooled_steps import PooledSteps
from lengthlab.models.pretrained.positions import attention_spans, switch_length
from lengthlab.models.pretrained.steps import Steps, cache_bytes
from lengthlab.models.pretrained.token_rules import TokenRules

logger = logging.getLogger(__name__)
AnySteps = TypeVar("AnySteps", bound=Steps)

_SLOWER_WAYS = (CachedSteps, PlainSteps)
# A trial past a span adds these tokens, and leaves as many free before the positions end.
_TRIAL_MARGIN = 4


class PretrainedPredictor:
    """Predicts with the network's weights as they are at each call, unless they are packed."""

    @torch.no_grad()
    def __init__(self, network: Any, framing: Framing, way: type[Steps] | None = None) -> None:
        """`way` is how to run the network, if an earlier predictor has found that out."""
        self.network, self.framing = network.eval(), framing
        self.device: torch.device = network.device
        self.end_token = framing.end_tokens[0]
        self.end_tokens = torch.tensor(framing.end_tokens, device=self.device)
        self.way = way or self._first_right((PooledSteps, *_SLOWER_WAYS))
        self._pooled_up_to = switch_length(framing.config) or math.inf
        self._untried_spans = attention_spans(framing.config)

        # A trial with one token shows the sizes, which configs name in many ways.
        trial = self.way(network, framing, Sequences.of([[self.end_token]]))
        self.vocabulary_size = trial.logits(slice(0, 1)).size(1)
        row_bytes, token_bytes = trial.sizes()
        self.capacity = cache_bytes(network) // token_bytes
        self.row_limit = cache_bytes(network) // max(1, row_bytes)
        self.rules = TokenRules(framing, self.vocabulary_size, self.device)

    def _first_right(self, ways: Sequence[type[AnySteps]]) -> type[AnySteps]:
        name, architecture = self.framing.config.name_or_path, type(self.network).__name__
        for oracle, way in product((plain_pass, as_generated), ways):
            if not (fault := fault_of(way, oracle, self.network, self.framing)):
                if way is not PooledSteps:
                    logger.info("%s runs in the slower way %s", architecture, way.__name__)
                return way
        raise unsupported(name, architecture, str(fault))

    @cached_property
    def slower_way(self) -> type[PlainSteps]:
        """How to go on where the pool stops being right."""
        return self._first_right(_SLOWER_WAYS)

    def can_pool(self, length: int) -> bool:
        """Whether a padded batch over the pool is right for texts of up to this length.

        A short trial shows nothing of a long window, so each is tried when a text first passes it.
        """
        if self.way is not PooledSteps:
            return False
        framing = self.framing
        while self._untried_spans and self._untried_spans[0] < length <= self._pooled_up_to:
            span = self._untried_spans[0]
            limits = (framing.positions, framing.source_positions, self._pooled_up_to)
            room = min(filter(None, limits)) - _TRIAL_MARGIN
            trial_length = int(min(span * 1.25 + _TRIAL_MARGIN, room))
            if fault_of(PooledSteps, plain_pass, self.network, framing, trial_length):
                self._pooled_up_to = span
            del self._untried_spans[0]  # Not before, as a trial may run out of memory.
        return length <= self._pooled_up_to

    def start(self, sources: Sequences) -> "PretrainedPrefixes":
        return PretrainedPrefixes(self, sources)


class PretrainedPrefixes:
    """A search's rows, under the model's own rules of what may be written and of how to end."""

    @torch.no_grad()
    def __init__(self, predictor: PretrainedPredictor, sources: Sequences) -> None:
        self.predictor, self.sources = predictor, sources
        framing, device = predictor.framing, predictor.device
        leads = framing.leads(sources)
        self.longest_source, self.longest_lead = sources.lengths.max(), leads.lengths.max()
        self.lead_lengths = torch.tensor(leads.lengths, device=device)  # [sources]
        self.lead_tails = predictor.rules.lead_tails(leads)
        self.row_sources = torch.arange(len(sources), device=device)  # [rows]
        self.written = self.row_sources.new_empty(len(sources), 0)  # [rows, tokens] of output
        way = predictor.slower_way if self._has_outgrown(predictor.way) else predictor.way
        self.steps = way(predictor.network, framing, sources)

    def _has_outgrown(self, way: type[Steps]) -> bool:
        length = max(self.longest_source, self.longest_lead + self.written.size(1))
        return way is PooledSteps and not self.predictor.can_pool(int(length))

    @torch.no_grad()
    def logits(self, rows: slice) -> Tensor:
        predictor, sources = self.predictor, self.row_sources[rows]
        self._check_positions(sources)
        leads = self.lead_tails[sources], self.lead_lengths[sources]
        logits = predictor.rules.apply(self.steps.logits(rows).float(), self.written[rows], *leads)

        # A search knows one end token, so that one gets the probability of them all.
        if len(predictor.end_tokens) > 1:
            ending = logits[:, predictor.end_tokens].logsumexp(1)
            logits[:, predictor.end_tokens] = -math.inf
            logits[:, predictor.end_token] = ending

        # An output that has written the stop string can only end.
        if predictor.framing.stop and self.written.size(1):
            stopped = torch.tensor(predictor.framing.have_stopped(self.written[rows].tolist()))
            stopped = sent_to(predictor.device, stopped)
            logits.masked_fill_(stopped[:, None], -math.inf)
            logits[:, predictor.end_token].masked_fill_(stopped, 0)
        return logits

    def log_probs(self, rows: slice) -> Tensor:
        return self.logits(rows).log_softmax(-1)

    def _check_positions(self, sources: Tensor) -> None:
        limit, written = self.predictor.framing.positions or math.inf, self.written.size(1)
        # The padded length is known without waiting for a GPU, and mostly settles it.
        may_pass = self.longest_lead + written > limit
        if may_pass and int(self.lead_lengths[sources].max()) + written > limit:
            raise LengthlabError(f"a text runs past the model's {limit} positions")

    @torch.no_grad()
    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        self.row_sources = self.row_sources[parents]
        self.written = torch.cat([self.written[parents], tokens[:, None]], 1)
        if self._has_outgrown(type(self.steps)):
            predictor, sources = self.predictor, self.sources.take(self.row_sources.cpu().numpy())
            del self.steps  # The two caches need not fit side by side.
            self.steps = predictor.slower_way(
                predictor.network, predictor.framing, sources, self.written
            )
        else:
            self.steps.extend(parents, tokens)
