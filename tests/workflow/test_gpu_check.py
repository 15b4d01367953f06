import json
import subprocess
import sys

import pytest
from support.project import REPOSITORY


@pytest.mark.slow
def test_it_rehearses_every_step_on_the_cpu(tmp_path):
    script, record = REPOSITORY / "benchmarks/gpu_check.py", tmp_path / "record.json"
    subprocess.run([sys.executable, script, "--rehearse", "--record", record], check=True)
    steps = json.loads(record.read_text())["steps"]
    decoders = ["beam-4", "beam-20", "sample", "exact", "mbr", "set-aside"]
    assert list(steps) == ["tests", "workflow", "training", *decoders]
    assert {steps[each]["outputs_as_on_cpu"] for each in decoders} == {"4 of 4"}
    assert str(REPOSITORY) not in record.read_text()
