"""The artifacts of an experiment: a model's decodes, their scores, and its story."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact
from lengthlab.artifacts.corpus import TestSet
from lengthlab.artifacts.models import PlannedModel, UntrainedModel
from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.decoders.interface import Decoder
from lengthlab.measures.interface import Measure


@dataclass(frozen=True, eq=False)
class Decode(Artifact):
    """One decoder's outputs, for one model on one test set."""

    stage = "decodes"
    main_file = "outputs.npz"
    is_costly = True
    model: PlannedModel
    test: TestSet
    decoder_name: str
    decoder: Decoder
    precision: str
    shard_count: int = 1  # It changes no output.
    fits_cap: bool = False  # Its job then raises the decoder's max_length to suit the test set.

    @property
    def root(self) -> Path:
        return self.model.corpus.root

    @property
    def label(self) -> str:
        test = "" if self.test.name == PLAIN_TEST else f"_on_{self.test.name}"
        join = "" if self.test.join == 1 else f"_join{self.test.join}"
        return f"{self.model.name}/{self.decoder_name}{test}{join}"

    def _inputs(self) -> dict[str, Any]:
        model, decoder, test = self.model, self.decoder, self.test
        dev = model.corpus.dev
        if not isinstance(model, UntrainedModel):
            return {
                "test": test.encoded.fingerprint,
                "dev": dev.fingerprint if decoder.needs_dev else None,
            }
        # It has no pieces of the corpus, and no seed of its own.
        return {
            "test": test.text.fingerprint,
            "dev": dev.words.fingerprint if decoder.needs_dev else None,
            "seed": model.seed if decoder.uses_seed or decoder.plugin else None,
        }

    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model.fingerprint,
            **self._inputs(),
            **({} if self.test.join == 1 else {"join": self.test.join}),
            **({} if self.precision == "float32" else {"precision": self.precision}),
            **({"cap": "fitted"} if self.fits_cap else {}),
            "decoder": self.decoder.identity(),
        }

    @cached_property
    def shards(self) -> list["DecodeShard"]:
        """The jobs that share its sentences, if there are several."""
        is_cut = self.shard_count > 1 and self.decoder.block_size is not None
        return [DecodeShard(self, number) for number in range(self.shard_count) if is_cut]

    @property
    def uses_gpu(self) -> bool:
        """With shards, its own job only puts their outputs together."""
        return self.model.uses_gpu and not self.shards

    def leftovers(self) -> list[Path]:
        return [self.root / DecodeShard.stage / self.name]

    def needs(self) -> list[Artifact]:
        return [*self.needs_to_decode(), *self.shards]

    def needs_to_decode(self) -> list[Artifact]:
        """The model and the text."""
        corpus = self.model.corpus
        dev = [corpus.text["dev"], corpus.dev.words] if self.decoder.needs_dev else []
        return [*self.model.stored_in(), self.test.text, *dev]


@dataclass(frozen=True, eq=False)
class DecodeShard(Artifact):
    """The outputs for a share of a decode's sentences. It lasts until the decode is whole."""

    stage = "shards"
    main_file = "shard.json"
    outlives_its_inputs = False
    decode: Decode
    number: int

    @property
    def root(self) -> Path:
        return self.decode.root

    @property
    def label(self) -> str:
        return f"{self.decode.name}/{self.number + 1}-of-{self.decode.shard_count}"

    @property
    def uses_gpu(self) -> bool:
        return self.decode.model.uses_gpu

    def settings(self) -> dict[str, Any]:
        return {"decode": self.decode.fingerprint, "shard": [self.number, self.decode.shard_count]}

    def needs(self) -> list[Artifact]:
        return self.decode.needs_to_decode()


@dataclass(frozen=True, eq=False)
class Score(Artifact):
    """A decode's statistics for each test sentence."""

    stage = "scores"
    main_file = "statistics.npz"
    version = 2
    outlives_its_inputs = False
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
        model, test = self.decode.model, self.decode.test
        return {
            "decode": self.decode.fingerprint,
            "test": [text.fingerprint for text in (test.text, test.raw_text, test.words)],
            "spacing": model.spacing.fingerprint if model.spacing else None,
            "word_rules": model.corpus.settings.word_rules,
            "bleu_tokeniser": model.corpus.bleu_tokeniser,
            "measures": measures,
        }

    def needs(self) -> list[Artifact]:
        decode, test = self.decode, self.decode.test
        return [decode, *decode.model.stored_in(), test.text, test.raw_text, test.words]


@dataclass(frozen=True, eq=False)
class Story(Artifact):
    """How one model reads the example sentences, and where it would stop in their references."""

    stage = "stories"
    main_file = "story.json"
    outlives_its_inputs = False
    model: PlannedModel
    test: TestSet
    numbers: tuple[int, ...]  # of the sentences, from 1
    precision: str

    @property
    def root(self) -> Path:
        return self.model.corpus.root

    @property
    def label(self) -> str:
        return self.model.name

    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model.fingerprint,
            "test": [self.test.text.fingerprint, self.test.words.fingerprint],
            "sentences": sorted(self.numbers),
            "precision": self.precision,
        }

    def needs(self) -> list[Artifact]:
        return [*self.model.stored_in(), self.test.text]
