"""`lengthlab.load`: a finished run, read from its folder alone."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lengthlab.config.base import unknown
from lengthlab.corpus.pairs import TextPair, in_joins, read_pairs
from lengthlab.decoders.outputs import read_outputs
from lengthlab.errors import LengthlabError
from lengthlab.measures.reasoning import may_reason
from lengthlab.migration.stored import NEWER_COLUMNS
from lengthlab.models.interface import Codec, Model
from lengthlab.results.manifest import Manifest, StoredTest, System, as_list, differences, matching
from lengthlab.results.scores import read_csv
from lengthlab.storage import verify

_MODEL_COLUMNS = ("study", "corpus", "view", "recipe", "label_smoothing", "seed")
OUTPUT_COLUMNS = [
    "sentence",
    "source",
    "reference",
    "text",
    "log_prob",
    "draws",
    "capped",
    "length",
]


def load(folder: str | PathLike[str]) -> "FinishedRun":
    """Open `results/<name>` or a published folder, wherever it has been moved."""
    return FinishedRun(Path(folder).expanduser().resolve())


class FinishedRun:
    """A run's tables, outputs and models.

    Filters are the columns of scores.csv that name a system. Each takes a value or a list.
    """

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise LengthlabError(f"{folder}: no such folder")
        if not (folder / "scores.csv").is_file():
            raise LengthlabError(
                f"{folder} holds no scores.csv: it is not a run's folder, or the run is unfinished"
            )
        self.folder = folder
        # Read together, so that a later run in the same folder cannot set them at odds.
        self.scores = self._table("scores.csv")
        self.claims = self._table("claims.csv")
        manifest = folder / "manifest.json"
        self._stored_manifest = Manifest.load(manifest) if manifest.is_file() else None

    def __repr__(self) -> str:
        return f"lengthlab.load({str(self.folder)!r})"

    def _table(self, name: str) -> pd.DataFrame:
        table = read_csv(self.folder / name)
        newer = NEWER_COLUMNS[name]
        return table.assign(**{column: newer[column] for column in newer if column not in table})

    @cached_property
    def _manifest(self) -> Manifest:
        if self._stored_manifest:
            return self._stored_manifest
        if (self.folder / "decodes").is_dir():
            raise LengthlabError(
                f"{self.folder} has no manifest.json yet; run snakemake on its config once, "
                "which trains and decodes nothing"
            )
        raise LengthlabError(f"{self.folder} is a published folder, with no outputs or models")

    def outputs(self, **filters: Any) -> pd.DataFrame:
        """A row for each distinct output of each system that passes the filters.

        `slice` and `sentence`, which counts from 0, narrow the sentences. The column `reasoning`
        is there only if some output has any.
        """
        tables = [
            pd.concat(frames).sort_values("sentence", kind="stable")
            for frames in map(list, self._frames_by_system(**filters))
            if frames
        ]
        if not tables:
            columns = matching(self._manifest, {})[0][1].columns
            return pd.DataFrame(columns=[*columns, *OUTPUT_COLUMNS])
        table = pd.concat(tables, ignore_index=True)
        return table.fillna({"reasoning": ""})  # for the chunks that had none

    def iter_outputs(self, **filters: Any) -> Iterator[pd.DataFrame]:
        """The rows of `outputs`, about 20,000 at a time, for decodes too large for memory.

        A sentence's outputs from one system come in one table.
        """
        return (frame for frames in self._frames_by_system(**filters) for frame in frames)

    def _frames_by_system(self, **filters: Any) -> list[Iterator[pd.DataFrame]]:
        trust_code = filters.pop("trust_code", False)
        slices, numbers = filters.pop("slice", None), filters.pop("sentence", None)
        systems = matching(self._manifest, filters)
        known = list(dict.fromkeys(name for test, _ in systems for name in test.slices))
        if slices is not None:
            for name in as_list(slices):
                if name not in known:
                    raise LengthlabError(unknown("slice", str(name), known))
        if numbers is not None:
            numbers, count = (
                set(as_list(numbers)),
                max(len(test.slices["all"]) for test, _ in systems),
            )
            if outside := numbers - set(range(count)):
                raise LengthlabError(
                    f"unknown sentence {outside.pop()!r}; allowed: 0 to {count - 1}"
                )

        def chosen(test: StoredTest) -> set[int] | None:
            if slices is None:
                return numbers
            members = {index for name in as_list(slices) for index in test.slices.get(name, ())}
            return _both(members, numbers)

        return [self._frames(test, system, chosen(test), trust_code) for test, system in systems]

    def _frames(
        self, test: StoredTest, system: System, sentences: set[int] | None, trust_code: bool
    ) -> Iterator[pd.DataFrame]:
        pairs = list(in_joins(read_pairs(self._existing(test.text)), test.join))
        for decode in system.decodes:
            files = self._manifest.models[decode.model]
            self._existing(files.vocabulary or files.folder)
            path = self._existing(decode.outputs)
            codec = files.output_codec(self.folder, trust_code)
            for frame in output_frames(path, codec, pairs, _both(decode.sentences, sentences)):
                yield frame.assign(**system.columns)[[*system.columns, *frame.columns]]

    def model(self, *, device: str = "cpu", trust_code: bool = False, **filters: Any) -> Model:
        """The one model that passes the filters.

        `trust_code` lets it run the code stored with it: a plug-in view's, or the model's own.
        """
        systems = matching(self._manifest, filters)
        names = {decode.model for _, system in systems for decode in system.decodes}
        if len(names) > 1:
            choices = "; ".join(differences(systems, _MODEL_COLUMNS)) or "the view of one of them"
            raise LengthlabError(f"{len(names)} models pass these filters; choose by {choices}")
        files = self._manifest.models[names.pop()]
        self._existing(files.folder)
        return files.open(self.folder, device, trust_code=trust_code)

    def _existing(self, relative: str) -> Path:
        if not (path := self.folder / relative).exists():
            raise LengthlabError(f"{path} is missing; it belongs in the run's folder")
        if path.is_file():
            verify(path.parent)
        return path


def _both(first: Iterable[int] | None, second: set[int] | None) -> set[int] | None:
    """The sentences in both, where None stands for all."""
    if first is None:
        return second
    return set(first) if second is None else second.intersection(first)


def output_frames(
    path: Path, codec: Codec, pairs: list[TextPair], sentences: Collection[int] | None
) -> Iterator[pd.DataFrame]:
    """A table for each stored chunk. Only the sentences asked for are detokenised."""
    for chunk in read_outputs(path, sentences):
        ids = chunk.sequences
        sources, references = zip(*(pairs[index] for index in chunk.sentence), strict=True)
        columns = (
            chunk.sentence,
            sources,
            references,
            [codec.text(row) for row in ids],
            chunk.log_prob,
            chunk.draws,
            chunk.capped,
            codec.word_ids(ids).lengths,
        )
        frame = pd.DataFrame(dict(zip(OUTPUT_COLUMNS, columns, strict=True)))
        if may_reason(codec) and any(reasonings := [codec.reasoning(row) for row in ids]):
            frame["reasoning"] = reasonings
        yield frame
