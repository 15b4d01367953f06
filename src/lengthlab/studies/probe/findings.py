"""What a probe did, and its findings."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import cast

import numpy as np

from lengthlab.measures.interface import divided
from lengthlab.report.glossary import corpus_title, listed
from lengthlab.results.intervals import LEAST_INPUTS, estimate
from lengthlab.results.scores import MissingResultError
from lengthlab.results.verdicts import Part, require
from lengthlab.studies.evidence import Evidence, LengthRatio
from lengthlab.studies.findings import (
    Finding,
    Statement,
    as_one,
    by_sign,
    described_tests,
    endings,
    has_interval,
    length_verdict,
    lengthens,
    mean_length,
    possible,
    repetition,
    search_note,
    shown,
    side,
    state,
)
from lengthlab.studies.probe.advice_report import advice_finding
from lengthlab.studies.probe.cause import causes
from lengthlab.studies.probe.design import SHIPPED, SLICE_PREFIX, ProbeDesign, source_lengths
from lengthlab.studies.probe.diagnosis import (
    NOT_JUDGED,
    SOUND_RATIOS,
    Join,
    SafeLength,
    judged_joins,
    off_task,
)
from lengthlab.studies.probe.faults import TOLERANCE
from lengthlab.studies.results import Results


class ProbeEvidence(Evidence[ProbeDesign]):
    """One model, by the key of its main decoder on single sentences."""

    @cached_property
    def joins(self) -> list[Join]:
        """The joins that have enough sentences for one full input."""
        return [join for join in judged_joins(self.results, self.key) if join.inputs]

    @property
    def longest_join(self) -> Join:
        """The longest join that can be judged, or else the longest."""
        require(self.joins)
        judged = [join for join in self.joins if join.status != NOT_JUDGED]
        return (judged or self.joins)[-1]

    @property
    def inputs(self) -> str:
        """What the test set's own inputs are called."""
        return "inputs" if self.test.text.definition.has_whole_inputs else "sentences"

    @property
    def has_yardstick(self) -> bool:
        """Whether a length ratio says anything. An answer need not be as long as its question."""
        return self.test.has_references or self.inputs == "sentences"

    @property
    def yardstick(self) -> str:
        """Whose length the output's is divided by."""
        return "references'" if self.test.has_references else "sources'"

    def verdict(self, ratio: LengthRatio) -> str:
        """Words that follow "the output is". Without references, nothing is too short."""
        if self.test.has_references:
            return length_verdict(ratio)
        words = ("longer", "shorter", "neither clearly longer nor shorter")
        return by_sign(ratio.values - 1, *(f"{word} than the source" for word in words))

    def length(self, ratio: LengthRatio) -> str:
        """Words that follow "the output has"."""
        return f"{shown(ratio.values, '.0%')} of the {self.yardstick} length"

    def and_bleu(self, ratio: LengthRatio) -> str:
        """A clause with the BLEU of the ratio's system, if there are references."""
        if not self.test.has_references:
            return ""
        return f", and BLEU is {shown(self.results.resampled(ratio.key, 'bleu'), '.1f')}"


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
    design = cast(ProbeDesign, results.design)
    settings = design.study
    for key in filter(design.leads, design.systems):
        if key in results.gaps:
            continue
        study, title = ProbeEvidence(results, key), design.model_title(key)
        if len(settings.label_smoothing) > 1:
            title += f", smoothing {key.label_smoothing:g}"
        title += f" on {corpus_title(study.test)}"
        title += ", as shipped" if key.decoder == SHIPPED else search_note(design, key.recipe)
        if np.isnan(study.score("length_ratio")[:, 0]).any():
            blank = f"The {study.yardstick} lines are all blank."
            yield title, Finding("There is no length to compare.", blank)
        elif cause := off_task(results, key):
            yield (
                title,
                Finding("There is no finding, as the model does not do this task.", cause),
            )
        else:
            stated = state(study, FINDINGS, spare=[endings, mean_length])
            if results.sentences(key) >= LEAST_INPUTS:
                stated = [*causes(results, key), *stated]
            if key in design.advice:
                stated.append(advice_finding(design.advice[key]))
            yield from ((title, finding) for finding in stated)


def _single_sentences(study: ProbeEvidence) -> Statement:
    count, ratio = study.sentences(study.key.decoder), study.length_ratio()
    inputs = "single sentences" if study.inputs == "sentences" else "whole inputs"
    return Statement(
        f"For {inputs}, the output is {study.verdict(ratio)}.",
        f"On {count:,} {inputs}, at {study.beam}, the output has "
        f"{study.length(ratio)}{study.and_bleu(ratio)}.",
        [ratio],
    )


def _joined_sentences(study: ProbeEvidence) -> Statement:
    longest = study.longest_join
    ratio = study.length_ratio(join=longest.size)
    safe_length, ratios = _safe_length(study)
    return Statement(
        _effect_of_joining(study.joins),
        f"{safe_length} With {longest.size} sentences at a time ({longest.source_words:.0f} "
        f"{study.source_unit}), the output has {study.length(ratio)}{study.and_bleu(ratio)}.",
        [ratio, *ratios],
    )


def _longer_inputs(study: ProbeEvidence) -> Statement:
    """With no joins, the longer inputs of the test set are set against its shortest."""
    require(len(study.design.joins_tested) == 1 and study.test.has_references)
    slices = study.results.slices[study.key.corpus]
    buckets = [name for name in slices if name != "all" and slices[name].sum() >= LEAST_INPUTS]
    require(len(buckets) > 1)
    shortest, *longer = map(study.length_ratio, buckets)
    require(estimate(shortest.values) > 0)
    changes = [
        Part("", divided(ratio.values, shortest.values) - 1, within=TOLERANCE) for ratio in longer
    ]
    statuses = [change.status for change in changes]
    place = statuses.index("fails") if "fails" in statuses else -1

    def span(ratio: LengthRatio) -> str:
        return f"{ratio.slice_name.removeprefix(SLICE_PREFIX)} {study.source_unit}"

    if "fails" in statuses:
        wrong = "falls short" if changes[place].estimate < 0 else "runs long"
        headline = (
            f"Beside the shortest inputs, the output {wrong} for those of {span(longer[place])}."
        )
    elif set(statuses) == {"holds"}:
        headline = "Longer inputs change the length ratio little."
    else:
        headline = "It is unclear whether longer inputs change the length ratio."
    evidence = (
        f"From inputs of {span(shortest)} to those of {span(longer[place])}, the length ratio "
        f"changes by {shown(changes[place].effect, '+.0%')}."
    )
    return Statement(headline, evidence, [shortest, longer[place]])


def _effect_of_joining(joins: list[Join]) -> str:
    if failing := SafeLength.of(joins).first_failing:
        return f"Beside single sentences, the output for longer inputs {_goes_wrong(failing)}."
    if all(join.status == "holds" for join in joins):
        return "Longer inputs change the length ratio little."
    for join in joins:
        if (
            join.status == "unclear"
            and has_interval(join.change.effect)
            and side(join.change.effect)
        ):
            return (
                f"Beside single sentences, the output for longer inputs {_goes_wrong(join)}, "
                f"but it is unclear whether by over {TOLERANCE:.0%}."
            )
    return "It is unclear whether longer inputs change the length ratio."


def _safe_length(study: ProbeEvidence) -> tuple[str, list[LengthRatio]]:
    """Sentences on the longest input that is safe, and the length ratios that they rest on."""
    ratios = [study.length_ratio()]
    single = estimate(ratios[0].values)
    is_sound = SOUND_RATIOS[0] <= single <= SOUND_RATIOS[1]
    if single == 0 or (study.test.has_references and not is_sound):
        text = (
            "There is no safe length: single sentences are already far too "
            f"{'short' if single < 1 else 'long'}, at {single:.0%} of the {study.yardstick} length."
        )
        return text, ratios
    if all(join.status == NOT_JUDGED for join in study.joins):
        size = study.joins[0].size
        text = (
            f"There is no safe length to give: a join needs {LEAST_INPUTS} inputs to be "
            f"judged, so n = {size} needs {LEAST_INPUTS * size} sentences."
        )
        return text, ratios

    safe, unit = SafeLength.of(study.joins), study.source_unit
    if last := safe.last_holding:
        extent = f"{last.source_words:.0f} source {unit} ({last.size} sentences)"
    else:
        extent = f"{source_lengths(study.test).mean():.0f} source {unit} (1 sentence)"
    if failing := safe.first_failing:
        ratios.append(study.length_ratio(join=failing.size))
        text = (
            f"The safe length is {extent}. Output first {_goes_wrong(failing)} at "
            f"n = {failing.size} joined sentences ({failing.source_words:.0f} {unit}), "
            f"where {_change(failing)}."
        )
    else:
        text = f"The safe length is at least {extent}."
        if not safe.undecided:
            text += f" Every join keeps the length ratio within {TOLERANCE:.0%}."
    for join in safe.undecided:
        if join.status != NOT_JUDGED:
            text += f" The result is unclear at n = {join.size}, where {_change(join)}."
    # What the joins with too few inputs gave is said too, so that a collapse there is not hidden.
    if few := [join for join in safe.undecided if join.status == NOT_JUDGED]:
        text += (
            f" The length ratio is {listed(f'{join.ratio:.2f} at n = {join.size}' for join in few)}"
            ", but there are too few inputs to judge that: it takes "
            f"{listed(LEAST_INPUTS * join.size for join in few)} sentences."
        )
    return text, ratios


def _change(join: Join) -> str:
    return f"the length ratio changes by {shown(join.change.effect, '+.0%')}"


def _goes_wrong(join: Join) -> str:
    return "falls short" if join.change.estimate < 0 else "runs long"


def _splitting(study: ProbeEvidence) -> Statement:
    of_remedies = [partial(_split_by, name=name) for name in study.settings.remedies]
    return as_one(possible(study, of_remedies))


def _split_by(study: ProbeEvidence, name: str) -> Statement:
    """Splitting restores the length if the longest join is then within the tolerance."""
    remedy = study.settings.remedies[name]
    require(remedy.splits_sources and study.sentences(name))
    split = ProbeEvidence(study.results, study.key._replace(decoder=name)).longest_join
    [plain] = (join for join in study.joins if join.size == split.size)
    verb = "restore" if plain.status == "fails" else "keep"
    verdict = {
        "holds": f"{verb}s the length",
        "fails": f"does not {verb} the length",
        "unclear": "gives an unclear result",
        NOT_JUDGED: "has too few inputs to be judged",
    }[split.status]
    joined, single = (study.length_ratio(decoder=name, join=size) for size in (split.size, 1))
    evidence = (
        f"With {split.size} sentences at a time, the output has {study.length(joined)}, against "
        f"{estimate(single.values):.0%} for single sentences{study.and_bleu(joined)}."
    )
    if study.test.has_references:
        evidence += " BLEU on joined text does not compare with BLEU on single sentences."
    headline = f"Splitting the input into sentences (`{name}`) {verdict}."
    return Statement(headline, evidence, [joined, single])


def _beam_size(study: ProbeEvidence) -> Statement:
    least, most = min(study.settings.beams), max(study.settings.beams)
    require(least < most)
    narrow, wide = (study.length_ratio(decoder=f"beam-{size}") for size in (least, most))
    change = wide.values - narrow.values
    return Statement(
        f"A wider beam {lengthens(change)}.",
        f"From size {least} to {most}, the length ratio changes by {shown(change, '+.3f')}.",
        [narrow, wide],
    )


def _samples_and_mode(study: ProbeEvidence) -> Statement:
    require(study.has_yardstick)
    return as_one(possible(study, [_samples, _mode]))


def _samples(study: ProbeEvidence) -> Statement:
    count = study.sentences("sample")
    ratio, beam = study.length_ratio(decoder="sample"), study.length_ratio(limit=count)
    if not has_interval(ratio.values):
        return Statement("", "", [ratio])  # Too few to be judged are still checked for the cap.
    return Statement(
        f"Samples are {study.verdict(ratio)}.",
        f"On {count:,} {study.inputs}, samples have {study.length(ratio)}, against "
        f"{estimate(beam.values):.0%} at {study.beam}.",
        [ratio, beam],
    )


def _mode(study: ProbeEvidence) -> Statement:
    count = study.sentences("exact")
    ratio, beam = study.length_ratio(decoder="exact"), study.length_ratio(limit=count)
    if not has_interval(ratio.values):
        return Statement("", "", [ratio])
    empty, proven = (study.score(metric, decoder="exact") for metric in ("empty", "proven"))
    return Statement(
        f"The most probable output found is {study.verdict(ratio)}.",
        f"On {count:,} {study.inputs}, exact search's output has {study.length(ratio)}, against "
        f"{estimate(beam.values):.0%} at {study.beam}. It is empty for {estimate(empty):.0%} of "
        f"them, and proven to be the most probable for {estimate(proven):.0%}.",
        [ratio, beam],
    )


def _repetition(study: ProbeEvidence) -> Statement:
    """Repetition in 4-grams, as a pretrained model that repeats itself does so in phrases."""
    single = repetition(study, order=4)
    loops = f"{shown(study.score('looping'))} of the outputs loop"
    with suppress(MissingResultError):
        loops += f", on average from word {shown(study.score('loop_start'), '.0f')}"
    single = single._replace(evidence=f"{loops}. {single.evidence}")
    with suppress(MissingResultError):
        size = study.longest_join.size
        repeated = 1 - study.score("unique_4", join=size)
        when_joined = f"With {size} sentences at a time, {shown(repeated)} are."
        return Statement(single.headline, f"{single.evidence} {when_joined}")
    return single


def _reasoning(study: ProbeEvidence) -> Statement:
    length, loops = study.score("reasoning_length"), study.score("reasoning_looping")
    return Statement(
        "The model reasons before it answers, and only the answer is measured.",
        f"At {study.beam}, the reasoning has {shown(length, '.0f')} {study.unit} on average, "
        f"and it loops in {shown(loops)} of the outputs.",
    )


def _length_and_reasoning(study: ProbeEvidence) -> Statement:
    return as_one(
        possible(study, [_single_sentences if study.has_yardstick else mean_length, _reasoning])
    )


FINDINGS = [
    _length_and_reasoning,
    _joined_sentences,
    _longer_inputs,
    _splitting,
    _beam_size,
    _samples_and_mode,
    _repetition,
]


def _without_references(results: Results) -> Iterator[str]:
    for test in results.design.tests.values():
        if not test.has_references:
            yield (
                f"{test.title} has no references, so its length ratios are to the source's "
                "length, and its quality is not measured."
            )


CAVEATS = [_without_references]
