"""What `lengthlab analyze` prints and writes."""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lengthlab.analysis.inputs import inputs_of
from lengthlab.analysis.report import analysis_page, analysis_text, system_rows
from lengthlab.errors import LengthlabError, printable
from lengthlab.results.scores import csv_text
from lengthlab.storage import replacing, write_text

_FIGURE_FORMATS = (".png", ".pdf", ".svg")
_STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class Destinations:
    """The forms of the result that were asked for."""

    as_json: bool
    html: Path | None
    csv: Path | None
    figure: Path | None

    def check(self, inputs: Iterable[str]) -> None:
        """Before any work, and before any file is touched."""
        files = (each for name in inputs for each in inputs_of(name, ""))
        taken = {Path(str(each.content)).resolve(): "the input" for each in files}
        for option in ("html", "csv", "figure"):
            if (path := getattr(self, option)) and path != _STANDARD_OUTPUT:
                if holder := taken.get(path.resolve()):
                    raise LengthlabError(f"--{option} would overwrite {holder} {path}")
                taken[path.resolve()] = f"the output of --{option},"
        if self.figure and self.figure.suffix.lower() not in _FIGURE_FORMATS:
            raise LengthlabError(f"--figure must end in one of {', '.join(_FIGURE_FORMATS)}")
        if self.html == _STANDARD_OUTPUT:
            raise LengthlabError("--html needs a file; only --csv can be printed")
        if self.as_json and self.csv == _STANDARD_OUTPUT:
            raise LengthlabError("--json and `--csv -` would both be printed; give --csv a file")

    def write(self, as_given: dict[str, Any], first_file: str) -> None:
        """`as_given` is `analyze`'s result, which does not name a system that is alone."""
        result = {"systems": {inputs_of(first_file, "")[0].name: as_given}, **as_given}
        for warning in result["warnings"]:
            print(f"lengthlab: warning: {printable(warning)}", file=sys.stderr)
        if self.figure:
            _save_figure(result, self.figure)
        if self.html:
            write_text(self.html, analysis_page(result))
        table = csv_text(system_rows(result), from_corpus=True)
        if self.csv and self.csv != _STANDARD_OUTPUT:
            write_text(self.csv, table)
        if self.csv == _STANDARD_OUTPUT:
            print(printable(table), end="")
        elif self.as_json:
            print(json.dumps(as_given, indent=1, allow_nan=False))
        else:
            print(printable(analysis_text(result)))


def _save_figure(result: dict[str, Any], path: Path) -> None:
    from lengthlab.analysis.figure import length_figure

    if not (figure := length_figure(result)):
        raise LengthlabError("--figure shows length ratios, so it needs --ref or --src")
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix.lower()[1:], dpi=200, bbox_inches="tight")
