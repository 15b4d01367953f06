"""The result of `analyze`, as text, as a table of systems or as a page.

Each function takes a result with `systems`, however many there are.
"""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import pandas as pd

from lengthlab.measures.metrics import METRICS
from lengthlab.report.html import cell_text, render

_MAIN_METRICS = ("bleu", "chrf", "length_ratio", "length", "unique_1", "empty")
_BY_BUCKET = ("bleu", "chrf", "length_ratio", "unique_1", "empty")


def system_rows(result: dict[str, Any]) -> pd.DataFrame:
    """A row for each system: every metric, its interval, and its p against the first system."""
    rows = []
    for name, system in result["systems"].items():
        row = {"system": name, "n": system["n"], "unit": result["unit"]}
        for metric in (metric for metric in METRICS if metric in system):
            low, high = system["intervals"].get(metric, (None, None))
            p = system.get("paired", {}).get(metric, {}).get("p")
            row |= {metric: system[metric], f"{metric}_low": low, f"{metric}_high": high}
            row[f"{metric}_p"] = p
        rows.append(row)
    return pd.DataFrame(rows).infer_objects()


def _with_interval(value: float | None, interval: list[float] | None) -> str:
    return cell_text(value) + (f" [{', '.join(map(cell_text, interval))}]" if interval else "")


def _cells(scores: dict[str, Any], metrics: tuple[str, ...]) -> dict[str, str]:
    return {
        m: _with_interval(scores[m], scores["intervals"].get(m)) for m in metrics if m in scores
    }


def _notes(result: dict[str, Any]) -> list[str]:
    notes = [f"Lengths count {result['unit']}."]
    if result["source_unit"] not in (None, result["unit"]):
        notes.append(f"The source's count {result['source_unit']}.")
    if result["ratio_to"] == "source":
        notes.append("With no reference, length_ratio is to the source's length.")
    return notes


def _comparison(result: dict[str, Any]) -> list[tuple[str, pd.DataFrame]]:
    """The table of systems, if there are several."""
    rows = [
        {"system": name, **_cells(system, _MAIN_METRICS)}
        for name, system in result["systems"].items()
    ]
    return [("All systems, with 95% intervals", pd.DataFrame(rows).fillna(""))] if rows[1:] else []


def _tables(result: dict[str, Any]) -> Iterator[tuple[str, pd.DataFrame]]:
    first = next(iter(result["systems"]))
    for name, system in result["systems"].items():
        rows = []
        for metric, cell in _cells(system, METRICS).items():
            row = {"metric": metric, "value [95% interval]": cell}
            if result["reference"]:
                row["reference"] = cell_text(result["reference"].get(metric))
            if paired := system.get("paired", {}).get(metric):
                row[f"minus {first}"] = _with_interval(paired["difference"], paired["interval"])
                row["p"] = cell_text(paired["p"])
            rows.append(row)
        yield f"{name}: {system['n']:,} sentences", pd.DataFrame(rows).fillna("")
        buckets = [
            {"length": bucket, "n": scores["n"], **_cells(scores, _BY_BUCKET)}
            for bucket, scores in system["buckets"].items()
        ]
        if buckets:
            yield f"{name}: by length", pd.DataFrame(buckets).fillna("")
        for kind, cases in system["worst"].items():
            if cases:
                yield f"{name}: worst cases, {kind.replace('_', ' ')}", pd.DataFrame(cases)
    if signatures := result["signatures"].items():
        yield "sacreBLEU's signatures", pd.DataFrame(signatures, columns=["metric", "signature"])


def analysis_text(result: dict[str, Any]) -> str:
    """The tables as plain text. In a terminal the end is seen first, so the comparison is last."""
    blocks = []
    for title, frame in (*_tables(result), *_comparison(result)):
        if "line" in frame:
            cases = frame.to_dict("records")
            body = "\n".join(f"{key:>10}  {value}" for case in cases for key, value in case.items())
        else:
            body = frame.to_string(index=False)
        blocks.append(f"{title}\n{body}")
    return "\n\n".join([*blocks, " ".join(_notes(result))])


def analysis_page(result: dict[str, Any]) -> str:
    """The warnings, the figure and the tables as one HTML page."""
    from lengthlab.analysis.figure import CAPTION, length_figure  # Plotting is slow to load.

    def split(tables: Any) -> list[tuple[str, Any]]:
        return [(title, frame.to_dict("split")) for title, frame in tables]

    image = BytesIO()
    if figure := length_figure(result):
        figure.savefig(image, format="png", dpi=200, bbox_inches="tight")
    return render(
        "analysis.html",
        warnings=result["warnings"],
        notes=_notes(result),
        comparison=split(_comparison(result)),
        png=b64encode(image.getvalue()).decode(),
        caption=CAPTION,
        tables=split(_tables(result)),
    )
