"""Telling a model's reasoning from its answer, by the marks that models put around it."""

import re
from typing import NamedTuple

_TAGS = ("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think", "mm:think")
# Each mark that opens a block of reasoning, and the mark that closes it.
_CLOSING = {
    **{f"<{tag}>": f"</{tag}>" for tag in _TAGS},
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|start_thinking|>": "<|end_thinking|>",  # Cohere
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
    "here is my thought process:": "here is my response:",  # Granite
}
# These also end ordinary turns and sentences, so they mean nothing without their opening marks.
_NEVER_ALONE = ("<|end|>", "here is my response:")
_MARK = re.compile(
    "|".join(map(re.escape, [*_CLOSING, *_CLOSING.values()])), re.IGNORECASE | re.ASCII
)
# What some models put around the answer.
_WRAPPING = re.compile(
    r"<\|start\|>assistant|<\|channel\|>(?:final|commentary)<\|message\|>|<\|(?:return|end)\|>"
    r"|<\|(?:START|END)_(?:RESPONSE|TEXT)\|>|<\|(?:begin|end)_of_solution\|>"
)
_TAGGED_ANSWER = re.compile(r"<(answer|response|output)>(.*?)(?:</\1>)?", re.DOTALL)
# What is left of gpt-oss's channels when a decoder drops the special tokens.
_BARE_CHANNELS = re.compile(r"analysis(?=[A-Z]|.*assistantfinal)", re.DOTALL)

# A mark is only being talked about if it is quoted, or stands where a noun would.
_BEFORE_A_MENTION = re.compile(
    r"\b(?:the|an?|with|of|by|as|at|in|to|for|like|and|or|until|before|after|tag|token"
    r"|(?:write|use|print|emit)s?) \Z",
    re.IGNORECASE,
)
_AFTER_A_MENTION = re.compile(r"""[`'"”’»]?(?:[,;:)]|\.(?!\S)| (?:tag|token|mark|marker)s?\b)""")
_QUOTED = re.compile(r"""[`'"“‘«][`'"”’»]""")
_BEFORE_A_BLOCK = re.compile(r"(?:[.!?。！？>\n]\s*|<\|start\|>assistant)\Z")
_CONTEXT = 20  # characters


class Reasoned(NamedTuple):
    """An output in its two parts, without their marks."""

    reasoning: str
    answer: str


def split_reasoning(text: str) -> Reasoned:
    """The reasoning and the answer. A text with no reasoning is all answer, and is unchanged.

    <think>Hm.</think> Yes.  ->  ("Hm.", "Yes.")
    Hm.</think> Yes.         ->  ("Hm.", "Yes.")  as the chat template opened the block
    <think>Hm, hm            ->  ("Hm, hm", "")
    """
    if _BARE_CHANNELS.match(text):
        reasoning, _, answer = text.removeprefix("analysis").partition("assistantfinal")
        return Reasoned(reasoning.strip(), answer.strip())
    blocks = _blocks(text)
    if not blocks and "<|channel|>final" not in text and "<|START_RESPONSE|>" not in text:
        return Reasoned("", text)
    thoughts, answers, done = [], [], 0
    for start, thought, end in blocks:
        answers.append(text[done:start])
        thoughts.append(thought)
        done = end
    answer = _joined([_WRAPPING.sub("", part) for part in (*answers, text[done:])])
    tagged = _TAGGED_ANSWER.fullmatch(answer)
    return Reasoned(_joined(thoughts), tagged[2].strip() if tagged else answer)


def _blocks(text: str) -> list[tuple[int, str, int]]:
    """Each block of reasoning: where it starts, what it holds, and where it ends."""
    blocks: list[tuple[int, str, int]] = []
    opening, may_be_open = None, True  # The chat template may have opened the first block.
    for mark in _MARK.finditer(text):
        name = mark[0].lower()
        if opening:
            if name == _CLOSING[opening[0].lower()]:
                blocks.append((opening.start(), text[opening.end() : mark.start()], mark.end()))
                opening = None
        elif name in _CLOSING:
            is_first = may_be_open and _is_blank(text[: mark.start()])
            if is_first or _BEFORE_A_BLOCK.search(_before(mark)):
                opening = mark
            may_be_open = False
        elif may_be_open and name not in _NEVER_ALONE and not _is_mentioned(mark):
            blocks.append((0, text[: mark.start()], mark.end()))
            may_be_open = False
    # After some of the answer, a mark that nothing closes is more likely a mention.
    done = blocks[-1][2] if blocks else 0
    if opening and _is_blank(text[done : opening.start()]) and not _is_mentioned(opening):
        blocks.append((opening.start(), text[opening.end() :], len(text)))
    return blocks


def _is_mentioned(mark: re.Match[str]) -> bool:
    before, after = _before(mark), mark.string[mark.end() : mark.end() + _CONTEXT]
    return bool(
        _BEFORE_A_MENTION.search(before)
        or _AFTER_A_MENTION.match(after)
        or _QUOTED.fullmatch(before[-1:] + after[:1])
    )


def _before(mark: re.Match[str]) -> str:
    return mark.string[max(0, mark.start() - _CONTEXT) : mark.start()]


def _is_blank(text: str) -> bool:
    return not _WRAPPING.sub("", text).strip()


def _joined(parts: list[str]) -> str:
    return " ".join(part.strip() for part in parts if part.strip())


def open_block(prompt: str) -> tuple[str, str]:
    """The mark with which a prompt opens the model's reasoning, and the one that will close it."""
    for opening, closing in _CLOSING.items():
        if prompt.rstrip().lower().endswith(opening):
            return opening, closing
    return "", ""


def starts_inside_block(text: str) -> bool:
    """Whether a text closes a block that it never opened, so that its prompt must have."""
    reasoning = split_reasoning(text).reasoning
    return bool(reasoning) and text.lstrip().startswith(reasoning[:_CONTEXT])
