"""The versions that a job runs with, and those that made a set of finished folders."""

import platform
import sys
from collections.abc import Iterable
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lengthlab
from lengthlab.artifacts.artifact import Artifact
from lengthlab.storage import read_record

UNRECORDED = "unrecorded"
# The packages that can change a number, by the names that they are imported under.
_PACKAGES = (
    *("torch", "numpy", "sacrebleu", "sacremoses", "subword_nmt", "sentencex", "regex"),
    *("rjieba", "fastchrf", "transformers", "tokenizers"),
)


def versions_in_use() -> dict[str, Any]:
    """Of this process. A package that it has not imported made none of its numbers."""
    files = sorted(Path(lengthlab.__file__).parent.rglob("*.py"))
    imported = (name.replace("_", "-") for name in _PACKAGES if name in sys.modules)
    return {
        "python": platform.python_version(),
        "machine": platform.machine(),
        "packages": {
            "lengthlab": lengthlab.__version__,
            **{name: version(name) for name in imported},
        },
        "code_sha256": sha256(b"".join(file.read_bytes() for file in files)).hexdigest(),
    }


def made_with(artifacts: Iterable[Artifact]) -> list[dict[str, Any]]:
    """Each distinct set of versions, and the folders that it made."""
    groups: dict[str, dict[str, Any]] = {}
    for artifact in artifacts:
        versions = read_record(artifact.folder).get("versions") or {
            **dict.fromkeys(("python", "machine", "code_sha256"), UNRECORDED),
            "packages": {"lengthlab": UNRECORDED},
        }
        group = groups.setdefault(repr(versions), {**versions, "made": []})
        group["made"].append(f"{artifact.stage}/{artifact.name}")
    return list(groups.values())


def all_versions(groups: list[dict[str, Any]]) -> dict[str, Any]:
    """The groups as one. Where they differ, each version is listed: `2.4.3, 2.5.1`."""

    def listed(versions: Iterable[str | None]) -> str:
        return ", ".join(sorted({each for each in versions if each}))

    names = ["lengthlab", *(name.replace("_", "-") for name in _PACKAGES)]
    packages = {name: listed(each["packages"].get(name) for each in groups) for name in names}
    keys = ("python", "machine", "code_sha256")
    return {**{key: listed(each[key] for each in groups) for key in keys}, "packages": packages}
