"""Laying out a figure's panels and legends on sheets, and saving those as PNG and PDF."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine

from lengthlab.config.run import Plots
from lengthlab.report.figures import Figure, Panel, in_rows

_POINTS_AN_INCH = 72
_LABEL_POINTS, _SMALL_POINTS = 9, 8
_LETTER_INCHES = 0.56 * _LABEL_POINTS / _POINTS_AN_INCH  # a letter's mean width
_TICKS_AND_LABEL_INCHES = 0.6
_LEGEND_INCHES = 0.5  # what a sheet sets aside for each row's legend, before it is measured
_STYLE = {
    "pdf.fonttype": 42,  # what publishers' PDF checks accept
    "text.parse_math": False,  # A dollar sign in a corpus starts no formula.
    "axes.titley": 1.0,  # Otherwise each drawing measures every tick, to see where the title fits.
    **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), _LABEL_POINTS),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), _SMALL_POINTS),
    **dict.fromkeys(("legend.fontsize", "legend.title_fontsize"), _SMALL_POINTS),
}


@dataclass(frozen=True)
class Layout:
    """The size of a sheet and of its panels, in inches."""

    width: float
    across: int  # the most panels side by side
    panel_height: float
    greatest_height: float = inf  # A taller figure goes on in another sheet.


# ACL's columns are 7.7 cm wide, and its text 16 cm by 24.7. Both widths are rounded down.
PRESETS = {"acl": {"column": Layout(3.02, 1, 2.2, 8.6), "page": Layout(6.28, 3, 2.2, 8.6)}}


class _Strip(NamedTuple):
    """Panels that stand side by side. On a narrow sheet, a figure's row takes several strips."""

    row: int
    panels: Sequence[Panel]


class _Legend(NamedTuple):
    title: str
    handles: dict[str, Any]  # by their labels


def save_figure(figure: Figure, stem: Path, settings: Plots) -> float:
    """Write `stem`.png, `stem`.pdf and the preset's PDFs, and return the PNG's width in inches."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    across = max(map(len, figure.rows))
    screen = Layout(settings.panel_width * across, across, settings.panel_height)
    [canvas] = sheets(figure, screen, settings)
    canvas.savefig(f"{stem}.png", dpi=settings.dpi)
    _save_pdf(canvas, f"{stem}.pdf")
    if settings.preset:
        for name, layout in PRESETS[settings.preset].items():
            for number, sheet in enumerate(sheets(figure, layout, settings), 1):
                suffix = name if number == 1 else f"{name}-{number}"
                _save_pdf(sheet, f"{stem}-{suffix}.pdf")
    return screen.width


def _save_pdf(canvas: Canvas, path: str) -> None:
    canvas.savefig(path, metadata={"CreationDate": None})


def sheets(figure: Figure, layout: Layout, settings: Plots) -> Iterator[Canvas]:
    """The figure, drawn at exactly the layout's width, on as many sheets as its height needs."""
    sns.set_theme("paper", "whitegrid", settings.palette, rc=_STYLE)
    strips = [
        _Strip(number, panels)
        for number, row in enumerate(figure.rows)
        for panels in in_rows(row, layout.across)
    ]
    height = min(layout.panel_height * figure.height, layout.greatest_height - _LEGEND_INCHES)
    on_a_sheet = int(min(len(strips), max(1, layout.greatest_height / (height + _LEGEND_INCHES))))
    for start in range(0, len(strips), on_a_sheet):
        yield _sheet(strips[start : start + on_a_sheet], layout.width, height)


def _sheet(strips: list[_Strip], width: float, strip_height: float) -> Canvas:
    across = max(len(strip.panels) for strip in strips)
    canvas = Canvas((width, strip_height * len(strips)))
    # Under each strip is one of no height, from which a legend may hang.
    ratios = [1, 1e-4] * len(strips)
    grid = canvas.add_gridspec(len(ratios), across, height_ratios=ratios, hspace=0)
    axes_of_row, under_row = defaultdict(list), {}
    for place, (row, panels) in enumerate(strips):
        under_row[row] = grid[2 * place + 1, :]
        for column, panel in enumerate(panels):
            ax = canvas.add_subplot(grid[2 * place, column])
            panel(ax)
            _wrap_labels(ax, width / across, strip_height)
            axes_of_row[row].append(ax)

    legends = {row: _take_legend(axes) for row, axes in axes_of_row.items()}
    for row, legend in legends.items():
        next_has_it = row + 1 in legends and list(legends[row + 1].handles) == list(legend.handles)
        if legend.handles and not next_has_it:
            legend_height = _hang_legend(canvas.add_subplot(under_row[row]), legend, width)
            canvas.set_figheight(canvas.get_figheight() + legend_height)
    # A canvas with a layout engine of its own would be drawn twice for each file.
    ConstrainedLayoutEngine().execute(canvas)
    return canvas


def _wrap_labels(ax: Axes, width: float, height: float) -> None:
    for label, inches in ((ax.title, width), (ax.xaxis.label, width), (ax.yaxis.label, height)):
        letters = max(8, int((inches - _TICKS_AND_LABEL_INCHES) / _LETTER_INCHES))
        lines = label.get_text().splitlines()
        label.set_text("\n".join(textwrap.fill(line, letters) for line in lines))


def _take_legend(axes: list[Axes]) -> _Legend:
    """Remove these panels' legends, and return one for them all."""
    title, handles = "", {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            if handle.get_visible():  # seaborn's headings within a legend are not.
                handles[label] = handle
        if legend := ax.get_legend():
            title = legend.get_title().get_text() or title
            legend.remove()
    return _Legend(title, handles)


def _hang_legend(holder: Axes, legend: _Legend, width: float) -> float:
    """Hang a legend with as many columns as fit, and return its height in inches."""
    holder.set_axis_off()
    room, dpi = width - _TICKS_AND_LABEL_INCHES, holder.figure.dpi
    letters = max(8, int(room / _LETTER_INCHES) - 3)
    labels = [textwrap.fill(label, letters) for label in legend.handles]
    for columns in range(len(labels), 0, -1):
        box = holder.legend(
            legend.handles.values(),
            labels,
            title=legend.title,
            loc="upper center",
            ncols=columns,
            frameon=False,
            borderaxespad=0,
            borderpad=0.1,
            columnspacing=1.2,
        ).get_window_extent()
        if box.width / dpi <= room:
            break
    return box.height / dpi
