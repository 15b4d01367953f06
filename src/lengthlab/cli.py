"""The command line, for what is not a workflow run. Each command imports only what it needs."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from lengthlab.errors import LengthlabError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A name on the Hugging Face hub, or a folder that holds a model."
    ),
]
Prompt = Annotated[str | None, typer.Option(help="What the model reads, with {source} in it.")]
Chat = Annotated[
    bool | None, typer.Option(help="Use the chat template. Default: if the model has one.")
]
Stop = Annotated[str | None, typer.Option(help="Text that ends an output, such as \\n.")]
SourceTag = Annotated[str | None, typer.Option(help="The model's tag for the source language.")]
TargetTag = Annotated[str | None, typer.Option(help="The model's tag for the output's language.")]
Revision = Annotated[str | None, typer.Option(help="A branch, tag or commit on the hub.")]
MaxLength = Annotated[
    int | None, typer.Option(min=1, max=10_000, help="The most tokens in a sentence's output.")
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run code that is stored with the model.")
]


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Start a project in DIR, ready for `snakemake --cores 2`."""
    from lengthlab.installed import init_project

    init_project(folder)
    print(f"Ready. In {folder}, run: snakemake --cores 2")


@app.command()
def translate(
    model: ModelName,
    beam: Annotated[int, typer.Option(min=1, max=1_000, help="The beam size.")] = 4,
    trust_code: TrustCode = False,
    split: Annotated[
        bool, typer.Option("--split", help="Translate a line's sentences one at a time.")
    ] = False,
    src_lang: Annotated[str | None, typer.Option(help="The input's language, such as en.")] = None,
    lang: Annotated[str | None, typer.Option(help="The output's language, such as de.")] = None,
    prompt: Prompt = None,
    chat: Chat = None,
    stop: Stop = None,
    source_tag: SourceTag = None,
    target_tag: TargetTag = None,
    revision: Revision = None,
    max_length: MaxLength = None,
) -> None:
    """Translate standard input, one line out for each line in."""
    from lengthlab.corpus.lines import decode_lines
    from lengthlab.translation import translate_lines

    lines = decode_lines(sys.stdin.buffer, "standard input")
    settings = _given(prompt=prompt, chat=chat, stop=stop, revision=revision, max_length=max_length)
    settings |= _given(source_tag=source_tag, target_tag=target_tag)
    outputs = translate_lines(
        model, lines, beam, trust_code, settings=settings, languages=(src_lang, lang), split=split
    )
    for output in outputs:
        sys.stdout.buffer.write(f"{output}\n".encode())


@app.command()
def probe(
    model: ModelName,
    src: Annotated[Path, typer.Option(help="The source, with a sentence on each line.")],
    src_lang: Annotated[str, typer.Option(help="The source's language, such as en.")],
    lang: Annotated[str, typer.Option(help="The output's language, such as de.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to work in.")],
    ref: Annotated[Path | None, typer.Option(help="The reference, if there is one.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Use the first so many lines. Default: 160.")
    ] = None,
    join: Annotated[
        list[int] | None,
        typer.Option(min=1, max=1_000, help="Sentences at a time; repeat. Default: 1 2 4 8 16."),
    ] = None,
    prompt: Prompt = None,
    chat: Chat = None,
    stop: Stop = None,
    source_tag: SourceTag = None,
    target_tag: TargetTag = None,
    revision: Revision = None,
    max_length: MaxLength = None,
    trust_code: TrustCode = False,
    cores: Annotated[int, typer.Option(min=1, help="Jobs at once. Each loads the model.")] = 2,
) -> None:
    """Find where a model's output gets too short, too long or repetitive."""
    from lengthlab.probing import command
    from lengthlab.probing.project import Request

    recipe = _given(prompt=prompt, chat=chat, stop=stop, revision=revision, max_length=max_length)
    recipe |= _given(
        source_tag=source_tag, target_tag=target_tag, trust_remote_code=trust_code or None
    )
    sizes = _given(limit=limit, joins=tuple(join) if join else None)
    print(command.probe(Request(model, recipe, src, ref, (src_lang, lang), **sizes), out, cores))


@app.command()
def analyze(
    hyp: Annotated[list[Path], typer.Option(help="A system's output; repeat to compare systems.")],
    ref: Annotated[Path, typer.Option(help="The reference.")],
    lang: Annotated[str, typer.Option(help="The output's language, such as en.")],
    src: Annotated[Path | None, typer.Option(help="The source, to bucket by its length.")] = None,
    src_lang: Annotated[str | None, typer.Option(help="Tokenise the source as this.")] = None,
    edge: Annotated[
        list[int] | None, typer.Option(help="A bucket's greatest length; repeat.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page to this file.")] = None,
) -> None:
    """Measure quality, length and repetition in the output of any toolkit."""
    from lengthlab import analysis
    from lengthlab.report.analysis import analysis_page, analysis_text
    from lengthlab.storage import write_text

    if html and html.resolve() in {path.resolve() for path in (*hyp, ref, src) if path}:
        raise LengthlabError(f"--html would overwrite the input {html}")
    names = list(map(str, hyp))
    result = analysis.analyze(hyp, ref, lang, src, edge or analysis.EDGES, src_lang)
    for warning in result["warnings"]:
        print(f"lengthlab: warning: {warning}", file=sys.stderr)
    if html:
        write_text(html, analysis_page(result, names))
    print(
        json.dumps(result, indent=1, allow_nan=False) if as_json else analysis_text(result, names)
    )


def main() -> None:
    """The `lengthlab` command. A fault in the input is one line, with no traceback."""
    try:
        app()
    except (LengthlabError, OSError) as error:
        sys.exit(f"lengthlab: {error}")
