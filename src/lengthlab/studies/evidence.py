"""What claims and findings read: one system's resampled scores, and those of its neighbours."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from lengthlab.report.glossary import settings_title
from lengthlab.results.intervals import estimate
from lengthlab.results.scores import Key, MissingResultError
from lengthlab.results.verdicts import require
from lengthlab.studies.design import Design
from lengthlab.studies.results import Results

AnyDesign = TypeVar("AnyDesign", bound=Design[Any])
# A smaller change in a length ratio, or share of outputs that lack room, is not worth naming.
_NOTABLE = 0.02


class LengthRatio(NamedTuple):
    """A length ratio, with the system and the test sentences that it was measured on."""

    values: np.ndarray  # [seeds, 1 + resamples]
    key: Key
    slice_name: str
    limit: int | None


class Evidence(Generic[AnyDesign]):
    """The scores of one system. Any other is named by how its key differs, as in `decoder=`.

    Asking for what the study lacks raises `MissingResultError`. A claim is then `not run`, and a
    finding is left out.
    """

    def __init__(self, results: Results, key: Key) -> None:
        self.results, self.key = results, key
        self.design, self.settings = cast(AnyDesign, results.design), results.design.study
        self.test = results.design.tests[key.corpus]
        corpus = self.test.corpus.settings
        self.unit, self.source_unit = corpus.unit(corpus.target), corpus.unit(corpus.source)
        self.beam = settings_title(key.decoder)

    def score(
        self, metric: str, slice_name: str = "all", limit: int | None = None, **changes: Any
    ) -> np.ndarray:
        """[seeds, 1 + resamples] on a slice, or on its first `limit` sentences."""
        return self.results.resampled(self.key._replace(**changes), metric, slice_name, limit)

    def length_ratio(
        self, slice_name: str = "all", limit: int | None = None, **changes: Any
    ) -> LengthRatio:
        """The score `length_ratio`, in the form that a finding lists among its `ratios`."""
        values = self.score("length_ratio", slice_name, limit, **changes)
        return LengthRatio(values, self.key._replace(**changes), slice_name, limit)

    def sentences(self, decoder: str) -> int:
        """How many test sentences a decoder ran on. It must have run."""
        count = self.results.sentences(self.key._replace(decoder=decoder))
        require(count)
        return count

    def cap_effect(self, ratio: LengthRatio) -> "CapEffect | None":
        """What the outputs that reached the cap do to a ratio, unless it is too little to name."""

        def of_seeds(metric: str) -> np.ndarray:
            return self.results.resampled(ratio.key, metric, ratio.slice_name, ratio.limit)[:, 0]

        try:
            capped = of_seeds("capped")
            ended = np.where(capped > 0, of_seeds("length_ratio_ended"), ratio.values[:, 0])
            lacking_room = capped * np.nan_to_num(of_seeds("capped_lacking_room"))
            loops = capped * np.nan_to_num(of_seeds("capped_loops"))
        except MissingResultError:
            return None
        effect = CapEffect(ratio, ended.mean(), capped.mean(), lacking_room.mean(), loops.mean())
        return effect if max(effect.size, effect.lacking_room) >= _NOTABLE else None


@dataclass(frozen=True)
class CapEffect:
    """What the capped outputs do to one length ratio. Each number is a mean over seeds."""

    ratio: LengthRatio
    ended_ratio: float  # of the outputs that ended by themselves; NaN if none did
    capped: float  # This and the next two are shares of all the outputs.
    lacking_room: float
    loops: float

    @property
    def size(self) -> float:
        """How far they move the ratio. If no output ended, all of its error is theirs."""
        without_them = 1 if np.isnan(self.ended_ratio) else self.ended_ratio
        return abs(estimate(self.ratio.values) - without_them)

    def headline(self, length: str = "the length") -> str:
        """A few plain words on the cause. It is the main one if it doubles the ratio's error."""
        if self.lacking_room >= self.capped / 2:
            cause = "the cap, which leaves no room for the right answer"
        elif self.loops >= self.capped / 2:
            cause = "loops that run to the cap"
        else:
            cause = "outputs that do not end before the cap"
        error = abs(estimate(self.ratio.values) - 1)
        if np.isnan(self.ended_ratio) or abs(self.ended_ratio - 1) <= error / 2:
            return f"Most of the error in {length} comes from {cause}."
        return f"{length.capitalize()} is also changed by {cause}."

    def evidence(self) -> str:
        """The numbers behind the headline."""
        text = f"With {self._system()}, {self.capped:.1%} of the outputs reached the cap."
        if not np.isnan(self.ended_ratio):
            text += (
                f" The length ratio is {estimate(self.ratio.values):.2f} with them, and "
                f"{self.ended_ratio:.2f} without."
            )
        if self.lacking_room:
            text += " A higher `max_length` in the study trains nothing again."
        return text

    def _system(self) -> str:
        key, details = self.ratio.key, []
        if key.view != "full":
            details.append(f"view {key.view}")
        if self.ratio.slice_name != "all":
            details.append(f"tested on {self.ratio.slice_name}")
        if key.join > 1:
            details.append(f"{key.join} sentences at a time")
        decoder = settings_title(key.decoder)
        return f"{decoder} ({', '.join(details)})" if details else decoder
