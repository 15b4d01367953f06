"""The stage `advise`: the mildest settings that end a model's faults, and what they do.

It chooses on one half of the inputs, and reports on the other. It starts from the model as shipped,
and treats each fault in turn, the greatest first: on single inputs, and then on the longest join.
For each it takes the mildest remedy of remedies.py against which `_objection` finds nothing.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.errors import RefusedError
from lengthlab.measures.interface import Statistics, load_statistics, size
from lengthlab.results.intervals import LEAST_INPUTS, interval
from lengthlab.stages.decode import Decode
from lengthlab.stages.devices import device_for
from lengthlab.stages.score import Score
from lengthlab.storage import write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.studies.probe.faults import (
    CUT_OFF,
    REPEATS,
    WHAT_HAPPENS,
    repeated_4grams,
    resampled,
)
from lengthlab.studies.probe.remedies import Remedies, Remedy
from lengthlab.studies.probe.trials import Bench, Outcome

ADVICE_FILE = "advice.json"
LEAST_FOR_ADVICE = 2 * LEAST_INPUTS
_CHOSEN = "chosen"
_MOST_CHRF_LOST, _MOST_EMPTIED = 0.5, 0.05


@dataclass(frozen=True, eq=False)
class Advice(Artifact):
    """advice.json, and for a Transformers model generation_config.json."""

    stage = "advice"
    main_file = ADVICE_FILE
    outlives_its_inputs = False
    shipped: tuple[Score, ...]  # the model as shipped, at each join from 1

    @property
    def decode(self) -> Decode:
        return self.shipped[0].decode

    @property
    def root(self) -> Path:
        return self.decode.root

    @property
    def label(self) -> str:
        return f"{self.decode.model.name}_{self.decode.test.name}"

    @property
    def uses_gpu(self) -> bool:
        return self.decode.model.kind.uses_gpu

    def settings(self) -> dict[str, Any]:
        return {"shipped": [score.fingerprint for score in self.shipped]}

    def needs(self) -> list[Artifact]:
        return [need for score in self.shipped for need in (score, *score.needs())]

    def halves(self, sentences: int) -> list[tuple[Score, np.ndarray, np.ndarray]]:
        """Single inputs, and the longest join that has enough: each with its two halves' rows.

        The halves alternate, in case the file is sorted. No sentence is in both, at any join.
        """
        scores = {
            join: score
            for score in self.shipped
            if sentences // (join := score.decode.test.join) >= LEAST_FOR_ADVICE
        }
        halves = []
        for join in sorted({1, max(scores)} if scores else ()):
            rows = np.arange(sentences // join)
            is_held_out = rows * join // max(scores) % 2 == 1
            halves.append((scores[join], rows[~is_held_out], rows[is_held_out]))
        return halves

    def most_requests(self, parts: np.ndarray) -> int:
        """How many outputs it asks for at most, if each sentence splits into so many parts."""
        trials, requests = Remedies(is_served=True).most(), 0
        for score, choosing, held_out in self.halves(len(parts)):
            join = score.decode.test.join
            of_inputs = np.add.reduceat(parts, np.arange(0, len(parts), join))
            # A trial on a join is also made on its sentences.
            times = trials if join == 1 else 2 * trials
            requests += times * of_inputs[choosing].sum() + of_inputs[held_out].sum()
        return int(requests)

    def write(self, job: Job) -> None:
        with device_for(job, self.uses_gpu) as device:
            model = self.decode.open_model(str(device))
            count = size(load_statistics(Path(self.shipped[0].path)))
            benches: list[Bench] = []
            for score, choosing, held_out in self.halves(count):
                singles = benches[0] if benches else None
                # With no right length, a join shows nothing more.
                if not singles or singles.yardstick.should_end:
                    benches.append(
                        Bench(score, model, choosing, held_out, self.resume_folder, singles)
                    )
            advice = _advise(benches, job.output)
        write_json(job.output / self.main_file, advice)


def _advise(benches: list[Bench], folder: Path) -> dict[str, Any]:
    """The content of advice.json. It also writes the files that deploy the settings."""
    tried: list[dict[str, Any]] = []
    remedy = Remedy()
    if benches and benches[0].notes.get("outputs_past_their_end"):  # This needs no trial.
        remedy = Remedy({"eos_token_id": benches[0].notes["all_end_tokens"]})
    for bench in benches:
        remedy = _chosen(bench, remedy, tried)
    held_out = [_before_and_after(bench, remedy) for bench in benches]
    return {
        "verdict": _verdict(remedy, tried, held_out),
        "remedy": remedy.title,
        "split": remedy.split,
        **(_exported(benches[0 if remedy.split else -1], remedy, folder) if benches else {}),
        "held_out": held_out,
        "tried": tried,
    }


def _exported(longest: Bench, remedy: Remedy, folder: Path) -> dict[str, Any]:
    """`longest` has the longest inputs that the model is to be given."""
    assert longest.model.generator
    notes, cap = longest.notes, remedy.cap
    # With no cap at all a server writes on, but `generate` stops after 20 tokens.
    if not (cap or longest.remedies.is_served or notes.get("has_shipped_cap")):
        cap = notes["max_length"]
    return longest.model.generator.export(remedy.settings, cap, notes.get("least_room"), folder)


def _chosen(bench: Bench, remedy: Remedy, tried: list[dict[str, Any]]) -> Remedy:
    """The remedy so far, and for each fault that it leaves, the mildest addition that ends it."""
    treated: list[str] = []
    # The greatest fault comes first, as its remedy may end the others too.
    while faults := [fault for fault in bench.outcome(remedy).faults if fault not in treated]:
        fault = faults[0]
        treated.append(fault)
        for stronger in bench.remedies.for_fault(fault, remedy):
            trial = {"join": bench.join, "fault": fault, "remedy": stronger.title}
            try:
                trial["result"] = _objection(bench, fault, remedy, stronger) or _CHOSEN
                trial |= _values(bench.outcome(stronger).statistics)
            except RefusedError:  # as for a cap that is past a server's context
                trial["result"] = "the model refuses it"
            tried.append(trial)
            if trial["result"] == _CHOSEN:
                remedy = stronger
                break
        else:
            tried.append({"join": bench.join, "fault": fault, "result": "none ends it"})
    return remedy


def _objection(bench: Bench, fault: str, so_far: Remedy, stronger: Remedy) -> str | None:
    """Why a remedy is not to be taken for this fault, if it is not."""
    after = bench.outcome(stronger)
    if fault in after.faults:
        return "the fault stays"
    # What only just passes here would often fail on other inputs.
    [repeats] = (sign for sign in after.signs if sign.name == "4-grams")
    if fault == REPEATS and interval(repeats.values)[1] > repeats.limit:
        return "the fault may stay"
    harms = (_harm(inputs.outcome(so_far), inputs.outcome(stronger)) for inputs in bench.all_inputs)
    return next(filter(None, harms), None)


def _harm(before: Outcome, after: Outcome) -> str | None:
    # A loop hides whether its output would have had the right length, or room enough.
    excused = {sign.fault for sign in before.signs if np.isnan(sign.values[0])}
    if after.statistics["capped"].sum() <= before.statistics["capped"].sum():
        excused.add(CUT_OFF)
    if new := [fault for fault in after.faults if fault not in {*before.faults, *excused}]:
        return f"the output {WHAT_HAPPENS[new[0]]}"
    if "chrf" in after.statistics:
        lost = resampled(before.statistics, "chrf") - resampled(after.statistics, "chrf")
        return "quality falls" if lost[0] > _MOST_CHRF_LOST else None
    emptied = after.statistics["empty"].mean() - before.statistics["empty"].mean()
    return "more outputs are empty" if emptied > _MOST_EMPTIED else None


def _before_and_after(bench: Bench, remedy: Remedy) -> dict[str, Any]:
    """The results on the inputs that chose nothing."""
    before, after = (bench.outcome(change, is_held_out=True) for change in (Remedy(), remedy))
    old, new = _metrics(before.statistics), _metrics(after.statistics)
    return {
        "join": bench.join,
        "inputs": len(bench.held_out),
        "faults_before": before.faults,
        "faults_after": after.faults,
        "metrics": {
            name: {
                "before": _with_interval(old[name]),
                "after": _with_interval(new[name]),
                "change": _with_interval(new[name] - old[name]),
            }
            for name in old
        },
    }


def _metrics(statistics: Statistics) -> dict[str, np.ndarray]:
    names = ["length_ratio", "looping", "capped", *(["chrf"] if "chrf" in statistics else [])]
    metrics = {name: resampled(statistics, name) for name in names}
    return {**metrics, "repeated_4grams": repeated_4grams(statistics)}


def _values(statistics: Statistics) -> dict[str, float | None]:
    return {name: _number(values[0]) for name, values in _metrics(statistics).items()}


def _with_interval(values: np.ndarray) -> dict[str, float | None]:
    low, high = interval(values)
    return {"value": _number(values[0]), "low": _number(low), "high": _number(high)}


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return round(float(value), 4) if np.isfinite(value) else None


def _verdict(remedy: Remedy, tried: list[dict[str, Any]], held_out: list[dict[str, Any]]) -> str:
    if not held_out:
        return "too few inputs"
    is_any_left = any(results["faults_after"] for results in held_out)
    if remedy == Remedy():
        if tried:
            return "no remedy"
        return "unclear" if is_any_left else "not needed"
    metrics = [results["metrics"] for results in held_out]
    has_lost_quality = any(
        of_join["chrf"]["change"]["high"] < 0 for of_join in metrics if "chrf" in of_join
    )
    return "partial remedy" if is_any_left or has_lost_quality else "remedy"
