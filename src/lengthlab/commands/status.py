"""`lengthlab status`: what is done, running, failed and left."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from datetime import timedelta
from statistics import mean

from lengthlab.commands.configs import read_config
from lengthlab.commands.options import ConfigFiles
from lengthlab.errors import printable
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable
from lengthlab.stages.decode import Decode, DecodeShard
from lengthlab.stages.score import Score
from lengthlab.stages.story import Story
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json
from lengthlab.store.artifact import Artifact
from lengthlab.summaries.summary import Summary

_STATES = ("done", "running", "failed", "left")
_ROWS = {
    TrainedModel.stage: "models",
    DecodeShard.stage: "decode shards",
    Decode.stage: "decodes",
    Score.stage: "scores",
    Story.stage: "example sentences",
    "advice": "advice",
    "summaries": "tables, figures, report",
}


def command(configfile: ConfigFiles = None) -> None:
    """Show what is done, running, failed and left in a run, and the time left."""
    for line in status(Plan(read_config(configfile or []))):
        print(printable(line))


def status(plan: Plan) -> Iterator[str]:
    """The lines to print: a table of counts, each running or failed job, and the time left."""
    jobs = {artifact: _job(plan, artifact) for artifact in _wanted(plan)}
    states = {artifact: _state(artifact, job) for artifact, job in jobs.items()}
    counts = Counter(
        (_ROWS.get(artifact.stage, "preparation"), state) for artifact, state in states.items()
    )
    yield f"{plan.root!s:24}" + "".join(f"{state:>9}" for state in _STATES)
    for row in ("preparation", *_ROWS.values()):
        if any(counts[row, state] for state in _STATES):
            yield f"{row:24}" + "".join(f"{counts[row, state]:9,}" for state in _STATES)
    for artifact, job in jobs.items():
        if states[artifact] == "running":
            line = f"Running: {artifact.stage}/{artifact.name}"
            progress = job.read().get("progress")
            yield f"{line}: {progress}" if progress else line
        elif states[artifact] == "failed":
            yield f"Failed: {job.read().get('failure')}"
    if set(states.values()) == {"done"}:
        yield "Nothing is left to do."
    else:
        yield from _time_left(plan, list(states.values()).count("running"))


def _wanted(plan: Plan) -> list[Artifact]:
    """The results, and all that must be made on the way to the unfinished ones."""
    by_path: dict[str, Artifact] = {}
    waiting: deque[Artifact] = deque([*plan.summaries.values(), *plan.results])
    while waiting:
        artifact = waiting.popleft()
        if artifact.path not in by_path:
            by_path[artifact.path] = artifact
            if not artifact.is_finished:
                waiting.extend(artifact.needs())
    return list(by_path.values())


def _job(plan: Plan, artifact: Artifact) -> JobState:
    """The job that makes the artifact; or for a summary that is made, the one that copies it."""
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
    """The time left: a running job's own estimate, or else the mean of similar finished jobs."""
    reusable = find_reusable(plan)
    costly: Sequence[TrainedModel | Decode] = [*plan.models, *plan.decodes]
    taken = defaultdict(list)
    for artifact in costly:
        if artifact.is_finished and (seconds := _seconds(artifact)) is not None:
            taken[_kind(artifact)].append(seconds)
    estimates, unknown = [], 0
    for artifact in costly:
        if artifact.is_done or str(artifact.folder) in reusable:
            continue
        job = JobState.of(plan.state, artifact.folder)
        if job.is_running and (ends := job.read().get("ends")):
            estimates.append(max(0, ends - time.time()))
        elif _kind(artifact) in taken:
            estimates.append(mean(taken[_kind(artifact)]))
        else:
            unknown += 1
    if estimates:
        total = sum(estimates)
        at_once = f", or {_clock(total / running)} with {running} at once" if running > 1 else ""
        yield f"Training and decoding left: about {_clock(total)} of one job's time{at_once}."
    if unknown:
        yield f"No time is known for {unknown:,} models and decodes: none like them has finished."


def _kind(artifact: TrainedModel | Decode) -> tuple[object, ...]:
    """A key that is the same for jobs that take about as long."""
    if isinstance(artifact, TrainedModel):
        return artifact.corpus.name, artifact.recipe_name
    model, test = artifact.model, artifact.test
    return model.corpus.name, model.recipe_name, artifact.decoder_name, test.name, test.join


def _seconds(artifact: TrainedModel | Decode) -> float | None:
    """How long the job took. None for a gap, which trained or decoded nothing."""
    if isinstance(artifact, TrainedModel):
        return read_json(artifact.folder / "model.json").get("training", {}).get("seconds")
    return read_json(artifact.folder / "decode.json").get("seconds")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
