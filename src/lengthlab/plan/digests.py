"""Content hashes of the user's own files, cached by size and times."""

import hashlib
import time
from pathlib import Path

from lengthlab.errors import LengthlabError
from lengthlab.plan.artifact import fingerprint_of
from lengthlab.storage import read_json, write_json

# Hashing less than this is too quick to be worth remembering.
_CACHE_FROM_BYTES = 2**24
# A file this fresh could change again within the same tick of a coarse clock.
_SETTLED_SECONDS = 3


def content_digest(path: Path, cache: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        visible = [file for file in files if not file.name.startswith(".")]
        return fingerprint_of([[file.name, content_digest(file, cache)] for file in visible])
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
        write_json(entry, {"stamp": stamp, "sha256": digest})
    return digest
