"""The mapping between text and ids of a pretrained model."""

import logging
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.chats import as_typed, with_text
from lengthlab.corpus.lines import normalise
from lengthlab.corpus.reasoning import Reasoned, open_block, split_reasoning
from lengthlab.corpus.sequences import Sequences, numbered
from lengthlab.corpus.views.interface import TextTools, View
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.models.pretrained.framing import Framing

logger = logging.getLogger(__name__)

# Scoring asks for an output's words several times, and cutting text into words is slow.
_REMEMBERED_TEXTS = 30_000


@dataclass(frozen=True)
class PretrainedCodec:
    """The model's tokeniser gives the ids. Words are the corpus's, so that models compare."""

    framing: Framing
    tokenisation: Tokenisation
    view: View
    vocabulary: Vocabulary | None = None  # the corpus's, for a view that counts pieces

    @cached_property
    def tools(self) -> TextTools:
        """The corpus's tokenisers and vocabulary, for the view to work with."""
        return TextTools.of(self.tokenisation, self.vocabulary)

    def encode_sources(self, texts: Sequence[str]) -> Sequences:
        viewed = self._viewed(texts)
        rows, limit = list(map(self.framing.source_ids, viewed)), self.framing.source_positions
        overlong = [index for index, ids in enumerate(rows) if limit and len(ids) > limit]
        for index in overlong:
            rows[index] = self._cut_to_fit(viewed[index])
        if overlong:
            message = "warning: %d of %d sources were cut to fit the model's %d positions"
            logger.warning(message, len(overlong), len(rows), limit)
        return Sequences.of(rows)

    def as_read(self, source: str) -> str:
        [ids] = self.encode_sources([source])
        return str(self.framing.reverse_tokeniser.decode(list(ids)))

    def _viewed(self, texts: Sequence[str]) -> list[str]:
        viewed = []
        for text in texts:
            shown = self.view.source_text(normalise(text), self.tools)
            viewed.append(text if shown == text else with_text(text, shown))
        return viewed

    def _cut_to_fit(self, source: str) -> list[int]:
        """The ids of a source that is cut to fit the positions, in its whole prompt."""
        framing, limit = self.framing, self.framing.source_positions
        assert limit
        if framing.is_decoder_only:  # It keeps half for its output.
            limit //= 2
        text = as_typed(source)

        def ids_of(start: str) -> list[int]:
            return framing.source_ids(with_text(source, start))

        fitting = bisect_right(range(len(text)), limit, key=lambda kept: len(ids_of(text[:kept])))
        if not fitting:
            raise LengthlabError(f"the prompt alone is longer than the limit of {limit} tokens")
        return ids_of(text[: fitting - 1].rstrip())

    def encode_targets(self, texts: Sequence[str]) -> Sequences:
        return Sequences.of([self.framing.target_ids(normalise(text)) for text in texts])

    def room(self, sources: Sequences) -> np.ndarray | None:
        framing = self.framing
        if not framing.positions:
            return None
        if framing.is_decoder_only:
            return framing.positions - sources.lengths
        return np.full(len(sources), framing.positions - len(framing.forced_tokens))

    def reading_notes(self, texts: Sequence[str], references: Sequence[str] = ()) -> dict[str, Any]:
        framing = self.framing
        sources = Sequences.of(list(map(framing.source_ids, self._viewed(texts))))
        targets = self.encode_targets(references)
        lengths, positions = sources.lengths, framing.source_positions or np.inf
        is_cut = lengths > positions
        # A decoder-only model's source and output share its positions.
        is_cramped = ~is_cut & (lengths > positions / 2) & framing.is_decoder_only
        return {
            "prompt": framing.prompt,
            "chat": framing.is_chat,
            "lacks_prompt": framing.lacks_prompt,
            "continues_text": framing.is_decoder_only and not (framing.is_chat or framing.stop),
            "sources_cut": int(is_cut.sum()),
            "sources_over_stated_length": int((~is_cut & (lengths > framing.stated_length)).sum()),
            "sources_with_little_room": int(is_cramped.sum()),
            "sources_with_unknown": int(self.hold_unknown(sources).sum()),
            "references_with_unknown": int(self.hold_unknown(targets).sum()),
        }

    @cached_property
    def unknown_token(self) -> int | None:
        """The unknown token. A byte-level tokeniser has none, but may so name its end token."""
        token: int | None = self.framing.tokeniser.unk_token_id
        return None if token in self.framing.end_tokens else token

    def hold_unknown(self, rows: Sequences) -> np.ndarray:
        """Whether each row stands for some text that the tokeniser could not encode."""
        return np.array([self.unknown_token in ids for ids in rows], dtype=bool)

    def text(self, ids: Sequence[int]) -> str:
        return self._read(tuple(ids), keeps_unknown=False).answer

    def reasoning(self, ids: Sequence[int]) -> str:
        return self._read(tuple(ids), keeps_unknown=False).reasoning

    def words(self, ids: Sequence[int]) -> list[str]:
        # `text` leaves the unknown token out, as Transformers does, but the model did write a word.
        has_unknown = self.unknown_token in ids
        return self.words_in(self._read(tuple(ids), keeps_unknown=has_unknown).answer)

    @cached_property
    def _read(self) -> Any:
        return lru_cache(_REMEMBERED_TEXTS)(self._reasoned)

    def _reasoned(self, ids: tuple[int, ...], keeps_unknown: bool) -> Reasoned:
        """An output in its two parts. The marks between them may be special tokens."""
        hidden = self.framing.special_tokens - {self.unknown_token if keeps_unknown else None}
        whole = self._open_block[0] + self._up_to_stop(ids)
        parts, special = split_reasoning(whole), hidden.intersection(ids)
        if special and parts.answer == whole:
            parts = Reasoned("", self._up_to_stop([token for token in ids if token not in hidden]))
        elif special:
            marks = re.compile("|".join(re.escape(self.token(token)) for token in special))
            parts = Reasoned(*(marks.sub(" ", part) for part in parts))
        return Reasoned(*map(normalise, parts))

    def _up_to_stop(self, ids: Sequence[int]) -> str:
        written, stop = str(self.framing.tokeniser.decode(list(ids))), self.framing.stop
        return written.partition(stop)[0] if stop else written

    @cached_property
    def _open_block(self) -> tuple[str, str]:
        """The marks of the reasoning that the prompt or the chat template begins, if it does."""
        if not self.framing.is_decoder_only:
            return "", ""
        return open_block(self.framing.tokeniser.decode(self.framing.source_ids("x")))

    def words_in(self, text: str) -> list[str]:
        return list(self._words_of(text))

    def rewritten(self, text: str) -> str:
        return self.text(self.framing.target_ids(self._open_block[1] + text))

    @cached_property
    def _words_of(self) -> Any:
        return lru_cache(_REMEMBERED_TEXTS)(self.tools.target.counted_words)

    def word_ids(self, outputs: Sequences) -> Sequences:
        return numbered(map(self.words, outputs))

    def token(self, index: int) -> str:
        return str(self.framing.tokeniser.convert_ids_to_tokens(int(index)))

    def joined(self, outputs: Sequence[Sequence[int]]) -> list[int]:
        # Through their text, as an output's first token may lack the space before it.
        return self.encode_targets([self._open_block[1] + " ".join(map(self.text, outputs))])[0]
