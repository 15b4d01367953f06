import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from PIL import Image

from lengthlab.summaries.publish import shrink


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"), dtype=int)


def test_a_published_heat_map_keeps_the_colour_of_every_cell(tmp_path):
    figure, random = Figure(dpi=100), np.random.default_rng(0)
    panels = figure.subplots(1, 2)
    for axes, colours in zip(panels, ["vlag", "viridis"], strict=True):
        sns.heatmap(random.normal(size=(5, 4)), ax=axes, cmap=colours, annot=True, cbar=False)
    figure.savefig(path := tmp_path / "a.png")
    before, size = pixels(path), path.stat().st_size
    shrink(path)
    errors = np.abs(pixels(path) - before).max(axis=-1)
    for axes in panels:
        # Near each cell's corner, clear of its number.
        corners = [(column + 0.2, row + 0.2) for column in range(4) for row in range(5)]
        x, y = axes.transData.transform(corners).astype(int).T
        assert not errors[len(errors) - y, x].any()
    assert errors.max() <= 16
    assert path.stat().st_size < size / 2


def test_a_figure_of_few_colours_is_unchanged(tmp_path):
    image = Image.new("RGB", (4, 4), "white")
    image.putpixel((1, 1), (250, 240, 240))
    image.save(path := tmp_path / "a.png", dpi=(200, 200))
    shrink(path)
    assert (pixels(path) == np.asarray(image)).all()
