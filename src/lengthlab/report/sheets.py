"""Laying out a figure's panels and legends on sheets, and saving them as PNG and PDF."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from lengthlab.config.run import Plots
from lengthlab.report.figures import Figure, Panel, in_rows

_POINTS_AN_INCH = 72
_LABEL_POINTS, _SMALL_POINTS = 9, 8
_LETTER_INCHES = 0.56 * _LABEL_POINTS / _POINTS_AN_INCH  # a letter's mean width
_TICKS_AND_LABEL_INCHES = 0.6
_LEGEND_INCHES = 0.5  # what a sheet sets aside for each row's legend, before it is measured


@dataclass(frozen=True)
class Layout:
    """Sizes are in inches."""

    width: float
    across: int  # the most panels side by side
    panel_height: float
    greatest_height: float = inf  # A taller figure goes on in another sheet.


# ACL's columns are 7.7 cm wide, and its text 16 cm by 24.7. Both widths are rounded down.
PRESETS = {"acl": {"column": Layout(3.02, 1, 2.2, 8.6), "page": Layout(6.28, 3, 2.2, 8.6)}}


def save_figure(figure: Figure, stem: Path, settings: Plots) -> float:
    """Write `stem`.png, `stem`.pdf and the preset's PDFs. It returns the width of the first two."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    across = max(map(len, figure.rows))
    screen = Layout(settings.panel_width * across, across, settings.panel_height)
    [canvas] = sheets(figure, screen, settings)
    canvas.savefig(f"{stem}.png", dpi=settings.dpi)
    _save_pdf(canvas, str(stem))
    for name, layout in (PRESETS[settings.preset] if settings.preset else {}).items():
        for number, sheet in enumerate(sheets(figure, layout, settings), 1):
            _save_pdf(sheet, f"{stem}-{name}-{number}" if number > 1 else f"{stem}-{name}")
    return screen.width


def _save_pdf(canvas: Canvas, stem: str) -> None:
    canvas.savefig(f"{stem}.pdf", metadata={"CreationDate": None})


def sheets(figure: Figure, layout: Layout, settings: Plots) -> Iterator[Canvas]:
    """The figure, drawn at exactly the layout's width."""
    rc = {
        "pdf.fonttype": 42,  # what publishers' PDF checks accept
        "text.parse_math": False,  # A dollar sign in a corpus starts no formula.
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), _LABEL_POINTS),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), _SMALL_POINTS),
        **dict.fromkeys(("legend.fontsize", "legend.title_fontsize"), _SMALL_POINTS),
    }
    sns.set_theme("paper", "whitegrid", settings.palette, rc=rc)
    lines = [
        (number, part)
        for number, row in enumerate(figure.rows)
        for part in in_rows(row, layout.across)
    ]
    height = min(layout.panel_height * figure.height, layout.greatest_height - _LEGEND_INCHES)
    most = int(min(len(lines), max(1, layout.greatest_height / (height + _LEGEND_INCHES))))
    for start in range(0, len(lines), most):
        yield _sheet(lines[start : start + most], layout.width, height)


def _sheet(lines: list[tuple[int, list[Panel]]], width: float, line_height: float) -> Canvas:
    """Each line of panels comes after the number of the figure's row that it is a part of."""
    across = max(len(panels) for _, panels in lines)
    canvas = Canvas((width, line_height * len(lines)), layout="constrained")
    # Under each line is one of no height, from which a legend may hang.
    ratios = [1, 1e-4] * len(lines)
    grid = canvas.add_gridspec(len(ratios), across, height_ratios=ratios, hspace=0)
    axes, last_line = defaultdict(list), {}
    for line, (row, panels) in enumerate(lines):
        last_line[row] = line
        for column, panel in enumerate(panels):
            panel(ax := canvas.add_subplot(grid[2 * line, column]))
            _wrap_labels(ax, width / across, line_height)
            axes[row].append(ax)
    legends = {row: _take_legend(own) for row, own in axes.items()}
    for row, (title, entries) in legends.items():
        # Rows with the same legend share the last one's.
        if entries and not (row + 1 in legends and list(legends[row + 1][1]) == list(entries)):
            holder = canvas.add_subplot(grid[2 * last_line[row] + 1, :])
            canvas.set_figheight(canvas.get_figheight() + _hang(holder, title, entries, width))
    canvas.draw_without_rendering()
    canvas.set_layout_engine("none")
    return canvas


def _wrap_labels(ax: Axes, width: float, height: float) -> None:
    for label, inches in ((ax.title, width), (ax.xaxis.label, width), (ax.yaxis.label, height)):
        letters = max(8, int((inches - _TICKS_AND_LABEL_INCHES) / _LETTER_INCHES))
        lines = label.get_text().splitlines()
        label.set_text("\n".join(textwrap.fill(line, letters) for line in lines))


def _take_legend(axes: list[Axes]) -> tuple[str, dict[str, Any]]:
    """Remove these panels' legends, and give the title and entries of one for them all."""
    title, entries = "", {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            if handle.get_visible():  # seaborn's headings within a legend are not.
                entries[label] = handle
        if legend := ax.get_legend():
            title = legend.get_title().get_text() or title
            legend.remove()
    return title, entries


def _hang(holder: Axes, title: str, entries: dict[str, Any], width: float) -> float:
    """Hang a legend with as many columns as fit. It returns the legend's height in inches."""
    holder.set_axis_off()
    room = width - _TICKS_AND_LABEL_INCHES
    labels = [textwrap.fill(label, max(8, int(room / _LETTER_INCHES) - 3)) for label in entries]
    look = {"frameon": False, "borderaxespad": 0, "borderpad": 0.1, "columnspacing": 1.2}
    for columns in range(len(entries), 0, -1):
        legend = holder.legend(
            entries.values(), labels, title=title, loc="upper center", ncols=columns, **look
        )
        box, dpi = legend.get_window_extent(), holder.figure.dpi
        if box.width / dpi <= room:
            break
    return box.height / dpi
