"""How figures look."""

from typing import Literal

from pydantic import Field

from lengthlab.config.base import Settings


class Plots(Settings):
    """The `plots` section. Sizes are in inches."""

    dpi: int = Field(200, ge=50, le=1200)
    panel_width: float = Field(3.2, ge=1, le=20)
    panel_height: float = Field(2.5, ge=1, le=20)
    palette: Literal["colorblind", "deep", "dark", "muted"] = "colorblind"
    preset: Literal["acl"] | None = None  # Each figure is then also drawn at that venue's widths.
