"""The models of a plan: those to train, those used as they are, and the baselines."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ValidationError

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.corpus import CorpusPlan
from lengthlab.artifacts.fetched import Fetched, start_key
from lengthlab.artifacts.preparation import LearnedSpacing, TrainingArrays, ViewArrays
from lengthlab.config.base import describe_faults
from lengthlab.config.recipes import CommonRecipe, PretrainedRecipe
from lengthlab.corpus.views.full import Full, describe_view
from lengthlab.corpus.views.interface import View
from lengthlab.errors import LengthlabError
from lengthlab.models.opening import ModelFiles, pretrained_settings, stored_files
from lengthlab.models.pretrained.files import is_own_transformer
from lengthlab.plugins.files import Plugins
from lengthlab.storage import read_json
from lengthlab.training.losses.interface import Loss
from lengthlab.training.losses.registry import loss as loss_role

# Like a stage's version, but for pretrained models alone, so that our own need not train again.
_FINE_TUNING_VERSION = 2


@dataclass(frozen=True, eq=False)
class TrainedModel(Artifact):
    """Our Transformer or a pretrained model, trained by a recipe on a view of a corpus."""

    stage = "models"
    main_file = "weights.safetensors"
    is_costly = True
    uses_gpu: ClassVar[bool] = True
    corpus: CorpusPlan
    view: View
    recipe_name: str
    recipe: CommonRecipe
    seed: int
    plugins: Plugins  # where the recipe's loss may come from
    parent: "TrainedModel | None" = None  # whose weights it starts from
    stores_optimiser: bool = False  # The models tuned from it then go on with that optimiser.

    @property
    def root(self) -> Path:
        return self.corpus.root

    @property
    def view_label(self) -> str:
        return ("tuned-" if self.parent else "") + self.view.label

    @property
    def label_smoothing(self) -> float:
        return self.recipe.label_smoothing

    @property
    def label(self) -> str:
        parts = (self.corpus.name, self.view_label, self.recipe_name)
        return f"{'_'.join(parts)}_ls{self.label_smoothing:g}_seed{self.seed}"

    @cached_property
    def data(self) -> TrainingArrays | ViewArrays:
        """Its training pairs."""
        return self.corpus.viewed(self.view)

    @cached_property
    def fetched(self) -> Fetched | None:
        """The pretrained model that it is tuned from."""
        recipe = self.recipe
        return Fetched(self.corpus, recipe) if isinstance(recipe, PretrainedRecipe) else None

    @cached_property
    def loss(self) -> Loss:
        """The recipe's loss, checked against the rest of the recipe."""
        key = f"recipes.{self.recipe_name}.loss"
        try:
            loss = loss_role.parse(self.recipe.loss, self.plugins)
        except ValidationError as error:
            raise LengthlabError(f"config: {describe_faults(error, key)}") from None
        except ValueError as error:
            raise LengthlabError(f"config: {key}: {error}") from None
        if self.label_smoothing and loss.applies_label_smoothing is not True:
            raise loss.fault(
                f"would ignore the label smoothing of {self.label_smoothing:g} that "
                f"{self.recipe_name} is to train with; give it the parameter label_smoothing, "
                "or set that to 0"
            )
        return loss

    @property
    def start_digest(self) -> str | None:
        """The hash of the stored model that its recipe starts from, if there is one."""
        folder = getattr(self.recipe, "start_from", None)
        return self.corpus.digests[start_key(folder)] if folder else None

    def settings(self) -> dict[str, Any]:
        recipe = self.recipe.model_copy(update={"loss": self.loss.identity()})
        if self.fetched:  # A folder counts by its content, not by its path.
            recipe = recipe.model_copy(update={"pretrained": self.fetched.fingerprint})
        if self.start_digest:
            recipe = recipe.model_copy(update={"start_from": self.start_digest})
        return {
            "train": self.data.fingerprint,
            "dev": self.corpus.dev.fingerprint,
            "recipe": recipe.resolved(),
            "seed": self.seed,
            "parent": self.parent.fingerprint if self.parent else None,
            **({"fine_tuning": _FINE_TUNING_VERSION} if self.fetched else {}),
            **({"stores_optimiser": True} if self.stores_optimiser else {}),
            **(self._dev_text_settings() if recipe.dev_metric == "sacrebleu" else {}),
        }

    def _dev_text_settings(self) -> dict[str, Any]:
        """How ids become text, and how BLEU cuts it, matter to a dev check that scores text."""
        spacing = self.spacing.fingerprint if self.spacing else None
        return {"spacing": spacing, "bleu_tokeniser": self.corpus.bleu_tokeniser}

    def needs(self) -> list[Artifact]:
        corpus, parents = self.corpus, [self.parent] if self.parent else []
        as_typed = [corpus.cleaned, corpus.train]
        own = [self.fetched, *as_typed] if self.fetched else _if_any(self.spacing)
        dev = [corpus.text["dev"], corpus.dev, corpus.dev.words]
        return [self.data, corpus.subwords, *dev, *parents, *own]

    @property
    def spacing(self) -> LearnedSpacing | None:
        """What turns its words into text. A pretrained model writes its own spaces."""
        return None if self.fetched else self.corpus.spacing

    def stored_in(self) -> list[Artifact]:
        """What a job needs in order to open it."""
        return [self, *_if_any(self.spacing)]

    def files(self) -> ModelFiles:
        """How to open it."""
        files = _files(self, "transformer", self.folder, self.folder)
        return replace(files, **pretrained_settings(self.fetched.recipe)) if self.fetched else files

    @property
    def checkpoint(self) -> Path:
        return self.resume_folder / "checkpoint.safetensors"

    def gap(self) -> str | None:
        """Why it was not trained, if it was not. Known once its job has run."""
        return read_json(self.folder / "model.json").get("gap")


@dataclass(frozen=True, eq=False)
class Baseline:
    """Stands in for a trained model, and needs no job of its own."""

    uses_gpu: ClassVar[bool] = False
    seed: ClassVar[int] = 0
    label_smoothing: ClassVar[float] = 0.0
    corpus: CorpusPlan
    view: View
    recipe_name: str  # which baseline
    recipe: CommonRecipe  # for its search settings alone

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([self.recipe_name, self.corpus.viewed(self.view).fingerprint])

    @property
    def name(self) -> str:
        return f"{self.corpus.name}_{self.view.label}_{self.recipe_name}"

    @property
    def spacing(self) -> LearnedSpacing | None:
        return self.corpus.spacing

    def stored_in(self) -> list[Artifact]:
        return [self.corpus.subwords, self.corpus.train, *_if_any(self.spacing)]

    def files(self) -> ModelFiles:
        return _files(self, self.recipe_name, self.corpus.train.folder, self.corpus.subwords.folder)

    def gap(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class UntrainedModel:
    """A model that exists already and is used as it is. Its seed matters only to sampling."""

    uses_gpu: ClassVar[bool] = True
    label_smoothing: ClassVar[float] = 0.0
    view: ClassVar[View] = Full()
    spacing: ClassVar[None] = None  # It brings its own.
    corpus: CorpusPlan
    recipe_name: str
    recipe: PretrainedRecipe
    seed: int

    @cached_property
    def fetched(self) -> Fetched:
        return Fetched(self.corpus, self.recipe)

    @cached_property
    def fingerprint(self) -> str:
        """The languages choose a multilingual model's tags, and T5's prompt."""
        languages = self.corpus.settings.resolved("source", "target")
        prompting = self.recipe.prompting.resolved()
        return fingerprint_of([self.fetched.fingerprint, prompting, languages])

    @property
    def name(self) -> str:
        return f"{self.corpus.name}_{self.recipe_name}"

    def stored_in(self) -> list[Artifact]:
        return [self.fetched]

    def files(self) -> ModelFiles:
        """How to open it. Known once it has been fetched."""
        files = _files(self, "transformer", self.fetched.folder, None)
        if is_own_transformer(self.fetched.folder):
            return stored_files(self.corpus.root, files.folder)
        return replace(files, **pretrained_settings(self.recipe))

    def gap(self) -> None:
        return None


PlannedModel = TrainedModel | UntrainedModel | Baseline


def _files(
    model: PlannedModel, kind: str, folder: Path, with_vocabulary: Path | None
) -> ModelFiles:
    corpus = model.corpus
    vocabulary = with_vocabulary and (with_vocabulary / "vocabulary.json").relative_to(corpus.root)
    spacing = Path(model.spacing.path) if model.spacing else None
    return ModelFiles(
        kind=kind,
        folder=folder.relative_to(corpus.root).as_posix(),
        vocabulary=vocabulary.as_posix() if vocabulary else None,
        tokenisation=corpus.settings.tokenisation.model_dump(mode="json"),
        view=describe_view(model.view),
        spacing=spacing.relative_to(corpus.root).as_posix() if spacing else None,
    )


def _if_any(artifact: Artifact | None) -> list[Artifact]:
    return [artifact] if artifact else []
