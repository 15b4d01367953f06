"""The models of a truncation study."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from lengthlab.artifacts.models import Baseline, PlannedModel
from lengthlab.corpus.views.full import canonical
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.decoders.interface import Decoder
from lengthlab.studies.design import Design
from lengthlab.studies.truncation.forced import Forced
from lengthlab.studies.truncation.settings import TruncationStudy


class TruncationDesign(Design[TruncationStudy]):
    """Each all-data model again for each value of s, and the baselines."""

    settings_class = TruncationStudy

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        views = [Prefix(percent=percent) for percent in sorted(self.study.percents)]
        for full, view in product(self.full_models(), views):
            yield view.label, replace(full, view=canonical(view))
        first_recipe = next(iter(self.recipes.values()))
        for test, kind, view in product(self.tests.values(), sorted(self.study.baselines), views):
            yield view.label, Baseline(test.corpus, canonical(view), kind, first_recipe)

    def decoders(self, model: PlannedModel) -> dict[str, Decoder]:
        plain = self.study.plain_decoders()
        if model.recipe_name in self.study.baselines:
            return plain
        forced = {"forced": Forced()} if "truth" in self.study.baselines else {}
        return {**plain, **forced, **super().decoders(model)}

    @property
    def compares_decoders(self) -> bool:
        """Its own figures show every decoder."""
        return False
