"""Trying a remedy on one half of a model's inputs."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lengthlab.decoders.generate import Generate
from lengthlab.decoders.outputs import in_output_chunks
from lengthlab.measures.interface import Statistics, load_statistics, save_statistics, select
from lengthlab.models.interface import Model
from lengthlab.stages.score import Score
from lengthlab.storage import replacing
from lengthlab.store.digests import fingerprint_of
from lengthlab.studies.probe.faults import (
    Sign,
    Yardstick,
    greatest_first,
)
from lengthlab.studies.probe.remedies import Remedies, Remedy

logger = logging.getLogger(__name__)

# Without references, outputs that take this much of their text from the input are copying it.
_COPYING = 0.5
_TRIALS_AHEAD = 3  # a guess for the time left, as nobody knows which remedy will work


class Outcome(NamedTuple):
    """What one remedy gives on one half of one join's inputs."""

    statistics: Statistics
    signs: list[Sign]

    @property
    def faults(self) -> list[str]:
        """The greatest first."""
        return list(dict.fromkeys(sign.fault for sign in greatest_first(self.signs)))


@dataclass(frozen=True, eq=False)
class Bench:
    """Tries remedies on the inputs of one join."""

    shipped: Score
    model: Model
    choosing: np.ndarray
    held_out: np.ndarray
    folder: Path  # Each trial is saved here, so that a killed job goes on from it.
    singles: "Bench | None"  # of the same sentences, if these are joined

    @property
    def join(self) -> int:
        return self.shipped.decode.test.join

    @property
    def all_inputs(self) -> list["Bench"]:
        """Itself, and any other inputs that its remedy will be used on."""
        return [self, self.singles] if self.singles else [self]

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick.of(self.shipped)

    @cached_property
    def notes(self) -> dict[str, Any]:
        return self.shipped.decode.notes()

    def outcome(self, remedy: Remedy, is_held_out: bool = False) -> Outcome:
        """What a remedy gives on one half of the inputs."""
        rows = self.held_out if is_held_out else self.choosing
        singles = self.singles.outcome(remedy, is_held_out).statistics if self.singles else None
        statistics = self._statistics(remedy, rows)
        right_ratio = self.yardstick.right_ratio(singles)
        return Outcome(statistics, self.yardstick.signs(statistics, rows, right_ratio))

    def _statistics(self, remedy: Remedy, rows: np.ndarray) -> Statistics:
        if remedy == Remedy():
            return select(load_statistics(Path(self.shipped.path)), rows)
        file = self.folder / f"{fingerprint_of([self.join, remedy, rows.tolist()])}.npz"
        if not file.exists():
            done = len(list(self.folder.glob("*.npz")))
            shown = {
                "console": True,
                "seconds_left": None,
                "share_done": done / (done + _TRIALS_AHEAD),
            }
            logger.info("trying %s on %d inputs", remedy.title, len(rows), extra=shown)
            with replacing(file) as scratch, scratch.open("wb") as opened:
                save_statistics(opened, self._decoded(remedy, rows))
        return load_statistics(file)

    def _decoded(self, remedy: Remedy, rows: np.ndarray) -> Statistics:
        decode = self.shipped.decode
        kept = {"max_length": decode.decoder.max_length, "split": remedy.split}
        decode = replace(decode, decoder=Generate.model_validate(remedy.settings | kept))
        task = decode.task(self.model)
        decoder = decode.fitted_to(self.model.codec).settled_on(task)
        if remedy.cap:
            decoder = decoder.model_copy(update={"max_length": remedy.cap})
            task = replace(task, has_written_cap=True)
        chunks = in_output_chunks(decoder.decode_block(task.take(rows)))
        statistics, _ = self.shipped.measure(chunks, self.model.codec, rows)
        return statistics

    @cached_property
    def remedies(self) -> Remedies:
        assert self.model.generator
        statistics = self.outcome(Remedy()).statistics
        return Remedies(
            is_served=self.shipped.decode.model.kind.sends_requests,
            shipped=self.model.generator.shipped(),
            cap=self.notes["max_length"],
            reasons=bool(np.any(statistics.get("reasoning/length", 0))),
            may_ban=not self._right_answer_repeats(),
            # Most tasks do not survive it, and only references or a join can show that one does.
            may_split=self.yardstick.has_references or self.join > 1,
        )

    def _right_answer_repeats(self) -> bool:
        """Whether a ban on repeats would ban the right answer, as it counts a prompt's text too."""
        if self.yardstick.repeats_itself(self.choosing):
            return True
        if self.yardstick.has_references:  # Then a loss of quality shows the harm.
            return False
        texts = self.shipped.texts()
        sources = [source for source, _ in self.shipped.decode.test.pairs()]
        copied = [_share_copied(texts[row], sources[row]) for row in self.choosing]
        return bool(np.mean(copied) > _COPYING)


def _share_copied(output: str, source: str, letters: int = 16) -> float:
    """The share of an output's stretches of so many letters that its source holds too."""
    stretches = [output[start : start + letters] for start in range(0, len(output), letters)]
    return sum(stretch in source for stretch in stretches) / max(1, len(stretches))
