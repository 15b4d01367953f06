"""`lengthlab status`: what is done, running, failed and left."""

import math
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np

from lengthlab.commands.configs import read_config
from lengthlab.commands.options import ConfigFiles
from lengthlab.errors import printable
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.time_left import time_left
from lengthlab.stages.decode import Decode, DecodeShard
from lengthlab.stages.score import Score
from lengthlab.stages.story import Story
from lengthlab.stages.train import TrainedModel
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
_CURVES = {"train_loss": "loss", "dev_perplexity": "dev perplexity", "dev_bleu": "dev BLEU"}
_BARS = "▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 24


def command(configfile: ConfigFiles = None) -> None:
    """Show what is done, running, failed and left in a run, its curves and the hours left."""
    for line in status(Plan(read_config(configfile or []))):
        print(printable(line))


def status(plan: Plan) -> Iterator[str]:
    """The lines to print: a table of counts, each job that has begun, and the time left."""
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
        elif isinstance(artifact, TrainedModel) and artifact.checkpoint.exists():
            yield f"To resume: {artifact.stage}/{artifact.name}"
        if isinstance(artifact, TrainedModel):
            yield from _curves(artifact)
    if set(states.values()) == {"done"}:
        yield "Nothing is left to do."
    else:
        yield from _time_left(plan)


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


def _curves(model: TrainedModel) -> Iterator[str]:
    """A line for the loss and one for the dev score, as of the model's last checkpoint."""
    progress = model.saved_progress()
    if progress is None:
        return
    dev = "dev_perplexity" if model.recipe.dev_metric == "perplexity" else "dev_bleu"
    for column in ("train_loss", dev):
        values = {point["step"]: point[column] for point in progress.curve if column in point}
        if not values:
            continue
        first, last = min(values), max(values)
        heights = list(values.values())
        if column != "dev_bleu":  # The first steep fall would flatten all the rest.
            heights = [math.log(max(height, 1e-9)) for height in heights]
        line = f"  {_CURVES[column]:15}{_sparkline(heights):{_CURVE_WIDTH}}  "
        line += f"{values[first]:.2f} to {values[last]:.2f} at update {last:,}"
        if column == dev and progress.best_step in values.keys() - {last}:
            line += f", best {values[progress.best_step]:.2f} at {progress.best_step:,}"
        yield line


def _sparkline(values: list[float]) -> str:
    """Such as ▁▃▆█. A long series is averaged in equal stretches."""
    means = [part.mean() for part in np.array_split(values, min(len(values), _CURVE_WIDTH))]
    low, span = min(means), (max(means) - min(means)) or 1
    return "".join(_BARS[round((mean - low) / span * (len(_BARS) - 1))] for mean in means)


def _time_left(plan: Plan) -> Iterator[str]:
    left = time_left(plan)
    if left.seconds:
        line = f"Training and decoding left: about {_hours(sum(left.seconds))} of one job's time"
        if left.running > 1:
            line += f", or {_hours(left.on_the_clock)} with {left.running} at once"
        yield f"{line}."
    if left.unknown:
        yield f"No time is known yet for {left.unknown:,} models and decodes."


def _hours(seconds: float) -> str:
    if seconds >= 3_600:
        return f"{seconds / 3_600:,.1f} hours"
    minutes = math.ceil(seconds / 60)
    return "a minute" if minutes <= 1 else f"{minutes} minutes"
