"""All the files of a named model: its folder's or the hub's, and those of an adapter's base."""

import atexit
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from lengthlab.errors import LengthlabError
from lengthlab.models.pretrained.files import base_of, is_bare_adapter, model_files, with_base
from lengthlab.models.pretrained.hub import fetch_snapshot
from lengthlab.models.pretrained.loading import load_config

# A revision holds a commit for each part that is on the hub: the model's, and then its base's.
_COMMIT_JOINER = "+"


@dataclass(frozen=True)
class Gathered:
    """A model's files, wherever they lie. No two have one name."""

    folder: Path  # of the model that was named
    files: list[Path]
    snapshots: list[Path]  # the folders in the hub's cache that hold some of them
    base_name: str | None = None  # of an adapter's base model, if that is on the hub

    @property
    def is_one_folder(self) -> bool:
        return all(file.parent == self.folder for file in self.files)

    def from_hub(self) -> dict[str, str]:
        """The record of what came from the hub. Given its revision, `gather` finds the same."""
        revision = _COMMIT_JOINER.join(snapshot.name for snapshot in self.snapshots)
        record = {"revision": revision, "base": self.base_name}
        return {key: value for key, value in record.items() if value}

    def in_one_folder(self) -> Path:
        """A folder to open the model from, which lasts as long as this process."""
        if self.is_one_folder:
            return self.folder
        links = Path(mkdtemp(prefix=f"{self.folder.name}-with-base-"))
        atexit.register(shutil.rmtree, links, ignore_errors=True)
        for file in self.files:
            (links / file.name).symlink_to(file.resolve())
        return links


def gather(name: str, folder: Path | None, revision: str | None, trust_code: bool) -> Gathered:
    """The model in this folder, or else of this name on the hub. It fetches what is not here."""
    revisions = iter(revision.split(_COMMIT_JOINER) if revision else [])
    snapshots = []
    if folder is None:
        folder = fetch_snapshot(name, next(revisions, None), trust_code)
        snapshots.append(folder)
    if not is_bare_adapter(folder):
        files = model_files(folder, trust_code)
        load_config(folder, trust_code, name)
        return Gathered(folder, files, snapshots)

    base = base_of(folder, name if snapshots else None)
    if base.folder:
        load_config(base.folder, trust_code)
        return Gathered(folder, with_base(folder, base.folder, trust_code), snapshots)
    try:
        snapshots.append(fetch_snapshot(base.name, next(revisions, base.revision), trust_code))
    except LengthlabError as error:
        raise LengthlabError(f"the adapter {name} needs its base model, {error}") from None
    return Gathered(folder, with_base(folder, snapshots[-1], trust_code), snapshots, base.name)
