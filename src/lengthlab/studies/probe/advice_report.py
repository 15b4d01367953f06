"""The advice as a reader gets it: a finding, and tables of what was tried and what it did."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lengthlab.report.glossary import listed
from lengthlab.report.tables import Table
from lengthlab.storage import read_json
from lengthlab.studies.findings import Finding
from lengthlab.studies.probe.advice import LEAST_FOR_ADVICE, Advice
from lengthlab.studies.probe.design import ProbeDesign
from lengthlab.studies.probe.faults import CUT_OFF, LONG, REPEATS, SHORT, WHAT_HAPPENS

_HEADLINES = {
    "remedy": "The advice is {remedy}.",
    "partial remedy": "The advice is {remedy}, but it is not a full remedy.",
    "no remedy": "There is no advice: no remedy that was tried ends the fault without harm.",
    "not needed": "The advice is to change nothing, as no remedy is needed.",
    "unclear": "There is no advice: only one half of the inputs shows a fault, so use more.",
}
# Each metric's name in a sentence, its format, and the faults that it shows.
_METRICS = {
    "looping": ("looping outputs go", ".1%", {REPEATS}),
    "repeated_4grams": ("repeated 4-grams go", ".1%", {REPEATS}),
    "capped": ("capped outputs go", ".1%", {CUT_OFF}),
    "length_ratio": ("the length ratio goes", ".2f", {SHORT, LONG, CUT_OFF}),
    "chrf": ("chrF goes", ".1f", {REPEATS, CUT_OFF, SHORT, LONG}),
}


def advice_finding(artifact: Advice) -> Finding:
    """What to set, and what that did on the inputs that played no part in choosing it."""
    advice = read_json(Path(artifact.path))
    if not advice["held_out"]:
        return Finding("There is no advice.", f"It needs {LEAST_FOR_ADVICE} inputs.")
    is_change = advice["verdict"] in ("remedy", "partial remedy")
    treated = {trial["fault"] for trial in advice["tried"]}
    sentences = []
    for results in advice["held_out"]:
        where = f"On {results['inputs']} held-out inputs"
        if results["join"] > 1:
            where += f" of {results['join']} sentences"
        faults = {*results["faults_before"], *results["faults_after"]}
        if is_change:
            sentences.append(f"{where}, {_changes(results['metrics'], faults or treated)}.")
            where = "There"
        if left := [WHAT_HAPPENS[fault] for fault in results["faults_after"]]:
            when = "even with it, " if is_change else ""
            sentences.append(f"{where}, {when}the output {listed(left)}.")
        elif not is_change:
            sentences.append(f"{where}, there is no fault.")
    if is_change and not artifact.decode.test.has_references:
        sentences.append("With no references, its effect on quality is not measured.")
    if is_change and advice.get("request"):
        sentences.append(f"The request's fields are {json.dumps(advice['request'])}.")
    return Finding(_HEADLINES[advice["verdict"]].format(**advice), " ".join(sentences))


def _changes(metrics: dict[str, Any], faults: set[str]) -> str:
    clauses = []
    for name, (title, form, shows) in _METRICS.items():
        if name in metrics and shows & faults and metrics[name]["after"]["value"] is not None:
            before, after = (_shown(metrics[name][when], form) for when in ("before", "after"))
            clauses.append(f"{title} from {before} to {after}")
    return listed(clauses)


def _shown(number: dict[str, float], form: str) -> str:
    return f"{number['value']:{form}} ({number['low']:{form}} to {number['high']:{form}})"


def advice_tables(design: ProbeDesign) -> Iterator[Table]:
    """Before and after on the held-out half, and each trial on the other."""
    effects, trials = [], []
    for key, artifact in design.advice.items():
        advice = read_json(Path(artifact.path))
        model = {"corpus": key.corpus, "view": key.view, "recipe": key.recipe}
        trials += [model | trial for trial in advice["tried"]]
        for results in advice["held_out"]:
            for metric, numbers in results["metrics"].items():
                row = model | {"join": results["join"], "n": results["inputs"], "metric": metric}
                for when, number in numbers.items():
                    row |= {when: number["value"]}
                    row |= {f"{when}_{bound}": number[bound] for bound in ("low", "high")}
                effects.append(row)
    yield Table(
        "advice",
        "As shipped, and with the advice, on the half of the inputs that did not choose it. Under "
        "each value is its 95% interval",
        effects,
        decimals=3,
    )
    caption = "Each remedy that was tried, from the mildest, on the half of the inputs that chose"
    yield Table("advice-trials", caption, trials, decimals=3)
