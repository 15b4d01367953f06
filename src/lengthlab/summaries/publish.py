"""The rule `publish`: a copy of a run's numbers and figures, with no corpus text and no weights."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.storage import fresh_folder, write_text

_EXACT_COLOURS = 96  # of a published figure's 256; enough for the cells of four heat maps


def publish(
    root: Path, config: Mapping[str, Any], plugins: Mapping[str, str], folder: Path
) -> None:
    """Replace results/published/<name>/ with a copy of the run's summaries and config."""
    import yaml

    fresh_folder(folder)
    for name in ("scores.csv", "claims.csv", "provenance.json"):
        shutil.copyfile(root / name, folder / name)
    for name in ("figures", "tables"):
        shutil.copytree(root / name, folder / name, ignore=_left_out)
    for figure in filter(Path.is_file, folder.glob("figures/**/*.png")):
        shrink(figure)
    # The mirror is a fact about one machine. provenance.json has the hash of each input.
    config = {key: value for key, value in config.items() if key != "mirror"}
    write_text(folder / "config.yaml", yaml.safe_dump(config, sort_keys=False))
    for number, (path, source) in enumerate(plugins.items(), 1):
        copy = folder / "plugins" / Path(path).name
        write_text(copy.with_name(f"{number}-{copy.name}") if copy.exists() else copy, source)


def shrink(figure: Path) -> None:
    """Reduce a PNG to 256 colours, and so to about a third of its size, for version control."""
    from PIL import Image

    with Image.open(figure) as image:
        whole = image.convert("RGB")
    # This method keeps the worst error small, so a thin line keeps its colour.
    rough = whole.quantize(256 - _EXACT_COLOURS, method=Image.Quantize.MAXCOVERAGE)
    indices, palette = np.array(rough), rough.getpalette() or []  # [height, width]; R, G, B, R, ...
    # But it merges pale blue with pale red, which in a heat map are too short and too long.
    # So the colours that cover the most pixels are kept exactly.
    codes = np.asarray(whole) @ np.array([1 << 16, 1 << 8, 1])  # [height, width]; 0xRRGGBB
    colours, areas = np.unique(codes, return_counts=True)
    for colour in colours[np.argsort(-areas, kind="stable")[:_EXACT_COLOURS]]:
        indices[codes == colour] = len(palette) // 3
        palette += int(colour).to_bytes(3, "big")
    small = Image.fromarray(indices)
    small.putpalette(palette)
    small.save(figure, optimize=True, dpi=image.info["dpi"])


def _left_out(folder: str, names: list[str]) -> set[str]:
    """The files that are not published. No folder is left out, as a study may have any name."""
    matching = shutil.ignore_patterns("examples-*", "index.json", "*.pdf", ".*")(folder, names)
    return {name for name in matching if Path(folder, name).is_file()}
