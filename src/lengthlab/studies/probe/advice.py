"""The stage `advise`: the mildest settings that end a model's faults, and what they do.

It chooses on one half of the inputs, and reports on the other. docs/method.md gives the rules.
"""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lengthlab.decoders.generate import Generate
from lengthlab.decoders.outputs import in_output_chunks
from lengthlab.measures.interface import Statistics, load_statistics, save_statistics, select, size
from lengthlab.models.interface import Model
from lengthlab.results.intervals import LEAST_INPUTS, interval
from lengthlab.stages.decode import Decode
from lengthlab.stages.devices import device_for
from lengthlab.stages.score import Score
from lengthlab.storage import read_json, replacing, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import fingerprint_of
from lengthlab.studies.probe.faults import (
    CUT_OFF,
    REPEATS,
    WHAT_HAPPENS,
    Sign,
    Yardstick,
    faults_in,
    repeated_4grams,
    resampled,
)
from lengthlab.studies.probe.remedies import Remedy, bans_repeats, most_remedies, remedies

logger = logging.getLogger(__name__)

ADVICE_FILE = "advice.json"
LEAST_FOR_ADVICE = 2 * LEAST_INPUTS
_MOST_CHRF_LOST, _MOST_EMPTIED = 0.5, 0.05
# Without references, outputs that take this much of their text from the input are copying it.
_COPYING = 0.5
_TRIALS_AHEAD = 3  # a guess for the time left, as nobody knows which remedy will work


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
        trials, requests = most_remedies(is_served=True), 0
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
            benches: list[_Bench] = []
            for score, choosing, held_out in self.halves(count):
                singles = benches[0] if benches else None
                # With no right length, a join shows nothing more.
                if not singles or singles.yardstick.should_end:
                    benches.append(
                        _Bench(score, model, choosing, held_out, self.resume_folder, singles)
                    )
            advice = _advise(benches, model, job.output)
        write_json(job.output / self.main_file, advice)


class _Outcome(NamedTuple):
    """What one remedy gives on one half of one join's inputs."""

    statistics: Statistics
    signs: list[Sign]

    @property
    def faults(self) -> list[str]:
        return faults_in(self.signs)


@dataclass(frozen=True, eq=False)
class _Bench:
    """Tries remedies on the inputs of one join."""

    shipped: Score
    model: Model
    choosing: np.ndarray
    held_out: np.ndarray
    folder: Path  # Each trial is saved here, so that a killed job goes on from it.
    singles: "_Bench | None"  # of the same sentences, if these are joined

    @property
    def join(self) -> int:
        return self.shipped.decode.test.join

    @property
    def all_inputs(self) -> list["_Bench"]:
        """Itself, and any other inputs that its remedy will be used on."""
        return [self, self.singles] if self.singles else [self]

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick.of(self.shipped)

    @cached_property
    def notes(self) -> dict[str, Any]:
        return read_json(self.shipped.decode.folder / "decode.json")

    def outcome(self, remedy: Remedy, is_held_out: bool = False) -> _Outcome:
        """What a remedy gives on one half of the inputs."""
        rows = self.held_out if is_held_out else self.choosing
        singles = self.singles.outcome(remedy, is_held_out).statistics if self.singles else None
        statistics, right_ratio = (
            self._statistics(remedy, rows),
            self.yardstick.right_ratio(singles),
        )
        return _Outcome(statistics, self.yardstick.signs(statistics, rows, right_ratio))

    def _statistics(self, remedy: Remedy, rows: np.ndarray) -> Statistics:
        if remedy == Remedy():
            return select(load_statistics(Path(self.shipped.path)), rows)
        file = self.folder / f"{fingerprint_of([self.join, remedy, rows.tolist()])}.npz"
        if not file.exists():
            done = len(list(self.folder.glob("*.npz")))
            shown = {
                "console": True,
                "seconds_left": None,
                "share_done": done / (done + _TRIALS_AHEAD),
            }
            logger.info("trying %s on %d inputs", remedy.title, len(rows), extra=shown)
            with replacing(file) as scratch, scratch.open("wb") as opened:
                save_statistics(opened, self._decoded(remedy, rows))
        return load_statistics(file)

    def _decoded(self, remedy: Remedy, rows: np.ndarray) -> Statistics:
        decode = self.shipped.decode
        kept = {"max_length": decode.decoder.max_length, "split": remedy.split}
        decode = replace(decode, decoder=Generate.model_validate(remedy.settings | kept))
        task = replace(decode.task(self.model), resume_folder=self.folder)
        decoder = decode.fitted_to(self.model.codec).settled_on(task)
        if remedy.cap:
            decoder = decoder.model_copy(update={"max_length": remedy.cap})
            task = replace(task, has_written_cap=True)
        chunks = in_output_chunks(decoder.decode_block(task.take(rows)))
        statistics, _ = self.shipped.measure(chunks, self.model.codec, rows)
        return statistics

    def right_answer_repeats(self) -> bool:
        """Whether a ban on repeats would ban the right answer, as it counts a prompt's text too."""
        if self.yardstick.repeats_itself(self.choosing):
            return True
        if self.yardstick.has_references:  # Then a loss of quality shows the harm.
            return False
        texts = (self.shipped.folder / "outputs.txt").read_text(encoding="utf-8").split("\n")
        sources = [source for source, _ in self.shipped.decode.test.pairs()]
        copied = [_share_copied(texts[row], sources[row]) for row in self.choosing]
        return bool(np.mean(copied) > _COPYING)


def _share_copied(output: str, source: str, letters: int = 16) -> float:
    """The share of an output's stretches of so many letters that its source holds too."""
    stretches = [output[start : start + letters] for start in range(0, len(output), letters)]
    return sum(stretch in source for stretch in stretches) / max(1, len(stretches))


def _advise(benches: list[_Bench], model: Model, folder: Path) -> dict[str, Any]:
    """The content of advice.json. It also writes the files that deploy the settings."""
    assert model.generator
    tried: list[dict[str, Any]] = []
    remedy = Remedy()
    for bench in benches:
        remedy = _chosen(bench, remedy, tried)
    held_out = [_before_and_after(bench, remedy) for bench in benches]

    cap = remedy.cap
    if benches and not cap:
        notes = benches[0 if remedy.split else -1].notes  # the cap that these results came from
        cap = None if notes.get("has_shipped_cap") else notes["max_length"]
    return {
        "verdict": _verdict(remedy, tried, held_out),
        "remedy": remedy.title,
        "split": remedy.split,
        **(model.generator.export(remedy.settings, cap, folder) if benches else {}),
        "held_out": held_out,
        "tried": tried,
    }


def _chosen(bench: _Bench, remedy: Remedy, tried: list[dict[str, Any]]) -> Remedy:
    """The remedy so far, and for each fault that it leaves, the mildest addition that ends it."""
    assert bench.model.generator
    shipped, cap = bench.model.generator.shipped(), bench.notes["max_length"]
    is_served = bench.shipped.decode.model.kind.sends_requests
    spares_repeats = bench.right_answer_repeats()
    treated: list[str] = []
    # The greatest fault comes first, as its remedy may end the others too.
    while faults := [fault for fault in bench.outcome(remedy).faults if fault not in treated]:
        fault, trial = faults[0], {"join": bench.join, "fault": faults[0]}
        treated.append(fault)
        for stronger in remedies(fault, remedy, shipped, cap, is_served):
            if spares_repeats and bans_repeats(stronger):
                continue
            objection = _objection(bench, fault, remedy, stronger)
            values = _values(bench.outcome(stronger).statistics)
            tried.append(
                trial | {"remedy": stronger.title, "result": objection or "chosen"} | values
            )
            if not objection:
                remedy = stronger
                break
        else:
            tried.append(trial | {"result": "none ends it"})
    return remedy


def _objection(bench: _Bench, fault: str, so_far: Remedy, stronger: Remedy) -> str | None:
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


def _harm(before: _Outcome, after: _Outcome) -> str | None:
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


def _before_and_after(bench: _Bench, remedy: Remedy) -> dict[str, Any]:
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
