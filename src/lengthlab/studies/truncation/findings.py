"""What a truncation study did and found, as sentences computed from its statistics."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from lengthlab.report.titles import corpus_title, listed
from lengthlab.results.scores import Key
from lengthlab.results.verdicts import require
from lengthlab.studies.findings import (
    Finding,
    SystemFindings,
    as_one,
    bleu_change,
    by_sign,
    described_tests,
    length_fault,
    length_verdict,
    lengthens,
    possible,
    raises_quality,
    search_note,
    shown,
)
from lengthlab.studies.results import Results
from lengthlab.studies.truncation.design import TruncationDesign


def description(design: TruncationDesign) -> str:
    """What was done, in a sentence."""
    percents = sorted(design.study.percents)
    training = f"Models learned to translate, {_given(percents[0])}"
    if len(percents) > 1:
        training = (
            f"For each of s = {listed(percents)}, a model learned to translate from only the first "
            "s% of each source sentence, so that the less it sees, the more it must invent"
        )
    return (
        f"{training}; the outputs were then compared with the reference translations of "
        f"{described_tests(design)}."
    )


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the models that it is about."""
    design = results.design
    for setup in design.setups:
        title = f"recipe {setup.recipe} on {corpus_title(design.tests[setup.corpus])}"
        if setup.label_smoothing:
            title += f", with label smoothing {setup.label_smoothing:g}"
        title += search_note(design, setup.recipe)
        yield from ((title, each) for each in _Truncated(results, setup).findings())


def _given(percent: int) -> str:
    source = {100: "the whole source", 0: "no source"}.get(percent, f"{percent}% of the source")
    return f"given {source}"


def _at_each_end(values: Mapping[int, np.ndarray], phrase: Callable[[np.ndarray], str]) -> str:
    """The phrase for each s, and the source that was given there."""
    return listed(f"{phrase(own)} {_given(s)}" for s, own in values.items())


def _verdict(
    subject: str, values: Mapping[int, np.ndarray], phrase: Callable[[np.ndarray], str]
) -> str:
    """A sentence with the phrase for each s, said once if it is the same at each."""
    clauses = {s: f"{subject} {phrase(own)}" for s, own in values.items()}
    text, *others = dict.fromkeys(clauses.values())
    if others:
        text = "; ".join(f"{_given(s)}, {clause}" for s, clause in clauses.items())
    return f"{text[0].upper()}{text[1:]}."


class _Truncated(SystemFindings):
    """One corpus and recipe, by the key of its main beam at the greatest s."""

    def __init__(self, results: Results, setup: Key) -> None:
        assert isinstance(results.design, TruncationDesign)
        self.ends = results.design.end_percents
        self.top, self.low = self.ends[0], self.ends[-1]
        super().__init__(results, setup._replace(view=f"prefix-{self.top}"))

    def at_ends(self, metric: str, **changes: Any) -> dict[int, np.ndarray]:
        """At the greatest s and the least, each [seeds, 1 + resamples]."""
        return {s: self.at(metric, view=f"prefix-{s}", **changes) for s in self.ends}

    def own(self) -> list[Callable[[], Finding]]:
        return [
            self.length,
            self.beam_size,
            self.mode,
            self.remedies,
            self.quality,
            self.repetition,
            self.smoothing,
        ]

    def length(self) -> Finding:
        ratios = self.at_ends("length_ratio")
        searched = Finding(
            _verdict("beam search's output is", ratios, length_verdict),
            f"At {self.beam}, the output is {_at_each_end(ratios, length_fault)}.",
        )
        return as_one([searched, *possible([self.samples])])

    def samples(self) -> Finding:
        count, sampled = self.sentences("sample"), self.at_ends("length_ratio", decoder="sample")
        searched = self.at_ends("length_ratio", limit=count)
        nearer = {s: abs(searched[s] - 1) - abs(sampled[s] - 1) for s in self.ends}
        words = ("nearer to the right length", "further off", "not clearly nearer or further off")
        if 0 in self.study.percents:  # Unlike search, sampling is worth measuring there.
            sampled[0] = self.at("length_ratio", view="prefix-0", decoder="sample")
        evidence = f"Random samples are {_at_each_end(sampled, length_fault)}."
        if count < self.sentences(self.key.decoder):
            evidence += (
                f" They cover the first {count:,} sentences, where beam search's output is "
                f"{_at_each_end(searched, length_fault)}."
            )
        return Finding(_verdict("samples are", nearer, lambda own: by_sign(own, *words)), evidence)

    def beam_size(self) -> Finding:
        least, most = min(self.study.beams), max(self.study.beams)
        require(least < most)
        narrow, wide = (self.at_ends("length_ratio", decoder=f"beam-{k}") for k in (least, most))
        changes = {s: wide[s] - narrow[s] for s in self.ends}
        return Finding(
            _verdict("a wider beam", changes, lengthens),
            f"From beam size {least} to {most}, the length ratio changes by "
            f"{_at_each_end(changes, lambda each: shown(each, '+.3f'))}.",
        )

    def mode(self) -> Finding:
        count, ratios = self.sentences("exact"), self.at_ends("length_ratio", decoder="exact")
        empty, proven = (
            _at_each_end(self.at_ends(of, decoder="exact"), lambda own: f"{own[:, 0].mean():.0%}")
            for of in ("empty", "proven")
        )
        return Finding(
            _verdict("the most probable output found is", ratios, length_verdict),
            f"On {count:,} sentences, exact search's output is {_at_each_end(ratios, length_fault)}"
            f". Of these outputs, the share that is empty is {empty}. "
            f"The share that is proven to be the most probable of all is {proven}.",
        )

    def quality(self) -> Finding:
        bleu = self.at_ends("bleu")
        headline = f"Translation quality is BLEU {bleu[self.top][:, 0].mean():.0f} out of 100."
        if self.low < self.top:
            headline = (
                f"Seeing less of the source {raises_quality(bleu[self.low] - bleu[self.top])}."
            )
        scores = _at_each_end(bleu, lambda each: shown(each, ".1f"))
        return Finding(headline, f"At {self.beam}, BLEU is {scores}.")

    def repetition(self, order: int = 1) -> Finding:
        if self.low == self.top:
            return super().repetition(order)
        repeated = {s: 1 - unique for s, unique in self.at_ends("unique_1").items()}
        more = repeated[self.low] - repeated[self.top]
        verdict = by_sign(more, "more", "less", "neither clearly more nor less")
        natural = 1 - self.at("unique_1", decoder="reference")
        return Finding(
            f"With less of the source, beam search repeats itself {verdict}.",
            f"The share of an output's {self.unit} that are repeats is "
            f"{_at_each_end(repeated, shown)}. In the references it is {shown(natural)}.",
        )

    def remedies(self) -> Finding:
        require(self.study.remedies)
        ratios = {name: self.at("length_ratio", decoder=name) for name in self.study.remedies}
        name = min(ratios, key=lambda each: abs(ratios[each][0, 0] - 1))
        # A remedy runs on the first seed, and perhaps on fewer sentences.
        change = self.at("bleu", decoder=name) - self.at("bleu", limit=self.sentences(name))[:1]
        evidence = (
            f"Its output is {length_fault(ratios[name])} {_given(self.top)}, and beside "
            f"{self.beam} its BLEU {bleu_change(change)}."
        )
        if len(ratios) > 1:
            evidence += f" Of {len(ratios)} remedies, it came nearest to the right length here."
        return Finding(f"The remedy {name} {raises_quality(change)}.", evidence)

    def smoothing(self) -> Finding:
        least, most = self.key.label_smoothing, max(self.study.label_smoothing, default=0)
        require(least < most)
        decoder, what = ("sample", "samples")
        if not self.study.samples:
            decoder, what = self.key.decoder, "beam search's outputs"
        less, more = (
            self.at_ends("length_ratio", decoder=decoder, label_smoothing=each)
            for each in (least, most)
        )
        changes = {s: more[s] - less[s] for s in self.ends}
        return Finding(
            _verdict("label smoothing", changes, lambda each: lengthens(each, what)),
            f"From a smoothing of {least:g} to {most:g}, the length ratio of {what} changes by "
            f"{_at_each_end(changes, lambda each: shown(each, '+.3f'))}.",
        )
