"""The hours left and the learning curves, from planted checkpoints and notes."""

import json
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.numpy import save_file
from support.project import Project

from lengthlab.commands.status import status
from lengthlab.pipeline.job_state import JobState
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.time_left import time_left
from lengthlab.storage import FORMAT_VERSION, write_json
from lengthlab.training.schedule import Progress

HOUR = 3_600


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Three models of 1,000 updates."""
    monkeypatch.chdir(tmp_path)
    config = Project.with_own_files(tmp_path, seeds=[1, 2, 3]).config
    config["recipes"]["tiny"]["max_steps"] = 1_000
    return config


@pytest.fixture
def start(monkeypatch):
    """Starts a job. The clock stands at 0."""
    monkeypatch.setattr("lengthlab.pipeline.time_left.time", SimpleNamespace(time=lambda: 0))
    with ExitStack() as locks:

        def start(plan, artifact, **note):
            state = JobState.of(plan.state, artifact.folder)
            locks.enter_context(state.lock)
            state.begin("never heard of")
            state.update(**note)

        yield start


def save_checkpoint(model, **progress):
    state = {"format": FORMAT_VERSION, "fingerprint": model.fingerprint}
    model.resume_folder.mkdir(parents=True)
    save_file({}, model.checkpoint, {"state": json.dumps(state | Progress(**progress).stored())})


def finish(model, **training):
    write_json(model.folder / "model.json", {"training": training})
    Path(model.path).touch()


def test_models_that_have_begun_give_the_time_of_those_that_wait(config, start):
    plan = Plan(config)
    assert list(status(plan))[-1] == "No time is known yet for 6 models and decodes."
    for model, step in zip(plan.models, (250, 750), strict=False):
        save_checkpoint(model, step=step, seconds=4 * HOUR * step / 1_000)
        start(plan, model)
    assert list(status(plan))[-2:] == [
        "Training and decoding left: about 8.0 hours of one job's time, "
        "or 4.0 hours with 2 at once.",
        "No time is known yet for 3 models and decodes.",
    ]


def test_an_epoch_is_measured_from_the_checkpoint(config):
    config["recipes"]["tiny"] |= {"max_steps": None, "max_epochs": 10}
    plan = Plan(config)
    save_checkpoint(plan.models[0], step=250, epoch=2, batch=50, seconds=HOUR)
    assert time_left(plan).seconds == pytest.approx([3 * HOUR, 4 * HOUR, 4 * HOUR])


@pytest.mark.parametrize(("stopped_by", "hours"), [("patience", 1), ("max_steps", 9)])
def test_a_model_may_stop_early_as_the_finished_ones_did(config, start, stopped_by, hours):
    plan = Plan(config)
    finish(plan.models[0], seconds=2 * HOUR, stopped_by=stopped_by)
    save_checkpoint(plan.models[1], step=100, seconds=HOUR)
    start(plan, plan.models[1], ends=9 * HOUR)
    assert time_left(plan).seconds == [hours * HOUR, 2 * HOUR]


def test_a_running_shard_gives_the_time_of_all_decodes(config, start):
    config["studies"]["s"]["decode_shards"] = 2
    plan = Plan(config)
    start(plan, plan.decodes[0].shards[0], ends=30, share_done=0.25)
    left = time_left(plan)
    assert (left.seconds, left.unknown) == (pytest.approx([30, *[40] * 5]), 3)


def test_another_corpus_gives_a_speed(config):
    talks = config["corpora"]["talks"]
    config["corpora"]["more"] = {**talks, "merges": 70}
    config["studies"]["s"] |= {"corpora": ["talks", "more"], "seeds": [1]}
    plan = Plan(config)
    finish(plan.models[0], seconds=HOUR, stopped_by="max_steps")
    assert time_left(plan).seconds == [HOUR]


def test_the_curves_of_a_model_that_waits_to_resume(config):
    config["recipes"]["tiny"]["dev_metric"] = "bleu"
    plan = Plan(config)
    curve = [{"step": 50 * point, "train_loss": 2.0 ** (8 - point)} for point in range(1, 9)]
    for point, bleu in zip(curve[1::2], (0, 3, 7, 5), strict=True):
        point["dev_bleu"] = bleu
    save_checkpoint(plan.models[0], step=400, seconds=1, best_step=300, curve=curve)
    plan.models[1].resume_folder.mkdir()
    plan.models[1].checkpoint.write_text("damaged")
    lines = [" ".join(line.split()) for line in status(plan)]
    first = lines.index(f"To resume: models/{plan.models[0].name}")
    assert lines[first + 1 : first + 3] == [
        "loss █▇▆▅▄▃▂▁ 128.00 to 1.00 at update 400",
        "dev BLEU ▁▄█▆ 0.00 to 5.00 at update 400, best 7.00 at 300",
    ]
