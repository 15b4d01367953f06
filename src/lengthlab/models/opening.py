"""What a kind of model must say of itself, and how a model is opened from its files.

A kind is a subclass of `ModelKind`, in a file of its own in `kinds/`. The code elsewhere asks a
kind what it can do, and never which kind it is.
"""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from lengthlab.config.recipes import CommonRecipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.spacing import SPACING_FILE, Spacing
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import Full, restore_view
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.migration.stored import spacing_of_old_model
from lengthlab.models.codecs import ByteCodec, SubwordCodec
from lengthlab.models.interface import Codec, Generator, Model, Predictor
from lengthlab.storage import read_json, verify

if TYPE_CHECKING:
    from lengthlab.models.trainable import Trainable

_KINDS_PACKAGE = "lengthlab.models.kinds"
_DEFAULT_KIND = "transformer"


class ModelKind(ABC):
    """A kind of model. An instance opens one model's files."""

    # A recipe that has a key of this name is of this kind.
    name: ClassVar[str]
    # None for a baseline, which a study asks for by name.
    recipe_class: ClassVar[type[CommonRecipe] | None] = None
    # False if it gives only text. A study that decodes it by probability is then refused.
    gives_log_probs: ClassVar[bool] = True
    # True if it reads and writes text as typed; False if it uses the corpus's words and pieces.
    has_own_tokens: ClassVar[bool] = True
    uses_gpu: ClassVar[bool] = True
    # True if it has a `generator`, and so works with the decoder `generate`.
    can_generate: ClassVar[bool] = False
    # True if each output is a request to a server. A run then says first how many there will be.
    sends_requests: ClassVar[bool] = False
    # Raise it when a change to the code changes its outputs. Its models are then made again.
    code_version: ClassVar[int] = 1

    def __init__(self, files: ModelFiles, root: Path, trust_code: bool) -> None:
        self.files, self.root, self.folder = files, root, root / files.folder
        self.tokenisation = Tokenisation.stored(files.tokenisation)
        self.trust_code = trust_code and files.runs_own_code

    def vocabulary(self) -> Vocabulary | None:
        """The pieces of the corpus that it was trained on, if it was trained."""
        return Vocabulary.load(self.root / self.files.vocabulary) if self.files.vocabulary else None

    def codec(self, view: View) -> Codec:
        """Its mapping between text and ids, which reads sources through this view."""
        vocabulary = self.vocabulary()
        if self.has_own_tokens:
            return ByteCodec(self.tokenisation, view, vocabulary)
        if vocabulary is None:
            raise LengthlabError(f"the kind {self.name} never trains, so it needs has_own_tokens")
        spacing = Spacing.load(self.root / self.files.spacing) if self.files.spacing else Spacing()
        return SubwordCodec(vocabulary, self.tokenisation, view, spacing)

    @abstractmethod
    def predictor(self, codec: Any, device: str, precision: str) -> Predictor:
        """Its weights behind the next-token interface. `codec` is what the method above gave."""

    def generator(self, codec: Any, predictor: Any) -> Generator | None:
        """The model as people run it, if it is run outside lengthlab too."""
        return None

    @classmethod
    def refuses_settings(cls, settings: Mapping[str, Any]) -> str | None:
        """Why its generator cannot take these settings, if it cannot."""
        return None

    @classmethod
    def settings_of(cls, recipe: Any) -> dict[str, Any] | None:
        """The settings that opening it needs, as `files.settings`."""
        keys = type(recipe).model_fields.keys() - CommonRecipe.model_fields.keys()
        return dict(recipe.resolved(*keys))

    @classmethod
    def identity_of(cls, recipe: Any) -> dict[str, Any] | None:
        """The settings that its outputs depend on, for fingerprints."""
        return cls.settings_of(recipe)

    @classmethod
    def parameters(cls, recipe: Any, pieces: int) -> int:
        """Roughly how many weights a recipe trains, for the plan; 0 if that cannot be known."""
        return 0

    @classmethod
    def shape(cls, recipe: Any) -> str:
        """A few words on a recipe's model, for the report."""
        return cls.name

    @classmethod
    def trainee(cls, recipe: Any, setup: TrainingSetup) -> Trainee:
        """The model set up for the trainer, if this kind can train."""
        raise LengthlabError(f"a model of the kind {cls.name} cannot be trained")


@dataclass(frozen=True)
class TrainingSetup:
    """What the stage `train` hands to a kind of model."""

    tokenisation: Tokenisation
    vocabulary: Vocabulary
    spacing: Spacing
    view: View
    viewed_pairs: Encoded  # the view's training pairs, in the corpus's pieces
    all_pairs: Callable[[], Encoded]  # the same before the view
    all_texts: Callable[[], Iterator[TextPair]]  # those as typed
    dev_texts: list[TextPair]
    dev_words: list[TextPair]
    start: Path | None  # the folder of the model's parent, or else of its pretrained model
    warm_start: Path | None  # the recipe's `start_from`, unless a checkpoint takes its place
    origin: dict[str, Any]  # where its pretrained model came from, if it has one


@dataclass(frozen=True)
class Trainee:
    """A model that is ready to train."""

    network: Trainable
    heads: int  # of attention, over all the layers of one side
    data: Encoded
    dev: Encoded  # for perplexity
    dev_sources: Sequences  # for BLEU: one for each dev line
    as_model: Callable[[], Model]  # to decode with the weights as they are now
    save: Callable[[Path, dict[str, Any]], None]  # into a folder, with the record of its training


@cache
def model_kinds() -> dict[str, type[ModelKind]]:
    """Every kind, by its name."""
    for module in pkgutil.iter_modules(import_module(_KINDS_PACKAGE).__path__):
        import_module(f"{_KINDS_PACKAGE}.{module.name}")
    kinds = ModelKind.__subclasses__()
    for kind in kinds:  # The list grows, so that a kind may build on another.
        kinds += kind.__subclasses__()
    return {kind.name: kind for kind in kinds}


def recipe_class_for(settings: Mapping[str, Any]) -> type[CommonRecipe]:
    """The class of a recipe with these keys."""
    kinds = model_kinds()
    named = (kind for name, kind in kinds.items() if kind.recipe_class and name in settings)
    recipe_class = next(named, kinds[_DEFAULT_KIND]).recipe_class
    assert recipe_class
    return recipe_class


def kind_of_recipe(recipe: CommonRecipe) -> type[ModelKind]:
    """The kind of model that a recipe describes."""
    return next(kind for kind in model_kinds().values() if kind.recipe_class is type(recipe))


@dataclass(frozen=True)
class ModelFiles:
    """How to open a model, as plain data for a run's manifest. Paths start from a root folder."""

    kind: str
    folder: str  # of the weights, or of a baseline's training pairs
    vocabulary: str | None  # the corpus's; a pretrained model has none until it is tuned
    tokenisation: dict[str, Any]
    view: dict[str, Any]
    settings: dict[str, Any] | None = None  # see ModelKind.settings_of
    runs_own_code: bool = False  # whether its recipe allowed that
    spacing: str | None = None  # without it, text is spaced by the rules of typography alone

    @property
    def has_own_tokens(self) -> bool:
        """Whether its output is text as typed, which must be cut into words for measuring."""
        return model_kinds()[self.kind].has_own_tokens

    def output_codec(self, root: Path, trust_code: bool = False) -> Codec:
        """A codec that turns outputs into text. It needs neither the weights nor a plug-in."""
        return model_kinds()[self.kind](self, root, trust_code).codec(Full())

    def open(
        self, root: Path, device: str = "cpu", precision: str = "float32", trust_code: bool = False
    ) -> Model:
        """The model, ready to decode and score, if its files are whole."""
        verify(root / self.folder)
        return self.open_unchecked(root, device, precision, trust_code)

    def open_unchecked(self, root: Path, device: str, precision: str, trust_code: bool) -> Model:
        """The same for a job, whose inputs have been checked already."""
        kind = model_kinds()[self.kind](self, root, trust_code)
        codec = kind.codec(restore_view(self.view, trust_code))
        predictor = kind.predictor(codec, device, precision)
        return Model(codec, predictor, kind.generator(codec, predictor))


def recipe_fields(recipe: CommonRecipe) -> dict[str, Any]:
    """The fields of ModelFiles that follow from a recipe."""
    kind = kind_of_recipe(recipe)
    return {
        "kind": kind.name,
        "settings": kind.settings_of(recipe),
        "runs_own_code": getattr(recipe, "trust_remote_code", False),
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
    settings = read_description(folder)["recipe"]
    return recipe_class_for(settings).stored(settings)


def stored_prompting(folder: Path) -> dict[str, Any]:
    """The prompt, and the like, that the model in this folder was fine-tuned with."""
    return recipe_fields(stored_recipe(folder))["settings"] or {}


def stored_files(root: Path, folder: str = ".") -> ModelFiles:
    """How to open the trained model in root/folder, by that folder's own record."""
    description = read_description(root / folder)
    files = ModelFiles(
        folder=folder,
        vocabulary=f"{folder}/vocabulary.json",
        tokenisation=description["tokenisation"],
        view=description["view"],
        spacing=f"{folder}/{SPACING_FILE}",
        **recipe_fields(stored_recipe(root / folder)),
    )
    if (root / folder / SPACING_FILE).is_file():
        return files
    return replace(files, spacing=spacing_of_old_model(root / folder))


def open_folder(folder: Path, device: str, trust_code: bool = False) -> Model:
    """A trained model, from its folder alone."""
    return stored_files(folder).open(folder, device, trust_code=trust_code)
