"""The result of `analyze`, as text or as a page."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lengthlab.measures.metrics import METRICS
from lengthlab.report.html import cell_text, render

_BY_BUCKET = ("bleu", "chrf", "length_ratio", "unique_1", "empty")


def _with_interval(value: float | None, interval: list[float] | None) -> str:
    return cell_text(value) + (f" [{', '.join(map(cell_text, interval))}]" if interval else "")


def _tables(result: dict[str, Any], names: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    for name, system in result.get("systems", {names[0]: result}).items():
        rows = []
        for metric in (metric for metric in METRICS if metric in system):
            interval = system["intervals"].get(metric)
            row = {
                "metric": metric,
                "value [95% interval]": _with_interval(system[metric], interval),
            }
            row["reference"] = cell_text(result["reference"].get(metric))
            if paired := system.get("paired", {}).get(metric):
                row[f"minus {names[0]}"] = _with_interval(paired["difference"], paired["interval"])
                row["p"] = cell_text(paired["p"])
            rows.append(row)
        yield f"{name}: {system['n']:,} sentences", pd.DataFrame(rows).fillna("")
        buckets = [
            {"words": bucket, "n": scores["n"]}
            | {m: _with_interval(scores.get(m), scores["intervals"].get(m)) for m in _BY_BUCKET}
            for bucket, scores in system["buckets"].items()
        ]
        yield f"{name}: by length", pd.DataFrame(buckets)
        for kind, cases in system["worst"].items():
            if cases:
                yield f"{name}: worst cases, {kind.replace('_', ' ')}", pd.DataFrame(cases)
    yield (
        "sacreBLEU's signatures",
        pd.DataFrame(result["signatures"].items(), columns=["metric", "signature"]),
    )


def analysis_text(result: dict[str, Any], names: list[str]) -> str:
    """The tables as plain text, for a terminal."""
    blocks = []
    for title, frame in _tables(result, names):
        if "line" in frame:
            cases = frame.to_dict("records")
            body = "\n".join(f"{key:>10}  {value}" for case in cases for key, value in case.items())
        else:
            body = frame.to_string(index=False)
        blocks.append(f"{title}\n{body}")
    return "\n\n".join(blocks)


def analysis_page(result: dict[str, Any], names: list[str]) -> str:
    """The tables as one HTML page."""
    tables = [(title, frame.to_dict("split")) for title, frame in _tables(result, names)]
    return render("analysis.html", tables=tables)
