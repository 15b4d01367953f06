"""The artifacts between raw text and token arrays."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lengthlab.artifacts.artifact import Artifact, fingerprint_of
from lengthlab.artifacts.digests import content_digest, digest_key
from lengthlab.artifacts.mirror import Mirrored
from lengthlab.config.corpora import Split
from lengthlab.config.parts import GeneratedPart, Part, Remote, SacrebleuPart
from lengthlab.corpus.pairs import TextPair, read_pairs
from lengthlab.corpus.spacing import SPACING_FILE
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.storage import read_json

if TYPE_CHECKING:
    from lengthlab.artifacts.corpus import CorpusPlan

RESULTS = Path("results")
DIGEST_CACHE = RESULTS / ".digests"
MIRROR_PINS = RESULTS / ".mirrored"


@dataclass(frozen=True)
class Download(Artifact):
    """A fetched file, which all runs share."""

    stage = "downloads"
    main_file = "settings.json"
    # A remote file, or a sacreBLEU test set and its language pair.
    origin: Remote | tuple[str, str]

    @property
    def root(self) -> Path:
        return RESULTS

    @property
    def label(self) -> str:
        return re.sub(r"[^\w.-]", "-", self.file_name, flags=re.ASCII)[-80:]

    @property
    def file_name(self) -> str:
        if isinstance(self.origin, Remote):
            return Path(urlsplit(self.origin.url).path).name
        return f"{'.'.join(self.origin).replace('/', '-')}.tsv"

    def settings(self) -> dict[str, Any]:
        if isinstance(self.origin, Remote):
            return {"url": self.origin.url, "checksum": self.origin.checksum}
        return {"sacrebleu": self.origin}

    def needs(self) -> list[Artifact]:
        return []

    def mirrored(self, file: Path) -> Mirrored:
        """A mirror's file that stands in for it."""
        assert isinstance(self.origin, Remote)
        sha256, stored = content_digest(file, DIGEST_CACHE), self.folder / self.file_name
        is_download = stored.is_file() and content_digest(stored, DIGEST_CACHE) == sha256
        return Mirrored.of(self.origin.url, file, sha256, is_download, MIRROR_PINS)


@dataclass(frozen=True)
class Prepared(Artifact):
    """Preparation is deterministic, so remaking one never outdates what was made from it."""

    corpus: "CorpusPlan"

    @property
    def root(self) -> Path:
        return self.corpus.root

    @property
    def label(self) -> str:
        return self.corpus.name


@dataclass(frozen=True)
class Text(Prepared):
    """One split's pairs, read and normalised."""

    stage = "text"
    main_file = "pairs.tsv"
    split: str
    is_raw: bool = False  # True leaves the references as they were published.

    @property
    def label(self) -> str:
        return f"{self.corpus.name}_{self.split}"

    @property
    def definition(self) -> Split:
        return self.corpus.splits[self.split]

    @property
    def normalises_references(self) -> bool:
        """Only a test set does, so that the setting trains nothing again."""
        is_test = self.split not in ("train", "dev")
        return self.corpus.settings.normalise_references and is_test and not self.is_raw

    @property
    def generated_split(self) -> str | None:
        """Whose share of the generated language's sources it draws from, if it is held to one."""
        settings = self.corpus.settings
        is_generated = any(isinstance(part, GeneratedPart) for part in self.definition.parts)
        if not (is_generated and settings.disjoint_splits):
            return None
        if self.split == "train":
            return "train"
        return "dev" if self.definition == settings.dev else "test"

    def settings(self) -> dict[str, Any]:
        return {
            "parts": [self._part_settings(part) for part in self.definition.parts],
            "limit": self.definition.limit,
            **self.corpus.settings.resolved("source", "target"),
            **({"normalise_references": True} if self.normalises_references else {}),
            **({"disjoint_splits": True, "of": split} if (split := self.generated_split) else {}),
        }

    def _part_settings(self, part: Part) -> dict[str, Any]:
        contents = {
            key: self._remote_settings(place)
            if isinstance(place, Remote)
            else self.corpus.digests[digest_key(place, part)]
            for key, place in part.locations().items()
        }
        return {**part.resolved(), **contents}

    def _remote_settings(self, remote: Remote) -> dict[str, Any]:
        mirrored = self.mirrored().get(remote)
        content = {"content": mirrored.sha256} if mirrored and not mirrored.by_address else {}
        return {**Download(remote).settings(), **content}

    def mirrored(self) -> dict[str | Remote, Mirrored]:
        """Its addresses that have no checksum, and are read from the mirror."""
        known, remotes = self.corpus.mirrored, self.definition.remotes
        return {at: known[at.url] for at in remotes if at.url in known and not at.checksum}

    def is_as_is(self, part: int) -> bool:
        """Whether the config insists that this part holds plain sentences."""
        return bool(getattr(self.definition.parts[part], "as_is", False))

    def warnings(self) -> list[str]:
        """What looked odd when it was read, if it has been."""
        if not (path := self.folder / "warnings.json").is_file():
            return []
        return [text for part, text in read_json(path)["warnings"] if not self.is_as_is(part)]

    def downloads(self) -> dict[str | Remote, Download]:
        languages = "-".join(self.corpus.settings.languages)
        mirrored = self.mirrored()
        found: dict[str | Remote, Download] = {
            at: Download(at) for at in self.definition.remotes if at not in mirrored
        }
        for part in self.definition.parts:
            if isinstance(part, SacrebleuPart):
                found |= {name: Download((name, languages)) for name in part.sacrebleu}
        return found

    def needs(self) -> list[Artifact]:
        return list(self.downloads().values())


@dataclass(frozen=True)
class Cleaned(Prepared):
    """The training pairs worth keeping, cut into shards."""

    stage = "cleaned"
    main_file = "counts.json"

    def content(self) -> dict[str, Any]:
        """How the text is cut into shards changes no result, so this leaves it out."""
        rules = self.corpus.settings.resolved("drop_copies", "drop_repeats", "max_characters")
        return {"text": self.corpus.text["train"].fingerprint, "version": self.version, **rules}

    def settings(self) -> dict[str, Any]:
        return {**self.content(), "shards": self.corpus.settings.shards}

    def needs(self) -> list[Artifact]:
        return [self.corpus.text["train"]]

    def pairs(self) -> Iterator[TextPair]:
        """The pairs that its job kept, in the order of the training arrays."""
        for number in range(self.corpus.settings.shards):
            yield from read_pairs(self.folder / f"shard-{number}.tsv")


@dataclass(frozen=True)
class Shard(Prepared):
    """One shard of a split. Dev and each test set are a single shard."""

    split: str
    number: int

    @property
    def label(self) -> str:
        return f"{self.corpus.name}_{self.split}" + (
            f"-{self.number}" if self.split == "train" else ""
        )


@dataclass(frozen=True)
class Tokenised(Shard):
    """A shard's pairs, cut into words."""

    stage = "tokenised"
    main_file = "words.tsv"

    def settings(self) -> dict[str, Any]:
        [text] = self.needs()
        tokenisation = self.corpus.settings.tokenisation.identity()
        return {"text": text.fingerprint, "shard": self.number, **tokenisation}

    def needs(self) -> list[Artifact]:
        return [self.corpus.cleaned if self.split == "train" else self.corpus.text[self.split]]


def _training_words(corpus: "CorpusPlan") -> dict[str, Any]:
    """All that the words of the training text depend on."""
    return {
        "text": fingerprint_of([corpus.cleaned.content(), Tokenised.version]),
        **corpus.settings.tokenisation.identity(),
    }


@dataclass(frozen=True)
class Subwords(Prepared):
    """The vocabulary learned from the training text."""

    stage = "subwords"
    main_file = "vocabulary.json"

    def settings(self) -> dict[str, Any]:
        return {
            **_training_words(self.corpus),
            **self.corpus.settings.resolved(
                "merges", "joint_bpe", "bpe_words", "restrict_pieces", "pad_outputs"
            ),
        }

    def needs(self) -> list[Artifact]:
        return [
            Tokenised(self.corpus, "train", shard) for shard in range(self.corpus.settings.shards)
        ]

    def load(self) -> Vocabulary:
        """The vocabulary that its job learned."""
        return Vocabulary.load(self.folder / "vocabulary.json")


@dataclass(frozen=True)
class LearnedSpacing(Prepared):
    """How the training targets are spaced. Only turning words into text depends on it."""

    stage = "spacing"
    main_file = SPACING_FILE

    def settings(self) -> dict[str, Any]:
        return _training_words(self.corpus)

    def needs(self) -> list[Artifact]:
        return [self.corpus.cleaned]


@dataclass(frozen=True)
class EncodedShard(Shard):
    """A shard's pairs as ids."""

    stage = "encoded"
    main_file = "source.values"

    @cached_property
    def words(self) -> Tokenised:
        return Tokenised(self.corpus, self.split, self.number)

    def settings(self) -> dict[str, Any]:
        return {"words": self.words.fingerprint, "subwords": self.corpus.subwords.fingerprint}

    def needs(self) -> list[Artifact]:
        return [self.words, self.corpus.subwords]


@dataclass(frozen=True)
class TrainingArrays(Prepared):
    """All the training pairs as ids."""

    stage = "corpora"
    main_file = "summary.json"

    @property
    def shards(self) -> list[EncodedShard]:
        count = self.corpus.settings.shards
        return [EncodedShard(self.corpus, "train", number) for number in range(count)]

    def settings(self) -> dict[str, Any]:
        return {"subwords": self.corpus.subwords.fingerprint, "encoding": EncodedShard.version}

    def needs(self) -> list[Artifact]:
        return [*self.shards, self.corpus.cleaned]


@dataclass(frozen=True)
class ViewArrays(Prepared):
    """A view's training pairs as ids."""

    stage = "views"
    main_file = "summary.json"
    view: View

    @property
    def label(self) -> str:
        return f"{self.corpus.name}_{self.view.label}"

    def settings(self) -> dict[str, Any]:
        # A plug-in's settings may have any name, so they stand apart.
        view = {"view": self.view.identity()} if self.view.plugin else self.view.identity()
        return {"corpus": self.corpus.train.fingerprint, **view}

    def needs(self) -> list[Artifact]:
        return [self.corpus.train, self.corpus.subwords]


@dataclass(frozen=True)
class Overlap(Prepared):
    """The test sentences that are also in the training text."""

    stage = "overlap"
    main_file = "overlap.json"
    split: str

    @property
    def label(self) -> str:
        return self.corpus.name + ("" if self.split == "test" else f"_{self.split}")

    def settings(self) -> dict[str, Any]:
        train, test = self.needs()
        return {"train": train.fingerprint, "test": test.fingerprint}

    def needs(self) -> list[Artifact]:
        return [self.corpus.text["train"], self.corpus.text[self.split]]
