"""The versions that a job runs with, and those that made a set of finished folders."""

import platform
import sys
from collections.abc import Iterable, Mapping
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lengthlab import __version__
from lengthlab.storage import read_record

UNRECORDED = "unrecorded"
# The packages that can change a number.
_PACKAGES = (
    *("torch", "numpy", "sacrebleu", "sacremoses", "subword-nmt", "sentencex", "regex"),
    *("rjieba", "fastchrf", "transformers", "tokenizers"),
)
_PLATFORM_KEYS = ("python", "machine", "code_sha256")


def versions_in_use() -> dict[str, Any]:
    """This process's versions. A package that it has not imported made none of its numbers."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    imported = [name for name in _PACKAGES if name.replace("-", "_") in sys.modules]
    return {
        "python": platform.python_version(),
        "machine": platform.machine(),
        "packages": {"lengthlab": __version__, **{name: version(name) for name in imported}},
        "code_sha256": sha256(b"".join(file.read_bytes() for file in files)).hexdigest(),
    }


def made_with(folders: Mapping[str, Path]) -> list[dict[str, Any]]:
    """Each distinct set of versions, with the names of the folders that it made."""
    unrecorded = {
        **dict.fromkeys(_PLATFORM_KEYS, UNRECORDED),
        "packages": {"lengthlab": UNRECORDED},
    }
    groups: dict[str, dict[str, Any]] = {}
    for name, folder in folders.items():
        versions = read_record(folder).get("versions") or unrecorded
        groups.setdefault(repr(versions), {**versions, "made": []})["made"].append(name)
    return list(groups.values())


def all_versions(groups: list[dict[str, Any]]) -> dict[str, Any]:
    """The groups of `made_with` as one. Where they differ, all are listed: `2.4.3, 2.5.1`."""

    def listed(versions: Iterable[str | None]) -> str:
        return ", ".join(sorted(set(filter(None, versions))))

    platforms = {key: listed(group[key] for group in groups) for key in _PLATFORM_KEYS}
    packages = {
        name: listed(group["packages"].get(name) for group in groups)
        for name in ("lengthlab", *_PACKAGES)
    }
    return {**platforms, "packages": packages}
