"""The sections that hold for a whole run and change no number: `resources` and `plots`."""

from typing import Literal

from pydantic import Field

from lengthlab.config.base import Positive, Settings


class Demand(Settings):
    """One job's threads, memory and minutes."""

    threads: int = Field(1, ge=1, le=1_024)
    """Of one job."""
    mem_mb: Positive = 4_000
    """Its memory."""
    runtime: Positive = 240
    """Its time limit on a cluster, in minutes."""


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
    """Of a PNG figure."""
    panel_width: float = Field(3.2, ge=1, le=20)
    """In inches."""
    panel_height: float = Field(2.5, ge=1, le=20)
    """In inches."""
    palette: Literal["colorblind", "deep", "dark", "muted"] = "colorblind"
    """The colours of lines."""
    preset: Literal["acl"] | None = None
    """Each figure is then also drawn at that venue's widths."""


class RunSettings(Settings):
    """The keys of a config that are in no model's, decode's or score's fingerprint."""

    mirror: str | None = None
    """A folder that is searched before any download. Checksums still apply."""
    plots: Plots = Plots()
    """How figures are drawn."""
    resources: Resources = Resources()
    """What a job asks for: `download`, `prepare`, `train`, `decode`, `score` or `report`."""
    device: Literal["auto", "cpu"] = "auto"
    """`cpu` never uses or requests a GPU."""
    jobs_per_gpu: int = Field(1, ge=1, le=1_000)
    """How many local jobs share a GPU."""
    checkpoint_seconds: float = Field(120, ge=0)
    """The time between saves of the resume state."""
