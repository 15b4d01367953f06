"""A truncation study: its settings, its models and its test slices."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Annotated, Literal

from pydantic import Field

from lengthlab.config.base import AnyOf, SomeOf
from lengthlab.config.corpora import Corpus
from lengthlab.config.parts import GeneratedPart
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.corpus.views.registry import canonical
from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.sample import SampleCount
from lengthlab.results.scores import Key
from lengthlab.stages.models import Baseline, PlannedModel
from lengthlab.studies.design import Design
from lengthlab.studies.settings import BY_LENGTH, Study
from lengthlab.studies.truncation.divergence import Forced


class TruncationStudy(Study):
    """A model for each value of s. The defaults are the paper's grid."""

    kind: Literal["truncation"]
    percents: SomeOf[Annotated[int, Field(ge=0, le=100)]] = tuple(range(0, 101, 10))
    """The values of s."""
    beams: SomeOf[BeamSize] = (1, 2, 3, 4, 5, 10, 20)
    samples: SampleCount = 1000
    baselines: AnyOf[Literal["truth", "unigram"]] = ()
    """`truth`, for the generated language only, and `unigram`."""

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        if "truth" not in self.baselines:
            return
        for name, corpus in corpora.items():
            whole_words = corpus.tokeniser == "spaces" and not corpus.merges
            if not (corpus.test_formats == {GeneratedPart} and whole_words):
                raise ValueError(
                    "baselines: the truth is known only for the generated language "
                    f"in whole words; allowed for {name}: unigram"
                )


class TruncationDesign(Design[TruncationStudy]):
    """Each all-data model again for each value of s, and the baselines."""

    settings_class = TruncationStudy
    paper = "Riley & Chiang 2022"
    cures = ("C3",)
    unchanged_view = "prefix-100"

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
    def end_percents(self) -> list[int]:
        """The greatest s, and then the least above 0 if that is another."""
        percents = sorted(s for s in self.study.percents if s) or [0]
        return list(dict.fromkeys([percents[-1], percents[0]]))

    @property
    def main_decoders(self) -> list[str]:
        """The decoders of the main figure and table: the plain ones, with at most three beams."""
        beams = list(self.study.beam_decoders())
        left_out = {*beams[1:-1], BY_LENGTH} - {self.study.main_beam}
        return [name for name in self.study.plain_decoders() if name not in left_out]

    @property
    def story_views(self) -> list[str]:
        return [Prefix(percent=s).label for s in self.end_percents]

    def model_title(self, key: Key) -> str:
        return f"The model for {key.view.removeprefix('prefix-')}% of the source"

    @property
    def compares_decoders(self) -> bool:
        """Its own figures show every decoder."""
        return False
