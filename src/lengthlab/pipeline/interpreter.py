"""Snakemake starts each job with Python's path unquoted, which fails under `my projects/`."""

import shlex
import sys
from pathlib import Path

from lengthlab.artifacts.artifact import fingerprint_of
from lengthlab.storage import replacing

# Jobs start in the working directory, so this relative path serves whatever that is called.
_WRAPPERS = Path(".snakemake/lengthlab-python")


def make_python_safe_for_a_shell() -> None:
    """If its path needs quotes, point Snakemake at a script that supplies them."""
    quoted = shlex.quote(sys.executable)
    if quoted != sys.executable:
        # Two environments may share a working directory.
        wrapper = _WRAPPERS / fingerprint_of(sys.executable)
        if not wrapper.exists():
            with replacing(wrapper) as scratch:
                scratch.write_text(f'#!/bin/sh\nexec {quoted} "$@"\n', encoding="utf-8")
                scratch.chmod(0o755)
        sys.executable = str(wrapper)
