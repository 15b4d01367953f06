"""Models that exist already: the stage `fetch`, which copies one into the run, and `start_from`.

After `fetch`, no job needs a network.
"""

import logging
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import Architecture, CommonRecipe, PretrainedRecipe, Recipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.views.registry import restore_view
from lengthlab.errors import LengthlabError
from lengthlab.migration.pretrained import was_decoded_rightly
from lengthlab.models.opening import read_description, stored_files, stored_prompting, stored_recipe
from lengthlab.models.pretrained.files import (
    base_of,
    is_bare_adapter,
    is_own_transformer,
    local_files,
    local_folder,
    model_files,
    origin_title,
    require_extra,
)
from lengthlab.stages.read import RunCorpus
from lengthlab.storage import read_json, read_record, verify, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import RESULTS, files_digest, fingerprint_of

logger = logging.getLogger(__name__)
# Unlike a kind's `code_version`, this decodes pretrained models again and trains none.
_DECODING_VERSION = 2


@dataclass(frozen=True, eq=False)
class Fetched(Artifact):
    """A pretrained model's files, from the hub or from a folder. Recipes on one model share it."""

    stage = "pretrained"
    main_file = "origin.json"
    is_repeatable = True
    corpus: RunCorpus  # any of the run's, for its folder and hashes
    recipe: PretrainedRecipe

    @classmethod
    def of(cls, corpus: RunCorpus, recipe: CommonRecipe) -> "Fetched | None":
        """The model that a recipe names, if it names one."""
        return cls(corpus, recipe) if isinstance(recipe, PretrainedRecipe) else None

    @property
    def root(self) -> Path:
        return self.corpus.root

    @property
    def label(self) -> str:
        name = Path(self.recipe.pretrained).name or "model"
        return re.sub(r"[^\w.-]|^\.", "-", name, flags=re.ASCII)[:60]

    @property
    def digest(self) -> str | None:
        """The hash of its folder's content, or None if it is on the hub."""
        return self.corpus.digests.get(_digest_key(self.recipe))

    @property
    def is_own_transformer(self) -> bool:
        """Whether lengthlab trained it from scratch. This is known before it is fetched."""
        folder = self.folder if self.is_finished else Path(self.recipe.pretrained).expanduser()
        return is_own_transformer(folder)

    def settings(self) -> dict[str, Any]:
        recipe = self.recipe
        on_hub = {"name": recipe.pretrained, "revision": recipe.revision}
        origin = {"content": self.digest} if self.digest else on_hub
        return {**origin, "own_code": recipe.trust_remote_code}

    @cached_property
    def decoding_version(self) -> int:
        """The version of the code that its decodes must come from.

        A plan cannot read a config on the hub. But where an earlier release made this copy, its
        files show whether the decodes of that time still hold.
        """
        is_from_before = "decoding" not in read_record(self.folder)
        return 1 if is_from_before and was_decoded_rightly(self.folder) else _DECODING_VERSION

    def facts(self) -> dict[str, Any]:
        return {"decoding": self.decoding_version} if self.decoding_version > 1 else {}

    def needs(self) -> list[Artifact]:
        return []

    def write(self, job: Job) -> None:
        recipe, trust_code = self.recipe, self.recipe.trust_remote_code
        folder = Path(recipe.pretrained).expanduser() if self.digest else None
        if folder:
            verify(folder)
        if folder and is_own_transformer(folder):
            # Jobs trust the plug-in views of the run's own plan, and this one comes from elsewhere.
            stored_files(folder).open(folder, trust_code=trust_code)
            for file in model_files(folder, trust_code):
                shutil.copyfile(file, job.output / file.name)
            from_hub = {}
        else:
            from_hub = self._copy_pretrained(folder, job)

        origin = {"name": recipe.pretrained}
        if folder:
            if files_digest(local_files(folder, trust_code)) != self.digest:
                raise LengthlabError(f"{folder} changed during the run; run again")
            origin = {"folder": folder.resolve().name, "content": str(self.digest)}
        origin |= from_hub
        if from_hub:
            write_json(self.pin, origin)
            logger.info("Using revision %s", origin["revision"], extra={"console": True})
        write_json(job.output / self.main_file, origin)

    def _copy_pretrained(self, folder: Path | None, job: Job) -> dict[str, str]:
        """Copy a Hugging Face model, and return the record of what came from the hub."""
        require_extra()
        from lengthlab.models.pretrained.gathering import gather
        from lengthlab.models.pretrained.loading import load_tokeniser

        name, trust_code = self.recipe.pretrained, self.recipe.trust_remote_code
        model = gather(name, folder, job.revisions.get(self.name, self.recipe.revision), trust_code)
        if model.is_one_folder:  # Its messages then name the user's own folder.
            load_tokeniser(model.folder, trust_code)
        for file in model.files:
            if file.parent in model.snapshots:
                with suppress(OSError):  # They may be on different disks.
                    # The cache never rewrites a file, so the two can share it.
                    os.link(file.resolve(), job.output / file.name)
                    continue
            shutil.copyfile(file, job.output / file.name)
        return model.from_hub()

    @property
    def uses_hub(self) -> bool:
        """Whether it is on the hub, or is an adapter whose base model is."""
        folder = Path(self.recipe.pretrained).expanduser()
        return not self.digest or (is_bare_adapter(folder) and not base_of(folder).folder)

    @property
    def pin(self) -> Path:
        """Holds the revision first resolved. It outlives the copy, so a new one is the same."""
        return self.root / "pins" / f"{self.name}.json"

    @property
    def is_one_commit(self) -> bool:
        """Whether its recipe names a whole commit hash, which the hub cannot move."""
        return bool(re.fullmatch("[0-9a-f]{40}", self.recipe.revision or ""))

    def is_the_same_in(self, other_run: Path) -> bool:
        """Whether its name stands for the same files in another run's folder."""
        if not self.uses_hub:
            return True
        ours, theirs = (
            read_json(pin) if pin.is_file() else {}
            for pin in (self.pin, other_run / self.pin.relative_to(self.root))
        )
        # An adapter's commit does not settle its base model's.
        if self.is_one_commit and "base" not in ours | theirs:
            return True
        return bool(ours) and ours["revision"] == theirs.get("revision")

    def origin(self) -> dict[str, Any]:
        """Where it came from. Known once its job has run."""
        return read_json(Path(self.path))

    def title(self) -> str:
        """Its name on the hub, or its folder's own name."""
        return origin_title(self.origin())


def _digest_key(recipe: PretrainedRecipe) -> str:
    return f"pretrained\t{recipe.pretrained}\t{recipe.trust_remote_code}"


def folder_digests(
    recipe: CommonRecipe, corpora: Iterable[Corpus], known: Mapping[str, str]
) -> dict[str, str]:
    """The hash of the folder that a recipe names, if it names one that suits these corpora."""
    if not isinstance(recipe, PretrainedRecipe):
        return {}
    folder = local_folder(recipe.pretrained)
    if folder is None:  # A name on the hub has no hash, and needs no network here.
        return {}
    if (folder / "model.json").is_file():
        _require_use_as_trained(folder, recipe, corpora)
    if recipe.revision:
        raise LengthlabError(f"{folder} is a folder, and only a model on the hub has a revision")
    key = _digest_key(recipe)
    return {key: known.get(key) or files_digest(local_files(folder, recipe.trust_remote_code))}


def _require_use_as_trained(
    folder: Path, recipe: PretrainedRecipe, corpora: Iterable[Corpus]
) -> None:
    """A model that lengthlab trained or tuned must be used in the way that it was trained."""
    description = read_description(folder)
    if is_own_transformer(folder):
        what = f"{folder} holds a Transformer that lengthlab trained"
        if recipe.trains:
            raise LengthlabError(f"{what}, which can be probed but not fine-tuned")
        if prompting := list(recipe.prompting.departures()):
            raise LengthlabError(f"{what}, which takes no {prompting[0]}")
        stored = Tokenisation.stored(description["tokenisation"])
        for corpus in corpora:
            if corpus.tokenisation.identity() == stored.identity():
                continue
            for key, value in stored.model_dump().items():
                if getattr(corpus, key) != value:
                    raise LengthlabError(
                        f"{what} with {key}: {value}, so the corpus needs that too"
                    )
    elif not recipe.trains:
        # A recipe takes only the Hugging Face files of a tuned model, and they hold no view.
        view = description["view"]
        has_code = bool(view.get("plugin", {}).get("source"))
        if has_code or restore_view(view, trust_code=False).changes_held_out:
            raise LengthlabError(
                f"{folder} was fine-tuned to read its sources through the view {view['kind']}; "
                "to probe it, add a probe study with that view to the run that tuned it"
            )
    for key, value in stored_prompting(folder).items():
        if key not in recipe.model_fields_set:
            raise LengthlabError(
                f"{folder} was fine-tuned with {key}: {value!r}; give the recipe that or another"
            )


@dataclass(frozen=True)
class WarmStart:
    """A recipe's `start_from`: a stored Transformer that gives a new one its first weights."""

    recipe: Recipe
    typed: str  # the folder, as the config names it

    @classmethod
    def of(cls, recipe: CommonRecipe) -> "WarmStart | None":
        if isinstance(recipe, Recipe) and recipe.start_from:
            return cls(recipe, recipe.start_from)
        return None

    @property
    def folder(self) -> Path:
        return Path(self.typed).expanduser()

    @property
    def key(self) -> str:
        """What its hash is filed under, among those of the user's files."""
        return f"start_from\t{self.typed}"

    @property
    def _pin(self) -> Path:
        """Holds the hash that it had when a model last started from it."""
        return RESULTS / ".started" / f"{fingerprint_of(self.typed)}.json"

    def _content(self) -> str:
        return files_digest([self.folder / "weights.safetensors", self.folder / "vocabulary.json"])

    def digest(self) -> str:
        """Its hash for the plan. What was trained from it outlives its folder."""
        if not self.folder.exists() and self._pin.exists():
            return str(read_json(self._pin)["content"])
        stored = stored_recipe(self.folder)
        if type(stored) is not type(self.recipe):
            raise LengthlabError(f"{self.folder} is a fine-tuned model; name it under `pretrained`")
        for key in Architecture.model_fields:
            value = getattr(stored, key)
            if key != "init" and value != getattr(self.recipe, key):
                raise LengthlabError(
                    f"{self.folder} has {key}: {value}, so the recipe needs that too"
                )
        return self._content()

    def require_whole(self) -> None:
        """The plan goes on without a lost folder, but training cannot."""
        read_description(self.folder)
        verify(self.folder)

    def confirm(self, planned_digest: str) -> None:
        """Call it once the weights are read: they must be those that the plan hashed."""
        if self._content() != planned_digest:
            raise LengthlabError(f"{self.folder} changed during the run; run again")
        write_json(self._pin, {"content": planned_digest})
