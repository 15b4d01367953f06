"""The stage `view`: the training pairs, truncated, bucketed, joined or tagged."""

import filecmp
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.corpus.encoded import Encoded, write_encoded
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.vocabulary import SIDES, Vocabulary
from lengthlab.stages.prepare import TrainingArrays, summary_of
from lengthlab.stages.read import Prepared
from lengthlab.storage import write_json
from lengthlab.store.artifact import Artifact, Job

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewArrays(Prepared):
    """A view's training pairs as ids, and what is odd about them."""

    stage = "views"
    main_file = "summary.json"
    train: TrainingArrays
    view: View

    @property
    def label(self) -> str:
        return f"{self.corpus.name}_{self.view.label}"

    def settings(self) -> dict[str, Any]:
        # A plug-in's settings may have any name, so they stand apart.
        view = {"view": self.view.identity()} if self.view.plugin else self.view.identity()
        return {"corpus": self.train.fingerprint, **view}

    def needs(self) -> list[Artifact]:
        return [self.train, self.train.subwords]

    def write(self, job: Job) -> None:
        view = self.view
        data, vocabulary = Encoded.open(self.train.folder), self.train.subwords.load()
        write_encoded(job.output, view.training_chunks(data, vocabulary))
        summary = summary_of(job.output) | view.summary(data)
        if view.plugin and not summary["pairs"]:
            raise view.fault("dropped every training pair; it must return the pairs to keep")
        job.check_view(summary)
        oddities = [
            *view.caveats(data, vocabulary),
            *self._oddities(job.output, summary, vocabulary),
        ]
        caveats = [f"The view {view.label} of {self.corpus.name} {oddity}." for oddity in oddities]
        for caveat in caveats:
            logger.warning("warning: %s", caveat)
        write_json(job.output / self.main_file, {**summary, "caveats": caveats})

    def _oddities(
        self, folder: Path, summary: dict[str, Any], vocabulary: Vocabulary
    ) -> Iterator[str]:
        files = [f"{side}.{array}" for side in SIDES for array in ("offsets", "values")]
        equal_files, _, _ = filecmp.cmpfiles(folder, self.train.folder, files, shallow=False)
        if equal_files == files:
            yield "changes no training pair, so its models learn from the full data"
        if self.view.plugin:  # The built-in views write no new words.
            viewed = Encoded.open(folder)
            sides = (viewed.source.values, viewed.target.values)
            if unknown := sum(np.count_nonzero(side == vocabulary.unknown_token) for side in sides):
                yield (
                    f"writes {unknown:,} pieces that the corpus lacks, which are all read as <unk>"
                )
        part_tokens = summary.get("part_tokens")  # of the pairs that a joined view draws on
        joined_tokens = summary.get("tokens_before_cut", summary["target_tokens"])
        if part_tokens and joined_tokens < part_tokens / 2:
            yield (
                f"holds only {joined_tokens / part_tokens:.0%} of its parts' text, "
                "as few of their lengths add up to its span"
            )
