"""`lengthlab analyze`: measure any toolkit's output, and print or write the result."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from lengthlab.analysis import EDGES, analyze
from lengthlab.analysis.inputs import Input, inputs_of
from lengthlab.analysis.report import analysis_page, analysis_text, length_figure, system_rows
from lengthlab.commands.options import AsIs, BleuTokeniser
from lengthlab.errors import LengthlabError, printable
from lengthlab.results.scores import csv_text
from lengthlab.storage import replacing, write_text

_FIGURE_FORMATS = (".png", ".pdf", ".svg")
_STANDARD_STREAM = Path("-")


def command(
    lang: Annotated[str, Option(help="The output's language, such as en.")],
    hyp: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Each system's output. Default: standard input."),
    ] = None,
    ref: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="The references, if there are any.")
    ] = None,
    src: Annotated[
        str | None, Option(metavar="FILE", help="The source, to bucket by its length.")
    ] = None,
    src_lang: Annotated[str | None, Option(help="Tokenise the source as this.")] = None,
    samples: Annotated[
        int, Option(min=1, help="Each source has this many lines of output, in a row.")
    ] = 1,
    bleu_tokeniser: BleuTokeniser = None,
    edge: Annotated[list[int] | None, Option(help="A bucket's greatest length; repeat.")] = None,
    as_is: AsIs = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, not tables.")] = False,
    html: Annotated[Path | None, Option(help="Also write a page to this file.")] = None,
    csv: Annotated[
        Path | None, Option(help="Also write a row for each system; - prints just that.")
    ] = None,
    figure: Annotated[
        Path | None, Option(help="Also draw length ratio against length: .png, .pdf or .svg.")
    ] = None,
) -> None:
    """Measure quality, length and repetition in the output of any toolkit."""
    if not hyp and sys.stdin.isatty():
        raise LengthlabError("give the output to measure with --hyp, or on standard input")
    if figure and figure.suffix.lower() not in _FIGURE_FORMATS:
        raise LengthlabError(f"--figure must end in one of {', '.join(_FIGURE_FORMATS)}")
    if html == _STANDARD_STREAM:
        raise LengthlabError("--html needs a file; only --csv can be printed")
    if as_json and csv == _STANDARD_STREAM:
        raise LengthlabError("--json and `--csv -` would both be printed; give --csv a file")
    hyp, ref = hyp or [_STANDARD_STREAM], ref or None
    inputs = [*inputs_of(hyp, "hyp"), *inputs_of(ref, "ref"), *inputs_of(src, "src")]
    _refuse_to_overwrite(inputs, {"--html": html, "--csv": csv, "--figure": figure})

    result = analyze(
        hyp,
        ref,
        lang,
        src,
        edge or EDGES,
        src_lang,
        samples=samples,
        bleu_tokeniser=bleu_tokeniser,
        as_is=as_is,
    )
    for warning in result["warnings"]:
        print(f"lengthlab: warning: {printable(warning)}", file=sys.stderr)
    # A result with one system has no `systems`, which the tables and the figure need.
    named = {"systems": {inputs[0].name: result}, **result}
    if figure:
        drawn = length_figure(named)
        if not drawn:
            raise LengthlabError("--figure shows length ratios, so it needs --ref or --src")
        with replacing(figure) as scratch:
            drawn.savefig(scratch, format=figure.suffix.lower()[1:], dpi=200, bbox_inches="tight")
    if html:
        write_text(html, analysis_page(named))
    if csv:
        table = csv_text(system_rows(named), from_corpus=True)
        if csv == _STANDARD_STREAM:
            print(printable(table), end="")
            return
        write_text(csv, table)
    if as_json:
        print(json.dumps(result, indent=1, allow_nan=False))
    else:
        print(printable(analysis_text(named)))


def _refuse_to_overwrite(inputs: list[Input], outputs: dict[str, Path | None]) -> None:
    """No option may write over an input, or over what another option writes."""
    holders = {Path(str(text.content)).resolve(): "the input" for text in inputs}
    for option, path in outputs.items():
        if path and path != _STANDARD_STREAM:
            if path.resolve() in holders:
                raise LengthlabError(f"{option} would overwrite {holders[path.resolve()]} {path}")
            holders[path.resolve()] = f"the output of {option},"
