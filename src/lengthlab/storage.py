"""Files that are either whole or absent, versioned JSON, and the checksums of a folder."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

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


RECORD_FILE = "record.json"
# These describe the folder, and are rewritten when it is reused under other settings.
_DESCRIPTIONS = (RECORD_FILE, "settings.json", "model.json")
_checksums: dict[tuple[int, ...], str] = {}


def checksum(path: Path) -> str:
    """A file's SHA-256. One process reads an unchanged file once."""
    status = path.stat()
    stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if stamp not in _checksums:
        with path.open("rb") as file:
            _checksums[stamp] = hashlib.file_digest(file, "sha256").hexdigest()
    return _checksums[stamp]


def write_record(folder: Path, facts: dict[str, Any]) -> None:
    """Record the folder's files as they are now, and these facts about them."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())  # Otherwise a power cut can leave zeros in a finished file.
    checksums = {path.name: checksum(path) for path in files if path.name not in _DESCRIPTIONS}
    write_json(folder / RECORD_FILE, {"sha256": checksums, **facts})


def read_record(folder: Path) -> dict[str, Any]:
    """A folder's checksums and facts. It is empty for a folder that has no record."""
    return read_json(folder / RECORD_FILE) if (folder / RECORD_FILE).is_file() else {}


def verify(folder: Path, checksum_of: Callable[[Path], str] = checksum) -> None:
    """Refuse a folder whose files are no longer those that were recorded."""
    for name, recorded in read_record(folder).get("sha256", {}).items():
        path = folder / name
        if not (path.is_file() and checksum_of(path) == recorded):
            fault = "is damaged: it has changed since it was made" if path.exists() else "is lost"
            raise LengthlabError(
                f"{path} {fault}; restore it from a backup, "
                f"or delete the folder {folder} and run the workflow again"
            )


def safetensors_metadata(path: Path) -> dict[str, str]:
    """A file's metadata, read with no torch. It is empty if the file is missing or damaged."""
    try:
        with safe_open(path, "numpy") as file:
            return dict(file.metadata())
    except (OSError, SafetensorError):
        return {}
