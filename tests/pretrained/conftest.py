from functools import cache

import pytest
from support.pretrained import save_tiny


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a family's tiny model, which no test may change."""
    return cache(lambda family: save_tiny(family, tmp_path_factory.mktemp(family)))
