"""Sources that are more than a line: chats, and whole documents. A model reads them as typed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from lengthlab.config.base import unknown
from lengthlab.config.recipes import SOURCE_SLOT
from lengthlab.corpus.lines import Line, Pair, file_lines, json_object, normalise, text_field
from lengthlab.errors import LengthlabError

Turn = dict[str, str]  # with the keys role and content
_ROLES = ["system", "developer", "user", "assistant"]


class Chat(str):
    """Messages that end with the user's. As a string it is that last message, on one line.

    Measures and tables read the string, and a pretrained or served model reads the turns.
    """

    turns: list[Turn]

    @classmethod
    def of(cls, turns: list[Turn]) -> Self:
        chat = cls(normalise(turns[-1]["content"]))
        chat.turns = turns
        return chat


def as_typed(source: str) -> str:
    """A source's text, with any line breaks that it had."""
    return source.turns[-1]["content"] if isinstance(source, Chat) else source


def with_text(source: str, text: str) -> str:
    """The source with this text in place of its own. A chat keeps its earlier turns."""
    if not isinstance(source, Chat):
        return text
    return Chat.of([*source.turns[:-1], {**source.turns[-1], "content": text}])


def prompted(source: str, prompt: str, is_chat: bool) -> list[Turn]:
    """The turns that a model is given. The last is the source's text, in its prompt."""
    earlier = source.turns[:-1] if isinstance(source, Chat) else []
    if earlier and not is_chat:
        raise LengthlabError(
            "a chat of several messages needs a chat template, and this model is used without one"
        )
    return [*earlier, {"role": "user", "content": prompt.replace(SOURCE_SLOT, as_typed(source))}]


def read_chats(path: Path, references: bool) -> Iterator[Pair]:
    """Each chat of a JSON Lines file, and its last message if that is the assistant's."""
    for line, turns in _conversations(path):
        answer = turns.pop()["content"] if turns[-1]["role"] == "assistant" else None
        if not turns or turns[-1]["role"] != "user":
            raise line.fault("a chat must end with the user's message, or with the answer to it")
        if references and answer is None:
            raise line.fault(
                "this chat has no last message from the assistant, to be its reference; give every "
                "chat one, or set `references: false` (--no-references)"
            )
        yield line.holding(Chat.of(turns)), line.holding(answer if references and answer else "")


def ends_with_answers(path: Path) -> bool:
    """Whether any chat of the file has a reference."""
    return any(turns[-1]["role"] == "assistant" for _, turns in _conversations(path))


def _conversations(path: Path) -> Iterator[tuple[Line, list[Turn]]]:
    for line in file_lines(path):
        if not line.text.strip():
            continue
        record = json_object(line)
        messages = record.get("messages")
        if not (isinstance(messages, list) and messages):
            raise line.fault('needs "messages", a list such as [{"role": "user", "content": "Hi"}]')
        if record.get("tools"):
            raise line.fault("it offers tools, and lengthlab measures only answers in text")
        yield line, [_turn(line, message) for message in messages]


def _turn(line: Line, message: Any) -> Turn:
    if not (isinstance(message, dict) and "role" in message):
        raise line.fault('each message needs a "role" and a "content"')
    if message["role"] not in _ROLES:
        raise line.fault(unknown("role", f"{message['role']!s:.40}", _ROLES))
    if message.get("tool_calls"):
        raise line.fault("a message calls tools, and lengthlab measures only answers in text")
    parts = message.get("content")
    if not isinstance(parts, list):
        return {"role": message["role"], "content": text_field(line, message, "content").text}
    if not all(isinstance(part, dict) and part.get("type") == "text" for part in parts):
        raise line.fault("a message has a part that is not text, such as an image")
    texts = (text_field(line, part, "text").text for part in parts)
    return {"role": message["role"], "content": "\n".join(texts)}


def document_files(folder: Path) -> list[Path]:
    """A folder's files in the order of their names, without the hidden ones."""
    if not folder.is_dir():
        raise LengthlabError(f"{folder}: no such folder (looked in {folder.absolute().parent})")
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def read_documents(folder: Path, references: Path | None) -> Iterator[Pair]:
    """Each file of a folder as one source, and the file of the same name as its reference."""
    files = document_files(folder)
    if references:
        names = [{file.name for file in side} for side in (files, document_files(references))]
        if unpaired := names[0] ^ names[1]:
            raise LengthlabError(
                f"{min(unpaired)} is in only one of {folder} and {references}; "
                "a document and its reference need the same name"
            )
    for file in files:
        source = _whole(file)
        reference = _whole(references / file.name) if references else source.holding("")
        yield source.holding(Chat.of([{"role": "user", "content": source.text}])), reference


def _whole(file: Path) -> Line:
    return Line("\n".join(line.text for line in file_lines(file)).strip(), str(file), 1)
