"""What a bucket study did and found, as sentences computed from its statistics."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lengthlab.config.base import Span
from lengthlab.corpus.views.bucket import span_label
from lengthlab.report.titles import corpus_title, decoder_title, listed
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import require
from lengthlab.studies.buckets.claims import Evidence
from lengthlab.studies.buckets.design import BucketDesign
from lengthlab.studies.findings import (
    Finding,
    SystemFindings,
    bleu_change,
    described_tests,
    length_fault,
    length_verdict,
    possible,
    raises_quality,
    search_note,
    shown,
    side,
)
from lengthlab.studies.results import Results

_SYSTEMS = {
    "routed-source": "routing to each length's own model",
    "routed-tuned": "routing to fine-tuned models",
    "tagged": "tagging each source with its length",
}


def description(design: BucketDesign) -> str:
    """What was done, in a sentence."""
    buckets = listed(f"{low}-{high}" for low, high in design.study.spans)
    return (
        f"The training pairs were sorted by length into buckets of {buckets} pieces; models that "
        "trained on one bucket were then set beside a model of all lengths, in translating "
        f"{described_tests(design)}."
    )


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the models that it is about."""
    for setup in results.design.setups:
        title = f"recipe {setup.recipe} on {corpus_title(results.design.tests[setup.corpus])}"
        title += f"{search_note(results.design, setup.recipe)}, at {decoder_title(setup.decoder)}"
        yield from ((title, each) for each in _Bucketed(results, setup).findings())


def _pieces(span: Span) -> str:
    return f"{span[0]} to {span[1]} pieces"


class _Bucketed(SystemFindings):
    """One corpus and recipe, by the key of its all-data model's main beam."""

    def __init__(self, results: Results, setup: Key) -> None:
        super().__init__(results, setup)
        self.evidence = Evidence(results, setup, setup.decoder)

    def own(self) -> list[Callable[[], Finding]]:
        return [
            partial(self.on_another_bucket, "short", "long"),
            partial(self.on_another_bucket, "long", "short"),
            self.joined,
            self.source_buckets,
            self.tuned,
            self.specialised,
            self.all_data,
        ]

    def on_another_bucket(self, training: str, testing: str) -> Finding:
        shortest, *_, longest = self.evidence.spans("target")
        spans = {"short": shortest, "long": longest}
        trained, tested = (span_label("target", spans[each]) for each in (training, testing))
        ratio, matching = (self.at("length_ratio", tested, view=each) for each in (trained, tested))
        far_bleu, matching_bleu = (self.at("bleu", tested, view=each) for each in (trained, tested))
        return Finding(
            f"Trained on {training} sentences, a model's output for {testing} ones is "
            f"{length_verdict(ratio)}.",
            f"On targets of {_pieces(spans[testing])}, the output of the model for "
            f"{_pieces(spans[training])} is {length_fault(ratio)}, with BLEU "
            f"{shown(far_bleu, '.1f')}. That of the model for this very length is "
            f"{length_fault(matching)}, with BLEU {shown(matching_bleu, '.1f')}.",
        )

    def source_buckets(self) -> Finding:
        shortest, *_, longest = self.evidence.spans("source")
        short, long = (span_label("source", span) for span in (shortest, longest))
        on_long = self.at("length_ratio", long, view=short)
        on_short = self.at("length_ratio", short, view=long)
        return Finding(
            f"Trained on short sources, a model's output for long ones is "
            f"{length_verdict(on_long)}.",
            f"On sources of {_pieces(longest)}, the output of the model for {_pieces(shortest)} is "
            f"{length_fault(on_long)}. The other way round, it is {length_fault(on_short)}.",
        )

    def joined(self) -> Finding:
        design = self.evidence.design
        require("joined" in self.study.experiments)
        long, longest_parts = span_label("target", design.join_span), design.joins[-1]
        real = self.at("bleu", long, view=long)
        change = self.at("bleu", long, view=longest_parts.label) - real
        return Finding(
            f"Training on joined sentences in place of real long ones {raises_quality(change)}.",
            f"On targets of {_pieces(design.join_span)}, the model of real ones gets BLEU "
            f"{shown(real, '.1f')}. With sentences of {_pieces(longest_parts.parts)} joined to "
            f"that length, it {bleu_change(change)}.",
        )

    def tuned(self) -> Finding:
        on_longer, on_shorter = (-lost for lost in self.evidence.lost_by_tuning())
        return Finding(
            f"Fine-tuning on one length {raises_quality(on_longer + on_shorter)} on the others.",
            f"Beside the all-data model, the mean BLEU on longer sources {bleu_change(on_longer)}, "
            f"and on shorter ones it {bleu_change(on_shorter)}.",
        )

    def specialised(self) -> Finding:
        covered = self.evidence.design.routable_slice

        def gain(view: str) -> tuple[str, np.ndarray]:
            return view, self.at("bleu", covered, view=view) - self.at("bleu", covered)

        require(gains := dict(possible(partial(gain, view) for view in _SYSTEMS)))
        better = [_SYSTEMS[view] for view, own in gains.items() if side(own) > 0]
        changes = (f"{shown(own, '+.1f')} from {_SYSTEMS[view]}" for view, own in gains.items())
        return Finding(
            f"The all-data model is beaten by {listed(better)}."
            if better
            else "No way of specialising by length clearly beats the all-data model.",
            f"Beside that model, BLEU changes by {'; by '.join(changes)}.",
        )

    def all_data(self) -> Finding:
        ratio = self.at("length_ratio")
        return Finding(
            f"Trained on all lengths, a model's output is {length_verdict(ratio)}.",
            f"On the whole test set it is {length_fault(ratio)}, with BLEU "
            f"{shown(self.at('bleu'), '.1f')}.",
        )
