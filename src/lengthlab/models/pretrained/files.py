"""Which files make up a pretrained model, in a folder or on the hub. It imports no library."""

import json
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from lengthlab.errors import LengthlabError
from lengthlab.storage import RECORD_FILE

_VOCABULARIES = [
    *("tokenizer.json", "*vocab*.json", "*vocab*.txt", "merges.txt", "dict*.txt", "tekken.json"),
    *("*.model", "*.spm", "*.tiktoken", "bpe.codes"),
]
_TOKENISER = [*_VOCABULARIES, "*token*.json", "chat_template.json", "*.jinja"]
# All but the weights: the config and the tokeniser. They go by name, so that notes or scores
# saved beside a model do not make it a new one.
SETTINGS = ["*config*.json", "*.index.json", *_TOKENISER]
# A model's own code, and the files that it may read.
CODE = ["*.py", "*.json", "*.txt"]
# In order of preference. torch reads the second without running any code that it may hold.
WEIGHT_FORMATS = ["model*.safetensors", "pytorch_model*.bin"]
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FORMATS = ["adapter_model.safetensors", "adapter_model.bin"]
# Written by a training run, by lengthlab, or by a file manager. None is part of the model.
RECORDS = ["model.json", "settings.json", "origin.json", RECORD_FILE, "trainer_state.json", ".*"]
_OWN_TRANSFORMER = ["model.json", "vocabulary.json", "weights.safetensors"]


def require_extra() -> None:
    """Say how to install what a pretrained model needs, if it is missing."""
    if find_spec("transformers") is None:
        raise LengthlabError(
            "a pretrained model needs the extra `pretrained`; "
            "install it with: pip install 'lengthlab[pretrained]'"
        )


def local_folder(name: str) -> Path | None:
    """The folder of this name, or None if it is a name on the hub."""
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise LengthlabError(f"{name} is a file; name the folder that holds the model")
    if _is_path(name):
        raise LengthlabError(f"{name}: no such folder (looked in {path.absolute().parent})")
    return None


def _is_path(name: str) -> bool:
    return name.startswith((".", "/", "~")) or name.count("/") > 1


def origin_title(origin: Mapping[str, Any]) -> str:
    """A fetched model's name on the hub, or its folder's own name."""
    return str(origin.get("name") or origin["folder"])


def is_own_transformer(folder: Path) -> bool:
    """Whether this folder holds a model that lengthlab trained from scratch."""
    return (folder / "model.json").is_file() and not (folder / "config.json").exists()


def model_files(folder: Path, with_code: bool) -> list[Path]:
    """The files in this folder that the model is loaded from."""
    if is_own_transformer(folder):
        return [folder / name for name in _OWN_TRANSFORMER] + _matching(folder, ["spacing.json"])
    settings = _matching(folder, SETTINGS + (CODE if with_code else []))
    adapter = adapter_weights(folder) if has_adapter(folder) else []
    if is_bare_adapter(folder):
        return settings + adapter
    if not (folder / "config.json").is_file():
        raise LengthlabError(
            f"{folder} is not a model's folder: it has no config.json and no model.json"
        )
    if weights := _first_format(folder, WEIGHT_FORMATS):
        return settings + weights + adapter
    raise LengthlabError(f"{folder} holds no weights: no {' and no '.join(WEIGHT_FORMATS)}")


def has_adapter(folder: Path) -> bool:
    """Whether this folder holds an adapter in peft's format."""
    return (folder / ADAPTER_CONFIG).is_file()


def is_bare_adapter(folder: Path) -> bool:
    """Whether this folder holds an adapter whose base model is elsewhere."""
    return has_adapter(folder) and not _first_format(folder, WEIGHT_FORMATS)


def adapter_weights(folder: Path) -> list[Path]:
    """The file of this folder's adapter."""
    if weights := _first_format(folder, ADAPTER_FORMATS):
        return weights
    raise LengthlabError(
        f"{folder} has {ADAPTER_CONFIG}, but no {' and no '.join(ADAPTER_FORMATS)}; "
        "if it is a run's copy of a model, delete it and run again"
    )


class Base(NamedTuple):
    """The model that an adapter was trained on."""

    name: str
    revision: str | None
    folder: Path | None  # None for a name on the hub


def base_of(adapter: Path, hub_name: str | None = None) -> Base:
    """What a bare adapter names as its base. One from the hub cannot name a folder here."""
    what = f"the adapter {hub_name or adapter}"
    try:
        config = dict(json.loads((adapter / ADAPTER_CONFIG).read_text(encoding="utf-8")))
    except (TypeError, ValueError):
        raise LengthlabError(f"{what} has no readable {ADAPTER_CONFIG}") from None
    name = config.get("base_model_name_or_path")
    if not (name and isinstance(name, str)):
        raise LengthlabError(f"{what} names no base model; give its base_model_name_or_path")
    if not hub_name:
        # A relative path starts where the adapter was trained, which is mostly above it. A bare
        # name is sought only nearby, as some other folder could have it too.
        above = adapter.resolve().parents
        for start in (Path(), adapter, *(above if "/" in name else above[:1])):
            folder = start / Path(name).expanduser()
            if (folder / "config.json").is_file():
                return Base(name, None, folder)
    if _is_path(name):
        raise LengthlabError(
            f"{what} names the base model {name}, which is not here; "
            f"correct base_model_name_or_path in {'a copy of ' if hub_name else ''}its "
            f"{ADAPTER_CONFIG}"
        )
    return Base(name, config.get("revision"), None)


def with_base(adapter: Path, base: Path, with_code: bool) -> list[Path]:
    """The files of a bare adapter and of its base, as those of one folder that holds both."""
    if has_adapter(base):
        raise LengthlabError(f"the base model of the adapter {adapter} has an adapter too")
    files = {file.name: file for file in model_files(base, with_code)}
    if _matching(adapter, _VOCABULARIES):  # Parts of two tokenisers must not mix.
        for file in _matching(base, _TOKENISER):
            del files[file.name]
    for file in model_files(adapter, with_code):
        if file.name != "config.json" and not file.name.endswith(".index.json"):
            files[file.name] = file
    return list(files.values())


def local_files(folder: Path, with_code: bool) -> list[Path]:
    """A folder's model files, with those of its adapter's base if that is a folder too."""
    if is_bare_adapter(folder) and (base := base_of(folder).folder):
        return with_base(folder, base, with_code)
    return model_files(folder, with_code)


def _first_format(folder: Path, formats: list[str]) -> list[Path]:
    return next(filter(None, (_matching(folder, [pattern]) for pattern in formats)), [])


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    files = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(file for file in files if not any(fnmatch(file.name, name) for name in RECORDS))
