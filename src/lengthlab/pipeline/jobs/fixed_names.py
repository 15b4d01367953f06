"""The jobs that keep scores.csv, figures/ and the rest as copies of the plan's own summaries."""

import shutil
from contextlib import suppress
from pathlib import Path

from lengthlab.artifacts.summaries import SUMMARY_FILES, Summary
from lengthlab.pipeline.runner import Job
from lengthlab.storage import fresh_folder, remove


def retire(job: Job) -> None:
    """Move aside the copies of other summaries, so that a failed run leaves none in sight."""
    root, summaries = job.run.plan.root, list(job.run.plan.summaries.values())
    first = [each.marker for each in summaries].index(job.output)
    # Each summary is made from the one before it, so the later ones are outdated too.
    for summary in summaries[first:]:
        for marker in summary.marker.parent.glob(f"{summary.kind}_*"):
            marker.unlink()
        for copy in filter(Path.exists, summary.copies):
            remove(aside := root / "outdated" / copy.name)
            aside.parent.mkdir(exist_ok=True)
            copy.replace(aside)
    job.output.touch()


def tabulate(job: Job) -> None:
    """Copy the tables and the manifest to their fixed names."""
    _copy(job.run.plan.summaries["tables"])


def plot(job: Job) -> None:
    """Copy the figures to their fixed name."""
    _copy(job.run.plan.summaries["figures"])


def report(job: Job) -> None:
    """Copy the report and the provenance to their fixed names."""
    _copy(job.run.plan.summaries["report"])


def _copy(summary: Summary) -> None:
    # Through a scratch folder, so that a kill leaves each copy whole or absent.
    scratch = fresh_folder(summary.root / ".state" / f"{summary.kind}.partial")
    shutil.copytree(summary.folder, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for name in SUMMARY_FILES[summary.kind]:
        remove(summary.root / name)
        (scratch / name).replace(summary.root / name)
        remove(summary.root / "outdated" / name)
    remove(scratch)
    with suppress(OSError):  # It stays while it holds what a later job is to replace.
        (summary.root / "outdated").rmdir()
