"""The tokens that a model's generation config bans or forces. They are part of the model.

Its penalties, minimum length and n-gram blocking are not: they would hide what a search measures.
Nor is `forced_eos_token_id`, which would pass off a capped output as one that ended.
"""

import math

import torch
from torch import Tensor
from transformers import NoBadWordsLogitsProcessor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.pretrained.framing import Framing

# The keys of a generation config that are honoured, beside its special tokens.
RULE_KEYS = (
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"),
    *("forced_bos_token_id", "forced_decoder_ids"),
)


class TokenRules:
    """One model's bans and forced tokens, as changes to its logits."""

    def __init__(self, framing: Framing, vocabulary_size: int, device: torch.device) -> None:
        def known(tokens: list[int] | None) -> Tensor:
            kept = [token for token in tokens or [] if 0 <= token < vocabulary_size]
            return torch.tensor(kept, dtype=torch.long, device=device)

        self.framing, self.device, generation = framing, device, framing.generation
        phrases = [
            phrase for phrase in _banned_phrases(framing) if len(known(phrase)) == len(phrase)
        ]
        # Transformers' processors copy all the logits, so single tokens are struck out in place.
        single = [phrase[0] for phrase in phrases if len(phrase) == 1]
        self.banned = known([*single, *(generation.suppress_tokens or [])])
        self.banned_first = known(generation.begin_suppress_tokens)
        self.forced_positions = self.banned.new_tensor(list(framing.forced_positions))
        longer = [phrase for phrase in phrases if len(phrase) > 1]
        self.phrase_ban = NoBadWordsLogitsProcessor(longer) if longer else None
        self.longest_phrase = max(map(len, longer), default=0)

    def lead_tails(self, leads: Sequences) -> Tensor:
        """[leads, longest phrase]: their last tokens, as a banned phrase may begin in a prompt."""
        size = self.longest_phrase
        tails = [([-1] * size + lead)[len(lead) :] for lead in leads]
        return torch.tensor(tails, dtype=torch.long, device=self.device)

    def apply(self, logits: Tensor, written: Tensor, tails: Tensor, lengths: Tensor) -> Tensor:
        """The logits, [rows, vocabulary], under the rules. It may overwrite them.

        Each row has its output so far, its lead's tail and its lead's length.
        """
        place = written.size(1)
        if self.phrase_ban:
            logits = self.phrase_ban(torch.cat([tails, written], 1), logits)
        if len(self.banned):
            logits.index_fill_(1, self.banned, -math.inf)
        if len(self.banned_first) and place <= len(self.forced_positions):
            # An output begins at its first token that is not forced.
            earlier = lengths[:, None] + torch.arange(place, device=self.device)  # [rows, place]
            begins = torch.isin(earlier, self.forced_positions).all(1, keepdim=True)
            logits[:, self.banned_first] = logits[:, self.banned_first].masked_fill(
                begins, -math.inf
            )
        for position, token in self.framing.forced_positions.items():
            if position > place:  # No lead is empty.
                is_due = lengths + place == position  # [rows]
                logits.masked_fill_(is_due[:, None], -math.inf)
                logits[:, token].masked_fill_(is_due, 0)
        return logits


def _banned_phrases(framing: Framing) -> list[list[int]]:
    generation = framing.generation
    # `generate` never bans an end token by `bad_words_ids`.
    ends = [[token] for token in framing.special_ids("eos_token_id")]
    phrases = [phrase for phrase in generation.bad_words_ids or [] if phrase not in ends]
    return phrases + [ids for ids, bias in generation.sequence_bias or [] if bias == -math.inf]
