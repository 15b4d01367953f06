"""A rule declares few inputs, and its job still starts only when all that it reads is there."""

import random
from pathlib import Path

import pytest
from support.project import Project

from lengthlab.pipeline.inputs import Inputs
from lengthlab.pipeline.plan import Plan
from lengthlab.store.artifact import SPARES


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project.with_own_files(tmp_path, percents=[50, 100], samples=2, decode_shards=2)
    return Plan(project.config)


def touch(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()


def stages(artifacts):
    return {artifact.stage for artifact in artifacts}


def test_a_new_score_leaves_its_model_to_its_decode(plan):
    assert stages(Inputs(()).of(plan.scores[0])) == {"decodes", "tokenised"}
    assert not stages(Inputs(()).of(plan.summaries["tables"])) & {"models", "decodes"}


def test_a_finished_score_declares_all_that_it_read(plan):
    score = plan.scores[0]
    touch(Path(score.path))
    assert Inputs(()).of(score) == score.needs()


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_finished_or_copied_each_job_finds_all_that_it_reads(plan, seed):
    draws, reusable = random.Random(seed), set()
    for artifact in plan.artifacts.values():
        if draws.random() < 0.3:
            touch(Path(artifact.path))
        elif artifact.is_costly and draws.random() < 0.3:
            touch(artifact.folder / SPARES / artifact.main_file)
        elif artifact.is_costly and draws.random() < 0.3:
            reusable.add(str(artifact.folder))
    inputs = Inputs(reusable)

    def made_before(artifact):
        if artifact.is_finished or str(artifact.folder) in reusable:
            return set()
        return {path for need in inputs.of(artifact) for path in (need.path, *made_before(need))}

    for artifact in (*plan.artifacts.values(), *plan.summaries.values()):
        if not (artifact.is_done or str(artifact.folder) in reusable):
            assert {need.path for need in artifact.needs()} <= made_before(artifact)


def test_training_need_not_wait_for_views_that_nothing_refuses(plan):
    assert plan.views and not plan.refusable_views
