"""The models of a probe."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from lengthlab.artifacts.experiments import PlannedModel
from lengthlab.corpus.views.full import canonical
from lengthlab.studies.design import Design
from lengthlab.studies.probe.settings import ProbeStudy


class ProbeDesign(Design[ProbeStudy]):
    """Each recipe trained on each view."""

    settings_class = ProbeStudy

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        for full, view in product(self.full_models(), self.study.views):
            yield view.label, replace(full, view=canonical(view))

    @property
    def compares_decoders(self) -> bool:
        """That comparison is its main result."""
        return True
