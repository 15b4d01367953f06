"""Making a plug-in's random choices repeatable, whichever library it draws from."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np


def seed_global_generators(seed: int) -> None:
    """Seed `random`, numpy, and torch on the CPU if anything has imported it."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@dataclass(frozen=True)
class Generators:
    """The states of those generators."""

    python: Any
    numpy: Any
    torch: Any  # None if nothing had imported it

    @classmethod
    def now(cls) -> "Generators":
        torch = sys.modules.get("torch")
        torch_state = torch.get_rng_state() if torch else None
        return cls(random.getstate(), np.random.get_state(), torch_state)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        if self.torch is not None:
            sys.modules["torch"].set_rng_state(self.torch)


@contextmanager
def restoring_global_generators() -> Iterator[None]:
    """Undo that seeding afterwards, as it would spoil the random numbers of a user's notebook."""
    before = Generators.now()
    try:
        yield
    finally:
        before.restore()
