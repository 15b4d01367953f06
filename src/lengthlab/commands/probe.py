"""`lengthlab probe`: write a small project for one model, and run the workflow in it."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TextIO

import yaml
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from typer import Option

from lengthlab.commands import options
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.errors import LengthlabError, printable
from lengthlab.installed import SNAKEFILE, copy_profiles
from lengthlab.models.kinds.baselines import BASELINES
from lengthlab.models.opening import read_description, stored_prompting, stored_recipe
from lengthlab.models.pretrained.files import is_own_transformer, local_folder, require_extra
from lengthlab.pipeline.plan import Plan
from lengthlab.report.findings import findings_text
from lengthlab.storage import write_text
from lengthlab.store.digests import RESULTS

NAME = "probe"
# With these, t5-small takes minutes on two cores. The longest join still has ten inputs.
LIMIT = 160
JOINS = (1, 2, 4, 8, 16)
_STUDY = {
    "beams": [1, 4],
    "samples": 10,
    "sample_limit": 20,
    "exact": {"limit": 20, "budget": 500},
    "remedies": {"split": {"kind": "beam", "split": True}},
}
_HEADER = (
    "# Written by `lengthlab probe` ({seal}).\n"
    "# You may edit it. After that, run `snakemake --cores 2` here instead of that command.\n"
)
# The lines of a run that the command follows.
_STEPS = re.compile(r"(\d+) of (\d+) steps .* done")
_JOB_FAILURE = re.compile(r"lengthlab: (.*(?: failed: | was killed).*)")


def command(
    model: options.ModelName,
    src: Annotated[Path, Option(help="The source, with a sentence on each line.")],
    src_lang: Annotated[str, Option(help="The source's language, such as en.")],
    lang: Annotated[str, Option(help="The output's language, such as de.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to work in.")],
    ref: Annotated[Path | None, Option(help="The reference, if there is one.")] = None,
    limit: Annotated[int, Option(min=1, help="Use the first so many lines.")] = LIMIT,
    join: Annotated[
        list[int] | None,
        Option(min=1, max=1_000, help="Sentences at a time; repeat. Default: 1 2 4 8 16."),
    ] = None,
    prompt: options.Prompt = None,
    chat: options.Chat = None,
    stop: options.Stop = None,
    source_tag: options.SourceTag = None,
    target_tag: options.TargetTag = None,
    revision: options.Revision = None,
    max_length: options.MaxLength = None,
    trust_code: options.TrustCode = False,
    bleu_tokeniser: options.BleuTokeniser = None,
    as_is: options.AsIs = False,
    cores: Annotated[int, Option(min=1, help="Jobs at once. Each loads the model.")] = 2,
) -> None:
    """Find where a model's output gets too short, too long or repetitive."""
    if out.resolve() == Path(model).expanduser().resolve():
        raise LengthlabError(f"{out} would then be taken for the model; choose another --out")
    recipe = options.given(prompt=prompt, chat=chat, stop=stop, revision=revision)
    recipe |= options.given(max_length=max_length, source_tag=source_tag, target_tag=target_tag)
    if trust_code:
        recipe["trust_remote_code"] = True
    languages, joins = (src_lang, lang), join or JOINS
    request = Request(model, recipe, src, ref, languages, limit, joins, bleu_tokeniser, as_is)
    config = request.config()
    # A mistake is found before anything is written. Planning caches hashes where it runs.
    with TemporaryDirectory() as scratch, chdir(scratch):
        Plan(config)
    _write_project(out, config)
    _run_workflow(out, cores)
    results = out / RESULTS / NAME
    print(printable(f"{findings_text(results)}Report: {results / 'report.html'}"))


@dataclass(frozen=True)
class Request:
    """The model to probe, and the text to probe it with."""

    model: str
    recipe: Mapping[str, Any]  # its other keys, such as the prompt
    source: Path
    reference: Path | None
    languages: tuple[str, str]
    limit: int = LIMIT
    joins: Sequence[int] = JOINS
    bleu_tokeniser: str | None = None
    as_is: bool = False

    def config(self) -> dict[str, Any]:
        """The probe's config. Its paths are absolute, as the workflow runs in another folder."""
        recipe: dict[str, Any] = {"pretrained": self.model}
        corpus: dict[str, Any] = {}
        folder = local_folder(self.model)
        if not (folder and is_own_transformer(folder)):
            require_extra()
        if folder:
            recipe["pretrained"] = str(folder.resolve())
            if (folder / "model.json").is_file():  # lengthlab trained or tuned it.
                stored = stored_recipe(folder)
                recipe |= {key: getattr(stored, key) for key in stored.search_keys}
                if not stored.written_max_length:
                    del recipe["max_length"]
                recipe |= stored_prompting(folder)
                corpus |= Tokenisation.stored(read_description(folder)["tokenisation"]).model_dump()
        corpus["source"], corpus["target"] = self.languages
        if self.bleu_tokeniser:
            corpus["bleu_tokeniser"] = self.bleu_tokeniser
        test: dict[str, Any] = {"source": str(self.source.expanduser().absolute())}
        if self.reference:
            test["target"] = str(self.reference.expanduser().absolute())
        test["limit"] = self.limit
        if self.as_is:
            test["as_is"] = True
        name = _recipe_name(recipe["pretrained"])
        study = {"kind": "probe", "corpora": ["text"], "recipe": name}
        return {
            "name": NAME,
            "corpora": {"text": {**corpus, "test": test}},
            "recipes": {name: {**recipe, **self.recipe}},
            "studies": {NAME: {**study, "joins": sorted(set(self.joins)), **_STUDY}},
        }


def _recipe_name(model: str) -> str:
    """What tables and figures call the model."""
    name = re.sub(r"[^\w.-]", "-", Path(model).name, flags=re.ASCII).strip("._-")[:40]
    return "model" if name in ("", *BASE_RECIPES, *BASELINES) else name


def _write_project(folder: Path, config: dict[str, Any]) -> None:
    """Write the project. The only file ever replaced is a probe's config that nobody has edited."""
    config_file, snakefile = folder / "config.yaml", folder / "Snakefile"
    if config_file.exists():
        text = config_file.read_text(encoding="utf-8", errors="replace")
        if text != _sealed(text.split("\n", 2)[-1]):
            raise LengthlabError(
                f"{config_file} was written or edited by hand, and is left as it is; "
                f"run `snakemake --cores 2` in {folder}, or choose another --out"
            )
    elif snakefile.exists():
        raise LengthlabError(f"{folder} already holds a Snakefile; choose another --out")
    body = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=100)
    write_text(config_file, _sealed(body))
    if not snakefile.exists():
        write_text(snakefile, SNAKEFILE)
    if not (folder / "profiles").exists():
        copy_profiles(folder)


def _sealed(body: str) -> str:
    """The config under a header that holds its hash, which shows whether it has been edited."""
    return _HEADER.format(seal=sha256(body.encode()).hexdigest()[:12]) + body


def _run_workflow(folder: Path, cores: int) -> None:
    """Run the project in this folder. Snakemake's own output goes to snakemake.log there."""
    log = folder / "snakemake.log"
    # Snakemake's own lock would outlive a killed run, and block the next. This one does not.
    snakemake = [sys.executable, "-m", "snakemake", "--cores", str(cores), "--nolock"]
    snakemake.append("--printshellcmds")  # The progress bar needs every step.
    (folder / ".snakemake").mkdir(exist_ok=True)
    try:
        with (
            FileLock(folder / ".snakemake" / "probe.lock", timeout=0),
            log.open("w", encoding="utf-8", buffering=1) as file,
            _group_that_ends_with_us() as group,
            subprocess.Popen(
                snakemake,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                process_group=group,
            ) as process,
        ):
            assert process.stdout
            # Stop as at Ctrl-C, with the same last line.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                faults = _follow(process.stdout, file)
            except KeyboardInterrupt:
                os.killpg(group, signal.SIGKILL)  # Each job's finished blocks are on disk.
                process.communicate()
                raise LengthlabError("stopped; the same command goes on from here") from None
    except Timeout:
        raise LengthlabError(f"another probe is running in {folder}") from None
    if process.returncode:
        cause = faults[0] if faults else f"the workflow failed; see {log}"
        raise LengthlabError(cause.replace("(log: ", f"(log: {folder}/"))


@contextmanager
def _group_that_ends_with_us() -> Iterator[int]:
    """A new process group. Its leader kills it when this process ends, even by `kill -9`."""
    # `read` returns when the pipe closes, which the system sees to.
    watch = ["sh", "-c", "read _; kill -KILL 0"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def _follow(lines: Iterable[str], log: TextIO) -> list[str]:
    """Copy Snakemake's lines to the log, show the progress, and return each failure's cause."""
    console = Console(stderr=True)
    columns = ("Probing", BarColumn(), MofNCompleteColumn(), "steps", TimeElapsedColumn())
    faults, tenths, previous = [], 0, ""
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=None)
        for line in map(str.rstrip, lines):
            print(line, file=log)
            if steps := _STEPS.fullmatch(line):
                done, total = map(int, steps.groups())
                progress.update(bar, completed=done, total=total)
                # A file or a pipe gets a line for each tenth of the steps instead.
                if not console.is_terminal and 10 * done // total > tenths:
                    tenths = 10 * done // total
                    print(f"Probing: {done} of {total} steps done", file=sys.stderr)
            elif failure := _JOB_FAILURE.fullmatch(line):
                faults.append(failure[1])
            elif previous.startswith("WorkflowError in file"):  # The plan itself was refused.
                faults.append(line)
            previous = line
    return faults
