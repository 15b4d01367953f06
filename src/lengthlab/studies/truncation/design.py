"""Riley & Chiang: the same model on ever shorter prefixes of the source."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from lengthlab.artifacts.experiments import Baseline, Score
from lengthlab.config.decoders import Decoder, Forced, Sample
from lengthlab.config.studies import TruncationStudy
from lengthlab.corpus.views import Prefix, View
from lengthlab.studies.design import Design, Key, Statistics

# Two searches may add up the same output's log-probability this differently.
_ROUNDING = 1e-3


class TruncationDesign(Design[TruncationStudy]):
    def _systems(self) -> Iterator[tuple[Key, Score]]:
        study = self.study
        # The whole source is the corpus itself, so other studies can share that model.
        views = {
            f"prefix-{percent}": View() if percent == 100 else Prefix(percent=percent)
            for percent in sorted(study.percents)
        }
        for full, (label, view) in product(self.full_models(), views.items()):
            decoders = self._decoders()
            if "truth" in study.baselines:
                decoders["forced"] = Forced()
            least_smoothed = full.recipe.label_smoothing <= min(study.label_smoothing, default=1)
            if least_smoothed and full.seed == min(study.seeds):
                decoders |= dict(sorted(study.remedies.items()))
            yield from self.decoded(replace(full, view=view), label, decoders)
        first_recipe = next(iter(self.recipes.values()))
        for corpus, kind, label in product(self.corpora.values(), sorted(study.baselines), views):
            baseline = Baseline(corpus, views[label], kind, first_recipe)
            yield from self.decoded(baseline, label, self._decoders())

    def _decoders(self) -> dict[str, Decoder]:
        decoders = self.beams()
        if self.study.samples:
            decoders["sample"] = Sample(count=self.study.samples, limit=self.study.sample_limit)
        if self.study.exact:
            decoders["exact"] = self.study.exact
        return decoders

    def comparisons(self, systems: dict[Key, Statistics]) -> Iterator[tuple[Key, Statistics]]:
        """A beam errs where exact search found a more probable output, proven or not."""
        for key, own in systems.items():
            exact = systems.get(key._replace(decoder="exact"))
            if exact and key.decoder in (*self.beams(), "exact"):
                searched = slice(len(exact["log_prob"]))
                ratios = own["length"][searched] / max(exact["reference_words"].mean(), 1e-9)
                yield key, {"length_ratio_searched": ratios}
            if exact and key.decoder in self.beams():
                beaten = own["log_prob"][searched] < exact["log_prob"] - _ROUNDING
                yield key, {"search_errors": (beaten | (own["capped"][searched] > 0)).astype(float)}
