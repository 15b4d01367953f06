"""What a probe did, and its findings."""

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import numpy as np

from lengthlab.report.glossary import corpus_title, listed
from lengthlab.results.intervals import LEAST_INPUTS, estimate
from lengthlab.results.scores import MissingResultError
from lengthlab.results.verdicts import require
from lengthlab.studies.claims import LEAST_PROVEN
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.findings import (
    Finding,
    Statement,
    as_one,
    described_tests,
    endings,
    has_interval,
    lengthens,
    mean_length,
    percent,
    possible,
    repetition,
    search_note,
    shown,
    state,
)
from lengthlab.studies.probe.advice_report import advice_finding
from lengthlab.studies.probe.cause import causes
from lengthlab.studies.probe.design import SHIPPED, ProbeDesign
from lengthlab.studies.probe.diagnosis import off_task
from lengthlab.studies.probe.evidence import ProbeEvidence
from lengthlab.studies.probe.long_inputs import joined_sentences, longer_inputs, splitting
from lengthlab.studies.results import Results

_NOTABLE_LOOPS = 0.01


def description(design: ProbeDesign) -> str:
    """What was done, in a sentence."""
    joins = design.joins_tested[1:]
    joined = f", one at a time and joined {listed(joins)} at a time" if joins else ""
    return (
        f"To see whether output has the right length, {listed(design.recipes)} "
        f"{'were' if len(design.recipes) > 1 else 'was'} given {described_tests(design)}{joined}."
    )


def answer(evidence: Evidence[ProbeDesign]) -> Statement:
    """A model's length for single inputs and for the longest, its loops, and its mode's length."""
    design, setup = evidence.design, evidence.key
    require(setup in evidence.results.statistics)
    key = setup._replace(decoder=design.main_decoder(design.systems[setup].decode.model))
    study = ProbeEvidence(evidence.results, key)
    if off_task(study.results, key):
        return Statement("The model does not do this task.", "")
    length = _length_in_brief if study.has_yardstick else mean_length
    return as_one(possible(study, [length, _loops_in_brief, _mode_in_brief]))


def _aim(study: ProbeEvidence) -> str:
    return "the right length" if study.test.has_references else f"the {study.yardstick} length"


def _length_in_brief(study: ProbeEvidence) -> Statement:
    ratios = [study.length_ratio()]
    text = f"With {study.beam}, the output has {percent(ratios[0].values)} of {_aim(study)}"
    with suppress(MissingResultError):
        size = study.longest_join.size
        joined = study.length_ratio(join=size)
        text += f" for one sentence, and {percent(joined.values)} for {size} at a time"
        ratios.append(joined)
    return Statement(f"{text}.", "", ratios)


def _loops_in_brief(study: ProbeEvidence) -> Statement:
    looping = study.score("looping")
    require(estimate(looping) >= _NOTABLE_LOOPS)
    inputs = f"single {study.inputs}" if study.joins else study.inputs
    return Statement(f"It loops for {percent(looping)} of the {inputs}.", "")


def _mode_in_brief(study: ProbeEvidence) -> Statement:
    require(study.has_yardstick)
    ratio = study.length_ratio(decoder="exact")
    text = f"The most probable output found has {percent(ratio.values)} of {_aim(study)}"
    proven = study.score("proven", decoder="exact")
    worst_seed = proven[[proven[:, 0].argmin()]]  # as in the test of C3
    if estimate(proven) < LEAST_PROVEN:
        text += f", but only {percent(proven)} of those searches ended in a proof"
    elif estimate(worst_seed) < LEAST_PROVEN:
        text += f", but for one seed only {percent(worst_seed)} of those searches ended in a proof"
    return Statement(f"{text}.", "", [ratio])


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
    joined_sentences,
    longer_inputs,
    splitting,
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
