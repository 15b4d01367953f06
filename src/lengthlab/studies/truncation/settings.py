"""The settings of a truncation study."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from lengthlab.config.base import AnyOf, SomeOf
from lengthlab.config.corpora import Corpus
from lengthlab.config.parts import GeneratedPart
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.decoders.sample import SampleCount
from lengthlab.studies.settings import Study


class TruncationStudy(Study):
    """A model for each value of s. The defaults are the paper's grid."""

    kind: Literal["truncation"]
    percents: SomeOf[Annotated[int, Field(ge=0, le=100)]] = tuple(range(0, 101, 10))
    beams: SomeOf[BeamSize] = (1, 2, 3, 4, 5, 10, 20)
    samples: SampleCount = 1000
    baselines: AnyOf[Literal["truth", "unigram"]] = ()

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        for name, corpus in corpora.items() if "truth" in self.baselines else ():
            whole_words = corpus.tokeniser == "spaces" and not corpus.merges
            if not (corpus.test_formats == {GeneratedPart} and whole_words):
                raise ValueError(
                    "baselines: the truth is known only for the generated language "
                    f"in whole words; allowed for {name}: unigram"
                )
