"""The finished project that release 4907db4 made; see tests/release/make_project.py."""

import tarfile

import yaml

from support.project import REPOSITORY, Project


class ReleasedProject(Project):
    """It runs through its own Snakefile and profile, as `lengthlab init` wrote them."""

    def command(self, *arguments):
        return super().command("-s", self.folder / "Snakefile", *arguments)


def released_project(parent):
    with tarfile.open(REPOSITORY / "tests/release/project.tar.xz") as archive:
        archive.extractall(parent, filter="data")
    folder = parent / "project"
    return ReleasedProject(folder, yaml.safe_load((folder / "released.yaml").read_text()))
