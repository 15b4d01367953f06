import pytest
import torch
from support.pretend_cuda import PretendCuda

torch.set_num_threads(1)

# The files that take about a minute or more. They start first, so that the workers end together.
LONGEST = [
    "workflow/test_slurm.py",
    "workflow/test_survival.py",
    "workflow/test_keeping_work.py",
    "workflow/test_fine_tuning.py",
    "workflow/test_reruns.py",
    "workflow/test_report.py",
    "workflow/test_probe.py",
    "workflow/test_installed.py",
    "workflow/test_lowest_versions.py",
    "pretrained/test_against_transformers.py",
    "training/test_padded.py",
    "manual/test_examples.py",
    "release/test_project.py",
    "workflow/test_languages.py",
    "workflow/test_ideas.py",
    "workflow/test_czeng_buckets.py",
]


def pytest_collection_modifyitems(items):
    def rank(item):
        file = item.nodeid.partition("::")[0].removeprefix("tests/")
        return LONGEST.index(file) if file in LONGEST else len(LONGEST)

    items.sort(key=rank)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def pretend_cuda(monkeypatch):
    with PretendCuda(monkeypatch) as pretence:
        yield pretence


@pytest.fixture(params=["cpu", "pretend-cuda", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "pretend-cuda":
        request.getfixturevalue("pretend_cuda")
    return torch.device(request.param.removeprefix("pretend-"))
