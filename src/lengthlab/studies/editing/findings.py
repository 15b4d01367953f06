"""What a string-editing study did, its findings, and the paper's claim V1."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from lengthlab.config.base import Span
from lengthlab.config.parts import LONGER, SHORTER, TRAINED
from lengthlab.report.glossary import listed
from lengthlab.results.intervals import estimate
from lengthlab.results.verdicts import Claim, Part, require
from lengthlab.studies.editing.design import EditingDesign, slice_name
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.findings import (
    Finding,
    Statement,
    by_sign,
    length_fault,
    length_verdict,
    percent,
    search_note,
    shown,
    state,
)
from lengthlab.studies.results import Results

EditingEvidence = Evidence[EditingDesign]
_SOLVED = 80  # the accuracy over which a task counts as solved


def description(design: EditingDesign) -> str:
    """What was done, in a sentence."""
    tasks = f"{'tasks' if len(design.tests) > 1 else 'task'}: {listed(design.tests)}"
    return (
        f"Models learned to edit generated strings of {_digits(TRAINED)} ({tasks}), and were then "
        "tested on new strings of those lengths, on shorter ones and on longer ones."
    )


def answer(study: EditingEvidence) -> Statement:
    """Accuracy inside and outside the training lengths. The first task's answer covers them all."""
    tasks, longest = list(study.design.tests), study.design.buckets[-1]
    require(study.key.corpus == tasks[0])

    def right(span: Span) -> str:
        shares = np.mean(list(_accuracy(study, span).values()), 0) / 100
        is_nearly_all = 0.99 < estimate(shares) < 1
        return percent(shares, ".2%" if is_nearly_all else ".0%")

    text = (
        f"A model gets {right(TRAINED)} of strings right at the lengths that it trained on, "
        f"{right(SHORTER)} of shorter ones and {right(LONGER)} of longer ones"
    )
    text += f", as a mean over {len(tasks)} tasks." if len(tasks) > 1 else "."
    if longest > LONGER:
        text += f" At {_digits(longest)} it gets {right(longest)}."
    return Statement(text, "")


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the recipe that it is about. One covers all the tasks."""
    first_task = next(iter(results.design.tests))
    for setup in results.design.setups:
        if setup.corpus != first_task:
            continue
        study = EditingEvidence(results, setup)
        title = f"recipe {setup.recipe}{search_note(study.design, setup.recipe)}, at {study.beam}"
        for finding in state(study, FINDINGS):
            yield title, finding


def _accuracy_inside(study: EditingEvidence) -> Statement:
    accuracy = _accuracy(study, TRAINED)
    words = (f"over {_SOLVED}%", f"under {_SOLVED}%", f"not clearly over {_SOLVED}%")
    verdicts = [by_sign(values - _SOLVED, *words) for values in accuracy.values()]
    return Statement(
        f"On the lengths that it trained on, a model's accuracy is {_counted(verdicts)}.",
        f"At {_digits(TRAINED)}, the share of outputs that are exactly right is "
        f"{_over_tasks(accuracy, lambda task: shown(accuracy[task] / 100))}.",
    )


def _accuracy_outside(study: EditingEvidence, span: Span) -> Statement:
    inside, outside = _accuracy(study, TRAINED), _accuracy(study, span)
    words = ("higher", "lower", "not clearly different")
    verdicts = [by_sign(outside[task] - inside[task], *words) for task in inside]
    shares = _over_tasks(outside, lambda task: shown(outside[task] / 100))
    return Statement(
        f"On {_strings(span)}, its accuracy is {_counted(verdicts)}.",
        f"At {_digits(span)} it is {shares}.",
    )


def _length_outside(study: EditingEvidence, span: Span) -> Statement:
    tested = slice_name(span)
    ratios = {task: study.length_ratio(tested, corpus=task) for task in study.design.tests}
    values = {task: ratio.values for task, ratio in ratios.items()}
    verdicts = [length_verdict(ratio) for ratio in ratios.values()]
    return Statement(
        f"On {_strings(span)}, its output is {_counted(verdicts)}.",
        f"At {_digits(span)} it is {_over_tasks(values, lambda task: length_fault(ratios[task]))}.",
        list(ratios.values()),
    )


def _accuracy_furthest(study: EditingEvidence) -> Statement:
    longest = study.design.buckets[-1]
    require(longest > LONGER)
    return _accuracy_outside(study, longest)


FINDINGS: list[Callable[[EditingEvidence], Statement]] = [
    _accuracy_inside,
    partial(_accuracy_outside, span=LONGER),
    partial(_accuracy_outside, span=SHORTER),
    partial(_length_outside, span=LONGER),
    partial(_length_outside, span=SHORTER),
    _accuracy_furthest,
]


def _accuracy(study: EditingEvidence, span: Span) -> dict[str, np.ndarray]:
    """[seeds, 1 + resamples] for each task."""
    tested = slice_name(span)
    return {task: study.score("accuracy", tested, corpus=task) for task in study.design.tests}


def _digits(span: Span) -> str:
    return f"{span[0]} to {span[1]} digits"


def _strings(span: Span) -> str:
    if span > LONGER:
        return "the longest strings tested"
    return f"{'shorter' if span < TRAINED else 'longer'} strings than it trained on"


def _counted(verdicts: list[str]) -> str:
    """Each task's verdict, said once if they agree."""
    if len(set(verdicts)) == 1:
        return f"{verdicts[0]} in every task" if len(verdicts) > 1 else verdicts[0]
    counts = (f"{verdict} in {verdicts.count(verdict)}" for verdict in verdicts)
    return f"{listed(counts)} of the {len(verdicts)} tasks"


def _over_tasks(values: Mapping[str, np.ndarray], phrase: Callable[[str], str]) -> str:
    """The phrase for the only task, or for those with the lowest and the highest value."""
    tasks = sorted(values, key=lambda task: estimate(values[task]))
    lowest, highest = tasks[0], tasks[-1]
    if len(tasks) == 1:
        return phrase(lowest)
    return f"between {phrase(lowest)} for {lowest} and {phrase(highest)} for {highest}"


def _limited_decoders(results: Results) -> Iterator[str]:
    systems = results.design.systems
    if limited := {key.decoder for key, score in systems.items() if score.decode.decoder.limit}:
        yield (
            "The test strings come bucket by bucket, the shortest first. So with a limit, "
            f"{', '.join(sorted(limited))} may miss the longer buckets; compare by slice."
        )


CAVEATS = [_limited_decoders]


def _v1(study: EditingEvidence) -> Iterator[Part]:
    """It is about the model, and a wider beam's stop rule can cut a right output short."""
    inside = study.score("accuracy", "length-11-15", decoder="beam-1")
    yield Part("greedy accuracy on lengths 11-15", inside, "% of strings", above=_SOLVED)
    for lengths in ("0-10", "16-20"):
        lead = inside - study.score("accuracy", f"length-{lengths}", decoder="beam-1")
        yield Part(f"its lead over lengths {lengths}", lead, "percentage points", above=20)


def _at_the_papers_beam(study: EditingEvidence) -> str:
    accuracies = (
        f"{estimate(study.score('accuracy', slice_name(span))):.1f}% on {span[0]}-{span[1]}"
        for span in (SHORTER, TRAINED, LONGER)
    )
    return f"It is judged at k = 1. At k = 4, accuracy is {listed(accuracies)}."


CLAIMS = [
    Claim(
        "V1",
        "String editing is solved in the training bucket and fails outside it",
        "Table 2: 84.4 to 100 inside, at most 62.6 on shorter strings and 1.0 on longer",
        "accuracy-by-length",
        _v1,
        _at_the_papers_beam,
    ),
]
