"""A model as the later stages see it, and the models that need no training job."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import Full, describe_view
from lengthlab.errors import LengthlabError
from lengthlab.models.opening import (
    ModelFiles,
    ModelKind,
    kind_of_recipe,
    model_kinds,
    recipe_fields,
    stored_files,
    stored_recipe,
)
from lengthlab.models.pretrained.files import is_own_transformer
from lengthlab.stages.corpus import CorpusPlan, TestSet
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.prepare import LearnedSpacing
from lengthlab.store.artifact import Artifact
from lengthlab.store.digests import fingerprint_of


class PlannedModel(ABC):
    """Any model that a study decodes: trained in this run, used as it is, or a baseline."""

    corpus: CorpusPlan
    view: View
    recipe_name: str
    recipe: CommonRecipe
    seed: int

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of its folders under decodes/ and scores/."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of all that its outputs depend on."""

    @abstractmethod
    def stored_in(self) -> list[Artifact]:
        """What a job needs in order to open it."""

    @abstractmethod
    def files(self) -> ModelFiles:
        """How to open it. Known once what it is stored in has been made."""

    @property
    def kind(self) -> type[ModelKind]:
        return kind_of_recipe(self.recipe)

    @property
    def label_smoothing(self) -> float:
        return 0.0

    @cached_property
    def fetched(self) -> Fetched | None:
        """The existing model that it is, or is tuned from."""
        return Fetched.of(self.corpus, self.recipe)

    @property
    def spacing(self) -> LearnedSpacing | None:
        """What turns its words into text, unless it writes its own spaces."""
        return None if self.kind.has_own_tokens else self.corpus.spacing

    @property
    def has_countdown(self) -> bool:
        """Whether it is told a length, by its recipe or by the one that once trained it."""
        recipe = self.recipe
        if self.fetched and is_own_transformer(self.fetched.folder):
            recipe = stored_recipe(self.fetched.folder)
        return getattr(recipe, "countdown", False)

    def _versioned(self, identity: list[Any]) -> str:
        """A fingerprint of these values, and of its kind's version once that has been raised."""
        version = self.kind.code_version
        return fingerprint_of(identity if version == 1 else [*identity, version])

    def require_log_probs(self, needed_by: str) -> None:
        """Refuse a decoder or measure that needs them, if this model gives only text."""
        if not self.kind.gives_log_probs:
            raise LengthlabError(
                f"config: {needed_by} needs log-probabilities, and the model "
                f"of the recipe {self.recipe_name} gives only text"
            )

    @property
    def can_generate(self) -> bool:
        """Whether it can be run as people run it, by the decoder `generate`."""
        return self.kind.can_generate and not (self.fetched and self.fetched.is_own_transformer)

    def require_generator(self, needed_by: str, settings: dict[str, Any]) -> None:
        """Refuse a decoder that asks this model's generator for what it cannot give."""
        if self.can_generate:
            cause = self.kind.refuses_settings(settings)
        else:
            cause = "`generate` is only for a Hugging Face model or a served one"
        if cause:
            raise LengthlabError(
                f"config: {needed_by} does not suit the recipe {self.recipe_name}: {cause}"
            )

    def gap(self) -> str | None:
        """Why it was not trained, if it was not. Known once its job has run."""
        return None

    def decode_inputs(self, test: TestSet, needs_dev: bool, is_random: bool) -> dict[str, Any]:
        """What a decode's fingerprint holds beside the model and the decoder."""
        dev = self.corpus.dev.fingerprint if needs_dev else None
        return {"test": test.encoded.fingerprint, "dev": dev}

    def identity_of_outputs(self) -> dict[str, Any]:
        """What stands for it in the fingerprint of a stage that runs it."""
        if self.fetched and self.fetched.decoding_version > 1:
            return {"model": self.fingerprint, "decoding": self.fetched.decoding_version}
        return {"model": self.fingerprint}

    def made_from(self) -> dict[str, Any]:
        """What a decode's record says of the weights, where a fingerprint cannot settle them."""
        return {}

    def is_author_of(self, decode_folder: Path, copied_from: Path | None) -> bool:
        """Whether a stored decode with the right fingerprint came from this model's weights.

        `copied_from` is the folder that this model is about to be copied from, if there is one.
        """
        return not self.fetched or self.fetched.is_the_same_in(decode_folder.parents[2])

    def _files(self, folder: Path, vocabulary: Path | None, **fields: Any) -> ModelFiles:
        def relative(path: Path) -> str:
            return path.relative_to(self.corpus.root).as_posix()

        return ModelFiles(
            folder=relative(folder),
            vocabulary=relative(vocabulary) if vocabulary else None,
            tokenisation=self.corpus.settings.tokenisation.model_dump(mode="json"),
            view=describe_view(self.view),
            spacing=relative(Path(self.spacing.path)) if self.spacing else None,
            **fields,
        )


@dataclass(frozen=True, eq=False)
class Baseline(PlannedModel):
    """A model that follows from the corpus alone."""

    corpus: CorpusPlan
    view: View
    recipe_name: str  # which baseline
    recipe: CommonRecipe  # for its search settings alone
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.corpus.name}_{self.view.label}_{self.recipe_name}"

    @cached_property
    def fingerprint(self) -> str:
        return self._versioned([self.recipe_name, self.corpus.viewed(self.view).fingerprint])

    @property
    def kind(self) -> type[ModelKind]:
        return model_kinds()[self.recipe_name]

    @cached_property
    def fetched(self) -> None:
        return None

    def stored_in(self) -> list[Artifact]:
        artifacts = (self.corpus.subwords, self.corpus.train, self.spacing)
        return [artifact for artifact in artifacts if artifact]

    def files(self) -> ModelFiles:
        vocabulary = Path(self.corpus.subwords.path)
        return self._files(self.corpus.train.folder, vocabulary, kind=self.kind.name)


@dataclass(frozen=True, eq=False)
class UntrainedModel(PlannedModel):
    """A model that is used as it is. Its seed matters only to sampling."""

    view = Full()
    corpus: CorpusPlan
    recipe_name: str
    recipe: CommonRecipe
    seed: int

    @property
    def name(self) -> str:
        return f"{self.corpus.name}_{self.recipe_name}"

    @cached_property
    def fingerprint(self) -> str:
        origin = self.fetched.fingerprint if self.fetched else self.kind.name
        # The languages choose a multilingual model's tags, and T5's prompt.
        languages = self.corpus.settings.resolved("source", "target")
        return self._versioned([origin, self.kind.identity_of(self.recipe), languages])

    def stored_in(self) -> list[Artifact]:
        return [self.fetched] if self.fetched else []

    def files(self) -> ModelFiles:
        folder = self.fetched.folder if self.fetched else self.corpus.root
        files = self._files(folder, None, **recipe_fields(self.recipe))
        if is_own_transformer(folder):  # Its own record says how to open it.
            return stored_files(self.corpus.root, files.folder)
        return files

    def decode_inputs(self, test: TestSet, needs_dev: bool, is_random: bool) -> dict[str, Any]:
        """It reads text, not the corpus's pieces, and only a random decoder depends on its seed."""
        return {
            "test": test.text.fingerprint,
            "dev": self.corpus.dev.words.fingerprint if needs_dev else None,
            "seed": self.seed if is_random else None,
        }

    def made_from(self) -> dict[str, Any]:
        return {"revision": self.fetched.origin().get("revision")} if self.fetched else {}
