"""The config that Snakemake would put together from the same files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from lengthlab.errors import LengthlabError

_DEFAULT = Path("config.yaml")


def read_config(files: Sequence[Path]) -> dict[str, Any]:
    """Later files amend earlier ones. Without a name and studies, they amend config.yaml."""
    config: dict[str, Any] = {}
    for file in files:
        config = _amended(config, _read(file))
    if _is_whole(config):
        return config
    if not _DEFAULT.is_file():
        raise LengthlabError(
            f"there is no {_DEFAULT} here; run this in the project's folder, "
            "with the --configfile that you give Snakemake"
        )
    return _amended(_read(_DEFAULT), config)


def standing_alone(files: Sequence[Path]) -> list[dict[str, Any]]:
    """Those of the files that are whole configs by themselves."""
    return [config for config in map(_read, files) if _is_whole(config)]


def _is_whole(config: dict[str, Any]) -> bool:
    return {"name", "studies"} <= set(config)


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = yaml.safe_load(stream)
    except yaml.YAMLError as error:
        raise LengthlabError(" ".join(str(error).split())) from None
    if not isinstance(content, dict):
        raise LengthlabError(f"{file} is no config: it has no keys at its top level")
    return content


def _amended(base: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base) if isinstance(base, Mapping) else {}
    for key, value in changes.items():
        merged[key] = _amended(merged.get(key), value) if isinstance(value, Mapping) else value
    return merged
