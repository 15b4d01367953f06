"""The stage `train`: one model, trained by a recipe on a view of a corpus."""

from __future__ import annotations

import csv
import logging
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from pydantic import ValidationError

from lengthlab.config.base import describe_faults
from lengthlab.config.recipes import EARLY_STOPS, CommonRecipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.spacing import Spacing
from lengthlab.corpus.views.interface import View
from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch
from lengthlab.migration.implied import RETIRED_RECIPE_KEYS
from lengthlab.models.devices import card_share, once_it_fits
from lengthlab.models.opening import (
    ModelFiles,
    Trainee,
    TrainingSetup,
    recipe_fields,
)
from lengthlab.plugins.files import Plugins
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.dev_set import DevSet
from lengthlab.stages.devices import device_for
from lengthlab.stages.fetch import WarmStart
from lengthlab.stages.models import PlannedModel
from lengthlab.stages.prepare import TrainingArrays
from lengthlab.stages.view import ViewArrays
from lengthlab.storage import parse_json, read_json, read_record, safetensors_metadata, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import content_digest, fingerprint_of
from lengthlab.training.losses.interface import Loss
from lengthlab.training.losses.registry import loss as loss_role
from lengthlab.training.schedule import Progress, stop_reason

if TYPE_CHECKING:
    from lengthlab.training.checkpoint import Checkpoint

logger = logging.getLogger(__name__)
# Like a stage's version, but for pretrained models alone, so that our own need not train again.
_FINE_TUNING_VERSION = 2
_CURVE_COLUMNS = ["step", "rate", "train_loss", "dev_perplexity", "dev_bleu"]


@dataclass(frozen=True, eq=False)
class TrainedModel(Artifact, PlannedModel):
    """A model of any kind that this run trains."""

    stage = "models"
    main_file = "weights.safetensors"
    is_costly = True
    corpus: CorpusPlan
    view: View
    recipe_name: str
    recipe: CommonRecipe
    seed: int
    plugins: Plugins  # where the recipe's loss may come from
    parent: TrainedModel | None = None  # whose weights it starts from
    stores_optimiser: bool = False  # The models tuned from it then go on with that optimiser.

    @property
    def root(self) -> Path:
        return self.corpus.root

    @property
    def label(self) -> str:
        names = f"{self.corpus.name}_{self.view_label}_{self.recipe_name}"
        return f"{names}_ls{self.label_smoothing:g}_seed{self.seed}"

    @property
    def view_label(self) -> str:
        return f"tuned-{self.view.label}" if self.parent else self.view.label

    @property
    def label_smoothing(self) -> float:
        return self.recipe.label_smoothing

    # What it depends on.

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
        # A plug-in or a folder counts by its content, not by its name or path.
        contents: dict[str, Any] = {"loss": self.loss.identity()}
        if self.fetched:
            contents["pretrained"] = self.fetched.fingerprint
        if start := WarmStart.of(self.recipe):
            contents["start_from"] = self.corpus.digests[start.key]
        settings = {
            "train": self.data.fingerprint,
            "dev": self.corpus.dev.fingerprint,
            "recipe": self.recipe.model_copy(update=contents).resolved(),
            "seed": self.seed,
            "parent": self.parent.fingerprint if self.parent else None,
        }
        if self.fetched:
            settings["fine_tuning"] = _FINE_TUNING_VERSION
        if self.kind.code_version != 1:
            settings["code_version"] = self.kind.code_version
        if self.stores_optimiser:
            settings["stores_optimiser"] = True
        if self.recipe.dev_metric == "sacrebleu":  # Its dev checks score text.
            settings["spacing"] = self.spacing.fingerprint if self.spacing else None
            settings["bleu_tokeniser"] = self.corpus.bleu_tokeniser
        return settings

    def needs(self) -> list[Artifact]:
        corpus = self.corpus
        dev = [corpus.text["dev"], corpus.dev, corpus.dev.words]
        needs = [self.data, corpus.subwords, *dev, self.parent, self.spacing, self.fetched]
        if self.kind.has_own_tokens:  # It reads the pairs as they were typed.
            needs += [corpus.cleaned, corpus.train]
        return [need for need in needs if need]

    # What its job does.

    def write(self, job: Job) -> None:
        """With no pair to train on, the folder only records a gap."""
        from lengthlab.training.checkpoint import OPTIMISER_FILE, Checkpoint, save_optimiser
        from lengthlab.training.trainer import Trainer, warn_of_long_pair

        if not len(Encoded.open(self.data.folder)):
            write_json(job.output / "model.json", {"gap": "no training pair has this length"})
            (job.output / self.main_file).touch()
            return

        recipe = self.recipe
        fingerprint = self.resume_folder.name.rpartition("_")[2]
        checkpoint = Checkpoint(self.checkpoint, fingerprint, job.settings.checkpoint_seconds)
        torch.default_generator.manual_seed(self.seed)
        trainee = self._trainee(checkpoint)
        dev = DevSet(self.corpus, trainee.dev_sources)
        with device_for(job) as device:
            trainer = Trainer(
                once_it_fits(lambda: trainee.network.to(device), "the model"),
                self.loss,
                trainee.data,
                trainee.dev,
                lambda _: dev.check(once_it_fits(trainee.as_model, "the dev check"), recipe),
                self.seed,
                checkpoint,
                self._dtype(job, device),
            )
            if self.parent and self.parent.stores_optimiser:
                trainer.go_on_from(self.parent.folder / OPTIMISER_FILE)
            on_host = job.settings.resources.train.mem_mb * 10**6
            memory = card_share(device) if device.type == "cuda" else on_host
            warn_of_long_pair(trainee.data, trainer.rows, trainee.heads, memory)
            # SLURM sends these before a time limit, and when a job is cancelled.
            for number in (signal.SIGTERM, signal.SIGUSR1):
                signal.signal(number, lambda *_: trainer.interrupt.set())

            progress = trainer.run()

            record: dict[str, Any] = {
                "updates": progress.step,
                "epochs": progress.epoch,
                "stopped_by": stop_reason(recipe, progress),
                "kept_update": progress.best_step if recipe.keep == "best" else progress.step,
                "target_tokens": progress.target_tokens,
                "seconds": round(progress.seconds, 1),
                "parameters": sum(weight.numel() for weight in trainee.network.parameters()),
                **trainer.platform(),
                "platforms": progress.platforms,
                "method": trainer.updater.method,
                "fallback": trainer.updater.fallback,
            }
            if recipe.max_pieces:
                record["pairs_over_max_pieces"] = trainer.pairs_left_out
            if self.stores_optimiser:
                path = job.output / OPTIMISER_FILE
                save_optimiser(path, trainer.model, trainer.optimiser, progress.step)
            trainee.save(job.output, record)
        with (job.output / "curve.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, _CURVE_COLUMNS)
            writer.writeheader()
            writer.writerows(progress.curve)

    def _trainee(self, checkpoint: Checkpoint) -> Trainee:
        corpus, start = self.corpus, self.parent or self.fetched
        warm_start = WarmStart.of(self.recipe)
        if warm_start and (self.parent or checkpoint.can_resume()):  # Those have all the weights.
            warm_start = None
        if warm_start:
            warm_start.require_whole()
        setup = TrainingSetup(
            tokenisation=corpus.settings.tokenisation,
            vocabulary=corpus.subwords.load(),
            spacing=Spacing.load(Path(self.spacing.path)) if self.spacing else Spacing(),
            view=self.view,
            viewed_pairs=Encoded.open(self.data.folder),
            all_pairs=lambda: Encoded.open(corpus.train.folder),
            all_texts=corpus.cleaned.pairs,
            dev_texts=list(corpus.text["dev"].pairs()),
            dev_words=list(corpus.dev.words.pairs()),
            start=start.folder if start else None,
            warm_start=warm_start.folder if warm_start else None,
            origin=self.fetched.origin() if self.fetched else {},
        )
        trainee = self.kind.trainee(self.recipe, setup)
        if warm_start:
            warm_start.confirm(corpus.digests[warm_start.key])
        return trainee

    def _dtype(self, job: Job, device: torch.device) -> torch.dtype:
        """`precision: auto` is the hardware's choice only for the first of a run's models."""
        from lengthlab.training.gradient import compute_dtype

        dtype = compute_dtype(self.recipe, device)
        if self.recipe.precision != "auto":
            return dtype
        preferred = str(dtype).removeprefix("torch.")
        settled = settle_precision(job.shared_folder, preferred)
        if settled != preferred:
            message = "Training in %s like the run's other models, though this hardware prefers %s"
            logger.info(message, settled, preferred, extra={"console": True})
        return getattr(torch, settled)

    @cached_property
    def resume_folder(self) -> Path:
        """Its own, unless it was begun under the former setting `compile: true`."""
        folder = super().resume_folder
        if folder.parent.exists() and not folder.exists():
            former = folder.with_name(f"{self.label}_{self._fingerprint_if_compiled()}")
            if former.exists():
                return former
        return folder

    def _fingerprint_if_compiled(self) -> str:
        settings = self.settings()
        settings["recipe"]["compile"] = True
        if self.parent:
            settings["parent"] = self.parent._fingerprint_if_compiled()
        return fingerprint_of([self.stage, self.version, settings])

    @property
    def checkpoint(self) -> Path:
        return self.resume_folder / "checkpoint.safetensors"

    def saved_progress(self) -> Progress | None:
        """Where its checkpoint stands, read with no torch. None if it has no readable one."""
        try:
            state = parse_json(safetensors_metadata(self.checkpoint)["state"], self.checkpoint)
            del state["fingerprint"]
            return Progress.from_stored(state)
        except (KeyError, TypeError, LengthlabError):
            return None

    # What later stages read of it.

    def stored_in(self) -> list[Artifact]:
        return [self, self.spacing] if self.spacing else [self]

    def files(self) -> ModelFiles:
        vocabulary = self.folder / "vocabulary.json"
        return self._files(self.folder, vocabulary, **recipe_fields(self.recipe))

    def gap(self) -> str | None:
        return read_json(self.folder / "model.json").get("gap")

    def made_from(self) -> dict[str, Any]:
        return {"weights": weights_checksum(self.folder)}

    # Its reuse.

    def is_author_of(self, decode_folder: Path, copied_from: Path | None) -> bool:
        """On a GPU, two trainings of one fingerprint give different weights."""
        weights = weights_checksum(copied_from or self.folder)
        if not (weights and super().is_author_of(decode_folder, copied_from)):
            return False
        its_model = decode_folder.parents[2] / self.stage / decode_folder.parent.name
        return weights == (read_record(decode_folder).get("weights") or weights_checksum(its_model))

    def equals_among(self, stored: dict[str, StoredModel]) -> Iterator[Path]:
        """The folders of the stored models, by fingerprint, that were trained as this would be."""
        alike = [fingerprint for fingerprint in stored if self._trains_as(fingerprint, stored)]
        # With its very own fingerprint, the copy's decodes can be reused too.
        for fingerprint in sorted(alike, key=lambda fingerprint: fingerprint != self.fingerprint):
            for folder in stored[fingerprint].folders:
                if not self.fetched or self.fetched.is_the_same_in(folder.parents[1]):
                    yield folder

    def _trains_as(self, fingerprint: str, stored: dict[str, StoredModel]) -> bool:
        """Whether a stored model differs at most in settings that its training never used."""
        if fingerprint == self.fingerprint:
            return True
        if fingerprint not in stored:
            return False
        settings = stored[fingerprint].settings
        if settings.get("train") != self.data.fingerprint:
            return False
        if self.parent:
            if not self.parent._trains_as(settings["parent"], stored):
                return False
            settings = {**settings, "parent": self.parent.fingerprint}
        unused = self.recipe.unused_in_training | set(RETIRED_RECIPE_KEYS)
        stopped_by = training_record(stored[fingerprint].folders[0]).get("stopped_by")
        if stopped_by in ("max_steps", "max_epochs"):
            # Its early stops never came, so it equals a model that has none.
            unused |= {key for key, off in EARLY_STOPS.items() if getattr(self.recipe, key) == off}

        def hash_of_used(settings: dict[str, Any]) -> str:
            recipe = {key: value for key, value in settings["recipe"].items() if key not in unused}
            return fingerprint_of({**settings, "recipe": recipe})

        return hash_of_used(settings) == hash_of_used({"version": self.version, **self.settings()})

    def copy(self, source: Path, output: Path) -> None:
        """The copy takes its own recipe's search settings, which `translate` reads."""
        super().copy(source, output)
        description = read_json(output / "model.json")
        if "recipe" in description:  # A gap has none.
            keys = {*self.recipe.unused_in_training, *EARLY_STOPS}
            description["recipe"] |= self.recipe.model_dump(include=keys)
            write_json(output / "model.json", description)


@dataclass(frozen=True)
class StoredModel:
    """The finished folders of one fingerprint, in any run."""

    folders: list[Path]

    @cached_property
    def settings(self) -> dict[str, Any]:
        return read_json(self.folders[0] / "settings.json")


def training_record(folder: Path) -> dict[str, Any]:
    """What a model's folder says of its training. It is empty for a gap, or if it is unreadable."""
    try:
        return dict(read_json(folder / "model.json").get("training", {}))
    except (LengthlabError, OSError, UnicodeError):
        return {}


def weights_checksum(folder: Path) -> str | None:
    """The checksum of a model folder's weights, or None if it has none."""
    weights = folder / TrainedModel.main_file
    if not weights.is_file():
        return None
    recorded: str | None = read_record(folder).get("sha256", {}).get(weights.name)
    return recorded or content_digest(weights)


def settle_precision(shared_folder: Path, proposal: str) -> str:
    """The first proposal in this call of Snakemake holds for all its jobs."""
    choice = shared_folder / "precision.json"
    with FileLock(shared_folder / "precision.lock"):
        if not choice.exists():
            write_json(choice, {"precision": proposal})
    return str(read_json(choice)["precision"])
