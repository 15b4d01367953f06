"""The first step: the card and the software, as far as they say nothing of who runs them."""

import json
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path

import torch

from lengthlab.gpu_check.steps import CannotRunError, Finding, Setup
from lengthlab.installed import workflow_files
from lengthlab.store.versions import versions_in_use

_OTHER_PACKAGES = ("snakemake", "triton", "transformers", "ctranslate2")


def describe(setup: Setup) -> Iterator[Finding]:
    """It is skipped if there is no card."""
    versions = versions_in_use()
    for name in _OTHER_PACKAGES:
        with suppress(PackageNotFoundError):
            versions["packages"][name] = version(name)
    yield {**versions, "commit": _commit(), "system": platform.system(), "processor": _processor()}
    if setup.is_rehearsal:
        return
    if not torch.cuda.is_available():
        raise CannotRunError(f"torch {torch.__version__} sees no GPU")
    drivers = _printed_by("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    yield {
        "driver": drivers and drivers.split()[0],
        "cuda": torch.version.cuda,
        "rocm": torch.version.hip,
    }
    card = torch.cuda.get_device_properties(0)
    yield {
        "card": card.name,
        "card_memory_gib": round(card.total_memory / 2**30, 1),
        "compute_capability": f"{card.major}.{card.minor}",
    }


def _printed_by(*command: str) -> str | None:
    """The command's output, or None if it is missing or fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()


def _commit() -> str | None:
    """That of the checkout, with `-dirty` if it has changes, or the one that pip installed."""
    if (workflow_files() / ".git").exists():
        options = ("--always", "--dirty", "--exclude=*")  # a hash, and never a tag's name
        return _printed_by("git", "-C", str(workflow_files()), "describe", *options)
    with suppress(PackageNotFoundError):
        origin = json.loads(distribution("lengthlab").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def _processor() -> str | None:
    """The host launches every kernel, so it bears on each speed."""
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return None
