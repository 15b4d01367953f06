"""The steps of `lengthlab probe`."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from lengthlab.artifacts.preparation import RESULTS
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.probing.project import NAME, Request, write_project
from lengthlab.probing.running import run_workflow
from lengthlab.report.findings import findings_text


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
    return f"{findings_text(results)}Report: {results / 'report.html'}"
