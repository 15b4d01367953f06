"""Where a model's files are, and how each kind of model is opened from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lengthlab.config.recipes import CommonRecipe, PretrainedRecipe, Prompting, Recipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.spacing import SPACING_FILE, Spacing
from lengthlab.corpus.views.full import Full, restore_view
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Codec, Model, Predictor
from lengthlab.models.pretrained.files import require_extra
from lengthlab.models.subwords import SubwordCodec
from lengthlab.storage import read_json, verify

if TYPE_CHECKING:
    from lengthlab.models.pretrained.codec import PretrainedCodec

BASELINES = ("truth", "unigram")
PRETRAINED = "pretrained"


@dataclass(frozen=True)
class ModelFiles:
    """Plain data, so that a run's manifest can hold it. Paths start from the run's folder."""

    kind: str
    folder: str  # of the weights, or of a baseline's training pairs
    vocabulary: str | None  # the corpus's; a pretrained model has none until it is tuned
    tokenisation: dict[str, Any]
    view: dict[str, Any]
    prompting: dict[str, Any] | None = None  # of a pretrained model
    runs_own_code: bool = False  # whether its recipe allowed that
    spacing: str | None = None  # without it, text is spaced by the rules of typography alone

    def output_codec(self, root: Path, trust_code: bool = False) -> Codec:
        """Enough to turn outputs into text. It needs neither the weights nor a plug-in."""
        if self.kind == PRETRAINED:
            return self.pretrained_codec(root, Full(), trust_code)
        return self._subword_codec(root, Full())

    def open(
        self, root: Path, device: str = "cpu", precision: str = "float32", trust_code: bool = False
    ) -> Model:
        """The model, ready to decode and score, if its files are whole."""
        verify(root / self.folder)
        return self.open_unchecked(root, device, precision, trust_code)

    def open_unchecked(self, root: Path, device: str, precision: str, trust_code: bool) -> Model:
        """For a job, whose inputs have been checked. The baselines always run on the CPU."""
        view, folder = restore_view(self.view, trust_code), root / self.folder
        if self.kind != PRETRAINED:
            subwords = self._subword_codec(root, view)
            return Model(subwords, _PREDICTORS[self.kind](folder, subwords, device, precision))
        codec = self.pretrained_codec(root, view, trust_code)
        from lengthlab.models.pretrained.opening import open_predictor

        trusted = trust_code and self.runs_own_code
        return Model(codec, open_predictor(folder, codec.framing, device, precision, trusted))

    def pretrained_codec(self, root: Path, view: View, trust_code: bool) -> "PretrainedCodec":
        """A pretrained model's codec, reading sources through this view."""
        require_extra()
        from lengthlab.models.pretrained.codec import PretrainedCodec
        from lengthlab.models.pretrained.opening import open_framing

        tokenisation, prompting = Tokenisation.stored(self.tokenisation), self.prompting or {}
        trusted = trust_code and self.runs_own_code
        framing = open_framing(
            root / self.folder, Prompting.stored(prompting), tokenisation, trusted
        )
        vocabulary = Vocabulary.load(root / self.vocabulary) if self.vocabulary else None
        return PretrainedCodec(framing, tokenisation, view, vocabulary)

    def _subword_codec(self, root: Path, view: View) -> SubwordCodec:
        assert self.vocabulary
        vocabulary = Vocabulary.load(root / self.vocabulary)
        spacing = Spacing.load(root / self.spacing) if self.spacing else Spacing()
        return SubwordCodec(vocabulary, Tokenisation.stored(self.tokenisation), view, spacing)


def pretrained_settings(recipe: PretrainedRecipe) -> dict[str, Any]:
    """The fields of ModelFiles that follow from a pretrained recipe."""
    return {
        "kind": PRETRAINED,
        "prompting": recipe.prompting.resolved(),
        "runs_own_code": recipe.trust_remote_code,
    }


def read_description(folder: Path) -> dict[str, Any]:
    """A trained model's model.json."""
    if not (folder / "model.json").is_file():
        raise LengthlabError(f"{folder} is not a model's folder: it has no model.json")
    description = read_json(folder / "model.json")
    if gap := description.get("gap"):
        raise LengthlabError(f"{folder} was not trained: {gap}")
    return description


def stored_recipe(folder: Path) -> CommonRecipe:
    """The recipe that trained the model in this folder."""
    stored = read_description(folder)["recipe"]
    return (PretrainedRecipe if PRETRAINED in stored else Recipe).stored(stored)


def stored_prompting(folder: Path) -> dict[str, Any]:
    """The prompt, and the like, that the model in this folder was fine-tuned with."""
    recipe = stored_recipe(folder)
    return recipe.prompting.resolved() if isinstance(recipe, PretrainedRecipe) else {}


def stored_files(root: Path, folder: str = ".") -> ModelFiles:
    """How to open the trained model in root/folder, by that folder's own record."""
    stored, recipe = read_description(root / folder), stored_recipe(root / folder)
    files = ModelFiles(
        kind="transformer",
        folder=folder,
        vocabulary=f"{folder}/vocabulary.json",
        tokenisation=stored["tokenisation"],
        view=stored["view"],
        spacing=_spacing_of(root, folder),
    )
    if isinstance(recipe, PretrainedRecipe):
        return replace(files, **pretrained_settings(recipe))
    return files


def _spacing_of(root: Path, folder: str) -> str | None:
    """The model's own copy. One from version 0.1 has none, but its run may have learned it."""
    if (root / folder / SPACING_FILE).is_file():
        return f"{folder}/{SPACING_FILE}"
    own = (root / folder).resolve()
    if (manifest := own.parent.parent / "manifest.json").is_file() and own.parent.name == "models":
        learned = read_json(manifest)["models"].get(own.name, {}).get("spacing")
        if learned and (manifest.parent / learned).is_file():
            return str(manifest.parent / learned)
    return None


def open_folder(folder: Path, device: str, trust_code: bool = False) -> Model:
    """A trained model from its folder alone."""
    return stored_files(folder).open(folder, device, trust_code=trust_code)


# Each imports torch only when it is called.
def _transformer(folder: Path, codec: SubwordCodec, device: str, precision: str) -> Predictor:
    import torch

    from lengthlab.models.devices import once_it_fits
    from lengthlab.models.transformer.predictor import TransformerPredictor
    from lengthlab.models.transformer.stored import load_transformer

    transformer, dtype = load_transformer(folder, codec), getattr(torch, precision)
    return once_it_fits(lambda: TransformerPredictor(transformer.to(device), dtype), "the model")


def _truth(folder: Path, codec: SubwordCodec, device: str, precision: str) -> Predictor:
    from lengthlab.models.baselines import TruePredictor

    return TruePredictor.reading_as(codec)


def _unigram(folder: Path, codec: SubwordCodec, device: str, precision: str) -> Predictor:
    from lengthlab.models.baselines import UnigramPredictor

    return UnigramPredictor(codec.vocabulary, read_json(folder / "summary.json")["pairs"])


_PREDICTORS: dict[str, Callable[[Path, SubwordCodec, str, str], Predictor]] = {
    "transformer": _transformer,
    "truth": _truth,
    "unigram": _unigram,
}
