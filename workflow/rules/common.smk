import atexit
import gc
import sys
from functools import partial

import lengthlab
from lengthlab.errors import printable
from lengthlab.installed import workflow_files
from lengthlab.pipeline import slurm
from lengthlab.pipeline import snakemake_internals as internals
from lengthlab.pipeline.estimate import describe
from lengthlab.pipeline.inputs import Inputs
from lengthlab.pipeline.missing import lacks
from lengthlab.pipeline.run import RUN_VARIABLE, Run
from lengthlab.pipeline.warm import JOB_VARIABLES


# It uses no onstart, onsuccess or onerror, so those are free for the user's own Snakefile.
def start_run():
    # A job on a cluster reads these files again, and must not see later edits to the config.
    if not internals.is_main_process(workflow):
        slurm.adapt_job()
        return Run.current()
    # A large DAG is millions of objects that all stay alive. By default, Python would spend a tenth
    # of a dry run in searching them for garbage.
    gc.set_threshold(250_000)
    gpus, files = internals.gpu_limit(workflow), internals.config_files(workflow)
    started = Run.new(config, gpus, files, internals.is_dry_run(workflow))
    outcome, workdir = internals.Outcome(), Path.cwd()
    atexit.register(lambda: started.end(workdir, outcome.is_success))
    if internals.is_dry_run(workflow):
        atexit.register(gc.freeze)  # Taking the DAG apart would cost another tenth.
    if internals.wants_findings(workflow):
        logger.addFilter(outcome)
    logger.addFilter(internals.BeforeJobs(workflow, before_jobs))
    slurm.adapt_submitter(started.plan)
    if started.gpus:
        internals.set_gpu_slots(workflow, started.gpus * started.plan.config.jobs_per_gpu)
    print(printable(describe(started.plan, started.reusable)), file=sys.stderr)
    return started


def before_jobs(outputs):
    internals.skip_unshown_command(workflow, logger, JOB_COMMAND)
    say_what_is_missing(outputs)


def say_what_is_missing(outputs):
    found = lacks(RUN, outputs, internals.jobs_use_this_python(workflow))
    is_dry = internals.is_dry_run(workflow)
    if not is_dry and (fatal := [lack.text for lack in found if lack.is_fatal]):
        # A WorkflowError from here would show the logger's frames.
        lines = (f"lengthlab: starting the run failed: {text}" for text in fatal)
        sys.exit(printable("\n".join(lines)))
    if found:
        say = partial(print, printable("\n".join(map(str, found))), file=sys.stderr)
        if is_dry:  # Its list of jobs would push this off the screen.
            atexit.register(say)
        else:
            say()


try:
    RUN = start_run()
except (lengthlab.LengthlabError, OSError) as error:
    raise WorkflowError(printable(str(error))) from None
internals.make_python_safe_for_a_shell()
PLAN = RUN.plan
OUT = str(PLAN.root)
RULE_INPUTS = Inputs(RUN.reusable)
DEMAND = PLAN.config.resources
GPU = int(PLAN.config.device != "cpu" and RUN.gpus != 0)
ENVIRONMENT = "../../envs/environment.yaml"
# Lets a job in the conda environment import the very library that made the plan.
os.environ["LENGTHLAB_LIBRARY"] = str(Path(lengthlab.__file__).parents[1])
# These need not be passed on, as the Snakemake of a cluster's job sets them for its own node.
os.environ.update(
    LENGTHLAB_PYTHON=internals.python_of_jobs(workflow),
    LENGTHLAB_JOB=str(workflow_files() / "workflow/scripts/job.py"),
)
# With `script:`, each job would import Snakemake, and a dry run would read the script for each job.
JOB_COMMAND = '"$LENGTHLAB_PYTHON" "$LENGTHLAB_JOB" {threads} {log:q} {output:q}'
for variable, value in JOB_VARIABLES.items():
    os.environ.setdefault(variable, value)


envvars:
    RUN_VARIABLE,
    "LENGTHLAB_LIBRARY",


def as_inputs(artifacts):
    """Remaking what comes out the same each time is no reason to train or decode again."""
    return [ancient(need.path) if need.is_repeatable else need.path for need in artifacts]


def by_name(stage):
    return {each.name: each for each in PLAN.artifacts.values() if each.stage == stage}


def needs(stage):
    artifacts = by_name(stage)

    def inputs(wildcards):
        internals.lift_local_rate_limit(workflow)
        return as_inputs(RULE_INPUTS.of(artifacts[wildcards.job]))

    return inputs


def inputs_of(summary):
    """A function, or each job on a cluster would look for all of the run's files."""
    return lambda wildcards: as_inputs(RULE_INPUTS.of(summary))


def unchecked_views(wildcards):
    """A view that proves too small stops the run, so no training starts while one still may."""
    if PLAN.artifacts[PLAN.root / "models" / wildcards.job].is_done:
        return []
    return as_inputs(view for view in PLAN.refusable_views if not view.is_finished)


def gpus_for(stage):
    """A number if it holds for all the stage's jobs, as Snakemake is slow to call a function."""
    gpus = {job: GPU * artifact.uses_gpu for job, artifact in by_name(stage).items()}
    if len(set(gpus.values())) > 1:
        return lambda wildcards: gpus[wildcards.job]
    return max(gpus.values(), default=0)


def made(*stages):
    wanted = [artifact for artifact in PLAN.results if artifact.stage in stages]
    return lambda wildcards: as_inputs(wanted)


TABLES, FIGURES, REPORT = PLAN.summaries.values()
MARKERS = [str(summary.marker) for summary in PLAN.summaries.values()]


def before_marker(wildcards):
    """The markers before it; and the plan, if this marker is still to be made from it.

    Snakemake remakes a missing file only if something upstream is newer than the final outputs.
    """
    marker = f"{OUT}/.state/current/{wildcards.summary}"
    plan = [] if Path(marker).exists() else [RUN.plan_file]
    return MARKERS[: MARKERS.index(marker)] + plan
