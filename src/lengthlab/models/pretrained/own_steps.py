"""The slower ways to run a model: as `generate` does, with Transformers' own cache or with none.

Only rows whose sources have one length go through the model together. Nothing is padded, so no
row's numbers depend on another's.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers.generation.utils import ALL_CACHE_NAMES

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import padded, where_accepted
from lengthlab.models.pretrained.steps import Steps

_PLAIN_PASS_TOKENS = 2_000
# A search plans for the outputs' tokens, but here each row holds a copy of its source's as well.
_ROOM_FOR_SOURCES = 2


class PlainSteps(Steps):
    """Each step reads the whole text again. It suits any model, but is slow for long texts."""

    def __init__(
        self, network: Any, framing: Framing, sources: Sequences, written: Tensor | None = None
    ) -> None:
        """`written`, [sources, tokens], is the output so far, if a search is under way."""
        super().__init__(network, framing, sources)
        self.source_ids, mask = padded(sources, network.device)  # [sources, longest]
        self.source_lengths = mask.sum(1)
        self.row_sources = torch.arange(len(sources), device=network.device)  # [rows]
        self.written = self.source_ids[:, :0] if written is None else written  # [rows, tokens]

    def logits(self, rows: slice) -> Tensor:
        numbers = torch.arange(rows.start, rows.stop, device=self.network.device)
        size = self._block_rows()
        blocks = [block for alike in self._by_length(numbers) for block in alike.split(size)]
        return _in_order(blocks, [self._from_the_start(block) for block in blocks])

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        self.row_sources = self.row_sources[parents]
        self.written = torch.cat([self.written[parents], tokens[:, None]], 1)

    def sizes(self) -> tuple[int, int]:
        return 0, self.written.element_size()

    def _block_rows(self) -> int:
        return max(1, _PLAIN_PASS_TOKENS // (self.source_ids.size(1) + self.written.size(1)))

    def _by_length(self, rows: Tensor) -> Iterator[Tensor]:
        """These row numbers, in groups whose sources have one length."""
        lengths = self.source_lengths[self.row_sources[rows]]
        return (rows[lengths == length] for length in lengths.unique())

    def _sources_of(self, rows: Tensor) -> Tensor:
        """[rows, length], for rows whose sources have one length."""
        sources = self.row_sources[rows]
        return self.source_ids[sources, : int(self.source_lengths[sources[0]])]

    def _from_the_start(self, rows: Tensor) -> Tensor:
        sources = self._sources_of(rows)
        text = torch.cat([_leads(self.framing, sources), self.written[rows]], 1)
        mask = torch.ones_like(sources if self.network.config.is_encoder_decoder else text)
        inputs = self.network.prepare_inputs_for_generation(
            text,
            attention_mask=mask,
            use_cache=False,
            **where_accepted(self.network, logits_to_keep=1),
        )
        if not self.framing.is_decoder_only:
            inputs["input_ids"] = sources
        return self.network(**inputs).logits[:, -1].clone()


class CachedSteps(PlainSteps):
    """Each group of rows has the cache that the model itself makes, whatever state that holds.

    Rows share nothing there. While they are too many for memory, as in exact search, their
    caches are built again at each step, a block at a time.
    """

    def __init__(
        self, network: Any, framing: Framing, sources: Sequences, written: Tensor | None = None
    ) -> None:
        super().__init__(network, framing, sources, written)
        self.groups: list[_Group] = []
        longest = self._group(self.source_lengths.argmax()[None])
        self.row_bytes = longest.row_bytes()

    def logits(self, rows: slice) -> Tensor:
        if len(self.written) > self._block_rows():
            return super().logits(rows)
        if not self.groups:
            every_row = torch.arange(len(self.written), device=self.network.device)
            self.groups = [self._group(alike) for alike in self._by_length(every_row)]
        wanted = [(group.rows >= rows.start) & (group.rows < rows.stop) for group in self.groups]
        pairs = list(zip(self.groups, wanted, strict=True))
        return _in_order(
            [group.rows[mask] for group, mask in pairs],
            [group.logits_after(self.written)[mask] for group, mask in pairs],
        )

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        self.row_bytes = max([self.row_bytes, *(group.row_bytes() for group in self.groups)])
        super().extend(parents, tokens)
        if len(parents) > self._block_rows():
            self.groups = []
        self.groups = [group for group in self.groups if torch.isin(group.rows, parents).any()]
        for group in self.groups:
            group.follow(parents)

    def sizes(self) -> tuple[int, int]:
        first_row, before = self.row_sources[:1], self.row_bytes
        self.extend(first_row, self.source_ids[:1, 0])
        return before, max(1, self._group(first_row).row_bytes() - before)

    def _block_rows(self) -> int:
        return max(1, _ROOM_FOR_SOURCES * self.cache_bytes // self.row_bytes)

    def _from_the_start(self, rows: Tensor) -> Tensor:
        group = self._group(rows)
        self.row_bytes = max(self.row_bytes, group.row_bytes())
        return group.logits

    def _group(self, rows: Tensor) -> "_Group":
        group = _Group(self.network, self.framing, rows, self._sources_of(rows))
        group.logits_after(self.written)
        return group


class _Group:
    """Rows whose sources have one length, and their cache. It takes the steps of `generate`."""

    def __init__(self, network: Any, framing: Framing, rows: Tensor, sources: Tensor) -> None:
        self.network, self.rows = network, rows  # [rows]: their numbers in the search
        self.text = _leads(framing, sources)  # [rows, tokens]: all that the cache holds
        self.lead_length = self.text.size(1)
        self.cache: dict[str, Any] = {}  # under the name that this model gives it
        self.encoded = None
        if not framing.is_decoder_only:
            mask = torch.ones_like(sources)
            self.encoded = network.get_encoder()(input_ids=sources, attention_mask=mask)
        self._step()

    def logits_after(self, written: Tensor) -> Tensor:
        """[rows, vocabulary], given the outputs so far of all the search's rows."""
        for place in range(self.text.size(1) - self.lead_length, written.size(1)):
            self.text = torch.cat([self.text, written[self.rows, place, None]], 1)
            self._step()
        return self.logits

    def _step(self) -> None:
        network, text = self.network, self.text
        if self.encoded is None:
            positions = torch.arange(text.size(1), device=text.device).expand_as(text)
            arguments = where_accepted(network, position_ids=positions, logits_to_keep=1)
            arguments["attention_mask"] = torch.ones_like(text)
        else:
            mask = text.new_ones(self.encoded[0].shape[:2])
            arguments = {"encoder_outputs": self.encoded, "attention_mask": mask}
        # The model chooses what to read here. Phi-3 starts afresh where its rotation changes.
        inputs = network.prepare_inputs_for_generation(
            text,
            next_sequence_length=1 if self.cache else None,
            is_first_iteration=not self.cache,
            use_cache=True,
            **self.cache,
            **arguments,
        )
        output = network(**inputs)
        self.cache = {name: output[name] for name in ALL_CACHE_NAMES if name in output}
        self.logits: Tensor = output.logits[:, -1].clone()

    def follow(self, parents: Tensor) -> None:
        """Become the search's new rows whose parents are in this group."""
        children = torch.isin(parents, self.rows).nonzero()[:, 0]
        places = torch.searchsorted(self.rows, parents[children])  # of their parents, in the group
        self.rows, self.text, self.logits = children, self.text[places], self.logits[places]
        if self.encoded is not None:
            self.encoded = type(self.encoded)(last_hidden_state=self.encoded[0][places])
        [(name, cache)] = self.cache.items()
        if hasattr(self.network, "_reorder_cache"):  # `generate` too asks the model first.
            self.cache = {name: self.network._reorder_cache(cache, places)}
        else:
            cache.reorder_cache(places)

    def row_bytes(self) -> int:
        """The memory that each row takes."""
        return _tensor_bytes([self.cache, self.encoded, self.logits]) // len(self.rows)


def _leads(framing: Framing, sources: Tensor) -> Tensor:
    if framing.is_decoder_only:
        return sources
    return sources.new_tensor(framing.forced_tokens).expand(len(sources), -1)


def _in_order(rows: list[Tensor], logits: list[Tensor]) -> Tensor:
    """Blocks of logits as one tensor, sorted by their rows' numbers."""
    return torch.cat(logits)[torch.cat(rows).argsort()]


def _tensor_bytes(holder: Any) -> int:
    """The size of all the tensors in a cache, however its class nests them."""
    if isinstance(holder, Tensor):
        return holder.nbytes
    if isinstance(holder, list | tuple):
        return sum(map(_tensor_bytes, holder))
    if isinstance(holder, type):
        return 0
    parts = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
    return sum(map(_tensor_bytes, parts.values()))
