"""The figure of `analyze`: each system's length ratio against the length of its input."""

from itertools import cycle
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

CAPTION = (
    "Length ratio against length, a line for each system. Under the dotted line, outputs are too "
    "short. A band is a 95% interval from resampling sentences, in ranges that have at least ten."
)
_MARKERS = "osD^v<>P"


def length_figure(result: dict[str, Any]) -> Figure | None:
    """By the source's length, or without one by the reference's. None if there is neither."""
    side, text, unit = "source", "Source", result["source_unit"]
    if not unit:
        side, text, unit = "target", "Reference", result["unit"]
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
        nothing = (float("nan"),) * 2
        bounds = [scores["intervals"].get("length_ratio", nothing) for scores in buckets.values()]
        low, high = zip(*bounds, strict=True)
        ax.fill_between(ticks, low, high, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
    ax.axhline(1, color="0.25", linestyle=":", linewidth=1.4)
    ax.set(xlabel=f"{text} {unit}", ylabel=f"Output length over the {result['ratio_to']}'s")
    ax.legend(lines, list(systems), loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return figure
