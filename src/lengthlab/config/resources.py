"""What each kind of job asks of the machine."""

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
