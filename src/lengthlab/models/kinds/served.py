"""A model behind an OpenAI-compatible server. It gives text, and no probabilities."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from lengthlab.config.generation import ServedRecipe
from lengthlab.config.recipes import SOURCE_SLOT
from lengthlab.corpus.chats import prompted
from lengthlab.corpus.lines import normalise
from lengthlab.corpus.reasoning import split_reasoning, starts_inside_block
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.interface import View
from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch
from lengthlab.models.codecs import ByteCodec
from lengthlab.models.interface import Order, Written
from lengthlab.models.opening import ModelKind

if TYPE_CHECKING:
    from lengthlab.models.server import Answer

# The request's fields for each setting. llama.cpp and vLLM have two names for one of them.
_FIELDS = {
    **{key: [key] for key in ("temperature", "top_p", "top_k", "min_p", "typical_p")},
    **{key: [key] for key in ("frequency_penalty", "presence_penalty")},
    "repetition_penalty": ["repetition_penalty", "repeat_penalty"],
    "stop_strings": ["stop"],
}
_PENALISED_TOKENS = 10_000
_OUR_FIELDS = {"model", "messages", "prompt", "n", "stream", "max_tokens", "max_completion_tokens"}
# The server's tokens are unknown, but caps are set from counts of ids. So an id holds as many bytes
# as a token seldom falls short of.
_BYTES_AN_ID = 3


class Served(ModelKind):
    """Only the decoder `generate` works with it."""

    name = "served"
    recipe_class = ServedRecipe
    gives_log_probs = uses_gpu = False
    can_generate = sends_requests = True

    @cached_property
    def recipe(self) -> ServedRecipe:
        return ServedRecipe.model_validate(self.files.settings)

    def codec(self, view: View) -> ServedCodec:
        return ServedCodec(self.tokenisation, view, recipe=self.recipe)

    def predictor(self, codec: ServedCodec, device: str, precision: str) -> Any:
        return _NoPredictor()

    def generator(self, codec: ServedCodec, predictor: Any) -> ServedGenerator:
        return ServedGenerator(self.recipe)

    @classmethod
    def identity_of(cls, recipe: ServedRecipe) -> dict[str, Any]:
        return recipe.resolved("served", "url", "revision", "prompt", "chat", "stop")

    @classmethod
    def refuses_settings(cls, settings: Mapping[str, Any]) -> str | None:
        if find_spec("openai") is None:
            return "a served model needs an extra; install it with: pip install 'lengthlab[served]'"
        if foreign := settings.keys() - {*_FIELDS, "do_sample", "request"}:
            return f"a request has no field for {min(foreign)}; give a server's own under `request`"
        if taken := _OUR_FIELDS & set(settings.get("request", ())):
            return f"lengthlab itself sets the request's field {min(taken)}"
        if settings.get("do_sample") is False and "temperature" in settings:
            return "temperature has no effect without do_sample: true"
        return None


class _NoPredictor:
    vocabulary_size, end_token, capacity = 256**_BYTES_AN_ID, -1, 0

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def start(self, sources: Sequences) -> NoReturn:
        raise LengthlabError("a served model gives only text, and no log-probabilities")


def _ids(text: str) -> list[int]:
    data = text.encode()
    starts = range(0, len(data), _BYTES_AN_ID)
    return [int.from_bytes(data[start : start + _BYTES_AN_ID], "little") for start in starts]


def _text(ids: Sequence[int]) -> str:
    data = b"".join(int(token).to_bytes(_BYTES_AN_ID, "little") for token in ids)
    return data.rstrip(b"\0").decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class ServedCodec(ByteCodec):
    """A source's ids spell its messages in JSON. An output's spell its text, reasoning included."""

    recipe: ServedRecipe

    def _turns(self, source: str) -> list[dict[str, str]]:
        return prompted(source, self.recipe.prompt or SOURCE_SLOT, self.recipe.chat is not False)

    def encode_sources(self, texts: Sequence[str]) -> Sequences:
        return Sequences.of(
            [_ids(json.dumps(self._turns(text), ensure_ascii=False)) for text in texts]
        )

    def as_read(self, source: str) -> str:
        return "\n".join(f"{turn['role']}: {turn['content']}" for turn in self._turns(source))

    def encode_targets(self, texts: Sequence[str]) -> Sequences:
        return Sequences.of([_ids(normalise(text)) for text in texts])

    def text(self, ids: Sequence[int]) -> str:
        return normalise(split_reasoning(_text(ids)).answer)

    def reasoning(self, ids: Sequence[int]) -> str:
        return normalise(split_reasoning(_text(ids)).reasoning)

    def joined(self, outputs: Sequence[Sequence[int]]) -> list[int]:
        return _ids(" ".join(map(self.text, outputs)))

    def token(self, index: int) -> str:
        return _text([index])

    def reading_notes(self, texts: Sequence[str], references: Sequence[str] = ()) -> dict[str, Any]:
        recipe = self.recipe
        return {
            "prompt": recipe.prompt or SOURCE_SLOT,
            "chat": recipe.chat is not False,
            "lacks_prompt": not recipe.prompt,
            "continues_text": recipe.chat is False and not recipe.stop,
        }


@dataclass(frozen=True)
class ServedGenerator:
    """One request for each output. A setting that is left out is the server's own."""

    recipe: ServedRecipe

    def shipped(self) -> dict[str, Any]:
        return {}

    def shipped_caps(self, sources: Sequences) -> np.ndarray | None:
        return None

    def _fields(self, settings: Mapping[str, Any], cap: int | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"max_tokens": cap} if cap else {}
        if "do_sample" in settings:
            fields["temperature"] = int(settings["do_sample"])
        for key, names in _FIELDS.items():
            if key in settings:
                fields |= dict.fromkeys(names, settings[key])
        if "repetition_penalty" in settings:  # Otherwise llama.cpp looks back only 64 tokens.
            fields["repeat_last_n"] = _PENALISED_TOKENS
        if self.recipe.stop:
            fields["stop"] = [self.recipe.stop, *fields.get("stop", [])]
        return fields | settings.get("request", {})

    def export(
        self, settings: Mapping[str, Any], cap: int | None, room: int | None, folder: Path
    ) -> dict[str, Any]:
        return {"request": self._fields(settings, cap)}

    def generate(self, order: Order) -> Iterator[tuple[int, list[Written]]]:
        from lengthlab.models.server import Server

        fields = order.notes["request"] = self._fields(order.settings, order.max_length)
        requests = []
        for ids, seed in zip(order.sources, order.seeds, strict=True):
            turns = json.loads(_text(ids))
            asked = {"prompt": turns[0]["content"]} if self.recipe.chat is False else {}
            for draw in range(order.draws):
                seeded = {} if fields.get("temperature") == 0 else {"seed": seed + draw}
                requests.append((asked or {"messages": turns}) | seeded | fields)

        drawn: list[dict[int, Written]] = [{} for _ in order.seeds]
        order.notes.setdefault("answers_stopped_otherwise", 0)
        answers = Server(self.recipe).answers(requests, order.answers_folder)
        for number, answer in _with_reasoning_told_apart(answers):
            index, draw = divmod(number, order.draws)
            text = f"<think>{answer.reasoning}</think>" if answer.reasoning else ""
            drawn[index][draw] = tuple(_ids(text + answer.text)), answer.is_capped
            order.notes["answers_stopped_otherwise"] += answer.is_stopped_otherwise
            if len(drawn[index]) == order.draws:
                yield index, [drawn[index][draw] for draw in range(order.draws)]


def _with_reasoning_told_apart(
    answers: Iterable[tuple[int, Answer]],
) -> Iterator[tuple[int, Answer]]:
    """If the server's template opens the reasoning, an answer that is cut off in it has no mark.

    Only the other answers can show that, so those with no mark that were cut off come last.
    """
    unmarked, is_opened = [], False
    for number, answer in answers:
        is_opened |= starts_inside_block(answer.text)
        if answer.is_capped and not (answer.reasoning or split_reasoning(answer.text).reasoning):
            unmarked.append((number, answer))
        else:
            yield number, answer
    for number, answer in unmarked:
        yield number, answer._replace(text="", reasoning=answer.text) if is_opened else answer
