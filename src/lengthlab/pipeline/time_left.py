"""How long a run's training and decoding will yet take, at the speeds measured so far."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import mean

from lengthlab.config.recipes import EARLY_STOPS
from lengthlab.pipeline.estimate import sentence_count
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.reuse import find_reusable
from lengthlab.stages.decode import Decode, DecodeShard
from lengthlab.stages.train import TrainedModel, training_record
from lengthlab.training.schedule import share_done

Costly = TrainedModel | Decode
Group = tuple[object, ...]  # what some jobs have in common


@dataclass
class TimeLeft:
    """The seconds left of each job that can be judged, and a count of the others."""

    seconds: list[float] = field(default_factory=list)
    running: int = 0
    unknown: int = 0  # models and decodes

    @property
    def on_the_clock(self) -> float:
        """The seconds until the end, if as many jobs run at once as now."""
        return max(sum(self.seconds) / max(self.running, 1), *self.seconds)


@dataclass(frozen=True)
class _Pace:
    """What an unfinished job has shown of itself, in seconds."""

    spent: float = 0.0
    left: float | None = None  # For training, until its fixed limit.


def time_left(plan: Plan) -> TimeLeft:
    """A job that has begun is judged by its own speed, and any other by that of jobs like it."""
    reusable = find_reusable(plan)
    costly: list[Costly] = [*plan.models, *plan.decodes]
    paces = {
        artifact: [_pace(plan, job) for job in _jobs(artifact)]
        for artifact in costly
        if not (artifact.is_done or str(artifact.folder) in reusable)
    }
    # Once some of a group have finished, they alone speak for it.
    rates = _rates({artifact: _whole(paces[artifact]) for artifact in paces})
    rates |= _rates({artifact: _seconds(artifact) for artifact in costly})
    stop_early = {_likeness(model)[0] for model in plan.models if _stopped_early(model)}

    result = TimeLeft()
    for artifact, of_jobs in paces.items():
        groups = _likeness(artifact)
        rate = next((rates[group] for group in groups if group in rates), None)
        usual = None if rate is None else rate * _work(artifact) / len(of_jobs)
        lefts = []
        for job, pace in zip(_jobs(artifact), of_jobs, strict=True):
            result.running += JobState.of(plan.state, job.folder).is_running
            if not job.is_done:
                lefts.append(_left(pace, usual, may_stop_early=groups[0] in stop_early))
        result.seconds += [left for left in lefts if left is not None]
        result.unknown += None in lefts
    return result


def _left(pace: _Pace, usual: float | None, may_stop_early: bool) -> float | None:
    if usual is None or usual < pace.spent:
        return pace.left
    if pace.left is None:
        return usual - pace.spent
    return min(pace.left, usual - pace.spent) if may_stop_early else pace.left


def _jobs(artifact: Costly) -> list[Costly | DecodeShard]:
    """The jobs that share its work."""
    if isinstance(artifact, Decode) and artifact.shards:
        return [*artifact.shards]
    return [artifact]


def _pace(plan: Plan, job: Costly | DecodeShard) -> _Pace:
    state = JobState.of(plan.state, job.folder)
    note = state.read() if state.is_running else {}
    left = max(0.0, note["ends"] - time.time()) if note.get("ends") else None
    if not isinstance(job, TrainedModel):
        done = note.get("share_done", 0)
        return _Pace(left * done / (1 - done), left) if left and done < 1 else _Pace(left=left)
    # A checkpoint also speaks for a job that waits to resume.
    progress = job.saved_progress()
    if progress is None:
        return _Pace(left=left)
    batches = (progress.step - progress.batch) / progress.epoch if progress.epoch else math.inf
    if left is None and (done := share_done(job.recipe, progress, batches)):
        left = max(0.0, progress.seconds * (1 / done - 1))
    return _Pace(progress.seconds, left)


def _whole(paces: list[_Pace]) -> float | None:
    """How long all these jobs will have taken, if any of them can tell."""
    wholes = [pace.spent + pace.left for pace in paces if pace.left is not None]
    return mean(wholes) * len(paces) if wholes else None


def _seconds(artifact: Costly) -> float | None:
    """How long it took. None if it is unfinished, or a gap, which trained or decoded nothing."""
    if not artifact.is_finished:
        return None
    if isinstance(artifact, TrainedModel):
        return training_record(artifact.folder).get("seconds")
    return artifact.notes().get("seconds")


def _stopped_early(model: TrainedModel) -> bool:
    return training_record(model.folder).get("stopped_by") in EARLY_STOPS


def _rates(seconds: dict[Costly, float | None]) -> dict[Group, float]:
    """The mean seconds for a unit of work, in each group that has a job of known length."""
    rates = defaultdict(list)
    for artifact, taken in seconds.items():
        if taken is not None:
            for group in _likeness(artifact):
                rates[group].append(taken / _work(artifact))
    return {group: mean(rates[group]) for group in rates}


def _likeness(artifact: Costly) -> list[Group]:
    """The groups of jobs whose speed says something of its own, from the closest."""
    if isinstance(artifact, Decode):
        model, test = artifact.model, artifact.test
        decoding = (model.recipe_name, artifact.decoder_name, test.join)
        return [(*decoding, model.corpus.name, test.name), decoding]
    recipe = artifact.recipe
    groups: list[Group] = [(artifact.recipe_name, artifact.corpus.name)]
    if recipe.max_steps and not recipe.max_epochs:  # An epoch's length depends on the corpus.
        groups.append((artifact.recipe_name,))
    return groups


def _work(artifact: Costly) -> int:
    return max(1, sentence_count(artifact)) if isinstance(artifact, Decode) else 1
