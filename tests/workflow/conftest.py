"""A finished one-model run, for the test files that bring none of their own."""

import pytest
from support.project import Project


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    project = Project.with_own_files(tmp_path_factory.mktemp("first"))
    project.config["recipes"]["tiny"]["dev_metric"] = "perplexity"
    project.tabulate()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copied_to(tmp_path / "copy")
