"""What a string-editing study did and found, as sentences computed from its statistics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from lengthlab.config.base import Span
from lengthlab.config.parts import LONGER, SHORTER, TRAINED
from lengthlab.report.titles import decoder_title, listed
from lengthlab.results.scores import Key
from lengthlab.studies.editing.claims import SOLVED
from lengthlab.studies.editing.design import EditingDesign, slice_name
from lengthlab.studies.findings import (
    TOO_FEW,
    Finding,
    by_sign,
    length_fault,
    length_verdict,
    naming_the_cap,
    possible,
    search_note,
    shown,
)
from lengthlab.studies.results import Results


def description(design: EditingDesign) -> str:
    """What was done, in a sentence."""
    tasks = f"{'tasks' if len(design.tests) > 1 else 'task'}: {listed(design.tests)}"
    return (
        f"Models learned to edit generated strings of {_digits(TRAINED)} ({tasks}), and were then "
        "tested on new strings of those lengths, on shorter ones and on longer ones."
    )


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the recipe that it is about. They cover all its tasks."""
    by_recipe = defaultdict(list)
    for setup in results.design.setups:
        by_recipe[setup.recipe].append(setup)
    for recipe, setups in by_recipe.items():
        title = f"recipe {recipe}{search_note(results.design, recipe)}"
        title += f", at {decoder_title(setups[0].decoder)}"
        yield from ((title, each) for each in _Edited(results, setups).findings())


def _limited_decoders(results: Results) -> Iterator[str]:
    systems = results.design.systems
    if limited := {key.decoder for key, score in systems.items() if score.decode.decoder.limit}:
        yield (
            "The test strings come bucket by bucket, the shortest first. So with a limit, "
            f"{', '.join(sorted(limited))} may miss the longer buckets; compare by slice."
        )


CAVEATS = [_limited_decoders]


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
    counts = (f"{each} in {verdicts.count(each)}" for each in verdicts)
    return f"{listed(counts)} of the {len(verdicts)} tasks"


def _over_tasks(values: Mapping[str, np.ndarray], phrase: Callable[[np.ndarray], str]) -> str:
    """One task's value, or the lowest and the highest of several."""
    lowest, *others = sorted(values, key=lambda task: values[task][:, 0].mean())
    if not others:
        return phrase(values[lowest])
    highest = others[-1]
    return (
        f"between {phrase(values[lowest])} for {lowest} and {phrase(values[highest])} for {highest}"
    )


def _percentage(accuracy: np.ndarray) -> str:
    return shown(accuracy / 100)


class _Edited:
    """One recipe, by the key of each task's main beam."""

    def __init__(self, results: Results, setups: list[Key]) -> None:
        self.results, self.setups = results, setups

    def at(self, metric: str, span: Span) -> dict[str, np.ndarray]:
        """[seeds, 1 + resamples] for each task."""
        name = slice_name(span)
        return {key.corpus: self.results.resampled(key, metric, name) for key in self.setups}

    def findings(self) -> list[Finding]:
        design = self.results.design
        assert isinstance(design, EditingDesign)
        outside = (
            partial(finding, span)
            for finding in (self.accuracy_outside, self.length_outside)
            for span in (LONGER, SHORTER)
        )
        longest = design.buckets[-1]
        furthest = [partial(self.accuracy_outside, longest)] if longest > LONGER else []
        states: list[Callable[[], Finding]] = [self.accuracy_inside, *outside, *furthest]
        return possible(partial(naming_the_cap, self.results, one) for one in states) or [TOO_FEW]

    def accuracy_inside(self) -> Finding:
        accuracy = self.at("accuracy", TRAINED)
        words = (f"over {SOLVED}%", f"under {SOLVED}%", f"not clearly over {SOLVED}%")
        verdicts = [by_sign(each - SOLVED, *words) for each in accuracy.values()]
        return Finding(
            f"On the lengths that it trained on, a model's accuracy is {_counted(verdicts)}.",
            f"At {_digits(TRAINED)}, the share of outputs that are exactly right is "
            f"{_over_tasks(accuracy, _percentage)}.",
        )

    def accuracy_outside(self, span: Span) -> Finding:
        inside, outside = self.at("accuracy", TRAINED), self.at("accuracy", span)
        words = ("higher", "lower", "not clearly different")
        verdicts = [by_sign(outside[task] - inside[task], *words) for task in inside]
        return Finding(
            f"On {_strings(span)}, its accuracy is {_counted(verdicts)}.",
            f"At {_digits(span)} it is {_over_tasks(outside, _percentage)}.",
        )

    def length_outside(self, span: Span) -> Finding:
        ratios = self.at("length_ratio", span)
        verdicts = list(map(length_verdict, ratios.values()))
        return Finding(
            f"On {_strings(span)}, its output is {_counted(verdicts)}.",
            f"At {_digits(span)} it is {_over_tasks(ratios, length_fault)}.",
        )
