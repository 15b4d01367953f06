"""`lengthlab init`: start a project."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from lengthlab.installed import init_project


def command(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Start a project in DIR, ready for `snakemake --cores 2`."""
    init_project(folder)
    print(f"Ready. In {folder}, run: snakemake --cores 2")
