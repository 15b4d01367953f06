"""The faults that a probe looks for. The cause and the advice both judge by these."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lengthlab.measures.interface import Outputs, Statistics, divided, select, size
from lengthlab.measures.looping import loop_shares
from lengthlab.measures.metrics import Measures
from lengthlab.results.intervals import interval, resampling_weights, widened
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.score import Score

TOLERANCE = 0.1  # A length is wrong if it is off by more than this share.
_LIMITS = {"loops": 0.02, "reasoning": 0.02, "4-grams": 0.05, "cap": 0.02}
_LIMITS |= {"short": TOLERANCE, "long": TOLERANCE}
REPEATS, CUT_OFF, SHORT, LONG = FAULTS = ("repeats", "cut off", "too short", "too long")
# Words that follow "the output".
WHAT_HAPPENS = {fault: f"is {fault}" for fault in FAULTS} | {REPEATS: "repeats itself"}


class Sign(NamedTuple):
    """A number that shows a fault when it is over its limit."""

    name: str
    fault: str
    values: np.ndarray  # [1 + resamples]; right output has 0
    wording: str  # with {} for the number

    @property
    def limit(self) -> float:
        return _LIMITS[self.name]

    @property
    def is_present(self) -> bool:
        """Whether it is over its limit. A length must also be wrong beyond chance."""
        is_clear = self.fault not in (SHORT, LONG) or interval(self.values)[0] > 0
        return bool(self.values[0] > self.limit and is_clear)


@dataclass(frozen=True)
class Yardstick:
    """What right output is like, for the inputs of one test set at one join."""

    natural: Statistics  # of the references, or else of the sources
    has_references: bool
    should_end: bool  # A language model that only continues its prompt need not.

    @classmethod
    def of(cls, score: Score) -> "Yardstick":
        test: TestSet = score.decode.test
        sentences = test.sentences(cut_anew=score.decode.model.files().has_own_tokens)
        if not test.has_references:
            sentences = [
                sentence._replace(
                    reference=sentence.source, reference_words=[*sentence.source_words]
                )
                for sentence in sentences
            ]
        outputs = Outputs.references(sentences, test.corpus.settings.languages[1])
        continues = score.decode.notes().get("continues_text", False)
        natural = Measures().statistics(outputs, of_references=True)
        return cls(natural, test.has_references, test.has_references or not continues)

    def repeats_itself(self, rows: np.ndarray) -> bool:
        """Whether the right answer to these inputs repeats, as a list or a refrain does."""
        natural = select(self.natural, rows)
        loops, repeats = resampled(natural, "looping")[0], repeated_4grams(natural)[0]
        return bool(loops > _LIMITS["loops"] or repeats > _LIMITS["4-grams"])

    def right_ratio(self, singles: Statistics | None) -> float | None:
        """The length ratio to aim for. Joined inputs aim for that of the same sentences singly."""
        ratio = np.nan
        if singles is not None:
            ratio = float(_ratio(singles, "cap/ended_length", "cap/ended_wanted")[0])
        if self.has_references:
            return ratio if abs(ratio - 1) <= TOLERANCE else 1
        return ratio if self.should_end and ratio > 0 else None

    def signs(self, outputs: Statistics, rows: np.ndarray, right_ratio: float | None) -> list[Sign]:
        """Each sign in the statistics of some outputs, which answer these rows of the inputs."""
        loops, repeats, beyond = loop_shares(outputs), repeated_4grams(outputs), ""
        if self.repeats_itself(rows):
            natural = select(self.natural, rows)
            # No right answer loops until it is cut off.
            loops = np.maximum(outputs["cap/loops"], loops - loop_shares(natural))
            repeats -= repeated_4grams(natural)
            beyond = f", beyond those of the {'references' if self.has_references else 'inputs'}"
        signs = [
            Sign("loops", REPEATS, _mean(loops), f"{{}} of the outputs loop{beyond}"),
            Sign("4-grams", REPEATS, repeats, f"{{}} of the 4-grams are repeats{beyond}"),
        ]
        if "reasoning/loops" in outputs:
            stuck = _mean(outputs["reasoning/loops"])
            signs.append(Sign("reasoning", REPEATS, stuck, "{} of the outputs loop as they reason"))
        if self.should_end:
            wording = "{} of the outputs reach the cap before their answer is complete"
            signs.append(Sign("cap", CUT_OFF, _mean(self._cut_off(outputs)), wording))
        if right_ratio:
            # What a loop or the cap does to the length is its fault, and is not counted twice.
            ended = _ratio(outputs, "cap/ended_length", "cap/ended_wanted", 1 - loops) / right_ratio
            whole = _ratio(outputs, "length", "reference_words", 1 - loops) / right_ratio
            signs.append(Sign("short", SHORT, 1 - ended, "the output is too short by {}"))
            signs.append(Sign("long", LONG, whole - 1, "the output is too long by {}"))
        return signs

    def _cut_off(self, outputs: Statistics) -> np.ndarray:
        """For each input, the share of its outputs that only needed more room."""
        going_on = outputs["cap/reached"] - outputs["cap/loops"]
        if not self.has_references:
            return np.asarray(going_on)
        # One that is longer than its reference had room enough, and did not stop.
        is_short = outputs["length"] <= (1 + TOLERANCE) * outputs["reference_words"]
        return np.maximum(going_on * is_short, outputs["cap/lacks_room"])


def greatest_first(signs: list[Sign]) -> list[Sign]:
    """The signs that are present."""
    return sorted((sign for sign in signs if sign.is_present), key=lambda sign: -sign.values[0])


def resampled(statistics: Statistics, metric: str) -> np.ndarray:
    """[1 + resamples]. Any two sets of statistics with as many rows are paired."""
    inputs = size(statistics)
    return widened(Measures().weighted(statistics, metric, resampling_weights(inputs)), inputs)


def repeated_4grams(statistics: Statistics) -> np.ndarray:
    """The share of an output's 4-grams that are repeats; 0 if no output has a 4-gram."""
    return np.nan_to_num(1 - resampled(statistics, "unique_4"))


def _mean(values: np.ndarray) -> np.ndarray:
    return widened(resampling_weights(len(values)) @ values / len(values), len(values))


def _ratio(
    outputs: Statistics, above: str, below: str, weights: np.ndarray | int = 1
) -> np.ndarray:
    draws = resampling_weights(size(outputs)) * weights
    return widened(divided(draws @ outputs[above], draws @ outputs[below]), size(outputs))
