"""The command line, for what is not a workflow run. Each command imports only what it needs."""

import sys
from io import TextIOWrapper
from pathlib import Path
from select import select
from typing import Annotated, Any, cast

import typer
from typer.core import TyperCommand

from lengthlab.errors import LengthlabError, printable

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


BleuTokeniser = Annotated[
    str | None,
    typer.Option(
        "--bleu-tokeniser",
        "--tokenize",
        help="One of sacreBLEU's, such as char or intl. Default: its own for the language.",
    ),
]
AsIs = Annotated[
    bool, typer.Option("--as-is", help="Take every line as a sentence, whatever it looks like.")
]


ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--configfile", "--configfiles", metavar="FILE...", help="The same as you give Snakemake."
    ),
]
_LISTS = {"--hyp", "--ref", "--configfile", "--configfiles"}


class _FilesCommand(TyperCommand):
    """It drops no file. A shell turns `--hyp *.txt` into `--hyp a.txt b.txt`, and both count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        takes_several = {name for each in self.params if each.multiple for name in each.opts}
        spread: list[str] = []
        option, values = "", 0
        for word in args:
            if word.startswith("--"):
                option, has_value, _ = word.partition("=")
                values = len(has_value)
                is_repeated = any(each.partition("=")[0] == option for each in spread)
                if is_repeated and option in {"--src", "--ref"} - takes_several:
                    raise LengthlabError(f"{option} is given twice, and this command takes one")
            elif (values := values + 1) > 1 and option in _LISTS & takes_several:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Start a project in DIR, ready for `snakemake --cores 2`."""
    from lengthlab.installed import init_project

    init_project(folder)
    print(f"Ready. In {folder}, run: snakemake --cores 2")


@app.command(cls=_FilesCommand)
def status(configfile: ConfigFiles = None) -> None:
    """Show what is done, running, failed and left in a run, and the time left."""
    from lengthlab.commands.configs import read_config
    from lengthlab.commands.status import status
    from lengthlab.pipeline.plan import Plan

    print(printable("\n".join(status(Plan(read_config(configfile or []))))))


@app.command(cls=_FilesCommand)
def clean(
    configfile: ConfigFiles = None,
    models: Annotated[
        bool, typer.Option("--models", help="Take unneeded models and checkpoints too.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove what is listed.")] = False,
) -> None:
    """List the folders of a run that its config no longer needs."""
    from lengthlab.commands.clean import clean

    for line in clean(configfile or [], models, yes):
        print(printable(line))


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
    from lengthlab.commands.translate import translate_lines
    from lengthlab.corpus.lines import decode_lines

    lines = decode_lines(sys.stdin.buffer, "standard input")
    settings = _given(prompt=prompt, chat=chat, stop=stop, revision=revision, max_length=max_length)
    settings |= _given(source_tag=source_tag, target_tag=target_tag)
    outputs = translate_lines(
        model,
        lines,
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


@app.command(cls=_FilesCommand)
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
    bleu_tokeniser: BleuTokeniser = None,
    as_is: AsIs = False,
    cores: Annotated[int, typer.Option(min=1, help="Jobs at once. Each loads the model.")] = 2,
) -> None:
    """Find where a model's output gets too short, too long or repetitive."""
    from lengthlab.commands import probe as command
    from lengthlab.commands.probe import Request

    recipe = _given(prompt=prompt, chat=chat, stop=stop, revision=revision, max_length=max_length)
    recipe |= _given(
        source_tag=source_tag, target_tag=target_tag, trust_remote_code=trust_code or None
    )
    more = _given(limit=limit, joins=tuple(join) if join else None, bleu_tokeniser=bleu_tokeniser)
    request = Request(model, recipe, src, ref, (src_lang, lang), as_is=as_is, **more)
    print(printable(command.probe(request, out, cores)))


@app.command(cls=_FilesCommand)
def analyze(
    lang: Annotated[str, typer.Option(help="The output's language, such as en.")],
    hyp: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Each system's output. Default: standard input."),
    ] = None,
    ref: Annotated[
        list[str] | None, typer.Option(metavar="FILE...", help="The references, if there are any.")
    ] = None,
    src: Annotated[
        str | None, typer.Option(metavar="FILE", help="The source, to bucket by its length.")
    ] = None,
    src_lang: Annotated[str | None, typer.Option(help="Tokenise the source as this.")] = None,
    samples: Annotated[
        int, typer.Option(min=1, help="Each source has this many lines of output, in a row.")
    ] = 1,
    bleu_tokeniser: BleuTokeniser = None,
    edge: Annotated[
        list[int] | None, typer.Option(help="A bucket's greatest length; repeat.")
    ] = None,
    as_is: AsIs = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page to this file.")] = None,
    csv: Annotated[
        Path | None, typer.Option(help="Also write a row for each system; - prints just that.")
    ] = None,
    figure: Annotated[
        Path | None, typer.Option(help="Also draw length ratio against length: .png, .pdf or .svg.")
    ] = None,
) -> None:
    """Measure quality, length and repetition in the output of any toolkit."""
    from lengthlab import analysis
    from lengthlab.commands.analyze import Destinations

    if not hyp and sys.stdin.isatty():
        raise LengthlabError("give the output to measure with --hyp, or on standard input")
    hyp, ref = hyp or ["-"], ref or []
    destinations = Destinations(as_json, html, csv, figure)
    destinations.check([*hyp, *ref, *([src] if src else [])])
    # Paths, as a plain list of names could be taken for sentences.
    result = analysis.analyze(
        list(map(Path, hyp)),
        list(map(Path, ref)) or None,
        lang,
        src,
        edge or analysis.EDGES,
        src_lang,
        samples=samples,
        bleu_tokeniser=bleu_tokeniser,
        as_is=as_is,
    )
    destinations.write(result, hyp[0])


def main() -> None:
    """The `lengthlab` command. A fault in the input is one line, with no traceback."""
    # Sentences are printed as they are read, whatever the locale.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app()
    except (LengthlabError, OSError) as error:
        sys.exit(printable(f"lengthlab: {error}"))
