"""Files that are either whole or absent, and versioned JSON."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lengthlab.errors import LengthlabError

FORMAT_VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def fresh_folder(folder: Path) -> Path:
    """The folder, empty, whatever an earlier attempt left in it."""
    remove(folder)
    folder.mkdir(parents=True)
    return folder


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any], indent: int | None = 1) -> None:
    """Write the content with the version of its format."""
    versioned = {"format": FORMAT_VERSION, **content}
    write_text(path, json.dumps(versioned, indent=indent, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote."""
    return parse_json(path.read_text(encoding="utf-8"), path)


def parse_json(text: str, path: Path) -> dict[str, Any]:
    """The content, without its version. Damaged text and other versions are refused."""
    try:
        content: dict[str, Any] = json.loads(text)
    except json.JSONDecodeError as error:
        raise LengthlabError(f"{path} is damaged: {error}") from error
    version = content.pop("format", None)
    if version != FORMAT_VERSION:
        raise LengthlabError(
            f"{path} has format {version}, and this lengthlab reads format {FORMAT_VERSION}"
        )
    return content
