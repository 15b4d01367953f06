"""The config that Snakemake would put together from the same files, by Snakemake's own calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from snakemake.common.configfile import load_configfile
from snakemake.exceptions import WorkflowError
from snakemake.utils import update_config

from lengthlab.errors import LengthlabError

_DEFAULT = Path("config.yaml")


def read_config(files: Sequence[Path]) -> dict[str, Any]:
    """Later files amend earlier ones. Without a name and studies, they amend config.yaml."""
    config: dict[str, Any] = {}
    for file in files:
        update_config(config, _read(file))
    if _is_whole(config):
        return config
    if not _DEFAULT.is_file():
        raise LengthlabError(
            f"there is no {_DEFAULT} here; run this in the project's folder, "
            "with the --configfile that you give Snakemake"
        )
    update_config(default := _read(_DEFAULT), config)
    return default


def standing_alone(files: Sequence[Path]) -> list[dict[str, Any]]:
    """Those of the files that are whole configs by themselves."""
    return [config for config in map(_read, files) if _is_whole(config)]


def _is_whole(config: dict[str, Any]) -> bool:
    return {"name", "studies"} <= set(config)


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(load_configfile(file))
    except (WorkflowError, UnicodeDecodeError) as error:
        # YAML's own error has the line.
        cause = error.__context__ if isinstance(error.__context__, yaml.YAMLError) else error
        raise LengthlabError(f"{file}: {' '.join(str(cause).split())}") from None
