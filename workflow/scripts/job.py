"""What every rule runs: job.py THREADS LOG OUTPUT..."""

import gc
import os
import sys
from pathlib import Path

threads, log, output = sys.argv[1:4]
# A rule's logs are named after it: logs/train/<job>.log, or logs/plot.log.
rule = Path(log.rpartition("/logs/")[2]).parts[0].removesuffix(".log")

# Read by the numeric libraries when they load.
for variable in ("OMP", "MKL", "OPENBLAS", "RAYON"):
    os.environ[f"{variable}_NUM_THREADS"] = threads
sys.path.append(os.environ["LENGTHLAB_LIBRARY"])
gc.disable()  # Imports leave little garbage. The runner turns it on before it makes an artifact.

from lengthlab.pipeline.runner import run_job  # noqa: E402

run_job(rule, output, log, int(threads))
# Otherwise Python ends by collecting every imported object, which takes a fifth of a short job.
gc.freeze()
