"""From a config to every artifact of a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.config.tokenisation import require_bleu_tokeniser
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.config import load_config, read_plugins
from lengthlab.plugins.files import Plugins
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.download import Mirrored, look_in_mirror
from lengthlab.stages.fetch import WarmStart, folder_digests
from lengthlab.stages.read import part_digests
from lengthlab.store.digests import RESULTS
from lengthlab.studies.design import Design
from lengthlab.studies.experiments import Experiments
from lengthlab.studies.kinds import STUDY_KINDS
from lengthlab.summaries.figures import Figures
from lengthlab.summaries.report import Report
from lengthlab.summaries.summary import Summary
from lengthlab.summaries.tables import Tables


class Plan(Experiments):
    """Everything that a config asks for.

    Given the config alone, it reads the user's corpus, plug-in and mirror files as they are now.
    """

    def __init__(
        self,
        raw: Mapping[str, Any],
        digests: dict[str, str] | None = None,
        plugins: Plugins | None = None,
        mirrored: dict[str, Mirrored] | None = None,
    ) -> None:
        self.raw = raw
        self.plugins = plugins or read_plugins(raw)
        self.config = config = load_config(raw, self.plugins)
        root = RESULTS / config.name
        self.state = root / ".state"
        self.published = RESULTS / "published" / config.name
        names = sorted({name for study in config.active_studies.values() for name in study.corpora})
        if digests is None:
            digests = self._hash_corpora(names) | self._hash_model_folders()
        if mirrored is None:
            mirrored = self._look_in_mirror(names)
        self.digests, self.mirrored = digests, mirrored
        corpora = {
            name: CorpusPlan(name, config.corpus(name), root, digests, mirrored) for name in names
        }
        for name, corpus in corpora.items():
            if corpus.has_references:
                with _blaming(f"corpora.{name}.bleu_tokeniser"):
                    require_bleu_tokeniser(corpus.bleu_tokeniser)
        designs = [
            design for name in config.active_studies for design in self._designs(name, corpora)
        ]
        super().__init__(root, corpora, designs)

    def _hash_corpora(self, names: list[str]) -> dict[str, str]:
        digests: dict[str, str] = {}
        for name in names:
            corpus = self.config.corpus(name)
            splits = {"train": corpus.train, "dev": corpus.dev}
            for test_name, test_set in corpus.test_sets.items():
                splits[PLAIN_TEST if corpus.test else f"tests.{test_name}"] = test_set
            for key, split in splits.items():
                if split:
                    with _blaming(f"corpora.{name}.{key}"):
                        for part in split.parts:
                            digests |= part_digests(part)
        return digests

    def _hash_model_folders(self) -> dict[str, str]:
        digests: dict[str, str] = {}
        for study in self.config.active_studies.values():
            for name in study.recipe:
                recipe = self.config.recipe(name)
                with _blaming(f"recipes.{name}"):
                    digests |= folder_digests(
                        recipe, map(self.config.corpus, study.corpora), digests
                    )
                    if start := WarmStart.of(recipe):
                        digests[start.key] = start.digest()
        return digests

    def _look_in_mirror(self, names: list[str]) -> dict[str, Mirrored]:
        if not self.config.mirror:
            return {}
        remotes = [remote for name in names for remote in self.config.corpus(name).remotes]
        return look_in_mirror(remotes, Path(self.config.mirror).expanduser())

    def _designs(self, name: str, all_corpora: dict[str, CorpusPlan]) -> Iterator[Design[Any]]:
        """A design for each name of a test set among the study's corpora."""
        study = self.config.studies[name]
        corpora = [all_corpora[corpus] for corpus in study.corpora]
        recipes = {recipe: self.config.recipe(recipe) for recipe in study.recipe}
        for test_set in sorted({test for corpus in corpora for test in corpus.tests}):
            tests = {
                corpus.name: corpus.tests[test_set]
                for corpus in corpora
                if test_set in corpus.tests
            }
            yield STUDY_KINDS[study.kind](name, study, test_set, tests, recipes, self.plugins)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """The tables, the figures and the report, in the order in which they are made."""
        tables = Tables(self)
        figures = Figures(self, tables, self.config.plots)
        return {summary.label: summary for summary in (tables, figures, Report(self, figures))}


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    """Name the config's key in any fault that the block finds."""
    try:
        yield
    except (LengthlabError, OSError) as error:
        raise LengthlabError(f"config: {key}: {error}") from None
