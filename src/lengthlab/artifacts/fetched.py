"""The run's own copy of a model that exists already."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.corpus import CorpusPlan
from lengthlab.artifacts.digests import content_digest
from lengthlab.artifacts.preparation import RESULTS
from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.errors import LengthlabError
from lengthlab.models.pretrained.files import local_folder, model_files
from lengthlab.storage import read_json


def folder_key(recipe: PretrainedRecipe) -> str:
    """What the hash of a recipe's folder is filed under, among those of the user's files."""
    return f"pretrained\t{recipe.pretrained}\t{recipe.trust_remote_code}"


def folder_digests(recipe: PretrainedRecipe, cache: Path) -> dict[str, str]:
    """The hash of the recipe's folder. A name on the hub has none, and needs no network here."""
    folder = local_folder(recipe.pretrained)
    if folder is None:
        return {}
    if recipe.revision:
        raise LengthlabError(f"{folder} is a folder, and only a model on the hub has a revision")
    return {folder_key(recipe): files_digest(model_files(folder, recipe.trust_remote_code), cache)}


def files_digest(files: list[Path], cache: Path) -> str:
    """One hash of the files' names and contents."""
    return fingerprint_of([[file.name, content_digest(file, cache)] for file in files])


def start_key(folder: str) -> str:
    """What the hash of a recipe's `start_from` is filed under."""
    return f"start_from\t{folder}"


def start_pin(folder: str) -> Path:
    """Holds the hash that this `start_from` had when a model last started from it."""
    return RESULTS / ".started" / f"{fingerprint_of(folder)}.json"


def weights_digest(folder: Path, cache: Path) -> str:
    """The hash of all that a recipe takes from a stored Transformer."""
    return files_digest([folder / "weights.safetensors", folder / "vocabulary.json"], cache)


@dataclass(frozen=True, eq=False)
class Fetched(Artifact):
    """A pretrained model's files, from the hub or from a folder. Recipes on one model share it."""

    stage = "pretrained"
    main_file = "origin.json"
    corpus: CorpusPlan  # any of the run's, for its folder and hashes
    recipe: PretrainedRecipe

    @property
    def root(self) -> Path:
        return self.corpus.root

    @property
    def label(self) -> str:
        name = Path(self.recipe.pretrained).name or "model"
        return re.sub(r"[^\w.-]|^\.", "-", name, flags=re.ASCII)[:60]

    @property
    def digest(self) -> str | None:
        """Of its folder's content, or None if it is on the hub."""
        return self.corpus.digests.get(folder_key(self.recipe))

    @property
    def is_one_commit(self) -> bool:
        """Whether its recipe names a whole commit hash, which the hub cannot move."""
        return bool(re.fullmatch("[0-9a-f]{40}", self.recipe.revision or ""))

    @property
    def pin(self) -> Path:
        """Holds the revision first resolved. It outlives the copy, so a new one is the same."""
        return self.root / "pins" / f"{self.name}.json"

    def settings(self) -> dict[str, Any]:
        recipe = self.recipe
        on_hub = {"name": recipe.pretrained, "revision": recipe.revision}
        origin = {"content": self.digest} if self.digest else on_hub
        return {**origin, "own_code": recipe.trust_remote_code}

    def needs(self) -> list[Artifact]:
        return []

    def origin(self) -> dict[str, Any]:
        """Where it came from. Known once its job has run."""
        return read_json(Path(self.path))

    def title(self) -> str:
        """Its name on the hub, or its folder's own name."""
        origin = self.origin()
        return str(origin.get("name") or origin["folder"])
