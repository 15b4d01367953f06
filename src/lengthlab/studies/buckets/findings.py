"""What a bucket study did, its findings, and the paper's claims V2 to V7."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from lengthlab.config.base import Span
from lengthlab.corpus.views.bucket import span_label
from lengthlab.report.glossary import corpus_title, listed
from lengthlab.results.intervals import estimate
from lengthlab.results.scores import MissingResultError
from lengthlab.results.verdicts import Claim, Part, require
from lengthlab.storage import read_json
from lengthlab.studies.buckets.design import ROUTED_SYSTEMS, BucketDesign
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.findings import (
    Finding,
    Statement,
    bleu_change,
    described_tests,
    endings,
    length_fault,
    length_verdict,
    mean_length,
    percent,
    raises_quality,
    repetition,
    search_note,
    shown,
    side,
    state,
)
from lengthlab.studies.results import Results

_BLEU = "BLEU points"
_SYSTEMS = {
    "routed-source": "routing to each length's own model",
    "routed-tuned": "routing to fine-tuned models",
    "tagged": "tagging each source with its length",
}


class BucketEvidence(Evidence[BucketDesign]):
    """One corpus and recipe, by the key of its all-data model."""

    def at(self, view: str, slice_name: str, metric: str = "bleu") -> np.ndarray:
        """[seeds, 1 + resamples] for the model of a view, tested on a slice."""
        return self.score(metric, slice_name, view=view)

    def spans(self, views: str) -> list[Span]:
        """The buckets that have both a model and a test slice. It takes two at least."""
        slices, tested = self.results.slices[self.key.corpus], views.removeprefix("tuned-")
        usable = [
            span
            for span in self.settings.spans
            if self.key._replace(view=span_label(views, span)) in self.results.statistics
            and slices[span_label(tested, span)].any()
        ]
        require(len(usable) > 1)
        return usable

    def buckets(self, views: str) -> list[str]:
        """The names of the `spans`, which are those of both their views and their slices."""
        return [span_label(views, span) for span in self.spans(views)]

    def training_summary(self, view: str) -> dict[str, Any]:
        """The counts of the pairs that a view's model trained on."""
        model = self.design.trained[self.key._replace(view=view)]
        return read_json(model.data.folder / "summary.json")

    def sizes(self, views: list[str]) -> str:
        """How much text these views' models had. One with more may win for that alone."""
        sizes = (f"{self.training_summary(view)['target_tokens']:,} for {view}" for view in views)
        return f"Target pieces in training: {listed(sizes)}."

    def mean_target_lengths(self, bucket: str) -> tuple[float, float]:
        """The mean pieces in the targets of a bucket's training pairs, and of its test slice."""
        summary = self.training_summary(bucket)
        members = self.results.slices[self.key.corpus][bucket]
        tested = self.test.arrays.target.lengths[members]
        return summary["target_tokens"] / summary["pairs"], float(tested.mean())

    def length_drift(self, views: str) -> np.ndarray:
        """How far a bucket model's length on the other buckets is from the all-data model's."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = [
                np.log(self.at(trained, tested, "length") / self.at("full", tested, "length"))
                for trained, tested in product(self.buckets(views), repeat=2)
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


EVIDENCE = BucketEvidence


def description(design: BucketDesign) -> str:
    """What was done, in a sentence."""
    buckets = listed(f"{low}-{high}" for low, high in design.study.spans)
    return (
        f"The training pairs were sorted by length into the buckets {buckets}, which as in the "
        "paper are named by their pieces; models that trained on one bucket were then set beside "
        f"a model of all lengths, in translating {described_tests(design)}."
    )


def answer(study: BucketEvidence) -> Statement:
    """What the shortest bucket's model writes for the longest bucket, and the other way round."""
    short, *_, long = study.buckets(study.design.main_side)
    on_long, on_short = study.length_ratio(long, view=short), study.length_ratio(short, view=long)
    return Statement(
        f"Trained on short sentences, a model writes {percent(on_long.values)} of the right length "
        f"for long ones. Trained on long ones, it writes {percent(on_short.values)} for short "
        "ones.",
        "",
        [on_long, on_short],
    )


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the models that it is about."""
    for setup in results.design.setups:
        study = BucketEvidence(results, setup)
        title = f"recipe {setup.recipe} on {corpus_title(study.test)}"
        title += f"{search_note(study.design, setup.recipe)}, at {study.beam}"
        for finding in state(study, FINDINGS, spare=[repetition, endings, mean_length]):
            yield title, finding


def _on_another_bucket(study: BucketEvidence, training: str, testing: str) -> Statement:
    shortest, *_, longest = study.spans("target")
    spans = {"short": shortest, "long": longest}
    trained, tested = span_label("target", spans[training]), span_label("target", spans[testing])
    ratio, matching = (study.length_ratio(tested, view=view) for view in (trained, tested))
    return Statement(
        f"Trained on {training} sentences, a model's output for {testing} ones is "
        f"{length_verdict(ratio)}.",
        f"On the bucket {_name(spans[testing])}, the output of the model for "
        f"{_name(spans[training])} is {length_fault(ratio)}, with BLEU "
        f"{shown(study.at(trained, tested), '.1f')}. That of the model for this very length is "
        f"{length_fault(matching)}, with BLEU {shown(study.at(tested, tested), '.1f')}.",
        [ratio, matching],
    )


def _joined(study: BucketEvidence) -> Statement:
    require("joined" in study.settings.experiments)
    span, longest_parts = study.design.join_span, study.design.joins[-1]
    long = span_label("target", span)
    real = study.at(long, long)
    change = study.at(longest_parts.label, long) - real
    return Statement(
        f"Training on joined sentences in place of real long ones {raises_quality(change)}.",
        f"On the bucket {_name(span)}, the model of real ones gets BLEU "
        f"{shown(real, '.1f')}. With sentences from {_name(longest_parts.parts)} joined to "
        f"that length, it {bleu_change(change)}.",
    )


def _source_buckets(study: BucketEvidence) -> Statement:
    shortest, *_, longest = study.spans("source")
    short, long = span_label("source", shortest), span_label("source", longest)
    on_long, on_short = study.length_ratio(long, view=short), study.length_ratio(short, view=long)
    return Statement(
        f"Trained on short sources, a model's output for long ones is {length_verdict(on_long)}.",
        f"On the bucket {_name(longest)}, the output of the model for {_name(shortest)} is "
        f"{length_fault(on_long)}. The other way round, it is {length_fault(on_short)}.",
        [on_long, on_short],
    )


def _tuned(study: BucketEvidence) -> Statement:
    on_longer, on_shorter = (-lost for lost in study.lost_by_tuning())
    return Statement(
        f"Fine-tuning on one length {raises_quality(on_longer + on_shorter)} on the others.",
        f"Beside the all-data model, the mean BLEU on longer sources {bleu_change(on_longer)}, "
        f"and on shorter ones it {bleu_change(on_shorter)}.",
    )


def _specialised(study: BucketEvidence) -> Statement:
    covered, gains = study.design.routable_slice, {}
    for view, system in _SYSTEMS.items():
        with suppress(MissingResultError):
            gains[system] = study.at(view, covered) - study.at("full", covered)
    require(gains)
    headline = "No way of specialising by length clearly beats the all-data model."
    if better := [system for system, gain in gains.items() if side(gain) > 0]:
        headline = f"The all-data model is beaten by {listed(better)}."
    changes = (f"{shown(gain, '+.1f')} from {system}" for system, gain in gains.items())
    return Statement(headline, f"Beside that model, BLEU changes by {'; by '.join(changes)}.")


def _all_data(study: BucketEvidence) -> Statement:
    ratio = study.length_ratio()
    return Statement(
        f"Trained on all lengths, a model's output is {length_verdict(ratio)}.",
        f"On the whole test set it is {length_fault(ratio)}, with BLEU "
        f"{shown(study.score('bleu'), '.1f')}.",
        [ratio],
    )


FINDINGS: list[Callable[[BucketEvidence], Statement]] = [
    partial(_on_another_bucket, training="short", testing="long"),
    partial(_on_another_bucket, training="long", testing="short"),
    _joined,
    _source_buckets,
    _tuned,
    _specialised,
    _all_data,
]


def _name(span: Span) -> str:
    return f"{span[0]}-{span[1]}"


def _v2(study: BucketEvidence) -> Iterator[Part]:
    names = study.buckets("target")
    for tested in names:
        # Chosen once: a fresh maximum in each resample would make equal models look unequal.
        rivals = [study.at(trained, tested) for trained in names if trained != tested]
        rival = max(rivals, key=estimate)
        for title, view in (("matching", tested), ("all-data", "full")):
            lead = study.at(view, tested) - rival
            what = f"BLEU on {tested}: the {title} model minus the best other bucket's"
            yield Part(what, lead, _BLEU)


def _v3(study: BucketEvidence) -> Iterator[Part]:
    names = study.buckets("target")
    means = {name: study.mean_target_lengths(name) for name in names}
    cells = list(product(names, names))
    fit = np.linalg.pinv([[1, means[trained][0], means[tested][1]] for trained, tested in cells])
    lengths = [study.at(trained, tested, "length") for trained, tested in cells]
    _, training, test = np.tensordot(fit, lengths, 1)
    what = "weight of the training bucket's length minus the test bucket's"
    yield Part(what, training - test, "output length per piece of a bucket's mean length")


def _v4(study: BucketEvidence) -> Iterator[Part]:
    require("joined" in study.settings.experiments and len(study.design.joins) > 1)
    long = span_label("target", study.design.join_span)
    shortest, longest = (study.at(study.design.joins[at].label, long) for at in (0, -1))
    real = study.at(long, long)
    margin = longest - 0.9 * real
    yield Part("BLEU of the longest parts' joins minus 0.9 × the real model's", margin, _BLEU)
    yield Part("BLEU of the longest parts' joins minus the shortest's", longest - shortest, _BLEU)


def _sizes_of_joins(study: BucketEvidence) -> str:
    joins = [study.design.joins[at].label for at in (0, -1)]
    return study.sizes([*joins, span_label("target", study.design.join_span)])


def _v5(study: BucketEvidence) -> Iterator[Part]:
    difference = study.length_drift("target") - study.length_drift("source")
    what = "drift in length outside the bucket: target buckets minus source buckets"
    yield Part(what, difference, "absolute log of a ratio of lengths")


def _v6(study: BucketEvidence) -> Iterator[Part]:
    longer, shorter = study.lost_by_tuning()
    yield Part("mean BLEU lost on other buckets", (longer + shorter) / 2, _BLEU)
    yield Part("loss on longer buckets minus on shorter", longer - shorter, _BLEU)


def _v7(study: BucketEvidence) -> Iterator[Part]:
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
        lambda study: study.sizes([*study.buckets("target"), "full"]),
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
        _sizes_of_joins,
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
