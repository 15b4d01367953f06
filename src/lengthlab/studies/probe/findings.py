"""What a probe did and found, as sentences computed from its statistics."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lengthlab.decoders.beam import Beam
from lengthlab.report.titles import corpus_title, listed
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import require
from lengthlab.studies.findings import (
    Finding,
    SystemFindings,
    as_one,
    by_sign,
    described_tests,
    length_verdict,
    lengthens,
    possible,
    search_note,
    shown,
    side,
)
from lengthlab.studies.probe.design import ProbeDesign, source_lengths
from lengthlab.studies.probe.diagnosis import (
    NOT_JUDGED,
    SOUND_RATIOS,
    TOLERANCE,
    Join,
    SafeLength,
    judged_joins,
    off_task,
)
from lengthlab.studies.results import Results

_JOINED_BLEU = " BLEU on joined text does not compare with BLEU on single sentences."


def description(design: ProbeDesign) -> str:
    """What was done, in a sentence."""
    joins = design.joins_tested[1:]
    joined = f", one at a time and joined {listed(joins)} at a time" if joins else ""
    return (
        f"To see whether output has the right length, {listed(design.recipes)} "
        f"{'were' if len(design.recipes) > 1 else 'was'} given {described_tests(design)}{joined}."
    )


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the model that it is about."""
    design, study = results.design, results.design.study
    for key in results.statistics:
        if (key.decoder, key.seed, key.join) == (study.main_beam, min(study.seeds), 1):
            model = design.model_title(key)
            if len(study.label_smoothing) > 1:
                model += f", smoothing {key.label_smoothing:g}"
            title = f"{model} on {corpus_title(design.tests[key.corpus])}"
            title += search_note(design, key.recipe)
            yield from ((title, each) for each in _Probed(results, key).findings())


def _without_references(results: Results) -> Iterator[str]:
    for test in results.design.tests.values():
        if not test.has_references:
            yield (
                f"{test.title} has no references, so its length ratios are to the source's "
                "length, and its quality is not measured."
            )


CAVEATS = [_without_references]


def _change(join: Join) -> str:
    return f"the length ratio changes by {shown(join.change.effect, '+.0%')}"


def _goes_wrong(join: Join) -> str:
    return "falls short" if join.change.estimate < 0 else "runs long"


def _has_moved(join: Join) -> bool:
    """Whether its length ratio has clearly changed, though not clearly past the tolerance."""
    change = join.change
    has_interval = np.isfinite(change.interval).all()
    return bool(join.status == "unclear" and has_interval and side(change.effect))


def _too_few(joins: list[Join]) -> str:
    """What the joins that cannot be judged gave, so that a collapse there is not hidden."""
    ratios = listed(f"{join.ratio:.2f} at n = {join.size}" for join in joins)
    return (
        f"The length ratio is {ratios}, but there are too few inputs to judge that: it takes "
        f"{listed(LEAST_INPUTS * join.size for join in joins)} sentences."
    )


def _filled_joins(results: Results, key: Key) -> list[Join]:
    """Those with enough sentences for one full input."""
    return [join for join in judged_joins(results, key) if join.inputs]


def _longest(joins: list[Join]) -> Join:
    """The longest that can be judged, or else the longest."""
    require(joins)
    return ([join for join in joins if join.status != NOT_JUDGED] or joins)[-1]


class _Probed(SystemFindings):
    """One model, by the key of its main beam on single sentences."""

    def __init__(self, results: Results, key: Key) -> None:
        super().__init__(results, key)
        self.yardstick = "references'" if self.test.has_references else "sources'"
        self.joins = _filled_joins(results, key)

    def findings(self) -> list[Finding]:
        if np.isnan(self.at("length_ratio")[:, 0]).any():
            blank = f"The {self.yardstick} lines are all blank."
            return [Finding("There is no length to compare.", blank)]
        if cause := off_task(self.results, self.key):
            return [Finding("There is no finding, as the model does not do this task.", cause)]
        return super().findings()

    def own(self) -> list[Callable[[], Finding]]:
        splittings = [partial(self._splitting, name) for name in self.study.remedies]
        return [
            self._single_sentences,
            self._joined_sentences,
            lambda: as_one(possible(splittings)),
            self._beam_size,
            lambda: as_one(possible([self._samples, self._mode])),
            self.repetition,
        ]

    def _verdict(self, decoder: str) -> str:
        """Without references there is no right length, so nothing is too short."""
        ratio = self.at("length_ratio", decoder=decoder)
        if self.test.has_references:
            return length_verdict(ratio)
        words = ("longer", "shorter", "neither clearly longer nor shorter")
        return by_sign(ratio - 1, *(f"{each} than the source" for each in words))

    def _length(self, decoder: str, join: int = 1) -> str:
        ratio = self.at("length_ratio", decoder=decoder, join=join)
        return f"{shown(ratio, '.0%')} of the {self.yardstick} length"

    def _bleu(self, decoder: str, join: int = 1) -> str:
        if not self.test.has_references:
            return ""
        return f", and BLEU is {shown(self.at('bleu', decoder=decoder, join=join), '.1f')}"

    def _single_sentences(self) -> Finding:
        beam = self.key.decoder
        return Finding(
            f"For single sentences, the output is {self._verdict(beam)}.",
            f"On {self.sentences(beam):,} single sentences, at {self.beam}, the output has "
            f"{self._length(beam)}{self._bleu(beam)}.",
        )

    def _joined_sentences(self) -> Finding:
        longest = self._longest_join()
        if failing := SafeLength.of(self.joins).first_failing:
            headline = (
                f"Beside single sentences, the output for longer inputs {_goes_wrong(failing)}."
            )
        elif all(join.status == "holds" for join in self.joins):
            headline = "Longer inputs change the length ratio little."
        elif moved := next((join for join in self.joins if _has_moved(join)), None):
            headline = (
                f"Beside single sentences, the output for longer inputs {_goes_wrong(moved)}, "
                f"but it is unclear whether by over {TOLERANCE:.0%}."
            )
        else:
            headline = "It is unclear whether longer inputs change the length ratio."
        return Finding(headline, f"{self._safe_length()} {longest}")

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
        sentences = f"{last.size} sentences" if last else "1 sentence"
        extent = f"{words:.0f} source {self.source_unit} ({sentences})"
        if failing:
            self.at("length_ratio", join=failing.size)  # so that the cap is named, if it is why
            text = (
                f"The safe length is {extent}. Output first {_goes_wrong(failing)} at "
                f"n = {failing.size} joined sentences ({failing.source_words:.0f} "
                f"{self.source_unit}), where {_change(failing)}."
            )
        else:
            text = f"The safe length is at least {extent}."
            if not safe.undecided:
                text += f" Every join keeps the length ratio within {TOLERANCE:.0%}."
        for join in safe.undecided:
            if join.status != NOT_JUDGED:
                text += f" The result is unclear at n = {join.size}, where {_change(join)}."
        if few := [join for join in safe.undecided if join.status == NOT_JUDGED]:
            text += f" {_too_few(few)}"
        return text

    def _longest_join(self) -> str:
        join, beam = _longest(self.joins), self.key.decoder
        return (
            f"With {join.size} sentences at a time ({join.source_words:.0f} {self.source_unit}), "
            f"the output has {self._length(beam, join.size)}{self._bleu(beam, join.size)}."
        )

    def _splitting(self, name: str) -> Finding:
        """Splitting restores the length if the longest join is then within the tolerance."""
        remedy = self.study.remedies[name]
        require(isinstance(remedy, Beam) and remedy.split and self.sentences(name))
        split = _longest(_filled_joins(self.results, self.key._replace(decoder=name)))
        [plain] = (join for join in self.joins if join.size == split.size)
        verdict = {
            "holds": "restores the length" if plain.status == "fails" else "keeps the length",
            "fails": f"does not {'restore' if plain.status == 'fails' else 'keep'} the length",
            "unclear": "gives an unclear result",
            NOT_JUDGED: "has too few inputs to be judged",
        }[split.status]
        return Finding(
            f"Splitting the input into sentences (`{name}`) {verdict}.",
            f"With {split.size} sentences at a time, the output has "
            f"{self._length(name, split.size)}, against "
            f"{self.at('length_ratio', decoder=name)[:, 0].mean():.0%} for single sentences"
            f"{self._bleu(name, split.size)}.{_JOINED_BLEU * self.test.has_references}",
        )

    def _beam_size(self) -> Finding:
        least, most = min(self.study.beams), max(self.study.beams)
        require(least < most)
        narrow, wide = (self.at("length_ratio", decoder=f"beam-{each}") for each in (least, most))
        return Finding(
            f"A wider beam {lengthens(wide - narrow)}.",
            f"From size {least} to {most}, the length ratio changes by "
            f"{shown(wide - narrow, '+.3f')}.",
        )

    def repetition(self, order: int = 4) -> Finding:
        """In 4-grams, as a pretrained model that repeats itself does so in whole phrases."""
        headline, evidence = super().repetition(order)

        def when_joined() -> str:
            join = _longest(self.joins).size
            repeated = 1 - self.at(f"unique_{order}", join=join)
            return f"With {join} sentences at a time, {shown(repeated)} are."

        return Finding(headline, " ".join([evidence, *possible([when_joined])]))

    def _against_beam(self, decoder: str) -> str:
        """Its length, and the main beam's on the same sentences."""
        beam = self.at("length_ratio", limit=self.sentences(decoder))[:, 0].mean()
        return f"{self._length(decoder)}, against {beam:.0%} at {self.beam}"

    def _samples(self) -> Finding:
        count = self.sentences("sample")
        return Finding(
            f"Samples are {self._verdict('sample')}.",
            f"On {count:,} sentences, samples have {self._against_beam('sample')}.",
        )

    def _mode(self) -> Finding:
        count = self.sentences("exact")
        empty, proven = (self.at(of, decoder="exact")[:, 0].mean() for of in ("empty", "proven"))
        return Finding(
            f"The most probable output found is {self._verdict('exact')}.",
            f"On {count:,} sentences, exact search's output has {self._against_beam('exact')}. "
            f"It is empty for {empty:.0%} of them, and proven to be the most probable for "
            f"{proven:.0%}.",
        )
