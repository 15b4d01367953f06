"""One test sentence's story: what models read, what they wrote, and where they would stop."""

import unicodedata
from dataclasses import dataclass
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import font_manager
from matplotlib.axes import Axes

from lengthlab.corpus.pairs import TextPair, read_pairs
from lengthlab.decoders.outputs import read_outputs
from lengthlab.models.interface import Codec
from lengthlab.report.figures import Figure, Panel, in_rows
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.score import Score
from lengthlab.stages.story import Stop


class Output(NamedTuple):
    """One stored output, as text."""

    text: str
    log_prob: float
    capped: bool
    proven: bool


class Examples:
    """A few sentences of one test set. `numbers` count from 1; those past the end are left out."""

    def __init__(self, test: TestSet, numbers: tuple[int, ...]) -> None:
        last = max(numbers, default=0)
        texts = list(islice(read_pairs(Path(test.text.path)), last))
        words = list(islice(read_pairs(Path(test.words.path)), last))
        self.pairs: dict[int, TextPair] = {n: texts[n - 1] for n in numbers if n <= len(texts)}
        self.source_words = {n: words[n - 1][0].split() for n in self.pairs}
        self._codecs: dict[str, Codec] = {}

    def outputs(self, score: Score | None, number: int, most: int = 1) -> list[Output]:
        """A system's first distinct outputs for that sentence, if it has any."""
        if score is None:
            return []
        decode, model = score.decode, score.decode.model
        if model.name not in self._codecs:
            self._codecs[model.name] = model.files().output_codec(decode.root, trust_code=True)
        text_of = self._codecs[model.name].text
        found = (
            Output(text_of(ids), float(log_prob), bool(capped), bool(proven))
            for chunk in read_outputs(Path(decode.path), [number - 1])
            for ids, log_prob, capped, proven in zip(
                chunk.sequences, chunk.log_prob, chunk.capped, chunk.proven_or_kl, strict=True
            )
        )
        return list(islice(found, most))


CAPTION = (
    "Read the reference from the top down. The grey line is the log-probability of the words so "
    "far, which each word lowers. A point is that of writing just those words and then stopping. "
    "A red one, right of the dashed line, is a shortened output that the model prefers to the "
    "whole reference. If it is also right of the green line, it beats all that beam search found. "
    "A word that the font cannot draw is shown by its number."
)
_MOST_LABELS, _LONGEST_LABEL = 40, 16
# As multiples of a usual panel's height.
_LABEL_HEIGHT, _MARGIN_HEIGHT = 0.06, 0.35
# Two ways to add up one output's log-probability may differ by this.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Telling:
    """One model's part in a story."""

    model: str
    source: str  # as the model read it
    reference: str  # as the model scored it
    outputs: dict[str, Output]  # by the decoder's title
    stops: list[Stop]  # none if there is no reference to follow
    best_of_beams: float | None  # the log-probability of the best output that a plain beam ended

    @property
    def preferred(self) -> list[Stop]:
        """The shortened references that are more probable than the whole one."""
        return [each for each in self.stops if each.log_prob > self.stops[-1].log_prob + _ROUNDING]

    def summary(self, unit: str) -> str:
        """What its panel shows, in a few sentences."""
        if len(self.stops) < 2:
            return ""
        whole, shortened = self.stops[-1], f"{len(self.stops) - 1} ways to cut it short"
        if not self.preferred:
            return f"It prefers the whole reference to each of the {shortened}."
        best = max(self.preferred, key=lambda each: each.log_prob)
        where = f"after {best.words} of {whole.words} {unit}" if best.words else "at once"
        text = (
            f"The whole reference has the log-probability {whole.log_prob:.1f}, and the model "
            f"prefers {len(self.preferred)} of the {shortened}. The best of these, at "
            f"{best.log_prob:.1f}, stops {where}."
        )
        if self.best_of_beams is None:
            return text
        is_better = best.log_prob > self.best_of_beams + _ROUNDING
        verdict = "beats" if is_better else "does not beat"
        return f"{text} That {verdict} beam search's best output, at {self.best_of_beams:.1f}."


@dataclass(frozen=True)
class SentenceStory:
    """One example sentence, through the models of one corpus and recipe."""

    name: str
    title: str
    source: str
    reference: str | None
    unit: str  # what the reference's length counts
    tellings: list[Telling]

    def figure(self) -> Figure:
        """A panel for each model that followed the reference."""
        followed = [each for each in self.tellings if len(each.stops) > 1]
        labels = min(_MOST_LABELS, max((len(each.stops) for each in followed), default=0))
        height = max(1.0, _MARGIN_HEIGHT + _LABEL_HEIGHT * labels)
        return Figure(self.name, CAPTION, in_rows(list(map(_panel, followed))), height)


def _panel(telling: Telling) -> Panel:
    def draw(ax: Axes) -> None:
        stops = telling.stops

        def plot(chosen: list[Stop], field: str, label: str, **look: Any) -> None:
            log_probs = [getattr(each, field) for each in chosen]
            ax.plot(log_probs, [each.words for each in chosen], label=label, **look)

        points = {"marker": "o", "markersize": 4, "linestyle": "none"}
        plot(stops, "log_prob_so_far", "words so far", color="0.65")
        plot(stops, "log_prob", "stopping here", color="C0", **points)
        plot(telling.preferred, "log_prob", "preferred to the whole", color="crimson", **points)
        ax.axvline(stops[-1].log_prob, label="whole reference", color="0.2", linestyle="--", lw=1)
        if telling.best_of_beams is not None:
            ax.axvline(telling.best_of_beams, label="beam search's best", color="seagreen", lw=1)
        labelled = stops[:: ceil(len(stops) / _MOST_LABELS)]
        ax.set_yticks([each.words for each in labelled], list(map(_label, labelled)))
        ax.set_ylim(stops[-1].words + 0.6, -0.6)
        ax.set(title=telling.model, xlabel="Log-probability")

    return draw


def _label(stop: Stop) -> str:
    """Matplotlib's font lacks many scripts, and not all its versions write from right to left."""
    if not stop.words:
        return "(empty)"
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = stop.last_words
    if any(
        not font.get_char_index(ord(each)) or unicodedata.bidirectional(each) in ("R", "AL")
        for each in text
    ):
        return str(stop.words)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
