"""The sections that hold for a whole run and change no number: `resources` and `plots`."""

from typing import Literal

from pydantic import Field

from lengthlab.config.base import Positive, Settings


class Demand(Settings):
    """One job's threads, memory and minutes."""

    threads: int = Field(1, ge=1, le=1_024)
    mem_mb: Positive = 4_000
    runtime: Positive = 240


class Resources(Settings):
    """The `resources` section."""

    download: Demand = Demand()
    prepare: Demand = Demand()
    train: Demand = Demand()
    decode: Demand = Demand()
    score: Demand = Demand()
    report: Demand = Demand()


class Plots(Settings):
    """The `plots` section. Sizes are in inches."""

    dpi: int = Field(200, ge=50, le=1200)
    panel_width: float = Field(3.2, ge=1, le=20)
    panel_height: float = Field(2.5, ge=1, le=20)
    palette: Literal["colorblind", "deep", "dark", "muted"] = "colorblind"
    preset: Literal["acl"] | None = None  # Each figure is then also drawn at that venue's widths.


class RunSettings(Settings):
    """The keys of a config that are in no model's, decode's or score's fingerprint."""

    mirror: str | None = None
    plots: Plots = Plots()
    resources: Resources = Resources()
    device: Literal["auto", "cpu"] = "auto"
    jobs_per_gpu: int = Field(1, ge=1, le=1_000)
    checkpoint_seconds: float = Field(120, ge=0)
