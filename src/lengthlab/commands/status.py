"""`lengthlab status`: what is done, running, failed and left."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import mean

from lengthlab.artifacts.artifact import Artifact
from lengthlab.artifacts.experiments import Decode, DecodeShard, Score, Story
from lengthlab.artifacts.models import TrainedModel
from lengthlab.artifacts.summaries import Summary
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable
from lengthlab.storage import read_json

_STATES = ("done", "running", "failed", "left")
_ROWS = {
    TrainedModel.stage: "models",
    DecodeShard.stage: "decode shards",
    Decode.stage: "decodes",
    Score.stage: "scores",
    Story.stage: "example sentences",
    "summaries": "tables, figures, report",
}


def status(plan: Plan) -> Iterator[str]:
    """The lines to print."""
    jobs = {each: _job(plan, each) for each in _wanted(plan)}
    states = {artifact: _state(artifact, job) for artifact, job in jobs.items()}
    counts = Counter((_ROWS.get(each.stage, "preparation"), states[each]) for each in jobs)
    yield f"{plan.root!s:24}" + "".join(f"{state:>9}" for state in _STATES)
    for row in ("preparation", *_ROWS.values()):
        if any(counts[row, state] for state in _STATES):
            yield f"{row:24}" + "".join(f"{counts[row, state]:9,}" for state in _STATES)
    for artifact, job in jobs.items():
        if states[artifact] == "running":
            progress = job.read().get("progress")
            yield f"Running: {artifact.stage}/{artifact.name}" + f": {progress}" * bool(progress)
        elif states[artifact] == "failed":
            yield f"Failed: {job.read().get('failure')}"
    if set(states.values()) == {"done"}:
        yield "Nothing is left to do."
    else:
        yield from _time_left(plan, list(states.values()).count("running"))


def _wanted(plan: Plan) -> list[Artifact]:
    """The results, and all that must be made on the way to the unfinished ones."""
    found: dict[str, Artifact] = {}
    waiting: list[Artifact] = [*plan.summaries.values(), *plan.results]
    for artifact in waiting:
        if found.setdefault(artifact.path, artifact) is artifact and not artifact.is_finished:
            waiting += (each for each in artifact.needs() if each.path not in found)
    return list(found.values())


def _job(plan: Plan, artifact: Artifact) -> JobState:
    """Once a summary is made, the job that is left is the one that copies it."""
    if isinstance(artifact, Summary) and artifact.is_finished:
        return JobState.of(plan.state, artifact.copies[0])
    return JobState.of(plan.state, artifact.folder)


def _state(artifact: Artifact, job: JobState) -> str:
    if job.is_running:
        return "running"
    is_done = artifact.is_in_place if isinstance(artifact, Summary) else artifact.is_done
    if is_done:
        return "done"
    return "failed" if job.read() else "left"


def _time_left(plan: Plan, running: int) -> Iterator[str]:
    """An unfinished job takes what it says, or else as long as the finished ones of its kind."""
    reusable = find_reusable(plan)
    costly: Sequence[TrainedModel | Decode] = [*plan.models, *plan.decodes]
    taken = defaultdict(list)
    for artifact in costly:
        if artifact.is_finished and (seconds := _seconds(artifact)) is not None:
            taken[_kind(artifact)].append(seconds)
    total, known, unknown = 0.0, 0, 0
    for artifact in costly:
        if artifact.is_done or str(artifact.folder) in reusable:
            continue
        job = JobState.of(plan.state, artifact.folder)
        if job.is_running and (ends := job.read().get("ends")):
            total, known = total + max(0, ends - time.time()), known + 1
        elif like := taken.get(_kind(artifact)):
            total, known = total + mean(like), known + 1
        else:
            unknown += 1
    if known:
        at_once = f", or {_clock(total / running)} with {running} at once" if running > 1 else ""
        yield f"Training and decoding left: about {_clock(total)} of one job's time{at_once}."
    if unknown:
        yield f"No time is known for {unknown:,} models and decodes: none like them has finished."


def _kind(artifact: TrainedModel | Decode) -> tuple[object, ...]:
    if isinstance(artifact, TrainedModel):
        return artifact.corpus.name, artifact.recipe_name
    model, test = artifact.model, artifact.test
    return model.corpus.name, model.recipe_name, artifact.decoder_name, test.name, test.join


def _seconds(artifact: TrainedModel | Decode) -> float | None:
    """None for a gap."""
    if isinstance(artifact, TrainedModel):
        return read_json(artifact.folder / "model.json").get("training", {}).get("seconds")
    return read_json(artifact.folder / "decode.json").get("seconds")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
