"""The steps of `lengthlab probe`."""

import textwrap
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from lengthlab.artifacts.preparation import RESULTS
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.probing.project import NAME, Request, write_project
from lengthlab.probing.running import run_workflow
from lengthlab.report.page import OVERVIEW
from lengthlab.results.tables import read_csv

_WIDTH = 100


def probe(request: Request, folder: Path, cores: int) -> str:
    """Run the probe in this folder, and return its findings as text."""
    if folder.resolve() == Path(request.model).expanduser().resolve():
        raise LengthlabError(f"{folder} would then be taken for the model; choose another --out")
    config = request.config()
    # A mistake is found before anything is written. Planning caches hashes where it runs.
    with TemporaryDirectory() as scratch, chdir(scratch):
        Plan(config)
    write_project(folder, config)
    run_workflow(folder, cores)

    results = folder / RESULTS / NAME
    tables = results / "tables" / OVERVIEW
    lines = [f"Findings for {request.model}:"]
    lines += map(_item, read_csv(tables / "findings.csv")["finding"])
    if caveats := list(read_csv(tables / "caveats.csv")["caveat"]):
        lines += ["", "Caveats:", *map(_item, caveats)]
    return "\n".join([*lines, "", f"Report: {results / 'report.html'}"])


def _item(sentence: str) -> str:
    return textwrap.fill(sentence, _WIDTH, initial_indent="- ", subsequent_indent="  ")
