"""Hard links that keep a finished model or decode until Snakemake knows that it is finished.

Snakemake deletes the outputs of a job that it did not see end, and runs it again. That happens
whenever Snakemake is killed and a job goes on, as every job on a cluster does, and after Ctrl-C.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from lengthlab.artifacts.artifact import SPARES, Artifact


def keep_spares(folder: Path) -> None:
    """Link each of the folder's files. They take no room."""
    files = list(folder.iterdir())
    (folder / SPARES).mkdir()
    with suppress(OSError):  # Not every file system has hard links.
        for file in files:
            os.link(file, folder / SPARES / file.name, follow_symlinks=False)


def restore_spares(folder: Path) -> None:
    """Put back what Snakemake deleted."""
    for spare in (folder / SPARES).iterdir():
        with suppress(FileExistsError):
            os.link(spare, folder / spare.name, follow_symlinks=False)


def drop_spares(artifact: Artifact) -> None:
    """Call it from a job that reads the artifact. That job's start proves that Snakemake knows."""
    if artifact.is_finished:
        for folder in (artifact.folder / SPARES, *artifact.leftovers()):
            shutil.rmtree(folder, ignore_errors=True)
