"""Where a probed model's loops start. Each exhibit is empty, and so left out, if nothing loops."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.measures.blanks import NO_TEXT
from lengthlab.measures.interface import load_statistics
from lengthlab.measures.looping import loop_growth
from lengthlab.measures.repeats import find_loop
from lengthlab.report.figures import Figure, Lines, distinct_colours, in_rows
from lengthlab.report.glossary import decoder_title
from lengthlab.report.tables import Row, Table
from lengthlab.results.scores import Key, where
from lengthlab.studies.probe.design import ProbeDesign
from lengthlab.studies.results import INTERVALS, Results, estimate_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MODEL = ["corpus", "view", "recipe", "label_smoothing", "join"]  # on one kind of input
_LISTED = 20  # loops of each system
_LONGEST_STRETCH = 200  # characters


def loop_figure(design: ProbeDesign, scores: pd.DataFrame) -> Figure:
    """The share of outputs that have begun to loop, against their length so far."""
    shares = _shares(scores)
    colours = distinct_colours(name for name in scores["decoder"].unique() if name != "reference")
    panels = []
    for _, of_model in shares.groupby(_MODEL, sort=False):
        if not of_model["value"].any():
            continue
        keys = _keys(of_model)
        settings = design.tests[keys[0].corpus].corpus.settings
        panels.append(
            Lines(
                _growth_points(design, keys),
                "looping",
                x="length",
                x_title=f"Output {settings.unit(settings.target)} so far",
                title=_title(design, keys[0]),
                line="decoder",
                label=decoder_title,
                colours=colours,
                finish=_doubling_axis,
            )
        )
    caption = (
        "The share of all outputs that have begun to loop by each length. A line ends at its "
        "decoder's share of looping outputs."
    )
    return Figure("loops", caption, in_rows(panels))


def loop_tables(results: Results) -> Iterator[Table]:
    """How often each system loops and from where, and its first loops one by one."""
    shares = _shares(results.scores)
    # Each system once, by the first of its seeds that loops.
    keys = _keys(shares[shares["value"] > 0].drop_duplicates([*_MODEL, "decoder"]))
    yield Table(
        "loops",
        "The decoders whose outputs loop, and how far into an output a loop starts on average. "
        f"{INTERVALS}",
        [
            {
                **_system_columns(key),
                **estimate_columns(results, "looping", key, "looping"),
                **estimate_columns(results, "loop_start", key, "loop_start"),
            }
            for key in keys
        ],
    )
    # Its name keeps this text from being published with the run.
    yield Table(
        "examples-loops",
        f"Where each loop starts, and what it repeats: up to {_LISTED} for each decoder, from each "
        "input's first output",
        [row for key in keys for row in _listed_loops(results, key)],
    )


def _shares(scores: pd.DataFrame) -> pd.DataFrame:
    shares = where(scores, metric="looping", slice="all")
    return shares[shares["decoder"] != "reference"]


def _keys(scores: pd.DataFrame) -> list[Key]:
    return [Key(*values) for values in scores[list(Key._fields)].itertuples(index=False)]


def _system_columns(key: Key) -> Row:
    return {name: value for name, value in key._asdict().items() if name != "seed"}


def _title(design: ProbeDesign, key: Key) -> str:
    parts = [key.recipe if key.view == "full" else f"{key.recipe} ({key.view})"]
    parts.append(design.tests[key.corpus].title)
    if len(design.study.label_smoothing) > 1:
        parts.append(f"smoothing {key.label_smoothing:g}")
    if key.join > 1:
        parts.append(f"{key.join} joined")
    return ", ".join(parts)


def _growth_points(design: ProbeDesign, keys: list[Key]) -> pd.DataFrame:
    """Rows like those of scores.csv, for every length up to the last at which any loop starts."""
    growths = {key: loop_growth(load_statistics(Path(design.systems[key].path))) for key in keys}
    lengths = max(growths.values(), key=len)
    rows = []
    for key, growth in growths.items():
        final = max(growth.values(), default=0.0)
        for length in lengths:
            rows.append({**key._asdict(), "length": length, "value": growth.get(length, final)})
    return pd.DataFrame(rows).assign(metric="looping", low=np.nan, high=np.nan)


def _doubling_axis(ax: Axes) -> None:
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:,.0f}")


def _listed_loops(results: Results, key: Key) -> list[Row]:
    settings = results.design.tests[key.corpus].corpus.settings
    words_in = Tokeniser(settings, settings.target).counted_words
    texts = results.design.systems[key].texts()
    rows: list[Row] = []
    statistics = results.statistics[key]
    for index in np.flatnonzero(statistics["loop/start"]).tolist():
        if blank_start := int(statistics["loop/blank_start"][index]):
            start, stretch = blank_start, NO_TEXT
        elif loop := find_loop(texts[index]):
            start, stretch = loop.start_word(texts[index], words_in), loop.stretch
        else:  # Among samples, the one that loops may not be the first.
            continue
        shown = {"sentence": index + 1, "start": start, "repeats": stretch[:_LONGEST_STRETCH]}
        rows.append({**_system_columns(key), **shown})
        if len(rows) == _LISTED:
            break
    return rows
