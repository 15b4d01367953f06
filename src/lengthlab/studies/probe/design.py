"""A probe: its settings, its models and its test slices."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from math import ceil
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from lengthlab.config.base import Name, Positive, SomeOf, require_known
from lengthlab.config.corpora import Corpus
from lengthlab.config.parts import ChatsPart
from lengthlab.config.recipes import BeamSize, CommonRecipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import Full, canonical, view
from lengthlab.decoders.generate import Generate
from lengthlab.decoders.interface import Decoder
from lengthlab.errors import LengthlabError
from lengthlab.plugins.components import Component
from lengthlab.results.scores import Key
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.stages.train import TrainedModel
from lengthlab.store.artifact import Artifact
from lengthlab.studies.design import Design
from lengthlab.studies.probe.advice import Advice
from lengthlab.studies.settings import Study, require_distinct_labels

SHIPPED = "shipped"  # the decoder that is the model as people run it


def _from_label(value: Any) -> Any:
    """A prefix or a bucket may be written as scores.csv names it."""
    if match := re.fullmatch(r"prefix-(\d+)", str(value)):
        return {"kind": "prefix", "percent": match[1]}
    if match := re.fullmatch(r"(source|target)-(\d+)-(\d+)", str(value)):
        return {"kind": "bucket", "side": match[1], "span": match.group(2, 3)}
    return value


# pydantic applies these from the last to the first.
AnyView = Annotated[
    SerializeAsAny[View], BeforeValidator(view.validate), BeforeValidator(_from_label)
]


class ProbeStudy(Study):
    """A model for each recipe and view."""

    kind: Literal["probe"]
    beams: SomeOf[BeamSize] = (1, 4)
    views: SomeOf[AnyView] = (Full(),)
    """Each recipe that trains is trained once on each."""
    joins: SomeOf[Annotated[int, Field(ge=1, le=1_000)]] = (1,)
    """How many consecutive test sentences form one input. 1 always runs."""
    edges: SomeOf[Positive] = (10, 20, 40, 80)
    """Each test bucket's greatest source length, in words."""
    min_pairs: Positive = 100
    """A view with fewer stops the run, unless it keeps a tenth of the corpus's pairs."""
    min_sentences: Positive = 10
    """A test bucket with fewer gets no scores."""
    lead: Name | None = None
    """The decoder that the findings are about. Unless set, `shipped` or the beam nearest to 4."""
    full_grid: bool = True
    """With false, only the lead runs on every join, and the remedies only on the longest."""
    advise: bool = False
    """Choose settings that end the faults of each model as shipped."""

    is_about_training = False

    @field_validator("views")
    @classmethod
    def _views_differ(cls, views: tuple[View, ...]) -> tuple[View, ...]:
        require_distinct_labels(views)
        return views

    def check_fit(self, corpora: Mapping[str, Corpus], recipes: Mapping[str, CommonRecipe]) -> None:
        if self.remedies.get(SHIPPED, Generate()) != Generate():
            raise ValueError(
                f"remedies: {SHIPPED!r} names the model's own settings; any other name is allowed"
            )
        if self.lead:
            require_known("lead", "decoder", [self.lead], [SHIPPED, *self.beam_decoders()])
        for name, corpus in corpora.items():
            tests = corpus.test_sets.values()
            if max(self.joins) > 1 and any(test.has_whole_inputs for test in tests):
                raise ValueError(f"joins: {name} holds chats or documents, which are never joined")
        trains = any(recipe.trains for recipe in recipes.values())
        for key in ("views", "label_smoothing"):
            if key in self.departures() and not trains:
                raise ValueError(f"{key}: it changes training, and no recipe here has a budget")

    def components(self) -> list[Component]:
        return [*super().components(), *self.views]


SLICE_PREFIX = "source-words-"
_LEAST_SHARE = 0.1


def source_lengths(test: TestSet) -> np.ndarray:
    """The number of source words in each input of a test set."""
    return np.array([len(sentence.source_words) for sentence in test.sentences()])


def mean_source_words(test: TestSet, join: int, sentences: int | None = None) -> float:
    """The mean words in an input that joins `join` sentences, leaving out a shorter last one."""
    lengths = source_lengths(test)[:sentences]
    inputs = len(lengths) // join
    return float(lengths[: inputs * join].sum() / inputs if inputs else lengths.sum())


class ProbeDesign(Design[ProbeStudy]):
    """Each recipe trained on each view, or used as it is if it has no budget."""

    settings_class = ProbeStudy
    cures = ("C3",)

    def models(self) -> Iterator[tuple[str, PlannedModel]]:
        for model in self.untrained_models():
            yield "full", model
        for full, change in product(self.full_models(), self.study.views):
            yield change.label, replace(full, view=canonical(change))

    @property
    def joins_tested(self) -> list[int]:
        """The config's joins, and single sentences to compare them with."""
        return sorted({1, *self.study.joins})

    def decoders(self, model: PlannedModel) -> dict[str, Decoder]:
        """The study's decoders, and the model as shipped. A server searches and samples itself."""
        decoders, study = super().decoders(model), self.study
        if not model.can_generate:
            self._require_no_generator(model)
            return decoders
        if not model.kind.gives_log_probs:
            if 1 in study.beams:  # It has no wider beams, but a local model beside it has.
                beams = study.beam_decoders()
                decoders = {name: decoders[name] for name in decoders if name not in beams}
                decoders = {"beam-1": Generate(do_sample=False), **decoders}
            if study.samples:
                plain = {"do_sample": True, "temperature": 1, "top_p": 1}
                draws = {"count": study.samples, "limit": study.sample_limit}
                decoders["sample"] = Generate.model_validate(plain | draws)
        return {SHIPPED: Generate(), **decoders}

    def _require_no_generator(self, model: PlannedModel) -> None:
        parts = self.tests[model.corpus.name].text.definition.parts
        needs = {
            "advise": self.study.advise,
            f"lead: {SHIPPED}": self.study.lead == SHIPPED,
            "a test set of chats": any(isinstance(part, ChatsPart) for part in parts),
        }
        for what, is_asked in needs.items():
            if is_asked:
                raise LengthlabError(
                    f"config: studies.{self.name}: {what} needs a Hugging Face model or a served "
                    f"one, and the recipe {model.recipe_name} is neither"
                )

    def decoders_on_joins(self, model: PlannedModel, join: int) -> dict[str, Decoder]:
        """All but the searches for the mode. One sample of each longest input tells its cause."""
        is_longest, lead = join == self.joins_tested[-1], self.main_decoder(model)
        decoders = {}
        for name, decoder in self.decoders(model).items():
            if name == "sample" and is_longest:
                decoders[name] = decoder.model_copy(update={"count": 1, "limit": None})
            elif name in ("sample", "exact") or decoder == self.study.explain:
                continue
            elif (
                self.study.full_grid
                or name == lead
                or (name == SHIPPED and self.study.advise)
                or (name in self.study.remedies and is_longest)
            ):
                # The config's limit counts sentences, and a decoder's counts inputs.
                limit = ceil(decoder.limit / join) if decoder.limit else None
                decoders[name] = decoder.model_copy(update={"limit": limit})
        return decoders

    def main_decoder(self, model: PlannedModel) -> str:
        """The study's `lead`, or else the model as shipped, or else the main beam."""
        if self.study.lead and (model.kind.gives_log_probs or self.study.lead == "beam-1"):
            return self.study.lead
        return SHIPPED if model.can_generate else self.study.main_beam

    def leads(self, key: Key) -> bool:
        """Whether this is the system that a model's findings are about."""
        main = self.main_decoder(self.systems[key].decode.model)
        return (key.decoder, key.seed, key.join) == (main, min(self.study.seeds), 1)

    @cached_property
    def advice(self) -> dict[Key, Advice]:
        """For each model, by the key that leads its findings."""
        advice = {}
        for key in filter(self.leads, self.systems if self.study.advise else ()):
            keys = (key._replace(decoder=SHIPPED, join=join) for join in self.joins_tested)
            advice[key] = Advice(tuple(self.systems[shipped] for shipped in keys))
        return advice

    def further_results(self) -> list[Artifact]:
        return list(self.advice.values())

    def slices(self, test: TestSet) -> dict[str, np.ndarray]:
        """Buckets of the source's length in words, which are the same for every model."""
        lengths, edges = source_lengths(test), sorted(self.study.edges)
        buckets = {
            f"{SLICE_PREFIX}{low + 1}-{high}": (lengths > low) & (lengths <= high)
            for low, high in pairwise([0, *edges])
        }
        longest = {f"{SLICE_PREFIX}{edges[-1] + 1}-up": lengths > edges[-1]}
        return super().slices(test) | buckets | longest

    def too_small(self, model: TrainedModel, summary: Mapping[str, Any]) -> str | None:
        """A view needs `min_pairs`, unless it keeps a good share of a tiny corpus."""
        if not model.corpus.train.is_finished:  # Then the view was checked when it was made.
            return None
        pairs, in_corpus = summary["pairs"], len(Encoded.open(model.corpus.train.folder))
        if pairs >= min(self.study.min_pairs, _LEAST_SHARE * in_corpus):
            return None
        return (
            f"it has {pairs:,} pairs, of the corpus's {in_corpus:,}, and min_pairs is "
            f"{self.study.min_pairs:,}; choose a view that keeps more"
        )

    @property
    def smallest_slice(self) -> int:
        return self.study.min_sentences

    @property
    def compares_decoders(self) -> bool:
        """The comparison of decoders is a probe's main result."""
        return True
