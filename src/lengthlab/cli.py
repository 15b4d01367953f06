"""The command line, for what is not a workflow run. Each command imports only what it needs."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from lengthlab.errors import LengthlabError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Start a project in DIR, ready for `snakemake --cores 2`."""
    from lengthlab.installed import init_project

    init_project(folder)
    print(f"Ready. In {folder}, run: snakemake --cores 2")


@app.command()
def translate(
    model: Annotated[Path, typer.Argument(help="A folder under results/NAME/models/.")],
    beam: Annotated[int, typer.Option(min=1, max=1_000, help="The beam size.")] = 4,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run a plug-in view stored with the model.")
    ] = False,
) -> None:
    """Translate standard input, one line out for each line in."""
    from lengthlab.corpus.lines import decode_lines
    from lengthlab.translation import translate_lines

    lines = decode_lines(sys.stdin.buffer, "standard input")
    for output in translate_lines(model, lines, beam, trust_code):
        sys.stdout.buffer.write(f"{output}\n".encode())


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
