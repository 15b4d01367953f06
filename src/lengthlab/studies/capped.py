"""Whether the cap, or loops that run to it, are the cause of a wrong length."""

from dataclasses import dataclass

import numpy as np

from lengthlab.report.titles import decoder_title
from lengthlab.results.scores import MissingResultError
from lengthlab.studies.results import Reading, Results

# A smaller change in a length ratio, or share of outputs that lack room, is not worth naming.
_NOTABLE = 0.02


@dataclass(frozen=True)
class CapEffect:
    """What the capped outputs do to one length ratio. Each number is a mean over seeds."""

    reading: Reading
    ratio: float
    ended_ratio: float  # of the outputs that ended by themselves; NaN if none did
    capped: float  # This and the next two are shares of all the outputs.
    lacking_room: float
    loops: float

    @classmethod
    def on(cls, results: Results, reading: Reading) -> "CapEffect | None":
        """None if they do too little to be named."""

        def of_seeds(metric: str) -> np.ndarray:
            return results.resampled(reading.key, metric, reading.slice_name, reading.limit)[:, 0]

        try:
            ratios, capped = of_seeds("length_ratio"), of_seeds("capped")
            ended = np.where(capped > 0, of_seeds("length_ratio_ended"), ratios)
            lacking_room, loops = (
                capped * np.nan_to_num(of_seeds(metric))
                for metric in ("capped_lacking_room", "capped_loops")
            )
        except MissingResultError:
            return None
        means = (float(values.mean()) for values in (ratios, ended, capped, lacking_room, loops))
        effect = cls(reading, *means)
        return effect if max(effect.size, effect.lacking_room) >= _NOTABLE else None

    @property
    def size(self) -> float:
        """How far they move the ratio. If no output ended, all of its error is theirs."""
        return abs(self.ratio - (1 if np.isnan(self.ended_ratio) else self.ended_ratio))

    @property
    def is_main_cause(self) -> bool:
        """Whether the ratio's error is at least halved without them."""
        return bool(np.isnan(self.ended_ratio)) or (
            abs(self.ended_ratio - 1) <= abs(self.ratio - 1) / 2
        )

    @property
    def cause(self) -> str:
        if self.lacking_room >= self.capped / 2:
            return "the cap, which leaves no room for the right answer"
        if self.loops >= self.capped / 2:
            return "loops that run to the cap"
        return "outputs that do not end before the cap"

    def headline(self, is_one_of_several: bool) -> str:
        """A few plain words on the cause."""
        length = "one of these lengths" if is_one_of_several else "the length"
        if self.is_main_cause:
            return f"Most of the error in {length} comes from {self.cause}."
        return f"{length.capitalize()} is also changed by {self.cause}."

    def evidence(self) -> str:
        """The numbers behind the headline."""
        text = f"With {self._system}, {self.capped:.1%} of the outputs reached the cap."
        if not np.isnan(self.ended_ratio):
            text += (
                f" The length ratio is {self.ratio:.2f} with them, and "
                f"{self.ended_ratio:.2f} without."
            )
        if self.lacking_room:
            text += " A higher `max_length` in the study trains nothing again."
        return text

    @property
    def _system(self) -> str:
        key, slice_name, _ = self.reading
        details = []
        if key.view != "full":
            details.append(f"view {key.view}")
        if slice_name != "all":
            details.append(f"tested on {slice_name}")
        if key.join > 1:
            details.append(f"{key.join} sentences at a time")
        decoder = decoder_title(key.decoder)
        return f"{decoder} ({', '.join(details)})" if details else decoder
