"""The stage `download`: one remote file or test set, or the `mirror` folder's copy of it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lengthlab.config.parts import Remote
from lengthlab.errors import LengthlabError
from lengthlab.storage import read_json, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import RESULTS, content_digest, fingerprint_of

_MIRROR_PINS = RESULTS / ".mirrored"


@dataclass(frozen=True)
class Download(Artifact):
    """A fetched file, which all runs share."""

    stage = "downloads"
    main_file = "settings.json"
    is_repeatable = True
    # A remote file, or a sacreBLEU test set and its language pair.
    origin: Remote | tuple[str, str]

    @property
    def root(self) -> Path:
        return RESULTS

    @property
    def label(self) -> str:
        return re.sub(r"[^\w.-]", "-", self.file_name, flags=re.ASCII)[-80:]

    @property
    def file_name(self) -> str:
        if isinstance(self.origin, Remote):
            return Path(urlsplit(self.origin.url).path).name
        return f"{'.'.join(self.origin).replace('/', '-')}.tsv"

    @property
    def title(self) -> str:
        """Its name for a reader."""
        return self.file_name if isinstance(self.origin, Remote) else self.origin[0]

    @property
    def file(self) -> Path:
        return self.folder / self.file_name

    def settings(self) -> dict[str, Any]:
        if isinstance(self.origin, Remote):
            return {"url": self.origin.url, "checksum": self.origin.checksum}
        return {"sacrebleu": self.origin}

    def needs(self) -> list[Artifact]:
        return []

    def write(self, job: Job) -> None:
        from lengthlab.corpus.download import fetch, fetch_test_set

        destination = job.output / self.file_name
        if isinstance(self.origin, Remote):
            fetch(self.origin, destination, self.copy_in(job.settings.mirror))
        else:
            fetch_test_set(*self.origin, destination)

    def require_obtainable(self) -> None:
        """Raise what its job would, as far as that can be known with no network."""
        from lengthlab.corpus.download import known_test_set, login_for

        if isinstance(self.origin, Remote):
            login_for(self.origin)
        else:
            known_test_set(*self.origin)

    def copy_in(self, mirror: str | None) -> Path | None:
        """The mirror's file. All runs share this folder, so only one with a checksum may enter."""
        if mirror and isinstance(self.origin, Remote) and self.origin.checksum:
            return mirrored_file(self.origin, Path(mirror).expanduser())
        return None


@dataclass(frozen=True)
class Mirrored:
    """A mirror's file for an address with no checksum. It is read in place, as the user's own."""

    url: str
    path: str
    sha256: str
    # True if it equals what was downloaded, so that what was made from the download is kept.
    by_address: bool

    @classmethod
    def of(cls, remote: Remote, file: Path) -> "Mirrored":
        """The first choice of `by_address` stands, so losing the download retrains nothing."""
        sha256, download = content_digest(file), Download(remote).file
        pin = _pin(remote.url, sha256)
        if pin.exists():
            by_address = read_json(pin)["by_address"]
        else:
            by_address = download.is_file() and content_digest(download) == sha256
        mirrored = cls(remote.url, str(file), sha256, by_address)
        if by_address:  # The other choice is pinned once a job reads the file.
            mirrored.pin()
        return mirrored

    def pin(self) -> None:
        """Remember how this content of this address enters fingerprints."""
        pin = _pin(self.url, self.sha256)
        if not pin.exists():
            write_json(pin, {"by_address": self.by_address})


def _pin(url: str, sha256: str) -> Path:
    return _MIRROR_PINS / f"{fingerprint_of(url)}_{sha256[:12]}.json"


def mirrored_file(remote: Remote, mirror: Path) -> Path | None:
    """For host/a/b/c, the first that exists of host/a/b/c, a/b/c, b/c and c."""
    address = urlsplit(remote.url)
    steps = [step for step in (address.hostname, *address.path.split("/")) if step and step != ".."]
    candidates = (mirror.joinpath(*steps[first:]) for first in range(len(steps)))
    return next(filter(Path.is_file, candidates), None)


def look_in_mirror(remotes: list[Remote], mirror: Path) -> dict[str, Mirrored]:
    """The mirror's file for each address with no checksum. No file may stand for two addresses."""
    first_use: dict[Path, Remote] = {}
    unchecked: dict[Remote, Path] = {}
    for remote in remotes:
        file = mirrored_file(remote, mirror)
        if file is None:
            continue
        first = first_use.setdefault(file, remote)
        is_same_file = first.url == remote.url or (
            first.checksum and first.checksum == remote.checksum
        )
        if not is_same_file:
            raise LengthlabError(
                f"config: mirror: {file} could be {first.url} or {remote.url}; put each file in "
                "folders named like the end of its address, or name it by its path"
            )
        if not remote.checksum:
            unchecked[remote] = file
    mirrored = {remote.url: Mirrored.of(remote, file) for remote, file in unchecked.items()}
    require_not_lost(remotes, mirrored)
    return mirrored


def require_not_lost(remotes: Iterable[Remote], mirrored_urls: Collection[str]) -> None:
    """Refuse to plan without a mirror's file that results were made from: all would be remade."""
    for remote in remotes:
        if remote.checksum or remote.url in mirrored_urls:
            continue
        for pin in _MIRROR_PINS.glob(_pin(remote.url, "*").name):
            if not read_json(pin)["by_address"]:
                raise LengthlabError(
                    f"config: mirror: results were made from a mirror's copy of {remote.url}, "
                    f"and none is found now; put it back, or delete {pin} to download the "
                    "file and make them anew"
                )
