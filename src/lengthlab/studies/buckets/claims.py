"""V2 to V7."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from lengthlab.config.base import Span
from lengthlab.corpus.views.bucket import span_label
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import Claim, Part, require
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import ROUTED_SYSTEMS, BucketDesign
from lengthlab.studies.results import Results

_BLEU = "BLEU points"


class Evidence:
    """One corpus and recipe of a bucket study."""

    def __init__(self, results: Results, setup: Key, decoder: str = "beam-4") -> None:
        self.results, self.setup = results, setup._replace(decoder=decoder)

    @property
    def design(self) -> BucketDesign:
        assert isinstance(self.results.design, BucketDesign)
        return self.results.design

    def at(self, view: str, slice_name: str, metric: str = "bleu") -> np.ndarray:
        return self.results.resampled(self.setup._replace(view=view), metric, slice_name)

    def spans(self, views: str) -> list[Span]:
        """The buckets that have both a model and a test slice."""
        slices, side = self.results.slices[self.setup.corpus], views.removeprefix("tuned-")
        usable = [
            span
            for span in self.design.study.spans
            if self.setup._replace(view=span_label(views, span)) in self.results.statistics
            and slices[span_label(side, span)].any()
        ]
        require(len(usable) > 1)
        return usable

    def mean_target_lengths(self, bucket: str) -> tuple[float, float]:
        """In pieces: of the bucket's training pairs, and of its test sentences."""
        model = self.design.trained[self.setup._replace(view=bucket)]
        summary = read_json(model.data.folder / "summary.json")
        members = self.results.slices[self.setup.corpus][bucket]
        test = self.design.tests[self.setup.corpus].arrays.target.lengths[members]
        return summary["target_tokens"] / summary["pairs"], float(test.mean())

    def length_drift(self, side: str) -> np.ndarray:
        names = [span_label(side, span) for span in self.spans(side)]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = [
                np.log(self.at(trained, tested, "length") / self.at("full", tested, "length"))
                for trained, tested in product(names, names)
                if trained != tested
            ]
        drift: np.ndarray = np.abs(logs).mean(0)
        return drift

    def lost_by_tuning(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean BLEU that tuning on a bucket loses on longer buckets, and on shorter ones."""

        def lost(tuned: Span, tested: Span) -> np.ndarray:
            name = span_label("source", tested)
            return self.at("full", name) - self.at(span_label("tuned-source", tuned), name)

        pairs = list(combinations(self.spans("tuned-source"), 2))
        on_longer = np.mean([lost(short, long) for short, long in pairs], 0)
        return on_longer, np.mean([lost(long, short) for short, long in pairs], 0)


def _v2(study: Evidence) -> Iterator[Part]:
    names = [span_label("target", span) for span in study.spans("target")]
    for tested in names:
        # Chosen once: a fresh maximum in each resample would make equal models look unequal.
        others = [study.at(other, tested) for other in names if other != tested]
        rival = max(others, key=lambda values: values[:, 0].mean())
        for title, view in (("matching", tested), ("all-data", "full")):
            lead = study.at(view, tested) - rival
            what = f"BLEU on {tested}: the {title} model minus the best other bucket's"
            yield Part(what, lead, _BLEU)


def _v3(study: Evidence) -> Iterator[Part]:
    names = [span_label("target", span) for span in study.spans("target")]
    means = {name: study.mean_target_lengths(name) for name in names}
    cells = list(product(names, names))
    fit = np.linalg.pinv([[1, means[trained][0], means[tested][1]] for trained, tested in cells])
    lengths = [study.at(trained, tested, "length") for trained, tested in cells]
    _, training, test = np.tensordot(fit, lengths, 1)
    what = "weight of the training bucket's length minus the test bucket's"
    yield Part(what, training - test, "output length per piece of a bucket's mean length")


def _v4(study: Evidence) -> Iterator[Part]:
    require("joined" in study.design.study.experiments and len(study.design.joins) > 1)
    require(not study.design.study.equal_tokens)  # It cuts the real bucket, but not the joins.
    long = span_label("target", study.design.join_span)
    shortest, longest = (study.at(study.design.joins[at].label, long) for at in (0, -1))
    real = study.at(long, long)
    margin = longest - 0.9 * real
    yield Part("BLEU of the longest parts' joins minus 0.9 × the real model's", margin, _BLEU)
    yield Part("BLEU of the longest parts' joins minus the shortest's", longest - shortest, _BLEU)


def _v5(study: Evidence) -> Iterator[Part]:
    difference = study.length_drift("target") - study.length_drift("source")
    what = "drift in length outside the bucket: target buckets minus source buckets"
    yield Part(what, difference, "absolute log of a ratio of lengths")


def _v6(study: Evidence) -> Iterator[Part]:
    longer, shorter = study.lost_by_tuning()
    yield Part("mean BLEU lost on other buckets", (longer + shorter) / 2, _BLEU)
    yield Part("loss on longer buckets minus on shorter", longer - shorter, _BLEU)


def _v7(study: Evidence) -> Iterator[Part]:
    covered = study.design.routable_slice
    for view in (*ROUTED_SYSTEMS, "tagged"):
        margin = study.at("full", covered) + 0.5 - study.at(view, covered)
        yield Part(f"the baseline's BLEU + 0.5 minus that of {view}", margin, _BLEU)


CLAIMS = [
    Claim(
        "V2",
        "On each test bucket, the matching model and the all-data model are the best two",
        "Figure 1",
        "figure-1",
        _v2,
    ),
    Claim(
        "V3",
        "Output length follows the training bucket, not the input",
        "Figure 1",
        "figure-1",
        _v3,
    ),
    Claim(
        "V4",
        "Joined short sentences rival real long ones, except the shortest",
        "Figure 2",
        "figure-2",
        _v4,
    ),
    Claim("V5", "The effect is weaker with source buckets", "Figures 5, 6", "figure-6", _v5),
    Claim(
        "V6",
        "Fine-tuning on a bucket forgets the others, longer ones most",
        "Figure 7",
        "figure-7",
        _v6,
    ),
    Claim(
        "V7",
        "Specialising by length does not beat the baseline",
        "Table 4: baseline 19.1; routed 18.9; tuned 17.1; tagged 16.7",
        "specialised-systems",
        _v7,
    ),
]
