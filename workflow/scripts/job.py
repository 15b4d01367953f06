import gc
import os
import sys

# Read by the numeric libraries when they load.
for variable in ("OMP", "MKL", "OPENBLAS", "RAYON"):
    os.environ[f"{variable}_NUM_THREADS"] = str(snakemake.threads)
sys.path.append(os.environ["LENGTHLAB_LIBRARY"])

from lengthlab.pipeline.runner import run_job  # noqa: E402

run_job(snakemake.rule, snakemake.output[0], snakemake.log[0], snakemake.threads)
# Otherwise Python ends by collecting every imported object, which takes a fifth of a short job.
gc.freeze()
