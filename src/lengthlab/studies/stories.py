"""A test sentence's story: what models read, what they wrote, and where they would stop."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lengthlab.corpus.pairs import TextPair, read_pairs
from lengthlab.decoders.outputs import read_outputs
from lengthlab.models.interface import Codec
from lengthlab.report.figures import Figure, in_rows
from lengthlab.report.glossary import decoder_title
from lengthlab.results.scores import Key
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.score import Score
from lengthlab.stages.story import Stop
from lengthlab.storage import read_json
from lengthlab.studies.design import Design

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CAPTION = (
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
        outputs = (
            Output(text_of(ids), float(log_prob), bool(capped), bool(proven))
            for chunk in read_outputs(Path(decode.path), [number - 1])
            for ids, log_prob, capped, proven in zip(
                chunk.sequences, chunk.log_prob, chunk.capped, chunk.proven_or_kl, strict=True
            )
        )
        return list(islice(outputs, most))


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
        return [stop for stop in self.stops if stop.log_prob > self.stops[-1].log_prob + _ROUNDING]

    def summary(self, unit: str) -> str:
        """What its panel shows, in a few sentences."""
        if len(self.stops) < 2:
            return ""
        whole, shortened = self.stops[-1], f"{len(self.stops) - 1} ways to cut it short"
        if not self.preferred:
            return f"It prefers the whole reference to each of the {shortened}."
        best = max(self.preferred, key=lambda stop: stop.log_prob)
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
        followed = [telling for telling in self.tellings if len(telling.stops) > 1]
        labels = min(_MOST_LABELS, max((len(telling.stops) for telling in followed), default=0))
        height = max(1.0, _MARGIN_HEIGHT + _LABEL_HEIGHT * labels)
        panels = [partial(_draw_stops, telling) for telling in followed]
        return Figure(self.name, _CAPTION, in_rows(panels), height)


def sentence_stories(design: Design[Any]) -> Iterator[SentenceStory]:
    """A story for each corpus, recipe and example sentence."""
    for (corpus, recipe), keys in groupby(design.stories, lambda key: (key.corpus, key.recipe)):
        test, settings = design.tests[corpus], design.tests[corpus].corpus.settings
        examples = Examples(test, design.examples(test))
        models = design.shown_in_story(
            [key for key in keys if not design.gap(design.stories[key].model)]
        )
        if not models:
            continue
        for number, (source, reference) in examples.pairs.items():
            yield SentenceStory(
                # `publish` leaves out what is named examples-, as it holds corpus text.
                name=f"examples-story-{corpus}-{recipe}-{number}",
                title=f"Test sentence {number} of {test.title}, recipe {recipe}",
                source=source,
                reference=reference if test.has_references else None,
                unit=settings.unit(settings.target),
                tellings=[_telling(design, model, examples, number) for model in models],
            )


def _telling(design: Design[Any], model: Key, examples: Examples, number: int) -> Telling:
    followed = read_json(Path(design.stories[model].path))["sentences"][str(number)]
    # Each decoder's first output. One with a limit may not have reached the sentence.
    outputs = {
        key.decoder: output
        for key, score in design.systems.items()
        if key._replace(decoder=model.decoder) == model and score.decode.decoder.writes_outputs
        for output in examples.outputs(score, number)
    }
    beams = [outputs[name] for name in design.study.beam_decoders() if name in outputs]
    return Telling(
        model=design.model_title(model),
        source=followed["source"],
        reference=followed["reference"],
        outputs={decoder_title(name): output for name, output in outputs.items()},
        stops=[Stop(**stop) for stop in followed["stops"]],
        best_of_beams=max((beam.log_prob for beam in beams if not beam.capped), default=None),
    )


def _draw_stops(telling: Telling, ax: Axes) -> None:
    stops = telling.stops
    so_far = [stop.log_prob_so_far for stop in stops]
    ax.plot(so_far, [stop.words for stop in stops], label="words so far", color="0.65")
    for marked, label, colour in (
        (stops, "stopping here", "C0"),
        (telling.preferred, "preferred to the whole", "crimson"),
    ):
        log_probs, words = [stop.log_prob for stop in marked], [stop.words for stop in marked]
        ax.plot(log_probs, words, "o", markersize=4, label=label, color=colour)
    ax.axvline(stops[-1].log_prob, label="whole reference", color="0.2", linestyle="--", lw=1)
    if telling.best_of_beams is not None:
        ax.axvline(telling.best_of_beams, label="beam search's best", color="seagreen", lw=1)
    labelled = stops[:: ceil(len(stops) / _MOST_LABELS)]
    ax.set_yticks([stop.words for stop in labelled], [_label(stop) for stop in labelled])
    ax.set_ylim(stops[-1].words + 0.6, -0.6)
    ax.set(title=telling.model, xlabel="Log-probability")


def _label(stop: Stop) -> str:
    """The last word before a stop, or its number if it cannot be drawn."""
    from matplotlib import font_manager

    if not stop.words:
        return "(empty)"
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = stop.last_words
    # Matplotlib's font lacks many scripts, and not all its versions write from right to left.
    if any(
        not font.get_char_index(ord(letter)) or unicodedata.bidirectional(letter) in ("R", "AL")
        for letter in text
    ):
        return str(stop.words)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
