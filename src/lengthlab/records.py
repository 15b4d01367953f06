"""A folder's record.json: the checksum of each of its files, and the versions that made them."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.storage import read_json, write_json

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
    """It is empty for a folder from version 0.1, which kept none."""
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
