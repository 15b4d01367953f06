import sys

import lengthlab
from lengthlab.config.files import refuse_repeated_keys
from lengthlab.pipeline.run import RUN_VARIABLE, Run
from lengthlab.artifacts.experiments import Model
from lengthlab.artifacts.preparation import Download, Prepared
from lengthlab.pipeline.estimate import describe


def start_run():
    # A job on a cluster reads these files again, and must not see later edits to the config.
    if not workflow.is_main_process:
        return Run.current()
    gpus = workflow.global_resources["gpu"].value if "gpu" in workflow.global_resources else None
    try:
        refuse_repeated_keys(workflow.configfiles)
        started = Run.new(config, gpus)
    except lengthlab.LengthlabError as error:
        raise WorkflowError(str(error)) from None
    if gpus:
        workflow.register_resource("gpu", gpus * started.plan.config.jobs_per_gpu)
    print(describe(started.plan), file=sys.stderr)
    return started


RUN = start_run()
PLAN = RUN.plan
OUT = str(PLAN.root)
DEMAND = PLAN.config.resources
GPU = int(PLAN.config.device != "cpu" and RUN.gpus != 0)
ENVIRONMENT = str(Path(workflow.current_basedir).parents[1] / "envs" / "environment.yaml")
# Lets a job in the conda environment import the very library that made the plan.
os.environ["LENGTHLAB_LIBRARY"] = str(Path(lengthlab.__file__).parents[1])
# Otherwise glibc returns each freed tensor to the system, and page faults take a tenth of the time.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))


envvars:
    RUN_VARIABLE,
    "LENGTHLAB_LIBRARY",


def as_inputs(artifacts):
    """Preparation is deterministic, so remaking it is no reason to train again."""
    return [
        ancient(artifact.path) if isinstance(artifact, (Download, Prepared)) else artifact.path
        for artifact in artifacts
    ]


def needs(stage):
    return lambda wildcards: as_inputs(PLAN.artifacts[PLAN.root / stage / wildcards.job].needs())


def decode_gpus(wildcards):
    """The baselines run on the CPU."""
    return GPU * isinstance(PLAN.artifacts[PLAN.root / "decodes" / wildcards.job].model, Model)


def made(*stages):
    return as_inputs(artifact for artifact in PLAN.results if artifact.stage in stages)


def if_outdated(rule_name):
    return RUN.rerun_trigger(rule_name) if workflow.is_main_process else []


onstart:
    RUN.begin()
    if workflow.local_exec:
        # The limit is meant for clusters. With it, each finished job leaves a timer that wakes the
        # scheduler every second, and a few hundred of those take a fifth of a core.
        workflow.scheduler.job_rate_limiter = None


onsuccess:
    RUN.end()


onerror:
    for failure in RUN.failures():
        print(f"lengthlab: {failure}", file=sys.stderr)
    RUN.end()
