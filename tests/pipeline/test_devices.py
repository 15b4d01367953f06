from contextlib import ExitStack
from dataclasses import replace
from threading import Thread
from types import SimpleNamespace

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lengthlab.config.run import RunSettings
from lengthlab.models import devices as memory
from lengthlab.stages.devices import device_for, gpu_slot
from lengthlab.store.artifact import Job


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return Job(tmp_path, shared_folder=tmp_path)


@pytest.fixture
def four_cards(monkeypatch):
    cuda = SimpleNamespace(
        is_available=lambda: True,
        device_count=lambda: 4,
        get_device_properties=lambda index: SimpleNamespace(uuid=f"card{index}", total_memory=600),
        get_device_name=str,
        set_device=lambda index: None,
    )
    for name, stand_in in vars(cuda).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(memory, "_jobs_on_card", 1)
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH, SDPBackend.FLASH_ATTENTION]):
        yield


@pytest.mark.usefixtures("four_cards")
@pytest.mark.parametrize(
    ("gpus", "sharing", "expected"),
    [(4, 1, [0, 1, 2, 3]), (None, 1, [0, 1, 2, 3]), (2, 2, [0, 1, 0, 1])],
)
def test_jobs_spread_over_the_cards_that_they_may_use(job, gpus, sharing, expected):
    job = replace(job, gpus=gpus, settings=RunSettings(jobs_per_gpu=sharing))
    with ExitStack() as running:
        assert [running.enter_context(device_for(job)).index for _ in range(4)] == expected
    assert memory.card_share(0) == 600 // sharing
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_job_waits_for_a_busy_card(tmp_path):
    events = []

    def second_job():
        with gpu_slot(["card"], 1, tmp_path):
            events.append("second began")

    waiting = Thread(target=second_job)
    with gpu_slot(["card"], 1, tmp_path):
        waiting.start()
        waiting.join(0.2)
        events.append("first ended")
    waiting.join()
    assert events == ["first ended", "second began"]


@pytest.mark.gpu
def test_a_real_card_is_handed_out(job):
    with device_for(job) as device:
        assert torch.ones(1, device=device).is_cuda


@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="this CPU cannot flush them")
def test_subnormal_floats_count_as_zero_only_during_a_job(job):
    tiny = torch.tensor(1e-30)
    with device_for(job, can_use_gpu=False):
        assert (tiny * 1e-10).item() == 0
    assert (tiny * 1e-10).item() > 0
