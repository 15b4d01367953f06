"""`lengthlab probe`: write a small project for one model, and run the workflow in it."""

import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, cast

import numpy as np
from typer import Option

from lengthlab.commands import options
from lengthlab.commands.probe_project import only_probe_in, run_workflow, write_project
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.chats import ends_with_answers
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.errors import LengthlabError, printable
from lengthlab.models.kinds.baselines import BASELINES
from lengthlab.models.opening import read_description, stored_prompting, stored_recipe
from lengthlab.models.pretrained.files import is_own_transformer, local_folder, require_extra
from lengthlab.pipeline.estimate import request_notes
from lengthlab.pipeline.plan import Plan
from lengthlab.report.findings import findings_text
from lengthlab.store.digests import RESULTS
from lengthlab.studies.probe.advice import ADVICE_FILE
from lengthlab.studies.probe.design import ProbeDesign

NAME = "probe"
LIMIT = 160  # The longest join then still has ten inputs.
JOINS = (1, 2, 4, 8, 16)
_SAMPLED_INPUTS = 80  # enough to tell the search from the model
_EXACT = {"limit": 20, "budget": 500}
_EXPLAINED_INPUTS, _SAMPLES_TO_EXPLAIN = 40, 20
_LONGEST_WHOLE_INPUT = 100_000  # characters
_DEPLOYED_FILES = (ADVICE_FILE, "generation_config.json")


def command(
    model: options.ModelName,
    src: Annotated[
        Path | None,
        Option(
            help="A file with a sentence on each line, or a folder with a document in each file."
        ),
    ] = None,
    ref: Annotated[Path | None, Option(help="The references, in the same form, if any.")] = None,
    chats: Annotated[
        Path | None, Option(help="In place of --src: JSON Lines with `messages`.")
    ] = None,
    no_references: Annotated[
        bool, Option("--no-references", help="Ignore the assistant's last message in each chat.")
    ] = False,
    src_lang: Annotated[str | None, Option(help="The source's language, such as en.")] = None,
    lang: Annotated[
        str | None, Option(help="The output's language, such as de. For chats, en by default.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to work in.")] = Path(NAME),
    advise: Annotated[
        bool, Option("--advise", help="Try remedies, and write the settings to deploy.")
    ] = False,
    server: Annotated[
        str | None,
        Option(metavar="URL", help="An OpenAI-compatible server, where MODEL is the model's name."),
    ] = None,
    concurrency: Annotated[
        int | None, Option(min=1, help="Requests at once, in each job. Default: 4.")
    ] = None,
    plain_http: Annotated[
        bool, Option("--plain-http", help="Send OPENAI_API_KEY unencrypted to another machine.")
    ] = False,
    limit: Annotated[int, Option(min=1, help="Use the first so many inputs.")] = LIMIT,
    join: Annotated[
        list[int] | None,
        Option(min=1, max=1_000, help="Sentences at a time; repeat. Default: 1 2 4 8 16."),
    ] = None,
    samples: Annotated[
        int | None,
        Option(
            min=0,
            help=f"Samples for each of the first {_SAMPLED_INPUTS} inputs. "
            f"Default: 1, or {_SAMPLES_TO_EXPLAIN} with --explain.",
        ),
    ] = None,
    explain: Annotated[
        bool,
        Option("--explain", help=f"Say why the mode is short, on {_EXPLAINED_INPUTS} inputs."),
    ] = False,
    exact: Annotated[
        bool, Option("--exact", help=f"Add exact search, on {_EXACT['limit']} inputs.")
    ] = False,
    full_grid: Annotated[
        bool, Option("--full-grid", help="Run each beam and remedy on each join.")
    ] = False,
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
    """Find where a model's output gets too short, too long or repetitive, and why."""
    if out.resolve() == Path(model).expanduser().resolve():
        raise LengthlabError(f"{out} would then be taken for the model; choose another --out")
    if (concurrency or plain_http) and not server:
        raise LengthlabError("--concurrency and --plain-http are for a model with a --server")
    recipe, corpus = ({"served": model, "url": server}, {}) if server else as_stored(model)
    recipe |= options.given(prompt=prompt, chat=chat, stop=stop, revision=revision)
    recipe |= options.given(max_length=max_length, source_tag=source_tag, target_tag=target_tag)
    recipe |= options.given(concurrency=concurrency, plain_http=plain_http or None)
    recipe |= options.given(trust_remote_code=trust_code or None)

    test = _test_set(src, ref, chats, no_references, as_is) | {"limit": limit}
    if chats:
        src_lang, lang = src_lang or lang or "en", lang or src_lang or "en"
    elif not (src_lang and lang):
        raise LengthlabError("--src needs --src-lang and --lang, such as en and de")
    corpus |= {"source": src_lang, "target": lang, "test": test}
    corpus |= options.given(bleu_tokeniser=bleu_tokeniser)

    name = _recipe_name(recipe.get("pretrained", model))
    study: dict[str, Any] = {"kind": "probe", "corpora": ["text"], "recipe": name}
    study["beams"] = [1] if (server or chats) and not explain else [1, 4]
    study |= {"samples": 1, "sample_limit": _SAMPLED_INPUTS}
    if explain:
        study |= {"samples": _SAMPLES_TO_EXPLAIN, "explain": {"limit": _EXPLAINED_INPUTS}}
        if samples is None:  # Samples take most of the time.
            study["sample_limit"] = _EXPLAINED_INPUTS
    study |= options.given(samples=samples) | {"full_grid": full_grid, "advise": advise}
    study |= options.given(exact=_EXACT if exact else None)
    if "source" in test:
        is_ours = not server and is_own_transformer(Path(recipe["pretrained"]))
        study["joins"] = sorted(set(join or JOINS))
        if max(study["joins"]) > 1:
            study["remedies"] = {
                "split": {"kind": "beam" if is_ours else "generate", "split": True}
            }
    else:
        study |= options.given(joins=join)
        corpus["max_held_out_characters"] = _LONGEST_WHOLE_INPUT
    sections = {"corpora": {"text": corpus}, "recipes": {name: recipe}, "studies": {NAME: study}}
    _probe({"name": NAME, **sections}, out, cores)


def as_stored(model: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The recipe's and the corpus's keys that follow from a local or a hub model."""
    folder = local_folder(model)
    if not (folder and is_own_transformer(folder)):
        require_extra()
    recipe: dict[str, Any] = {"pretrained": str(folder.resolve()) if folder else model}
    if not (folder and (folder / "model.json").is_file()):
        return recipe, {}
    stored = stored_recipe(folder)  # lengthlab trained or tuned it.
    recipe |= {key: getattr(stored, key) for key in stored.search_keys}
    if not stored.written_max_length:
        del recipe["max_length"]
    tokenisation = Tokenisation.stored(read_description(folder)["tokenisation"])
    return recipe | stored_prompting(folder), tokenisation.model_dump()


def _test_set(
    src: Path | None, ref: Path | None, chats: Path | None, no_references: bool, as_is: bool
) -> dict[str, Any]:
    """Its paths are absolute, as the workflow runs in another folder."""
    source, reference, talks = (
        path and str(path.expanduser().absolute()) for path in (src, ref, chats)
    )
    if talks and not (source or reference):
        if not Path(talks).is_file():
            raise LengthlabError(f"{chats}: no such file")
        has_references = not no_references and ends_with_answers(Path(talks))
        return {"chats": talks, "references": has_references}
    if talks or not source or no_references:
        raise LengthlabError("allowed: --src, with or without --ref; or --chats, which holds both")
    if Path(source).is_dir():
        return options.given(documents=source, references=reference)
    return options.given(source=source, target=reference, as_is=as_is or None)


def _recipe_name(model: str) -> str:
    """What tables and figures call the model."""
    name = re.sub(r"[^\w.-]", "-", Path(model).name, flags=re.ASCII).strip("._-")[:40]
    return "model" if name in ("", *BASE_RECIPES, *BASELINES) else name


def _probe(config: dict[str, Any], out: Path, cores: int) -> None:
    # A mistake is found before anything is written. Planning caches hashes where it runs.
    with TemporaryDirectory() as scratch, chdir(scratch):
        plan = Plan(config)
        _ = plan.summaries
        design = cast(ProbeDesign, plan.designs[0])
        if edges := _edges_for(design):
            config["studies"][NAME]["edges"] = edges
            plan = Plan(config)
    if design.advice:
        _require_no_edited_advice(out)
    write_project(out, config)
    with only_probe_in(out):
        with chdir(out):
            for note in request_notes(plan):
                print(note, file=sys.stderr)
        run_workflow(out, plan, cores)

    results = out / RESULTS / NAME
    lines = [f"Report: {results / 'report.html'}"]
    if not design.advice and (out / ADVICE_FILE).exists():
        lines.insert(
            0, f"{out / ADVICE_FILE} is from an earlier run; --advise brings it up to date."
        )
    for advice in design.advice.values():
        for name in _DEPLOYED_FILES:
            (out / name).unlink(missing_ok=True)
        files = (out / advice.folder / name for name in _DEPLOYED_FILES)
        copies = [shutil.copyfile(file, out / file.name) for file in files if file.exists()]
        lines.insert(0, f"Advice: {' and '.join(map(str, copies))}")
    print(printable(findings_text(results) + "\n".join(lines)))


def _edges_for(design: ProbeDesign) -> list[int]:
    """Edges that cut chats or documents into four equal groups by length. Sentences have theirs."""
    [test] = design.tests.values()
    if not test.text.definition.has_whole_inputs:
        return []
    settings = test.corpus.settings
    tokeniser = Tokeniser(settings, settings.source)
    lengths = [len(tokeniser.counted_words(source)) for source, _ in test.text.preview() or ()]
    quartiles = np.percentile(lengths or [1], [25, 50, 75], method="lower")
    return sorted({max(1, int(edge)) for edge in quartiles})


def _require_no_edited_advice(out: Path) -> None:
    """The only files ever replaced are the unchanged copies that an earlier --advise left."""
    for file in filter(Path.exists, (out / name for name in _DEPLOYED_FILES)):
        originals = (out / RESULTS / NAME).glob(f"advice/*/{file.name}")
        if file.read_bytes() not in map(Path.read_bytes, originals):
            raise LengthlabError(
                f"{file} was written or edited by hand, and is left as it is; "
                "move it, or choose another --out"
            )
