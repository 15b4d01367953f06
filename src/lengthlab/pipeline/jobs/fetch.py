"""The job that gives a run its own copy of a pretrained model. No later job needs a network."""

import logging
import os
import shutil
from pathlib import Path
from typing import Any

from lengthlab.artifacts.fetched import Fetched, files_digest
from lengthlab.artifacts.preparation import DIGEST_CACHE
from lengthlab.errors import LengthlabError
from lengthlab.models.opening import stored_files
from lengthlab.models.pretrained.files import is_own_transformer, model_files, require_extra
from lengthlab.pipeline.runner import Job
from lengthlab.pipeline.unmixed import revision_in_use
from lengthlab.storage import verify, write_json

logger = logging.getLogger(__name__)


def fetch(artifact: Fetched, job: Job) -> None:
    """Write the model's files, and origin.json."""
    if artifact.digest:
        origin = _from_folder(artifact, job.output)
    else:
        origin = _from_hub(artifact, revision_in_use(job.run.plan, artifact), job.output)
    write_json(job.output / "origin.json", origin)


def _from_folder(artifact: Fetched, copy: Path) -> dict[str, Any]:
    recipe = artifact.recipe
    folder = Path(recipe.pretrained).expanduser()
    verify(folder)
    if is_own_transformer(folder):
        # Jobs trust the plug-in views of the run's own plan, and this one comes from elsewhere.
        stored_files(folder).open(folder, trust_code=recipe.trust_remote_code)
    else:
        require_extra()
        from lengthlab.models.pretrained.loading import load_config, load_tokeniser

        load_config(folder, recipe.trust_remote_code)
        load_tokeniser(folder, recipe.trust_remote_code)
    files = model_files(folder, recipe.trust_remote_code)
    for file in files:
        shutil.copyfile(file, copy / file.name)
    if files_digest(files, DIGEST_CACHE) != artifact.digest:
        raise LengthlabError(f"{folder} changed during the run; run again")
    return {"folder": folder.resolve().name, "content": artifact.digest}


def _from_hub(artifact: Fetched, commit: str | None, copy: Path) -> dict[str, Any]:
    require_extra()
    from lengthlab.models.pretrained.hub import fetch_snapshot

    recipe = artifact.recipe
    revision = commit or recipe.revision
    snapshot = fetch_snapshot(recipe.pretrained, revision, recipe.trust_remote_code)
    origin = {"name": recipe.pretrained, "revision": snapshot.name}
    for file in model_files(snapshot, recipe.trust_remote_code):
        try:  # The cache never rewrites a file, so the two can share it.
            os.link(file.resolve(), copy / file.name)
        except OSError:  # They are on different disks.
            shutil.copyfile(file, copy / file.name)
    write_json(artifact.pin, origin)
    logger.info("Using revision %s", snapshot.name, extra={"console": True})
    return origin
