"""The stages from a split's text to arrays of ids.

clean -> tokenise -> learn_bpe -> encode -> gather, and clean -> learn_spacing
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.corpus.encoded import Encoded, encode_pairs, write_encoded
from lengthlab.corpus.pairs import REASONS, TextPair, kept_pairs, read_pairs, write_pairs
from lengthlab.corpus.sequences import in_chunks
from lengthlab.corpus.spacing import SPACING_FILE
from lengthlab.corpus.subwords import learn_vocabulary, write_word_counts
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.vocabulary import SIDES, Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.stages.read import Prepared, Text
from lengthlab.storage import read_json, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import fingerprint_of

logger = logging.getLogger(__name__)
_SPACING_LINES = 50_000


@dataclass(frozen=True)
class Cleaned(Prepared):
    """The training pairs worth keeping, cut into shards."""

    stage = "cleaned"
    main_file = "counts.json"
    text: Text

    def content(self) -> dict[str, Any]:
        """Its settings without the number of shards, which changes no later result."""
        rules = self.corpus.settings.resolved("drop_copies", "drop_repeats", "max_characters")
        return {"text": self.text.fingerprint, "version": self.version, **rules}

    def settings(self) -> dict[str, Any]:
        return {**self.content(), "shards": self.corpus.settings.shards}

    def needs(self) -> list[Artifact]:
        return [self.text]

    def write(self, job: Job) -> None:
        corpus, file = self.corpus.settings, Path(self.text.path)
        with file.open("rb") as lines:
            total = sum(1 for _ in lines)
        dropped: Counter[str] = Counter()
        pairs = kept_pairs(file, corpus, dropped)
        shard_size = total // corpus.shards + 1
        kept = sum(
            write_pairs(job.output / f"shard-{number}.tsv", islice(pairs, shard_size))
            for number in range(corpus.shards)
        )
        if not kept:
            raise LengthlabError(f"all {total} training pairs were dropped: {dict(dropped)}")
        counts = {"read": total, **{reason: dropped[reason] for reason in REASONS}, "kept": kept}
        write_json(job.output / self.main_file, counts)
        logger.info("Training pairs: %s", counts)

    def shard_pairs(self, number: int) -> Iterator[TextPair]:
        """The pairs of one shard."""
        return read_pairs(self.folder / f"shard-{number}.tsv")

    def pairs(self) -> Iterator[TextPair]:
        """The pairs that its job kept, in the order of the training arrays."""
        for number in range(self.corpus.settings.shards):
            yield from self.shard_pairs(number)

    def counts(self) -> dict[str, Any]:
        """How many pairs were read, dropped for each reason, and kept."""
        return read_json(Path(self.path))


@dataclass(frozen=True)
class Tokenised(Prepared):
    """A shard's pairs cut into words, and the words' counts. Dev and test are one shard each."""

    stage = "tokenised"
    main_file = "words.tsv"
    text: Cleaned | Text
    number: int = 0

    @property
    def label(self) -> str:
        if isinstance(self.text, Cleaned):
            return f"{self.corpus.name}_train-{self.number}"
        return self.text.label

    def settings(self) -> dict[str, Any]:
        tokenisation = self.corpus.settings.tokenisation.identity()
        return {"text": self.text.fingerprint, "shard": self.number, **tokenisation}

    def needs(self) -> list[Artifact]:
        return [self.text]

    def write(self, job: Job) -> None:
        settings, text = self.corpus.settings.tokenisation, self.text
        tokenisers = {side: Tokeniser(settings, getattr(settings, side)) for side in SIDES}
        counts: dict[str, Counter[str]] = {side: Counter() for side in SIDES}

        def cut(side: str, sentence: str) -> str:
            words = tokenisers[side].words(sentence)
            counts[side].update(words)
            return " ".join(words)

        pairs = text.shard_pairs(self.number) if isinstance(text, Cleaned) else text.pairs()
        in_words = ((cut("source", source), cut("target", target)) for source, target in pairs)
        write_pairs(job.output / self.main_file, in_words)
        for side in SIDES:
            write_word_counts(job.output / f"{side}.counts", counts[side])

    def pairs(self) -> Iterator[TextPair]:
        """The pairs that its job wrote, with a space between each two words."""
        return read_pairs(Path(self.path))


def _training_words(cleaned: Cleaned) -> dict[str, Any]:
    """All that the words of the training text depend on."""
    return {
        "text": fingerprint_of([cleaned.content(), Tokenised.version]),
        **cleaned.corpus.settings.tokenisation.identity(),
    }


@dataclass(frozen=True)
class Subwords(Prepared):
    """The BPE vocabulary, learned from all the training shards' word counts."""

    stage = "subwords"
    main_file = "vocabulary.json"
    cleaned: Cleaned

    @property
    def shards(self) -> list[Tokenised]:
        numbers = range(self.corpus.settings.shards)
        return [Tokenised(self.corpus, self.cleaned, number) for number in numbers]

    def settings(self) -> dict[str, Any]:
        keys = ("merges", "joint_bpe", "bpe_words", "restrict_pieces", "pad_outputs")
        return {**_training_words(self.cleaned), **self.corpus.settings.resolved(*keys)}

    def needs(self) -> list[Artifact]:
        return [*self.shards]

    def write(self, job: Job) -> None:
        files = {side: [shard.folder / f"{side}.counts" for shard in self.shards] for side in SIDES}
        vocabulary = learn_vocabulary(files, self.corpus.settings)
        vocabulary.save(job.output / self.main_file)
        logger.info("%d merges, %d pieces", len(vocabulary.merges["target"]), len(vocabulary))

    def load(self) -> Vocabulary:
        """The vocabulary that its job learned."""
        return Vocabulary.load(Path(self.path))


@dataclass(frozen=True)
class LearnedSpacing(Prepared):
    """How the training targets are spaced. Only turning words into text depends on it."""

    stage = "spacing"
    main_file = SPACING_FILE
    cleaned: Cleaned

    def settings(self) -> dict[str, Any]:
        return _training_words(self.cleaned)

    def needs(self) -> list[Artifact]:
        return [self.cleaned]

    def write(self, job: Job) -> None:
        settings = self.corpus.settings
        stride = ceil(self.cleaned.counts()["kept"] / _SPACING_LINES)
        targets = (target for _, target in islice(self.cleaned.pairs(), 0, None, stride))
        Tokeniser(settings, settings.target).spacing_in(targets).save(job.output / self.main_file)


@dataclass(frozen=True)
class EncodedShard(Prepared):
    """A shard's pairs as ids."""

    stage = "encoded"
    main_file = "source.values"
    words: Tokenised
    subwords: Subwords

    @property
    def label(self) -> str:
        return self.words.label

    def settings(self) -> dict[str, Any]:
        return {"words": self.words.fingerprint, "subwords": self.subwords.fingerprint}

    def needs(self) -> list[Artifact]:
        return [self.words, self.subwords]

    def write(self, job: Job) -> None:
        write_encoded(job.output, encode_pairs(self.words.pairs(), self.subwords.load()))


@dataclass(frozen=True)
class TrainingArrays(Prepared):
    """All the training pairs as ids: the encoded shards, put together."""

    stage = "corpora"
    main_file = "summary.json"
    subwords: Subwords

    @property
    def shards(self) -> list[EncodedShard]:
        return [EncodedShard(self.corpus, words, self.subwords) for words in self.subwords.shards]

    def settings(self) -> dict[str, Any]:
        return {"subwords": self.subwords.fingerprint, "encoding": EncodedShard.version}

    def needs(self) -> list[Artifact]:
        return [*self.shards, self.subwords.cleaned]

    def write(self, job: Job) -> None:
        shards = (Encoded.open(shard.folder) for shard in self.shards)
        chunks = (shard.take(rows) for shard in shards for rows in in_chunks(np.arange(len(shard))))
        write_encoded(job.output, chunks)
        summary = {"cleaning": self.subwords.cleaned.counts(), **summary_of(job.output)}
        write_json(job.output / self.main_file, summary)


def summary_of(folder: Path) -> dict[str, Any]:
    """The sizes of the arrays in this folder."""
    data = Encoded.open(folder)
    return {
        "pairs": len(data),
        "source_tokens": len(data.source.values),
        "target_tokens": len(data.target.values),
        "target_length_counts": np.bincount(data.target.lengths).tolist(),
    }
