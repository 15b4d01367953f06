"""A run's findings and caveats as plain text, for a console."""

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.results.tables import read_csv

OVERVIEW = "_run"  # the folder of the tables that no study owns; no study can have this name
_WIDTH = 100


def by_model(findings: pd.DataFrame) -> dict[str, list[tuple[str, str]]]:
    """Rows of findings.csv as each model's headlines, with the evidence for each."""
    return {
        str(model): list(zip(rows["headline"], rows["finding"], strict=True))
        for model, rows in findings.groupby("model", sort=False)
    }


def findings_text(with_tables: Path) -> str:
    """From the folder that holds `tables/`."""
    folder = with_tables / "tables" / OVERVIEW
    findings, caveats = (read_csv(folder / f"{name}.csv") for name in ("findings", "caveats"))
    lines = []
    for study, sentences in caveats.groupby("study", sort=False)["caveat"]:
        lines += [f"Caveats of study {study}:", *_items(sentences), ""]
    for (study, test_set), rows in findings.groupby(["study", "test_set"], sort=False):
        section = study if test_set == PLAIN_TEST else f"{study}/{test_set}"
        for model, found in by_model(rows).items():
            lines += [
                f"Findings of study {section}, for {model}:",
                *_items(map(" ".join, found)),
                "",
            ]
    return "\n".join([*lines, "Each range in brackets is a 95% interval.", ""])


def _items(sentences: Iterable[str]) -> Iterator[str]:
    for each in sentences:
        yield textwrap.fill(
            each, _WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
        )
