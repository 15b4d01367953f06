"""The stages `read`, which puts a split's parts into one file of pairs, and `find_overlap`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lengthlab.config.corpora import Corpus, Split
from lengthlab.config.parts import (
    DocumentsPart,
    EuroparlPart,
    GeneratedPart,
    IwsltPart,
    Part,
    Remote,
    SacrebleuPart,
)
from lengthlab.corpus.chats import Chat, document_files
from lengthlab.corpus.lines import normalise
from lengthlab.corpus.pairs import TextPair, read_pairs, write_pairs
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.errors import LengthlabError
from lengthlab.stages.download import Download, Mirrored
from lengthlab.storage import read_json, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import content_digest, files_digest

logger = logging.getLogger(__name__)
_TURNS_FILE = "turns.json"  # for each source that is a chat or a document, its messages as typed


@dataclass(frozen=True, eq=False)
class RunCorpus:
    """A corpus as one run found it: its settings, and the hashes of its files."""

    name: str
    settings: Corpus
    root: Path  # the run's folder
    digests: dict[str, str]  # of the user's own files and models
    mirrored: dict[str, Mirrored] = field(default_factory=dict)  # by address


@dataclass(frozen=True)
class Prepared(Artifact):
    """Any stage between a corpus's raw text and its arrays of ids."""

    is_repeatable = True
    corpus: RunCorpus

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
    definition: Split
    is_raw: bool = False  # True leaves the references as they were published.

    @property
    def label(self) -> str:
        return f"{self.corpus.name}_{self.split}"

    def settings(self) -> dict[str, Any]:
        settings = {
            "parts": [self._part_settings(part) for part in self.definition.parts],
            "limit": self.definition.limit,
            **self.corpus.settings.resolved("source", "target"),
        }
        if self.normalises_references:
            settings["normalise_references"] = True
        if self.generated_split:
            settings |= {"disjoint_splits": True, "of": self.generated_split}
        return settings

    def _part_settings(self, part: Part) -> dict[str, Any]:
        """A file counts by its content, and a download by its address."""
        settings = part.resolved()
        for key, place in part.locations().items():
            if isinstance(place, Remote):
                settings[key] = Download(place).settings()
                mirrored = self.mirrored().get(place)
                if mirrored and not mirrored.by_address:
                    settings[key]["content"] = mirrored.sha256
            else:
                settings[key] = self.corpus.digests[_digest_key(place, part)]
        return settings

    @property
    def normalises_references(self) -> bool:
        """Whether its references are normalised. Only a test set's are, so nothing retrains."""
        is_test = self.split not in ("train", "dev")
        return self.corpus.settings.normalise_references and is_test and not self.is_raw

    @property
    def generated_split(self) -> str | None:
        """Which share of the generated language's sources it draws from, if it is held to one."""
        settings = self.corpus.settings
        is_generated = any(isinstance(part, GeneratedPart) for part in self.definition.parts)
        if not (is_generated and settings.disjoint_splits):
            return None
        if self.split == "train":
            return "train"
        return "dev" if self.definition == settings.dev else "test"

    def mirrored(self) -> dict[str | Remote, Mirrored]:
        """The mirror's file for each of its addresses that has no checksum."""
        return {
            remote: self.corpus.mirrored[remote.url]
            for remote in self.definition.remotes
            if remote.url in self.corpus.mirrored and not remote.checksum
        }

    def downloads(self) -> dict[str | Remote, Download]:
        """The download for each other address, and for each name of a sacreBLEU test set."""
        languages, mirrored = "-".join(self.corpus.settings.languages), self.mirrored()
        downloads: dict[str | Remote, Download] = {
            remote: Download(remote) for remote in self.definition.remotes if remote not in mirrored
        }
        for part in self.definition.parts:
            if isinstance(part, SacrebleuPart):
                downloads |= {name: Download((name, languages)) for name in part.sacrebleu}
        return downloads

    def needs(self) -> list[Artifact]:
        return list(self.downloads().values())

    def write(self, job: Job) -> None:
        corpus, file = self.corpus.settings, job.output / self.main_file
        user_files: set[str] = set()
        warnings: list[tuple[int, str]] = []
        pairs = self._read(user_files, warnings)
        if self.normalises_references:
            normalised = Tokeniser(corpus, corpus.target).normalised
            pairs = ((source, normalise(normalised(reference))) for source, reference in pairs)
        if self.definition.has_whole_inputs:
            listed = list(pairs)
            turns = [source.turns if isinstance(source, Chat) else None for source, _ in listed]
            write_json(job.output / _TURNS_FILE, {"turns": turns})
            pairs = iter(listed)
        count = write_pairs(file, pairs)
        self._require_unchanged()
        for part, warning in warnings:
            if not self.is_as_is(part):
                logger.warning("warning: %s", warning)

        origin = ", ".join(sorted(user_files)) or "its source"
        if not count:
            raise LengthlabError(f"no {self.split} pairs for {self.corpus.name} in {origin}")
        if self.split == "dev" and not any(reference for _, reference in read_pairs(file)):
            raise LengthlabError(
                f"every dev reference of {self.corpus.name} is blank in {origin}, "
                "so dev could not choose between weights; check its target side"
            )
        write_json(job.output / "warnings.json", {"warnings": warnings})
        logger.info("Read %d pairs", count)

    def _read(self, user_files: set[str], warnings: list[tuple[int, str]]) -> Iterator[TextPair]:
        """Yield the pairs. Note the user's files that were opened, and each part's warnings."""
        from lengthlab.corpus.readers import read_split

        corpus, downloads, mirrored = self.corpus.settings, self.downloads(), self.mirrored()

        def locate(place: str | Remote) -> Path:
            if place in downloads:
                return downloads[place].file
            path = mirrored[place].path if place in mirrored else str(place)
            user_files.add(path)
            return Path(path).expanduser()

        def warn(part: int, warning: str) -> None:
            warnings.append((part, warning))

        is_tokenised, limit = corpus.tokeniser == "spaces", corpus.max_held_out_characters
        for source, target in read_split(
            self.definition, *corpus.languages, locate, warn, is_tokenised, self.generated_split
        ):
            for line in (source, target):
                if self.split != "train" and len(line.text) > limit:
                    raise line.fault(
                        f"{len(line.text):,} characters, over max_held_out_characters "
                        f"({limit:,}); such lines are never cut or dropped"
                    )
            yield source.text, target.text

    def _require_unchanged(self) -> None:
        """The fingerprint holds the files' hashes from when the run began."""
        for part in self.definition.parts:
            for key, digest in part_digests(part).items():
                if digest != self.corpus.digests[key]:
                    raise LengthlabError(f"{key} changed during the run; run again")
        for mirrored in self.mirrored().values():
            if content_digest(Path(mirrored.path)) != mirrored.sha256:
                raise LengthlabError(f"{mirrored.path} changed during the run; run again")
            mirrored.pin()

    def pairs(self) -> Iterator[TextPair]:
        """The pairs that its job wrote."""
        pairs = read_pairs(Path(self.path))
        if not self.definition.has_whole_inputs:
            return pairs
        all_turns = read_json(self.folder / _TURNS_FILE)["turns"]
        return (
            (Chat.of(turns) if turns else source, reference)
            for (source, reference), turns in zip(pairs, all_turns, strict=True)
        )

    def preview(self) -> list[TextPair] | None:
        """Its pairs, even before its job has run. None if they are yet to be downloaded."""
        if self.is_finished:
            return list(self.pairs())
        if all(download.is_finished for download in self.needs()):
            return list(self._read(set(), []))
        return None

    def is_as_is(self, part: int) -> bool:
        """Whether the config insists that this part holds plain sentences."""
        return bool(getattr(self.definition.parts[part], "as_is", False))

    def warnings(self) -> list[str]:
        """What looked odd when it was read, if it has been."""
        path = self.folder / "warnings.json"
        if not path.is_file():
            return []
        return [text for part, text in read_json(path)["warnings"] if not self.is_as_is(part)]


def part_digests(part: Part) -> dict[str, str]:
    """The hash of each local file or folder that a part of a corpus reads."""
    places = (place for place in part.locations().values() if isinstance(place, str))
    return {_digest_key(place, part): _digest(Path(place).expanduser(), part) for place in places}


def _digest_key(place: str, part: Part) -> str:
    """An IWSLT folder has a hash for each choice of sets."""
    return f"{place}\t{' '.join(part.sets)}" if isinstance(part, IwsltPart) else place


def _digest(path: Path, part: Part) -> str:
    if isinstance(part, DocumentsPart):
        return files_digest(document_files(path))
    if path.is_dir() and isinstance(part, EuroparlPart):
        return files_digest(sorted(path.rglob("europarl-v7.*")))
    if not (path.is_dir() and isinstance(part, IwsltPart)):
        return content_digest(path)
    # Only the sets that it reads, so that another test year needs no training.
    patterns = ("train.tags.*" if name == "train" else f"*.{name}.*.xml" for name in part.sets)
    files = sorted(file for pattern in patterns for file in path.rglob(pattern))
    return files_digest([file for file in files if not file.name.startswith(".")])


@dataclass(frozen=True)
class Overlap(Prepared):
    """The test sentences whose source the training text also holds."""

    stage = "overlap"
    main_file = "overlap.json"
    train: Text
    test: Text

    @property
    def label(self) -> str:
        return self.corpus.name if self.test.split == "test" else self.test.label

    def settings(self) -> dict[str, Any]:
        return {"train": self.train.fingerprint, "test": self.test.fingerprint}

    def needs(self) -> list[Artifact]:
        return [self.train, self.test]

    def write(self, job: Job) -> None:
        sources = [source for source, _ in self.test.pairs()]
        wanted = set(sources) - {""}
        seen = {source for source, _ in self.train.pairs() if source in wanted}
        numbers = [number for number, source in enumerate(sources, 1) if source in seen]
        write_json(job.output / self.main_file, {"test_sentences": numbers})
        if numbers:
            logger.warning(
                "warning: %d of %d test sources are also in the training text "
                "(the first: number %d)",
                len(numbers),
                len(sources),
                numbers[0],
            )
