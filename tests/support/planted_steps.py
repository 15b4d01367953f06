"""Steps for `lengthlab gpu-check` that go wrong in each way."""

import os
import signal
import subprocess
import time
from pathlib import Path

from lengthlab.gpu_check.steps import require


def passes(setup):
    yield {"check": "fine", "passed": True}
    yield {"task": "train", "peer": "Marian", "speedup": 2.0, "target": 3, "target_met": False}


def disagrees(setup):
    yield {"check": "close", "passed": False, "error": float("nan")}
    yield {"check": "fine", "passed": True}


def raises(setup):
    raise RuntimeError(f"CUDA error in {Path.cwd()}")


def dies(setup):
    yield {"check": "fine", "passed": True}
    os.kill(os.getpid(), signal.SIGKILL)


def quits(setup):
    os._exit(0)


def hangs(setup):
    Path(os.environ["CHILD_FILE"]).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    time.sleep(600)


def lacks_a_peer(setup):
    require("no_such_peer", "bench")
