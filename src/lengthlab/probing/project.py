"""The small project that `lengthlab probe` writes, and runs the workflow in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml

from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.errors import LengthlabError
from lengthlab.installed import SNAKEFILE, copy_profiles
from lengthlab.models.opening import BASELINES, read_description, stored_prompting, stored_recipe
from lengthlab.models.pretrained.files import is_own_transformer, local_folder, require_extra
from lengthlab.storage import write_text

NAME = "probe"
# With these, t5-small takes minutes on two cores. The longest join still has ten inputs.
LIMIT = 160
JOINS = (1, 2, 4, 8, 16)
_STUDY = {
    "beams": [1, 4],
    "samples": 10,
    "sample_limit": 20,
    "exact": {"limit": 20, "budget": 500},
    "remedies": {"split": {"kind": "beam", "split": True}},
}
_HEADER = (
    "# Written by `lengthlab probe` ({seal}).\n"
    "# You may edit it. After that, run `snakemake --cores 2` here instead of that command.\n"
)


@dataclass(frozen=True)
class Request:
    """What to probe."""

    model: str
    recipe: Mapping[str, Any]  # its other keys, such as the prompt
    source: Path
    reference: Path | None
    languages: tuple[str, str]
    limit: int = LIMIT
    joins: tuple[int, ...] = JOINS
    bleu_tokeniser: str | None = None
    as_is: bool = False

    def config(self) -> dict[str, Any]:
        """Its paths are absolute, as the workflow runs in another folder."""
        recipe: dict[str, Any] = {"pretrained": self.model}
        corpus: dict[str, Any] = {}
        folder = local_folder(self.model)
        if not (folder and is_own_transformer(folder)):
            require_extra()
        if folder:
            recipe["pretrained"] = str(folder.resolve())
            if (folder / "model.json").is_file():  # lengthlab trained or tuned it.
                stored = stored_recipe(folder)
                recipe |= {key: getattr(stored, key) for key in stored.search_keys}
                if not stored.written_max_length:
                    del recipe["max_length"]
                recipe |= stored_prompting(folder)
                corpus |= Tokenisation.stored(read_description(folder)["tokenisation"]).model_dump()
        files = {"source": self.source, "target": self.reference}
        test = {side: str(path.expanduser().absolute()) for side, path in files.items() if path}
        corpus |= dict(zip(files, self.languages, strict=True))
        corpus |= {"bleu_tokeniser": self.bleu_tokeniser} if self.bleu_tokeniser else {}
        reading = {"limit": self.limit, **({"as_is": True} if self.as_is else {})}
        name = _recipe_name(recipe["pretrained"])
        study = {"kind": "probe", "corpora": ["text"], "recipe": name}
        return {
            "name": NAME,
            "corpora": {"text": {**corpus, "test": {**test, **reading}}},
            "recipes": {name: {**recipe, **self.recipe}},
            "studies": {NAME: {**study, "joins": sorted(set(self.joins)), **_STUDY}},
        }


def _recipe_name(model: str) -> str:
    """What tables and figures call the model."""
    name = re.sub(r"[^\w.-]", "-", Path(model).name, flags=re.ASCII).strip("._-")[:40]
    return "model" if name in ("", *BASE_RECIPES, *BASELINES) else name


def write_project(folder: Path, config: Mapping[str, Any]) -> None:
    """It replaces no file but a config that it wrote itself, and that nobody has edited."""
    config_file, snakefile = folder / "config.yaml", folder / "Snakefile"
    if config_file.exists():
        text = config_file.read_text(encoding="utf-8", errors="replace")
        if text != _sealed(text.split("\n", 2)[-1]):
            raise LengthlabError(
                f"{config_file} was written or edited by hand, and is left as it is; "
                f"run `snakemake --cores 2` in {folder}, or choose another --out"
            )
    elif snakefile.exists():
        raise LengthlabError(f"{folder} already holds a Snakefile; choose another --out")
    body = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True, width=100)
    write_text(config_file, _sealed(body))
    if not snakefile.exists():
        write_text(snakefile, SNAKEFILE)
    if not (folder / "profiles").exists():
        copy_profiles(folder)


def _sealed(body: str) -> str:
    """The header holds a hash of the rest, which shows whether that has been edited."""
    return _HEADER.format(seal=sha256(body.encode()).hexdigest()[:12]) + body
