"""The finished projects that the releases made; see tests/release/make_project.py."""

import tarfile

import yaml
from snakemake.utils import update_config

from support.project import REPOSITORY, Project


class ReleasedProject(Project):
    """It runs through its own Snakefile and profile, as `lengthlab init` wrote them."""

    def command(self, *arguments):
        return super().command("-s", self.folder / "Snakefile", *arguments)


_EITHER_DIGIT = {"leading_one": False}
_OLD_CORPORA = {
    "strings": {"pad_outputs": 1, **dict.fromkeys(("train", "dev", "test"), _EITHER_DIGIT)},
    "language": {"disjoint_splits": False},
}
# The lines that CHANGELOG.md gives, for the defaults that each project leans on.
OLD_DEFAULTS = {
    "4907db4": {"corpora": _OLD_CORPORA},
    "70a08d9": {
        "corpora": {**_OLD_CORPORA, "tales": {"normalise_references": False}},
        "recipes": {
            "fair": {"patience": 10},
            "checked": {"max_checks": 200, "min_rate": 5e-5},
            "counting": {"keep": "best", "loss": {"kind": "early_end", "weight": 0.2}},
        },
        "studies": {
            "ideas": {"max_length": 300},
            "language": {"max_length": 300},
            "strings": {"max_length": 200},
        },
    },
}


def released_project(parent, release="4907db4", with_old_defaults=True):
    with tarfile.open(REPOSITORY / f"tests/release/{release}.tar.xz") as archive:
        archive.extractall(parent, filter="data")
    folder = parent / "project"
    config = yaml.safe_load((folder / "released.yaml").read_text())
    if with_old_defaults:
        update_config(config, OLD_DEFAULTS[release])
    return ReleasedProject(folder, config)
