"""The config that Snakemake would put together from the same files, by Snakemake's own calls."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError
from snakemake.utils import update_config

from lengthlab.errors import LengthlabError

_DEFAULT = Path("config.yaml")


def read_config(files: Sequence[Path]) -> dict[str, Any]:
    """Merge the files, later ones last. Without a name and studies, they amend config.yaml."""
    from_files: dict[str, Any] = {}
    for file in files:
        update_config(from_files, read_config_file(file))
    if is_whole(from_files):
        return from_files
    if not _DEFAULT.is_file():
        raise LengthlabError(
            f"there is no {_DEFAULT} here; run this in the project's folder, "
            "with the --configfile that you give Snakemake"
        )
    # These are the steps of the Snakefile's `configfile:`, so the keys come in the same order.
    config = deepcopy(from_files)
    update_config(config, read_config_file(_DEFAULT))
    update_config(config, from_files)
    return config


def is_whole(config: dict[str, Any]) -> bool:
    """Whether the Snakefile would take this config alone, and leave out config.yaml."""
    return {"name", "studies"} <= set(config)


def read_config_file(file: Path) -> dict[str, Any]:
    """One file's settings. An error names the file, and the line if YAML gives one."""
    try:
        return dict(load_configfile(file))
    except (WorkflowError, UnicodeDecodeError) as error:
        cause = error.__context__ if isinstance(error.__context__, yaml.YAMLError) else error
        raise LengthlabError(f"{file}: {' '.join(str(cause).split())}") from None
