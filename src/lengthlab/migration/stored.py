"""What the manifests, tables and models of earlier releases lack, and what stands in for it."""

from math import nan
from pathlib import Path
from typing import Any

from lengthlab.storage import read_json

# For each table, the columns that earlier releases did not write. Each has the value that they
# implied, or a function that gives it from the table.
NEWER_COLUMNS: dict[str, dict[str, Any]] = {
    "scores.csv": {"test_set": "test", "join": 1, "low": nan, "high": nan},
    "claims.csv": {
        "test_set": "test",
        "tentative": lambda table: (table["seeds"] == 1) & (table["verdict"] != "not run"),
        "note": "",
    },
}


def upgrade_manifest(manifest: dict[str, Any]) -> None:
    """Bring the content of a manifest.json up to date, in place."""
    for test in manifest["tests"]:
        for system in test["systems"]:
            system["columns"].setdefault("join", 1)
    for files in manifest["models"].values():
        if "prompting" in files:
            files["settings"] = files.pop("prompting")


def spacing_of_old_model(folder: Path) -> str | None:
    """A model from version 0.1 has no spacing file, but its run may have learned one since."""
    folder = folder.resolve()
    manifest = folder.parent.parent / "manifest.json"
    if not (folder.parent.name == "models" and manifest.is_file()):
        return None
    learned = read_json(manifest)["models"].get(folder.name, {}).get("spacing")
    if learned and (manifest.parent / learned).is_file():
        return str(manifest.parent / learned)
    return None
