"""`lengthlab translate`: translate standard input with a stored or a pretrained model."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from select import select
from typing import Annotated, Any

import numpy as np
from pydantic import ValidationError
from typer import Option

from lengthlab.commands import options
from lengthlab.config.base import describe_faults
from lengthlab.config.recipes import CommonRecipe, PretrainedRecipe
from lengthlab.config.tokenisation import Tokenisation, language_code, language_of
from lengthlab.corpus.lines import Line, decode_lines, normalise
from lengthlab.corpus.views.registry import Full, describe_view
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.interface import DecodeTask, cap_for_sources
from lengthlab.decoders.outputs import Decoded, first_outputs
from lengthlab.errors import LengthlabError, printable
from lengthlab.lazy import torch
from lengthlab.models.opening import (
    ModelFiles,
    recipe_fields,
    stored_files,
    stored_recipe,
)
from lengthlab.models.pretrained.files import local_folder, require_extra

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 10_000
_CHUNK_LINES = 2_000
_UNDETERMINED = "und"  # ISO 639's code for a language that was not given


def command(
    model: options.ModelName,
    beam: Annotated[int, Option(min=1, max=1_000, help="The beam size.")] = 4,
    trust_code: options.TrustCode = False,
    split: Annotated[
        bool, Option("--split", help="Translate a line's sentences one at a time.")
    ] = False,
    src_lang: Annotated[str | None, Option(help="The input's language, such as en.")] = None,
    lang: Annotated[str | None, Option(help="The output's language, such as de.")] = None,
    prompt: options.Prompt = None,
    chat: options.Chat = None,
    stop: options.Stop = None,
    source_tag: options.SourceTag = None,
    target_tag: options.TargetTag = None,
    revision: options.Revision = None,
    max_length: options.MaxLength = None,
) -> None:
    """Translate standard input, one line out for each line in."""
    settings = options.given(prompt=prompt, chat=chat, stop=stop, max_length=max_length)
    settings |= options.given(source_tag=source_tag, target_tag=target_tag, revision=revision)
    outputs = translate_lines(
        model,
        decode_lines(sys.stdin.buffer, "standard input"),
        beam,
        trust_code,
        settings=settings,
        languages=(src_lang, lang),
        split=split,
        has_more=lambda: bool(select([sys.stdin], [], [], 0)[0]),
    )
    for output in outputs:
        line = printable(output) if sys.stdout.isatty() else output  # A file gets it as it is.
        sys.stdout.buffer.write(f"{line}\n".encode())
        sys.stdout.buffer.flush()


def translate_lines(
    folder: Path | str,
    lines: Iterable[Line],
    beam_size: int,
    trust_code: bool = False,
    *,
    settings: Mapping[str, Any] | None = None,
    languages: tuple[str | None, str | None] = (None, None),
    split: bool = False,
    has_more: Callable[[], bool] = lambda: True,
) -> Iterator[str]:
    """One output for each line. The model's view applies: a prefix model sees only the prefix.

    `folder` may be a name on the hub. `settings` are keys of a recipe, such as `prompt`.
    `has_more` says whether a further line can be read without waiting.
    """
    try:
        root, files, recipe = _located(str(folder), settings or {}, languages, trust_code)
    except ValidationError as error:
        raise LengthlabError(describe_faults(error)) from None
    model = files.open(root, "cuda" if torch.cuda.is_available() else "cpu", trust_code=trust_code)
    beam = Beam(size=beam_size, split=split).completed_by(recipe)
    language = language_code(files.tokenisation["source"])
    for chunk in _in_chunks(lines, has_more):
        for line in chunk:
            if len(line.text) > MAX_CHARACTERS:
                raise line.fault(f"longer than the limit of {MAX_CHARACTERS:,} characters")
        texts = [line.text for line in chunk]
        sources = model.codec.encode_sources(texts)
        task = DecodeTask(model, sources, texts=texts, language=language)
        outputs = first_outputs(_search_by_length(beam, task, recipe.written_max_length))
        if task.notes.get("lacks_prompt") and chunk[0].number == 1:
            logger.warning("warning: this model takes its task from a prompt; pass --prompt")
        for line, pieces, output in zip(chunk, sources, outputs, strict=True):
            if model.codec.unknown_token in pieces:
                logger.warning("line %d: text unseen in training was read as <unk>", line.number)
            if line.text and output.capped:
                message = "line %d: output cut off at %d pieces"
                logger.warning(message, line.number, len(output.tokens))
            yield model.text(output.tokens) if line.text else ""


def _search_by_length(beam: Beam, task: DecodeTask, written_cap: int | None) -> Iterator[Decoded]:
    """Search each line with a cap that follows its length, so that no other line can affect it."""
    # Lengths are rounded up to a power of two, so that a few batches serve them all.
    groups = np.ceil(np.log2(task.sources.lengths.clip(1))).astype(int)
    caps = [cap_for_sources(2**group, is_translation=True) for group in groups.tolist()]
    caps = [written_cap or max(cap, beam.max_length) for cap in caps]
    for cap in set(caps):
        rows = np.flatnonzero(np.equal(caps, cap))
        for index, outputs in beam.with_cap_of_at_least(cap).decode_all(task.take(rows)):
            yield int(rows[index]), outputs


def _in_chunks(lines: Iterable[Line], has_more: Callable[[], bool]) -> Iterator[list[Line]]:
    """Gather the lines that are ready. Whoever wrote the last may be waiting for its answer."""
    chunk = []
    for line in lines:
        chunk.append(line.holding(normalise(line.text)))
        if len(chunk) == _CHUNK_LINES or not has_more():
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def _located(
    name: str,
    settings: Mapping[str, Any],
    languages: tuple[str | None, str | None],
    trust_code: bool,
) -> tuple[Path, ModelFiles, CommonRecipe]:
    """The model's folder, how to open it, and its search settings."""
    folder = local_folder(name)
    if folder and "revision" in settings:
        raise LengthlabError(f"{folder} is a folder, and only a model on the hub has a revision")
    given = {side: code for side, code in zip(("source", "target"), languages, strict=True) if code}
    if folder and (folder / "model.json").is_file():
        return folder, *_trained_here(folder, settings, given)

    recipe = PretrainedRecipe(pretrained=name, trust_remote_code=trust_code, **settings)
    tokenisation = Tokenisation(**{"source": _UNDETERMINED, "target": _UNDETERMINED, **given})
    require_extra()
    from lengthlab.models.pretrained.gathering import gather

    folder = gather(name, folder, recipe.revision, trust_code).in_one_folder()
    files = ModelFiles(
        folder=".",
        vocabulary=None,
        tokenisation=tokenisation.model_dump(),
        view=describe_view(Full()),
        **recipe_fields(recipe),
    )
    return folder, files, recipe


def _trained_here(
    folder: Path, settings: Mapping[str, Any], languages: Mapping[str, str]
) -> tuple[ModelFiles, CommonRecipe]:
    files, recipe = stored_files(folder), stored_recipe(folder)
    for side, code in languages.items():
        stored = files.tokenisation[side]
        if language_of(stored) != language_of(code):
            raise LengthlabError(
                f"{folder} was trained with the {side} language {stored}, not {code}"
            )
    for key in settings:
        if key not in type(recipe).model_fields:
            raise LengthlabError(f"{folder} was trained from scratch, and takes no {key}")
    recipe = recipe.amended(settings)
    return replace(files, **recipe_fields(recipe)), recipe
