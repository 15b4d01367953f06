"""Content hashes of the user's own files, cached by size and times."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from lengthlab.artifacts.artifact import fingerprint_of
from lengthlab.config.parts import IwsltPart, Part
from lengthlab.errors import LengthlabError
from lengthlab.storage import read_json, write_json

# Hashing less than this is too quick to be worth remembering.
_CACHE_FROM_BYTES = 2**24
# A file this fresh could change again within the same tick of a coarse clock.
_SETTLED_SECONDS = 3


def digest_key(place: str, part: Part) -> str:
    """What a file's hash is filed under. An IWSLT folder has one for each choice of sets."""
    return f"{place}\t{' '.join(part.sets)}" if isinstance(part, IwsltPart) else place


def own_digests(part: Part, cache: Path) -> dict[str, str]:
    """The hash of each local file that a part of a corpus reads."""
    places = (place for place in part.locations().values() if isinstance(place, str))
    return {
        digest_key(place, part): _digest(Path(place).expanduser(), part, cache) for place in places
    }


def _digest(path: Path, part: Part, cache: Path) -> str:
    if not (path.is_dir() and isinstance(part, IwsltPart)):
        return content_digest(path, cache)
    # Only the sets that it reads, so that another test year needs no training.
    patterns = ("train.tags.*" if name == "train" else f"*.{name}.*.xml" for name in part.sets)
    files = sorted(file for pattern in patterns for file in path.rglob(pattern))
    visible = [file for file in files if not file.name.startswith(".")]
    return fingerprint_of([[file.name, content_digest(file, cache)] for file in visible])


def content_digest(path: Path, cache: Path) -> str:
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
