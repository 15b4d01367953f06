"""The stage `story`: how one model reads the example sentences, and where it would stop."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lengthlab.models.interface import Codec, Model
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.storage import write_json
from lengthlab.store.artifact import Artifact, Job


@dataclass(frozen=True, eq=False)
class Story(Artifact):
    """Each example's source as the model reads it, and the stops along its reference."""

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
            **self.model.identity_of_outputs(),
            "test": [self.test.text.fingerprint, self.test.words.fingerprint],
            "sentences": sorted(self.numbers),
            "precision": self.precision,
        }

    def needs(self) -> list[Artifact]:
        return [*self.model.stored_in(), self.test.text]

    def write(self, job: Job) -> None:
        numbered = enumerate(self.test.pairs(), 1)
        examples = {number: pair for number, pair in numbered if number in self.numbers}
        has_stops = self.test.has_references and self.model.kind.gives_log_probs
        sentences = {}
        if examples and not self.model.gap():
            # A few sentences are not worth a place in the queue for a GPU.
            model = self.model.files().open_unchecked(self.root, "cpu", self.precision, True)
            for number, (source, reference) in examples.items():
                stops = stops_along(model, source, reference) if has_stops else []
                sentences[number] = {
                    "source": model.codec.as_read(source),
                    "reference": as_scored(model.codec, reference),
                    "stops": [stop._asdict() for stop in stops],
                }
        write_json(job.output / self.main_file, {"sentences": sentences})


class Stop(NamedTuple):
    """A place where an output could end. The first is before any word, the last after them all."""

    words: int  # how many come before it
    last_words: str  # those since the place before
    log_prob_so_far: float  # of beginning with those words
    log_prob: float  # of writing those words and then ending


def stops_along(model: Model, source: str, reference: str) -> list[Stop]:
    """The stop after each word of a reference, or none if the model lacks the positions for it."""
    codec = model.codec
    [ids], room = codec.encode_targets([reference]), codec.room(codec.encode_sources([source]))
    if room is not None and len(ids) >= room[0]:
        return []
    tokens = model.score(source, reference)  # a row for each id, and one for the end token
    so_far = np.concatenate([[0.0], tokens["log_prob"].cumsum()])  # before each row
    words = codec.words(ids)
    stops: list[Stop] = []
    for count, place in _word_ends(codec, ids).items():
        last_words = " ".join(words[stops[-1].words if stops else 0 : count])
        ended = so_far[place] + tokens["end_log_prob"][place]
        stops.append(Stop(count, last_words, float(so_far[place]), float(ended)))
    return stops


def as_scored(codec: Codec, reference: str) -> str:
    """The reference, with the unknown token in place of any text that the model cannot write."""
    [ids] = codec.encode_targets([reference])
    return " ".join(codec.words(ids)) if codec.unknown_token in ids else reference


def _word_ends(codec: Codec, ids: list[int]) -> dict[int, int]:
    """For each count of whole words, how many of the ids write just those."""
    words = codec.words(ids)
    ends: dict[int, int] = {}
    for place in range(len(ids)):
        written = codec.words(ids[:place])
        if written == words[: len(written)]:  # Otherwise the last word is only begun.
            ends.setdefault(len(written), place)
    return dict(sorted({**ends, len(words): len(ids)}.items()))
