"""Lines and their bands, and sheets at a paper's widths."""

import re
from dataclasses import replace
from math import nan

import pandas as pd
import pytest
import seaborn as sns
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure as Canvas
from matplotlib.text import Text

from lengthlab.config.run import Plots
from lengthlab.report.figures import Figure, Lines, distinct_colours
from lengthlab.report.sheets import PRESETS, save_figure, sheets
from lengthlab.stages.story import Stop
from lengthlab.studies.stories import SentenceStory, Telling


def scores(values, reach=0.0, metric="bleu", **columns):
    columns = {"x": range(len(values)), "value": values, "recipe": "r", "metric": metric, **columns}
    frame = pd.DataFrame(columns)
    return frame.assign(low=frame["value"] - reach, high=frame["value"] + reach)


def drawn(frame, metric="bleu", **options):
    ax = Canvas().subplots()
    Lines(frame, metric, "x", "", "", **options)(ax)
    return ax


def test_a_band_is_one_seeds_interval_or_spans_those_of_all():
    first, second = scores([10.0, 20.0], reach=1), scores([14.0, 20.0], reach=2)
    for frame, corners in (
        (first, {(0, 9), (0, 11), (1, 19), (1, 21)}),
        (pd.concat([first, second]), {(0, 9), (0, 16), (1, 18), (1, 22)}),
    ):
        [outline] = drawn(frame).collections[0].get_paths()
        assert set(map(tuple, outline.vertices)) == corners


def test_a_point_with_no_neighbour_has_a_bar():
    _, bars = drawn(scores([10.0, nan, 20.0, 30.0], reach=1)).collections
    assert [bar.tolist() for bar in bars.get_segments()] == [[[0, 9], [0, 11]]]


def test_lines_with_one_label_stay_apart():
    frame = pd.concat([scores([1.0, 2.0], decoder="a"), scores([5.0, 6.0], decoder="b")])
    ax = drawn(frame, line="decoder", label=lambda _: "sampling")
    assert [list(line.get_ydata()) for line in ax.lines[:2]] == [[1, 2], [5, 6]]


@pytest.mark.parametrize("values", [[1.0, 1.0], [0.0, 0.0], [0.0, 1.0], [0.9999, 1.0]])
@pytest.mark.parametrize("metric", ["unique_4", "mass", "empty", "proven", "search_errors"])
def test_a_shares_axis_never_passes_1(metric, values):
    low, high = drawn(scores(values, metric=metric), metric).get_ylim()
    assert 0 <= low <= min(values) and max(values) <= high <= 1
    assert high - low > 0.049


@pytest.mark.parametrize("palette", ["dark", "muted"])
def test_colours_chosen_before_drawing_are_those_of_the_configs_palette(palette):
    panel = Lines(scores([1.0, 2.0]), "bleu", "x", "", "", colours=distinct_colours(["q", "r"]))
    [canvas] = sheets(Figure("f", "", [[panel]]), PRESETS["acl"]["column"], Plots(palette=palette))
    assert to_rgb(canvas.axes[0].lines[0].get_color()) == sns.color_palette(palette)[1]


def crowded(rows):
    """Three panels in each row, with long titles and many lines."""
    lines = (scores([0.5, 0.6], how=f"a remedy with a long name, {n}") for n in range(7))
    panel = Lines(pd.concat(lines), "bleu", "x", "x", "multi30k-de-en, " * 3, line="how")
    return Figure("f", "", [[panel] * 3] * rows)


def test_the_preset_writes_acls_column_and_page_widths(tmp_path):
    save_figure(crowded(2), tmp_path / "f", Plots(preset="acl", dpi=50))
    centimetres = {}
    for path in tmp_path.glob("f-*.pdf"):
        box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", path.read_bytes())
        centimetres[path.stem], height = (float(points) / 72 * 2.54 for points in box.groups())
        assert height < 24.7
    expected = {"f-column": 7.7, "f-column-2": 7.7, "f-page": 16}
    assert centimetres == pytest.approx(expected, abs=0.06)
    assert all(centimetres[name] <= width for name, width in expected.items())


@pytest.mark.parametrize("layout", PRESETS["acl"].values(), ids=PRESETS["acl"])
def test_all_type_is_readable_and_inside_the_figure(layout):
    [canvas] = sheets(crowded(1), layout, Plots())
    texts = [text for text in canvas.findobj(Text) if text.get_text()]
    assert min(text.get_fontsize() for text in texts) >= 8
    assert any("long name" in text.get_text() for text in texts)
    ink, paper = canvas.get_tightbbox(), canvas.bbox_inches.padded(0.01)
    assert paper.contains(*ink.min) and paper.contains(*ink.max)


def test_a_story_marks_the_preferred_stops_and_labels_any_word():
    words = ["", r"$\frac{$", "音乐", "שלום", "end"]
    log_probs = [-9.0, -4.0, -7.0, -5.0, -6.0]
    stops = [Stop(at, words[at], -at, log_prob) for at, log_prob in enumerate(log_probs)]
    telling = Telling("m", "", "", {}, stops, best_of_beams=-4.5)
    assert telling.summary("words") == (
        "The whole reference has the log-probability -6.0, and the model prefers 2 of the 4 ways "
        "to cut it short. The best of these, at -4.0, stops after 1 of 4 words. "
        "That beats beam search's best output, at -4.5."
    )
    assert "does not beat" in replace(telling, best_of_beams=-4.0).summary("words")
    assert "prefers the whole reference" in replace(telling, stops=stops[:2]).summary("words")
    figure = SentenceStory("", "", "", "", "words", [telling]).figure()
    [canvas] = sheets(figure, PRESETS["acl"]["column"], Plots())
    labels = [label.get_text() for label in canvas.axes[0].get_yticklabels()]
    assert labels == ["(empty)", words[1], "2", "3", "end"]
    [marked] = (line for line in canvas.axes[0].lines if line.get_color() == "crimson")
    assert marked.get_xydata().tolist() == [[-4, 1], [-5, 3]]
