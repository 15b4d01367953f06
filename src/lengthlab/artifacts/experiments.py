"""The artifacts of an experiment: a model, its decodes, and their scores."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.preparation import CorpusPlan, TrainingArrays, ViewArrays
from lengthlab.config.decoders import Beam, Decoder
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.views import View


@dataclass(frozen=True, eq=False)
class Model(Artifact):
    stage = "models"
    main_file = "weights.safetensors"
    corpus: CorpusPlan
    view: View
    recipe_name: str
    recipe: Recipe
    seed: int
    parent: "Model | None" = None

    @property
    def root(self) -> Path:
        return self.corpus.root

    @property
    def view_label(self) -> str:
        return ("tuned-" if self.parent else "") + self.view.label

    @property
    def label(self) -> str:
        smoothing = f"ls{self.recipe.label_smoothing:g}"
        return (
            f"{self.corpus.name}_{self.view_label}_{self.recipe_name}_{smoothing}_seed{self.seed}"
        )

    @cached_property
    def data(self) -> TrainingArrays | ViewArrays:
        return self.corpus.viewed(self.view)

    def settings(self) -> dict[str, Any]:
        return {
            "train": self.data.fingerprint,
            "dev": self.corpus.dev.fingerprint,
            "recipe": self.recipe.departures(),
            "seed": self.seed,
            "parent": self.parent.fingerprint if self.parent else None,
        }

    def needs(self) -> list[Artifact]:
        corpus, parents = self.corpus, [self.parent] if self.parent else []
        return [self.data, corpus.subwords, corpus.dev, corpus.dev.words, *parents]


@dataclass(frozen=True, eq=False)
class Baseline:
    """Stands in for a model, and needs no training."""

    corpus: CorpusPlan
    view: View
    recipe_name: str
    recipe: Recipe  # for its search settings alone
    seed: int = 0

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of([self.recipe_name, self.corpus.viewed(self.view).fingerprint])

    @property
    def name(self) -> str:
        return f"{self.corpus.name}_{self.view.label}_{self.recipe_name}"


@dataclass(frozen=True, eq=False)
class Decode(Artifact):
    stage = "decodes"
    main_file = "outputs.npz"
    model: Model | Baseline
    decoder_name: str
    decoder: Decoder
    precision: str

    @property
    def root(self) -> Path:
        return self.model.corpus.root

    @property
    def label(self) -> str:
        return f"{self.model.name}/{self.decoder_name}"

    @property
    def tunes_on_dev(self) -> bool:
        return isinstance(self.decoder, Beam) and bool(self.decoder.tune_reward)

    def settings(self) -> dict[str, Any]:
        corpus = self.model.corpus
        return {
            "model": self.model.fingerprint,
            "test": corpus.test.fingerprint,
            "dev": corpus.dev.fingerprint if self.tunes_on_dev else None,
            **({} if self.precision == "float32" else {"precision": self.precision}),
            "decoder": {"kind": type(self.decoder).__name__.lower(), **self.decoder.departures()},
        }

    def needs(self) -> list[Artifact]:
        corpus = self.model.corpus
        model = [self.model] if isinstance(self.model, Model) else [corpus.subwords, corpus.train]
        return [*model, corpus.test, *([corpus.dev, corpus.dev.words] if self.tunes_on_dev else [])]


@dataclass(frozen=True, eq=False)
class Score(Artifact):
    stage = "scores"
    main_file = "statistics.npz"
    decode: Decode

    @property
    def root(self) -> Path:
        return self.decode.root

    @property
    def label(self) -> str:
        return self.decode.label

    def settings(self) -> dict[str, Any]:
        return {"decode": self.decode.fingerprint}

    def needs(self) -> list[Artifact]:
        corpus = self.decode.model.corpus
        return [self.decode, corpus.subwords, corpus.text["test"], corpus.test.words]
