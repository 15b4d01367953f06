"""A run's answers, findings, caveats and verdicts on cures as plain text, for a console."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from lengthlab.report.glossary import Glossary
from lengthlab.results.scores import read_csv, section_name, where
from lengthlab.results.verdicts import is_condition, unmet_conditions

OVERVIEW = "_run"  # the folder of the tables that no study owns; no study can have this name
_WIDTH = 100
_BRACKETS = "Each range in brackets is a 95% interval."


def by_model(findings: pd.DataFrame) -> dict[str, list[tuple[str, str]]]:
    """Rows of findings.csv as each model's headlines, with the evidence for each."""
    return {
        str(model): list(zip(rows["headline"], rows["finding"], strict=True))
        for model, rows in findings.groupby("model", sort=False)
    }


def answers_text(with_tables: Path) -> str:
    """What a run prints at its end, from the folder that holds `tables/`."""
    lines = list(_caveats(with_tables))
    for section, rows in _by_section(with_tables, "answers"):
        lines += [f"Findings of study {section}:", *_items(rows["answer"]), ""]
    lines += _cures(with_tables)
    if any(re.search(r"\d to [-+]?\d", line) for line in lines):
        lines.append(_BRACKETS)
    return "\n".join([*lines, ""])


def findings_text(with_tables: Path) -> str:
    """What `lengthlab probe` prints: each finding with its numbers."""
    lines = []
    for section, rows in _by_section(with_tables, "findings"):
        for model, stated in by_model(rows).items():
            sentences = [f"{headline} {evidence}" for headline, evidence in stated]
            lines += [f"Findings of study {section}, for {model}:", *_items(sentences), ""]
    return "\n".join([*lines, *_caveats(with_tables), _BRACKETS, ""])


def _by_section(with_tables: Path, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    table = read_csv(with_tables / "tables" / OVERVIEW / f"{name}.csv")
    for (study, test_set), rows in table.groupby(["study", "test_set"], sort=False):
        yield section_name(str(study), str(test_set)), rows


def _caveats(with_tables: Path) -> Iterator[str]:
    caveats = read_csv(with_tables / "tables" / OVERVIEW / "caveats.csv")
    for study, sentences in caveats.groupby("study", sort=False)["caveat"]:
        yield from (f"Caveats of study {study}:", *_items(sentences), "")


def _cures(with_tables: Path) -> Iterator[str]:
    """Each verdict on a cure, with its parts unless it is supported."""
    claims = read_csv(with_tables / "claims.csv")
    parts = read_csv(with_tables / "tables" / OVERVIEW / "claim-parts.csv")
    parts = parts.assign(effect=pd.to_numeric(parts["effect"]))  # An undefined effect is blank.
    for row in claims.to_dict("records"):
        # The papers' claims, R1 to V7, are too many for a console.
        if not row["claim"].startswith("C") or row["verdict"] == "not run":
            continue
        key = {column: row[column] for column in ("study", "test_set", "corpus", "recipe", "claim")}
        yield (
            f"Cure {row['claim']} in study {section_name(row['study'], row['test_set'])}, "
            f"for {row['corpus']} with recipe {row['recipe']}:"
        )
        doubt = ", but tentative, as it rests on one seed" if row["tentative"] else ""
        verdict = f'The verdict is {row["verdict"]}{doubt}. The claim was: "{row["statement"]}."'
        sentences = [verdict]
        if row["verdict"] != "supported":
            sentences += _reasons(where(parts, **key))
        for term, meaning in Glossary().new_terms(verdict):
            sentences.append(f"{term.capitalize()}: {meaning}.")
        yield from _items(sentences)
        yield ""


def _reasons(parts: pd.DataFrame) -> Iterator[str]:
    """A sentence for each part of a claim. An unmet condition decides, and so comes first."""
    for part in parts[unmet_conditions(parts)].to_dict("records"):
        yield (
            f"No other verdict is possible, as {part['part']} is {part['effect']:.4g}. "
            f"It must be {part['required']} for every seed."
        )
    for part in parts.to_dict("records"):
        if not is_condition(part["required"]):
            interval = f"{part['low']:.4g} to {part['high']:.4g}"
            yield (
                f"{part['status'].capitalize()}: {part['part']} is {part['effect']:.4g} "
                f"({'too few sentences to judge' if pd.isna(part['low']) else interval}). "
                f"Its interval and each seed must be {part['required']}."
            )


def _items(sentences: Iterable[str]) -> Iterator[str]:
    for sentence in sentences:
        yield textwrap.fill(
            sentence, _WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
        )
