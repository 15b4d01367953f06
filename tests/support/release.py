"""The finished projects that the releases made; see tests/release/make_project.py."""

import tarfile

import torch
import yaml
from safetensors.torch import load_file
from snakemake.utils import update_config

from lengthlab.commands.translate import translate_lines
from lengthlab.corpus.lines import file_lines
from support.project import REPOSITORY, Project


class ReleasedProject(Project):
    """It runs through its own Snakefile and profile, as `lengthlab init` wrote them."""

    def command(self, *arguments, **options):
        return super().command("-s", self.folder / "Snakefile", *arguments, **options)

    def assert_translate_as_decoded(self, pattern, count, trust_code=False):
        models = list(self.results.glob(f"models/{pattern}"))
        assert len(models) == count
        for model in models:
            [written] = self.results.glob(f"scores/{model.name}/beam-4_*/outputs.txt")
            lines = file_lines(self.folder / "data/test.de")
            translated = list(translate_lines(model, lines, 4, trust_code))
            assert translated == written.read_text().splitlines()

    def assert_weights_as_the_release_resumed(self, model):
        def weights(folder):
            # A key's bias changes no output, so its gradient is rounding noise that Adam magnifies.
            stored = load_file(folder / "weights.safetensors")
            return {name: stored[name] for name in stored if not name.endswith("key.bias")}

        today, released = weights(model), weights(self.folder / "resumed-by-the-release")
        # Processors round differently.
        torch.testing.assert_close(today, released, atol=2e-3, rtol=0)


_EITHER_DIGIT = {"leading_one": False}
_OLD_CORPORA = {
    "strings": {"pad_outputs": 1, **dict.fromkeys(("train", "dev", "test"), _EITHER_DIGIT)},
    "language": {"disjoint_splits": False},
}
# The lines that CHANGELOG.md gives, for the defaults that each project leans on.
OLD_DEFAULTS = {
    "4907db4": {"corpora": _OLD_CORPORA, "studies": {"editing": {"beams": [4]}}},
    "70a08d9": {
        "corpora": {**_OLD_CORPORA, "tales": {"normalise_references": False}},
        "recipes": {
            "fair": {"patience": 10},
            "checked": {"max_checks": 200, "min_rate": 5e-5},
            "counting": {
                "keep": "best",
                "loss": {"kind": "early_end", "weight": 0.2},
                "end_gate": 0,
                "far_keys_as_one": False,
            },
        },
        "studies": {
            "ideas": {"max_length": 300},
            "language": {"max_length": 300},
            "strings": {"max_length": 200, "beams": [4]},
        },
    },
}


def released_project(parent, release="4907db4", with_old_defaults=True):
    with tarfile.open(REPOSITORY / f"tests/release/{release}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(parent)
    folder = parent / "project"
    config = yaml.safe_load((folder / "released.yaml").read_text())
    if with_old_defaults:
        update_config(config, OLD_DEFAULTS[release])
    return ReleasedProject(folder, config)
