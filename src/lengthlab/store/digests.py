"""The hashes in a fingerprint: of settings, and of the content of the user's own files."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.storage import read_json, write_json

RESULTS = Path("results")
DIGEST_CACHE = RESULTS / ".digests"
# Hashing less than this is too quick to be worth remembering.
_CACHE_FROM_BYTES = 2**24
# A file this fresh could change again within the same tick of a coarse clock.
_SETTLED_SECONDS = 3


def fingerprint_of(settings: Any) -> str:
    """A short hash of plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def files_digest(files: list[Path]) -> str:
    """One hash of the files' names and contents."""
    return fingerprint_of([[file.name, content_digest(file)] for file in files])


def content_digest(path: Path, cache: Path = DIGEST_CACHE) -> str:
    """A file's SHA-256. A large file's is remembered until the file changes."""
    if not path.is_file():
        raise LengthlabError(f"{path}: no such file (looked in {path.absolute().parent})")
    status = path.stat()
    # The change time and inode catch an older file that was moved into place.
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    entry = cache / f"{fingerprint_of(str(path.resolve()))}.json"
    if entry.exists() and (known := read_json(entry))["stamp"] == stamp:
        return str(known["sha256"])
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if status.st_size >= _CACHE_FROM_BYTES and time.time() - status.st_ctime > _SETTLED_SECONDS:
        with suppress(OSError):  # A full or read-only disk costs only time.
            write_json(entry, {"stamp": stamp, "sha256": digest})
    return digest
