"""Asking an OpenAI-compatible server. Each answer is saved as it comes, and not asked twice."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import openai

from lengthlab.config.generation import KEY_VARIABLE, ServedRecipe
from lengthlab.errors import LengthlabError, RefusedError
from lengthlab.storage import read_json, write_json

# The client waits as long as a server asks, or else up to 8 s, so the second is over four minutes.
_RETRIES, _RETRIES_WHEN_BUSY = 2, 40
_BUSY_STATUSES, _REFUSED_STATUSES = (429, 503, 529), (400, 413, 422)
_ENDED, _CAPPED = ("stop", "eos", "eos_token", "stop_sequence", "end_turn"), ("length",)
# The model did not choose these ends, and asking again would give the same.
_STOPPED_OTHERWISE = ("content_filter", "tool_calls", "function_call")


class Answer(NamedTuple):
    """What a server wrote for one request."""

    text: str
    reasoning: str
    finish_reason: str

    @property
    def is_capped(self) -> bool:
        return self.finish_reason in _CAPPED

    @property
    def is_stopped_otherwise(self) -> bool:
        return self.finish_reason in _STOPPED_OTHERWISE


class Server:
    """The model of one recipe. A request is the fields of a JSON body, apart from the model."""

    def __init__(self, recipe: ServedRecipe) -> None:
        self.recipe, self._key = recipe, os.environ.get(KEY_VARIABLE, "").strip()
        is_private = recipe.is_local or recipe.url.lower().startswith("https:")
        if self._key and not (is_private or recipe.plain_http):
            raise LengthlabError(
                f"{KEY_VARIABLE} would travel unencrypted to {recipe.url}; use https, unset that "
                "variable, or set `plain_http: true` in the recipe (--plain-http)"
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise LengthlabError(f"{KEY_VARIABLE} holds a character that no key has")
        self.client = openai.OpenAI(
            base_url=recipe.url,
            api_key=self._key or "none",  # The client insists on one.
            max_retries=_RETRIES,
            # A request to this machine must not leave it through a proxy.
            http_client=openai.DefaultHttpxClient(trust_env=not recipe.is_local),
        )
        # The fields that this server has refused, each with its name there, or None.
        self.renamed: dict[str, str | None] = {}

    def answers(
        self, requests: list[dict[str, Any]], folder: Path | None
    ) -> Iterator[tuple[int, Answer]]:
        """Each request's index and its answer, as they come. Equal requests are sent once."""
        indices: dict[str, list[int]] = {}
        for index, request in enumerate(requests):
            name = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
            indices.setdefault(name, []).append(index)
        has_failed = Event()

        def answer(name: str) -> Answer | None:
            file = folder / f"{name}.json" if folder else None
            if file and file.exists():
                return Answer(**read_json(file))
            if has_failed.is_set():
                return None
            try:
                given = self._ask(requests[indices[name][0]])
            except LengthlabError:
                has_failed.set()
                raise
            if file:
                write_json(file, given._asdict())
            return given

        # Leaving this block waits for the requests under way, so that their answers are saved.
        with ThreadPoolExecutor(self.recipe.concurrency) as pool:
            names = {pool.submit(answer, name): name for name in indices}
            try:
                for future in as_completed(names):
                    if given := future.result():
                        yield from ((index, given) for index in indices[names[future]])
            finally:
                has_failed.set()

    def _ask(self, request: Mapping[str, Any]) -> Answer:
        try:
            return self._as_answer(self._send_until_taken(request))
        except openai.APIStatusError as error:
            said = error.body.get("message", error.body) if type(error.body) is dict else error.body
            hint = _hint(error.status_code)
            fault = self._fault(f"answered {error.status_code}{hint}", said)
            if error.status_code in _REFUSED_STATUSES:
                asked = (
                    request["messages"][-1]["content"]
                    if "messages" in request
                    else request["prompt"]
                )
                raise RefusedError(f"{fault} (for the input {asked[:40]!r})") from None
            raise fault from None
        except openai.APIConnectionError as error:
            raise self._fault("does not answer", error.__cause__ or error) from None
        except json.JSONDecodeError:
            raise self._fault("does not answer in JSON; does the address end in /v1?") from None

    def _send_until_taken(self, request: Mapping[str, Any]) -> Any:
        """Send the request again if the server is busy, or wants a field in another form."""
        client = self.client
        while True:
            named = ((self.renamed.get(key, key), value) for key, value in request.items())
            body = {"model": self.recipe.served} | {key: value for key, value in named if key}
            path = "/chat/completions" if "messages" in body else "/completions"
            try:
                # As plain JSON, since servers differ in the fields that they take and give.
                return json.loads(client.post(path, body=body, cast_to=str))
            except openai.APIStatusError as error:
                is_busy = error.status_code in _BUSY_STATUSES and error.code != "insufficient_quota"
                is_refused = error.status_code in _REFUSED_STATUSES
                if is_busy and client is self.client:
                    client = client.with_options(max_retries=_RETRIES_WHEN_BUSY)
                elif (
                    is_refused
                    and "max_tokens" in body
                    and "max_completion_tokens" in error.response.text
                ):
                    self.renamed["max_tokens"] = "max_completion_tokens"
                elif is_refused and "seed" in body and "seed" in error.response.text:
                    self.renamed["seed"] = None
                else:
                    raise

    def _as_answer(self, response: Any) -> Answer:
        try:
            choice = response["choices"][0]
            message = choice.get("message") or {"content": choice["text"]}
            text = message.get("content") or message.get("refusal") or ""
            reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
        except (AttributeError, LookupError, TypeError):
            raise self._fault("gave no completion", response) from None
        if not (isinstance(text, str) and isinstance(reasoning, str)):
            raise self._fault("gave an answer that is not plain text", message)
        reason = choice.get("finish_reason")
        if reason not in (*_ENDED, *_CAPPED, *_STOPPED_OTHERWISE):
            cause = "gave a finish_reason that does not tell the cap from an ending"
            raise self._fault(cause, repr(reason))
        # A cap can fall inside a character, and JSON can then hold half of it.
        text, reasoning = (part.encode(errors="replace").decode() for part in (text, reasoning))
        return Answer(text, reasoning, reason)

    def _fault(self, cause: str, said: object = "") -> LengthlabError:
        """An error with the server's own words, which may quote the key."""
        words = str(said).replace(self._key, f"<{KEY_VARIABLE}>") if self._key else str(said)
        return LengthlabError(f"{self.recipe.url} {cause}" + (f": {words:.300}" if words else ""))


def _hint(status: int) -> str:
    if status in (401, 403):
        return f" (check {KEY_VARIABLE})"
    return " (check the model's name, and that the address ends in /v1)" if status == 404 else ""
