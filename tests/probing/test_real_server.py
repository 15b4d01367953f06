"""One model, opened here and behind a real server, `transformers serve`."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests
import transformers as hf
from support.pretrained import save_tiny
from support.probing import probe_config, probed
from support.slurm import wait_for

from lengthlab.corpus.generated import generated_pairs

pytestmark = pytest.mark.slow


@contextmanager
def transformers_serving(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", str(port)]

    def is_up():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/health").ok

    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment) as server:
        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_model_gives_the_same_outputs_and_findings_here_and_through_a_server(tmp_path):
    folder = str(save_tiny("llama", tmp_path / "model"))
    network = hf.AutoModelForCausalLM.from_pretrained(folder)
    network.lm_head.weight.data[0] *= 2  # so that some outputs end
    network.save_pretrained(folder)
    sources = [source for source, _ in generated_pairs(20, 1)]
    study = {"beams": 1, "max_length": 20}
    local = probed(probe_config({"pretrained": folder}, sources, **study))
    with transformers_serving(folder) as url:
        served = probed(probe_config({"served": folder, "url": url}, sources, **study))
    assert 0 < local.score("capped") == served.score("capped") < 1
    assert local.outputs["shipped"] == served.outputs["shipped"]
    assert local.findings == served.findings
