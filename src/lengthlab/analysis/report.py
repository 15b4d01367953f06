"""The result of `analyze`, as text, a table of systems, a figure or a page.

Each function takes a result with `systems`, however many there are.
"""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import cycle
from math import nan
from typing import TYPE_CHECKING, Any

import pandas as pd

from lengthlab.measures.metrics import METRICS
from lengthlab.report.html import cell_text, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAIN_METRICS: tuple[str, ...] = (
    "bleu",
    "chrf",
    "length_ratio",
    "length",
    "unique_1",
    "empty",
    "looping",
)
_MAIN_METRICS += ("reasoning_length", "reasoning_looping")
_BY_BUCKET = ("bleu", "chrf", "length_ratio", "unique_1", "empty", "looping")
_CAPTION = (
    "Length ratio against length, a line for each system. Under the dotted line, outputs are too "
    "short. A band is a 95% interval from resampling sentences, in ranges that have at least ten."
)
_MARKERS = "osD^v<>P"


def system_rows(result: dict[str, Any]) -> pd.DataFrame:
    """A row for each system: every metric, its interval, and its p against the first system."""
    rows = []
    for name, system in result["systems"].items():
        row = {"system": name, "n": system["n"], "unit": result["unit"]}
        for metric in METRICS:
            if metric not in system:
                continue
            low, high = system["intervals"].get(metric, (None, None))
            p = system.get("paired", {}).get(metric, {}).get("p")
            row |= {metric: system[metric], f"{metric}_low": low, f"{metric}_high": high}
            row[f"{metric}_p"] = p
        rows.append(row)
    return pd.DataFrame(rows).infer_objects()


def _with_interval(value: float | None, interval: list[float] | None) -> str:
    if not interval:
        return cell_text(value)
    return f"{cell_text(value)} [{', '.join(map(cell_text, interval))}]"


def _cells(scores: dict[str, Any], metrics: tuple[str, ...]) -> dict[str, str]:
    return {
        metric: _with_interval(scores[metric], scores["intervals"].get(metric))
        for metric in metrics
        if metric in scores
    }


def _notes(result: dict[str, Any]) -> list[str]:
    notes = [f"Lengths count {result['unit']}."]
    if result["source_unit"] not in (None, result["unit"]):
        notes.append(f"The source's count {result['source_unit']}.")
    if result["ratio_to"] == "source":
        notes.append("With no reference, length_ratio is to the source's length.")
    if any("reasoning_length" in system for system in result["systems"].values()):
        notes.append("Only the reasoning_ measures count reasoning. The others are of the answer.")
    return notes


def _comparison(result: dict[str, Any]) -> list[tuple[str, pd.DataFrame]]:
    """The table of systems, if there are several."""
    if len(result["systems"]) == 1:
        return []
    rows = [
        {"system": name, **_cells(system, _MAIN_METRICS)}
        for name, system in result["systems"].items()
    ]
    return [("All systems, with 95% intervals", pd.DataFrame(rows).fillna(""))]


def _tables(result: dict[str, Any]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each system's metrics, buckets and worst cases, as tables with their titles."""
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
        if system["loop_growth"]:
            title = f"{name}: the share of outputs that have begun to loop, by each length"
            rows = [
                {"length": point["length"], "looping": cell_text(point["looping"])}
                for point in system["loop_growth"]
            ]
            yield title, pd.DataFrame(rows)
        for kind, cases in system["worst"].items():
            if cases:
                yield f"{name}: worst cases, {kind.replace('_', ' ')}", pd.DataFrame(cases)
    if signatures := result["signatures"].items():
        yield "sacreBLEU's signatures", pd.DataFrame(signatures, columns=["metric", "signature"])


def analysis_text(result: dict[str, Any]) -> str:
    """The tables as plain text. In a terminal the end is seen first, so the comparison is last."""
    blocks = []
    for title, frame in (*_tables(result), *_comparison(result)):
        if "line" in frame:  # Worst cases hold whole sentences, which are too wide for columns.
            cases = frame.to_dict("records")
            body = "\n".join(f"{key:>10}  {value}" for case in cases for key, value in case.items())
        else:
            body = frame.to_string(index=False)
        blocks.append(f"{title}\n{body}")
    return "\n\n".join([*blocks, " ".join(_notes(result))])


def length_figure(result: dict[str, Any]) -> "Figure | None":
    """Length ratio by the source's length, or else the reference's. None if there is neither."""
    from matplotlib import style  # It is slow to load, and most calls draw nothing.
    from matplotlib.figure import Figure

    if result["source_unit"]:
        side, x_label = "source", f"Source {result['source_unit']}"
    else:
        side, x_label = "target", f"Reference {result['unit']}"
    systems = {
        name: {
            bucket.removeprefix(f"{side}-"): scores
            for bucket, scores in system["buckets"].items()
            if bucket.startswith(side) and "length_ratio" in scores
        }
        for name, system in result["systems"].items()
    }
    if not any(systems.values()):
        return None
    # A file's name may hold a dollar sign, which must not start a formula.
    settings = {"pdf.fonttype": 42, "text.parse_math": False}
    style.use(["seaborn-v0_8-whitegrid", "seaborn-v0_8-paper", "tableau-colorblind10", settings])
    figure = Figure((5.5, 3.2))
    ax = figure.subplots()
    lines = []
    for buckets, marker in zip(systems.values(), cycle(_MARKERS)):
        ratios = [scores["length_ratio"] for scores in buckets.values()]
        ticks = [f"{bucket}\nn = {scores['n']:,}" for bucket, scores in buckets.items()]
        lines += ax.plot(ticks, ratios, marker=marker, markersize=4)
        bounds = [
            scores["intervals"].get("length_ratio", (nan, nan)) for scores in buckets.values()
        ]
        low, high = zip(*bounds, strict=True)
        ax.fill_between(ticks, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
    ax.axhline(1, color="0.25", linestyle=":", linewidth=1.4)
    ax.set(xlabel=x_label, ylabel=f"Output length over the {result['ratio_to']}'s")
    ax.legend(lines, list(systems), loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return figure


def analysis_page(result: dict[str, Any]) -> str:
    """The warnings, the figure and the tables as one HTML page."""

    def split(tables: Iterable[tuple[str, pd.DataFrame]]) -> list[tuple[str, Any]]:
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
        caption=_CAPTION,
        tables=split(_tables(result)),
    )
