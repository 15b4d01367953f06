"""Bands, axes, and figures at a paper's widths."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from lengthlab.report.comparison import comparison_figure
from lengthlab.report.story import SentenceStory, Telling
from matplotlib.figure import Figure as Canvas
from matplotlib.text import Text

from lengthlab.config.run import Plots
from lengthlab.stages.story import Stop
from lengthlab.report.figures import Figure, line_panel
from lengthlab.report.sheets import PRESETS, save_figure, sheets


def scores(values, reach=0.0, **columns):
    frame = pd.DataFrame({"x": range(len(values)), "value": values, "recipe": "r", **columns})
    return frame.assign(low=frame["value"] - reach, high=frame["value"] + reach)


def drawn(panel):
    panel(ax := Canvas().subplots())
    return ax


def test_a_band_is_one_seeds_interval_or_spans_those_of_all():
    one, other = scores([10.0, 20.0], reach=1), scores([14.0, 20.0], reach=2)
    for frame, corners in (
        (one, {(0, 9), (0, 11), (1, 19), (1, 21)}),
        (pd.concat([one, other]), {(0, 9), (0, 16), (1, 18), (1, 22)}),
    ):
        [outline] = drawn(line_panel(frame, "x", "", "bleu")).collections[0].get_paths()
        assert set(map(tuple, outline.vertices)) == corners


@pytest.mark.parametrize("values", [[1.0, 1.0], [0.0, 0.0], [0.0, 1.0], [0.9999, 1.0]])
@pytest.mark.parametrize("metric", ["unique_4", "mass", "empty", "proven", "search_errors"])
def test_a_shares_axis_never_passes_1(metric, values):
    system = {"corpus": "c", "view": "full", "label_smoothing": 0, "slice": "all", "metric": metric}
    frame = scores(values, decoder=["beam-1", "beam-4"], **system)
    [[points]] = comparison_figure("", "", frame, [metric], {"c": ""}, 1).rows
    for low, high in (
        drawn(line_panel(frame, "x", "", metric)).get_ylim(),
        drawn(points).get_xlim(),
    ):
        assert 0 <= low <= min(values) and max(values) <= high <= 1
        assert high - low > 0.049


def crowded(rows):
    """Three panels in each row, with long titles and many lines."""
    lines = (scores([0.5, 0.6], how=f"a remedy with a long name, {n}") for n in range(7))
    panel = line_panel(pd.concat(lines), "x", "multi30k-de-en, " * 3, "search_errors", "how")
    return Figure("f", "", [[panel] * 3] * rows)


def test_the_preset_writes_acls_column_and_page_widths(tmp_path):
    save_figure(crowded(2), tmp_path / "f", Plots(preset="acl", dpi=50))
    centimetres = {}
    for path in tmp_path.glob("f-*.pdf"):
        box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", path.read_bytes())
        centimetres[path.stem], height = (float(each) / 72 * 2.54 for each in box.groups())
        assert height < 24.7
    expected = {"f-column": 7.7, "f-column-2": 7.7, "f-page": 16}
    assert centimetres == pytest.approx(expected, abs=0.06)
    assert all(centimetres[name] <= width for name, width in expected.items())


@pytest.mark.parametrize("layout", PRESETS["acl"].values(), ids=PRESETS["acl"])
def test_all_type_is_readable_and_inside_the_figure(layout):
    [canvas] = sheets(crowded(1), layout, Plots())
    texts = [each for each in canvas.findobj(Text) if each.get_text()]
    assert min(each.get_fontsize() for each in texts) >= 8
    assert any("long name" in each.get_text() for each in texts)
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
    labels = [each.get_text() for each in canvas.axes[0].get_yticklabels()]
    assert labels == ["(empty)", words[1], "2", "3", "end"]
    [marked] = (line for line in canvas.axes[0].lines if line.get_color() == "crimson")
    assert marked.get_xydata().tolist() == [[-4, 1], [-5, 3]]
