"""The one error that users are meant to read, and text that is safe to show them."""

import re
import textwrap

# All control characters but the tab and the line feed. A terminal would obey them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """The text with each control character spelled out, as in \\x1b."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def in_one_line(error: BaseException, most: int = 300) -> str:
    """A library's message, which may run to many lines, as a part of ours."""
    return textwrap.shorten(str(error), most, placeholder=" ...")


class LengthlabError(Exception):
    """A fault in the input or the surroundings, described in one line."""

    def __str__(self) -> str:
        return printable(super().__str__())


class RefusedError(LengthlabError):
    """A model would not take a request as it was. It may take one with other settings."""
