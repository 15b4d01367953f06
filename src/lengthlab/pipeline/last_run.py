"""What a run's latest workflow needed, so that `lengthlab clean` keeps it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lengthlab.pipeline.plan import Plan
from lengthlab.storage import checksum, read_json
from lengthlab.store.digests import RESULTS
from lengthlab.store.migrate import LAST_RUN


def own_folders(plan: Plan) -> list[Path]:
    """What the plan makes, and the saved progress of what is unfinished."""
    artifacts = [*plan.artifacts.values(), *plan.summaries.values()]
    unfinished = (artifact.resume_folder for artifact in artifacts if not artifact.is_finished)
    return [*(artifact.folder for artifact in artifacts), *unfinished]


def named_paths(plan: Plan) -> list[Path]:
    """The files and models that its config names, which may lie in any run's results."""
    # The hashes' keys hold those paths.
    return [Path(part).expanduser() for key in plan.digests for part in key.split("\t") if part]


def needs_of(plan: Plan, config_files: Iterable[str]) -> dict[str, Any]:
    """The record of a run's needs. Its config files do not show --config, or a Snakefile's keys."""
    return {
        "files": _checksums(map(Path, config_files)),
        "folders": list(map(str, own_folders(plan))),
        "named": list(map(str, named_paths(plan))),
    }


def needed_by_last_runs(root: Path, config_files: Sequence[Path]) -> list[Path]:
    """What other runs name; and all of this run's last plan, if its config files are unchanged."""
    needed = []
    for path in RESULTS.glob(f"*/{LAST_RUN}"):
        record = read_json(path)
        if path != root / LAST_RUN:
            needed += record["named"]
            continue
        now = _checksums([*map(Path, record["files"]), *config_files])
        if now == record["files"]:
            needed += record["folders"] + record["named"]
    return list(map(Path, needed))


def _checksums(files: Iterable[Path]) -> dict[str, str]:
    """Each file's checksum, by its path from the project's folder, so that this can be moved."""
    return {os.path.relpath(file.resolve()): checksum(file) for file in files if file.is_file()}
