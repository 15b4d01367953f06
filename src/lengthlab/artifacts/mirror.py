"""Which file of the `mirror` folder stands for each address, and how it enters a fingerprint."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lengthlab.artifacts.artifact import fingerprint_of
from lengthlab.config.parts import Remote
from lengthlab.errors import LengthlabError
from lengthlab.storage import read_json, write_json


def mirrored_file(remote: Remote, mirror: Path) -> Path | None:
    """For host/a/b/c, the first that exists of host/a/b/c, a/b/c, b/c and c."""
    address = urlsplit(remote.url)
    parts = [each for each in (address.hostname, *address.path.split("/")) if each and each != ".."]
    candidates = (mirror.joinpath(*parts[first:]) for first in range(len(parts)))
    return next((each for each in candidates if each.is_file()), None)


def mirrored_files(remotes: Iterable[Remote], mirror: Path) -> dict[Remote, Path]:
    """The file of each address that has one. No file may stand for two different ones."""
    found = {each: file for each in remotes if (file := mirrored_file(each, mirror))}
    first_of: dict[Path, Remote] = {}
    for remote, file in found.items():
        first = first_of.setdefault(file, remote)
        if first.url != remote.url and not (first.checksum and first.checksum == remote.checksum):
            raise LengthlabError(
                f"{file} could be {first.url} or {remote.url}; put each file in folders named "
                "like the end of its address, or name it by its path"
            )
    return found


@dataclass(frozen=True)
class Mirrored:
    """A mirror's file for an address with no checksum. It is read in place, as the user's own."""

    url: str
    path: str
    sha256: str
    # True if it equals what was downloaded, so that what was made from the download is kept.
    by_address: bool

    @classmethod
    def of(cls, url: str, file: Path, sha256: str, is_download: bool, pins: Path) -> "Mirrored":
        """The first choice stands, so that losing or making the download retrains nothing."""
        pin = _pin(pins, url, sha256)
        by_address = read_json(pin)["by_address"] if pin.exists() else is_download
        mirrored = cls(url, str(file), sha256, by_address)
        if by_address:  # The other choice is pinned once a job reads the file.
            mirrored.pin(pins)
        return mirrored

    def pin(self, pins: Path) -> None:
        """Remember how this content of this address enters fingerprints."""
        if not (pin := _pin(pins, self.url, self.sha256)).exists():
            write_json(pin, {"by_address": self.by_address})


def require_not_lost(remotes: Iterable[Remote], found: Collection[str], pins: Path) -> None:
    """Without its mirror's file, an address would get other fingerprints, and all be made anew."""
    for remote in remotes:
        if not remote.checksum and remote.url not in found:
            for pin in pins.glob(_pin(pins, remote.url, "*").name):
                if not read_json(pin)["by_address"]:
                    raise LengthlabError(
                        f"config: mirror: results were made from a mirror's copy of {remote.url}, "
                        f"and none is found now; put it back, or delete {pin} to download the "
                        "file and make them anew"
                    )


def _pin(pins: Path, url: str, sha256: str) -> Path:
    return pins / f"{fingerprint_of(url)}_{sha256[:12]}.json"
