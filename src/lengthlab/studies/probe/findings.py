"""What a probe found, as sentences computed from its statistics."""

from collections.abc import Iterator

import numpy as np

from lengthlab.decoders.beam import Beam
from lengthlab.measures.statistics import size
from lengthlab.results.intervals import LEAST_INPUTS, resampling_weights
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import Part
from lengthlab.studies.probe.design import source_lengths
from lengthlab.studies.probe.joins import (
    NOT_JUDGED,
    SOUND_RATIOS,
    TOLERANCE,
    Join,
    SafeLength,
    judged_joins,
    seeds_of,
)
from lengthlab.studies.results import Results

_REPETITION = "unique_4"


def findings(results: Results) -> Iterator[tuple[str, str]]:
    """Each finding, after the name of the model that it is about."""
    study = results.design.study
    for key in results.statistics:
        if (key.decoder, key.seed, key.join) == (study.main_beam, min(study.seeds), 1):
            model = key.recipe + ("" if key.view == "full" else f" ({key.view})")
            model += f", smoothing {key.label_smoothing:g}" * (len(study.label_smoothing) > 1)
            title = f"{model} on {results.design.tests[key.corpus].title}"
            yield from ((title, sentence) for sentence in _Probed(results, key).findings())


def _shown(values: np.ndarray, form: str = ".0%") -> str:
    """[seeds, 1 + resamples] as an estimate with its interval."""
    part = Part("", values)
    low, high = part.interval
    return f"{part.estimate:{form}} ({low:{form}} to {high:{form}})"


def _change(join: Join) -> str:
    return f"the length ratio changes by {_shown(join.change.effect, '+.0%')}"


def _filled_joins(results: Results, key: Key) -> list[Join]:
    """Those with enough sentences for one full input."""
    return [join for join in judged_joins(results, key) if join.inputs]


def _longest(joins: list[Join]) -> Join:
    """The longest that can be judged, or else the longest."""
    return ([join for join in joins if join.status != NOT_JUDGED] or joins)[-1]


class _Probed:
    """One model, by the key of its main beam on single sentences."""

    def __init__(self, results: Results, key: Key) -> None:
        self.results, self.key, self.study = results, key, results.design.study
        self.test = results.design.tests[key.corpus]
        self.yardstick = "references'" if self.test.has_references else "sources'"
        self.beam = f"beam size {key.decoder.removeprefix('beam-')}"
        self.sentences = size(results.statistics[key])
        self.joins = _filled_joins(results, key)

    def at(
        self, metric: str, decoder: str = "", join: int = 1, limit: int | None = None
    ) -> np.ndarray:
        """[seeds, 1 + resamples]. Decoders at one join share their draws, so they are paired."""
        results = self.results
        key = self.key._replace(decoder=decoder or self.key.decoder, join=join)
        draws = resampling_weights(len(results.slices_of(key.corpus, join)["all"]))
        values = []
        for each in seeds_of(results, key):
            statistics = {name: own[:limit] for name, own in results.statistics[each].items()}
            values.append(
                results.measures.weighted(statistics, metric, draws[:, : size(statistics)])
            )
        return np.array(values)

    def ran(self, decoder: str) -> int:
        """On how many single sentences."""
        return size(self.results.statistics.get(self.key._replace(decoder=decoder), {}))

    def findings(self) -> Iterator[str]:
        if np.isnan(self.at("length_ratio")[:, 0]).any():
            yield f"The {self.yardstick} lines are all blank, so there is no length to compare."
            return
        if self.sentences < LEAST_INPUTS:
            yield f"With fewer than {LEAST_INPUTS} test sentences, nothing can be concluded."
            return
        yield self._single_sentences()
        if self.joins:
            yield self._safe_length()
            yield self._longest_join()
            yield from self._splitting()
        yield from self._beam_size()
        yield from self._repetition()
        yield from self._samples()
        yield from self._mode()

    def _single_sentences(self) -> str:
        bleu = f", and BLEU is {_shown(self.at('bleu'), '.1f')}" if self.test.has_references else ""
        return (
            f"On {self.sentences:,} single sentences, at {self.beam}, the output has "
            f"{_shown(self.at('length_ratio'))} of the {self.yardstick} length{bleu}."
            f"{self._capped(1)}"
        )

    def _capped(self, join: int) -> str:
        share = self.at("capped", join=join)[:, 0].mean()
        return f" Of these outputs, {share:.1%} never ended and were cut off." if share else ""

    def _safe_length(self) -> str:
        ratio = self.at("length_ratio")[:, 0].mean()
        if not ratio or (
            self.test.has_references and not SOUND_RATIOS[0] <= ratio <= SOUND_RATIOS[1]
        ):
            return (
                "There is no safe length: single sentences are already far too "
                f"{'short' if ratio < 1 else 'long'}, "
                f"at {ratio:.0%} of the {self.yardstick} length."
            )
        if all(join.status == NOT_JUDGED for join in self.joins):
            return (
                f"There is no safe length to give: a join needs {LEAST_INPUTS} inputs to be "
                f"judged, so n = {self.joins[0].size} needs "
                f"{LEAST_INPUTS * self.joins[0].size} sentences."
            )
        safe = SafeLength.of(self.joins)
        last, failing = safe.last_holding, safe.first_failing
        words = last.source_words if last else source_lengths(self.test).mean()
        extent = f"{words:.0f} source words ({f'{last.size} sentences' if last else '1 sentence'})"
        if failing:
            text = (
                f"The safe length is {extent}. Output first "
                f"{'falls short' if failing.change.estimate < 0 else 'runs long'} at "
                f"n = {failing.size} joined sentences ({failing.source_words:.0f} words), where "
                f"{_change(failing)}.{self._capped(failing.size)}"
            )
        else:
            text = f"The safe length is at least {extent}."
            if not safe.undecided:
                text += f" Every join keeps the length ratio within {TOLERANCE:.0%}."
        for join in safe.undecided:
            if join.status != NOT_JUDGED:
                text += f" The result is unclear at n = {join.size}, where {_change(join)}."
        if few := [str(join.size) for join in safe.undecided if join.status == NOT_JUDGED]:
            text += f" There are too few inputs to judge at n = {', '.join(few)}."
        return text

    def _longest_join(self) -> str:
        join = _longest(self.joins)
        text = (
            f"With {join.size} sentences at a time ({join.source_words:.0f} words), the output has "
            f"{self._at_join('length_ratio', join)} of the {self.yardstick} length"
        )
        if self.test.has_references:
            text += f", and BLEU is {self._at_join('bleu', join, form='.1f')}"
        return f"{text}.{self._capped(join.size)}"

    def _at_join(self, metric: str, join: Join, decoder: str = "", form: str = ".0%") -> str:
        values = self.at(metric, decoder, join.size)
        if join.status == NOT_JUDGED:  # An interval from so few inputs would be too narrow.
            return f"{values[:, 0].mean():{form}}"
        return _shown(values, form)

    def _splitting(self) -> Iterator[str]:
        """Splitting restores the length if the longest join is then within the tolerance."""
        for name, remedy in self.study.remedies.items():
            if not (isinstance(remedy, Beam) and remedy.split and self.ran(name)):
                continue
            if not (joins := _filled_joins(self.results, self.key._replace(decoder=name))):
                continue
            split = _longest(joins)
            [plain] = (join for join in self.joins if join.size == split.size)
            verdict = {
                "holds": "restores the length" if plain.status == "fails" else "keeps the length",
                "fails": "does not restore the length",
                "unclear": "gives an unclear result",
                NOT_JUDGED: "has too few inputs to be judged",
            }[split.status]
            text = (
                f"Splitting the input into sentences (`{name}`) {verdict}: with {split.size} "
                f"sentences at a time, the output has {self._at_join('length_ratio', split, name)} "
                f"of the {self.yardstick} length, against "
                f"{self.at('length_ratio', name)[:, 0].mean():.0%} for single sentences"
            )
            if self.test.has_references:
                text += f", and BLEU is {self._at_join('bleu', split, name, '.1f')}"
            yield f"{text}."

    def _beam_size(self) -> Iterator[str]:
        least, most = min(self.study.beams), max(self.study.beams)
        if least < most:
            narrow, wide = (self.at("length_ratio", f"beam-{each}") for each in (least, most))
            verdict = {
                "holds": "lengthens the output",
                "fails": "shortens the output",
                "unclear": "makes no clear difference to length",
            }[Part("", wide - narrow).status]
            yield (
                f"A wider beam {verdict}: from size {least} to {most}, the length ratio changes "
                f"by {_shown(wide - narrow, '+.3f')}."
            )

    def _repetition(self) -> Iterator[str]:
        repeated = 1 - self.at(_REPETITION)
        if np.isnan(repeated[:, 0]).any():
            return
        text = f"In single sentences' outputs, {_shown(repeated, '.1%')} of 4-grams are repeats"
        if self.test.has_references:
            natural = 1 - self.at(_REPETITION, "reference")[0, 0]
            text += "" if np.isnan(natural) else f", against {natural:.1%} in the references"
        if self.joins:
            longest = 1 - self.at(_REPETITION, join=self.joins[-1].size)[:, 0].mean()
            if not np.isnan(longest):
                text += f"; with {self.joins[-1].size} sentences at a time, {longest:.1%} are"
        yield f"{text}."

    def _against_beam(self, decoder: str) -> str:
        """Its length, and the main beam's on the same sentences."""
        count, ratio = self.ran(decoder), self.at("length_ratio", decoder)
        shown = _shown(ratio) if count >= LEAST_INPUTS else f"{ratio[:, 0].mean():.0%}"
        beam = self.at("length_ratio", limit=count)[:, 0].mean()
        return f"{shown} of the {self.yardstick} length, against {beam:.0%} at {self.beam}"

    def _samples(self) -> Iterator[str]:
        if count := self.ran("sample"):
            yield f"On {count:,} sentences, samples have {self._against_beam('sample')}."

    def _mode(self) -> Iterator[str]:
        if count := self.ran("exact"):
            empty, proven = (self.at(name, "exact")[:, 0].mean() for name in ("empty", "proven"))
            yield (
                f"On {count:,} sentences, the most probable output that exact search found has "
                f"{self._against_beam('exact')}. It is empty for {empty:.0%} of them, and "
                f"proven to be the most probable for {proven:.0%}."
            )
