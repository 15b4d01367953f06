"""Which files make up a pretrained model, in a folder or on the hub. It imports no library."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lengthlab.errors import LengthlabError
from lengthlab.storage import RECORD_FILE

# All but the weights: the config and the tokeniser. They go by name, so that notes or scores
# saved beside a model do not make it a new one.
SETTINGS = [
    *("*config*.json", "*.index.json", "chat_template.json", "*.jinja"),
    *("*token*.json", "*vocab*.json", "*vocab*.txt", "merges.txt", "dict*.txt", "tekken.json"),
    *("*.model", "*.spm", "*.tiktoken", "bpe.codes"),
]
# A model's own code, and the files that it may read.
CODE = ["*.py", "*.json", "*.txt"]
# In order of preference. torch reads the second without running any code that it may hold.
WEIGHT_FORMATS = ["model*.safetensors", "pytorch_model*.bin"]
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
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise LengthlabError(f"{name}: no such folder (looked in {path.absolute().parent})")
    return None


def origin_title(origin: Mapping[str, Any]) -> str:
    """A fetched model's name on the hub, or its folder's own name."""
    return str(origin.get("name") or origin["folder"])


def is_own_transformer(folder: Path) -> bool:
    """Whether this folder holds a model that lengthlab trained from scratch."""
    return (folder / "model.json").is_file() and not (folder / "config.json").exists()


def model_files(folder: Path, with_code: bool) -> list[Path]:
    """The files that the model is loaded from."""
    if is_own_transformer(folder):
        return [folder / name for name in _OWN_TRANSFORMER] + _matching(folder, ["spacing.json"])
    if not (folder / "config.json").is_file():
        raise LengthlabError(
            f"{folder} is not a model's folder: it has no config.json and no model.json"
        )
    for pattern in WEIGHT_FORMATS:
        if weights := _matching(folder, [pattern]):
            return _matching(folder, SETTINGS + (CODE if with_code else [])) + weights
    raise LengthlabError(f"{folder} holds no weights: no {' and no '.join(WEIGHT_FORMATS)}")


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    files = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(file for file in files if not any(fnmatch(file.name, name) for name in RECORDS))
