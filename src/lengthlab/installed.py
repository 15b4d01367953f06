"""The workflow's files, in an installed package or in a checkout."""

import shutil
from pathlib import Path

from lengthlab.errors import LengthlabError

SNAKEFILE = """\
# The rules come from the installed package, so they always match its library.
from lengthlab.installed import workflow_files


include: workflow_files() / "Snakefile"


rule project:
    default_target: True
    input:
        rules.all.input,
"""


def workflow_files() -> Path:
    """The folder that holds the Snakefile, its rules and the shipped configs."""
    package = Path(__file__).resolve().parent
    return package / "files" if (package / "files").is_dir() else package.parents[1]


def init_project(folder: Path) -> None:
    """Start a project that holds only what a user edits."""
    names = ("Snakefile", "config.yaml", "configs", "profiles")
    taken = [name for name in names if (folder / name).exists()]
    if taken:
        raise LengthlabError(f"{folder} already holds {', '.join(taken)}; nothing was changed")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "Snakefile").write_text(SNAKEFILE)
    shutil.copyfile(workflow_files() / "config.yaml", folder / "config.yaml")
    compiled = shutil.ignore_patterns("__pycache__")  # pip compiles the example plug-in.
    shutil.copytree(workflow_files() / "configs", folder / "configs", ignore=compiled)
    copy_profiles(folder)


def copy_profiles(folder: Path) -> None:
    """Give a project the profiles. Snakemake takes its defaults from profiles/default."""
    shutil.copytree(workflow_files() / "profiles", folder / "profiles")
