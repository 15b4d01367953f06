"""The artifacts of an experiment: a model, its decodes, and their scores."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ValidationError

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.corpus import CorpusPlan, TestSet
from lengthlab.artifacts.preparation import TrainingArrays, ViewArrays
from lengthlab.config.base import describe_faults
from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.stored import describe_view
from lengthlab.decoders.interface import Decoder
from lengthlab.errors import LengthlabError
from lengthlab.measures.interface import Measure
from lengthlab.models.opening import ModelFiles
from lengthlab.plugins.files import Plugins
from lengthlab.storage import read_json
from lengthlab.training.losses.interface import Loss
from lengthlab.training.losses.registry import loss as loss_role


@dataclass(frozen=True, eq=False)
class TrainedModel(Artifact):
    """A Transformer trained by a recipe on a view of a corpus."""

    stage = "models"
    main_file = "weights.safetensors"
    uses_gpu: ClassVar[bool] = True
    corpus: CorpusPlan
    view: View
    recipe_name: str
    recipe: Recipe
    seed: int
    plugins: Plugins  # where the recipe's loss may come from
    parent: "TrainedModel | None" = None  # whose weights it starts from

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

    def settings(self) -> dict[str, Any]:
        recipe = self.recipe.model_copy(update={"loss": self.loss.identity()})
        return {
            "train": self.data.fingerprint,
            "dev": self.corpus.dev.fingerprint,
            "recipe": recipe.departures(),
            "seed": self.seed,
            "parent": self.parent.fingerprint if self.parent else None,
        }

    def needs(self) -> list[Artifact]:
        corpus, parents = self.corpus, [self.parent] if self.parent else []
        return [self.data, corpus.subwords, corpus.dev, corpus.dev.words, *parents]

    def stored_in(self) -> list[Artifact]:
        """What a job needs in order to open it."""
        return [self]

    def files(self) -> ModelFiles:
        """How to open it."""
        return _files(self, "transformer", self.folder, self.folder)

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
    recipe: Recipe  # for its search settings alone

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([self.recipe_name, self.corpus.viewed(self.view).fingerprint])

    @property
    def name(self) -> str:
        return f"{self.corpus.name}_{self.view.label}_{self.recipe_name}"

    def stored_in(self) -> list[Artifact]:
        return [self.corpus.subwords, self.corpus.train]

    def files(self) -> ModelFiles:
        return _files(self, self.recipe_name, self.corpus.train.folder, self.corpus.subwords.folder)

    def gap(self) -> None:
        return None


PlannedModel = TrainedModel | Baseline


def _files(model: PlannedModel, kind: str, folder: Path, with_vocabulary: Path) -> ModelFiles:
    corpus = model.corpus
    return ModelFiles(
        kind=kind,
        folder=folder.relative_to(corpus.root).as_posix(),
        vocabulary=(with_vocabulary / "vocabulary.json").relative_to(corpus.root).as_posix(),
        tokenisation=corpus.settings.tokenisation.model_dump(mode="json"),
        view=describe_view(model.view),
    )


@dataclass(frozen=True, eq=False)
class Decode(Artifact):
    """One decoder's outputs, for one model on one test set."""

    stage = "decodes"
    main_file = "outputs.npz"
    model: PlannedModel
    test: TestSet
    decoder_name: str
    decoder: Decoder
    precision: str

    @property
    def root(self) -> Path:
        return self.model.corpus.root

    @property
    def label(self) -> str:
        test = "" if self.test.name == PLAIN_TEST else f"_on_{self.test.name}"
        return f"{self.model.name}/{self.decoder_name}{test}"

    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model.fingerprint,
            "test": self.test.encoded.fingerprint,
            "dev": self.model.corpus.dev.fingerprint if self.decoder.needs_dev else None,
            **({} if self.precision == "float32" else {"precision": self.precision}),
            "decoder": self.decoder.identity(),
        }

    def needs(self) -> list[Artifact]:
        corpus = self.model.corpus
        dev = [corpus.text["dev"], corpus.dev.words] if self.decoder.needs_dev else []
        return [*self.model.stored_in(), self.test.text, *dev]


@dataclass(frozen=True, eq=False)
class Score(Artifact):
    """A decode's statistics for each test sentence."""

    stage = "scores"
    main_file = "statistics.npz"
    decode: Decode
    measures: tuple[Measure, ...] = ()  # beside the built-in ones

    @property
    def root(self) -> Path:
        return self.decode.root

    @property
    def label(self) -> str:
        return self.decode.label

    def settings(self) -> dict[str, Any]:
        measures = {each.label: each.identity() for each in self.measures}
        return {"decode": self.decode.fingerprint, **({"measures": measures} if measures else {})}

    def needs(self) -> list[Artifact]:
        decode = self.decode
        return [decode, *decode.model.stored_in(), decode.test.text, decode.test.words]
