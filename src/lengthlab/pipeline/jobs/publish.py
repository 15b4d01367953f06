"""The job that copies out a run's numbers and figures, with no corpus text and no weights."""

import shutil

import yaml

from lengthlab.pipeline.runner import Job
from lengthlab.storage import write_text


def publish(job: Job) -> None:
    plan = job.run.plan
    for name in ("scores.csv", "claims.csv", "provenance.json"):
        shutil.copyfile(plan.root / name, job.folder / name)
    left_out = shutil.ignore_patterns("examples-*", "index.json", "*.pdf", ".*")
    for name in ("figures", "tables"):
        shutil.copytree(plan.root / name, job.folder / name, ignore=left_out)
    # The mirror is a fact about one machine, and changes no result.
    config = {key: value for key, value in plan.raw.items() if key != "mirror"}
    write_text(job.folder / "config.yaml", yaml.safe_dump(config, sort_keys=False))
