"""What a truncation study did, its findings, and the paper's claims R1 to R9."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from lengthlab.measures.repetition import ORDERS
from lengthlab.report.glossary import corpus_title, listed
from lengthlab.results.intervals import estimate
from lengthlab.results.verdicts import Claim, Part, require
from lengthlab.studies.evidence import Evidence, LengthRatio
from lengthlab.studies.findings import (
    Finding,
    Statement,
    as_one,
    bleu_change,
    by_sign,
    described_tests,
    endings,
    has_interval,
    length_fault,
    length_verdict,
    lengthens,
    mean_length,
    more_or_less,
    percent,
    possible,
    raises_quality,
    repetition,
    search_note,
    shown,
    state,
)
from lengthlab.studies.results import Results
from lengthlab.studies.truncation.design import TruncationDesign

SEARCH = "beam-4"
# The units of effects.
_SLOPE = "per 100 points of s, on a fitted line"
_MEAN = ", as a mean over all s"
_LENGTH, _UNIQUE = "share of the references' length", "share of 1-grams"
_RIGHT = 0.05  # A length ratio this near to 1 counts as right.
Value = TypeVar("Value")


class TruncationEvidence(Evidence[TruncationDesign]):
    """One corpus and recipe, at each percentage s of the source."""

    def at(
        self,
        percent: int,
        decoder: str,
        metric: str,
        smoothing: float = 0.0,
        limit: int | None = None,
    ) -> np.ndarray:
        """[seeds, 1 + resamples] at one s. As in the paper, the default is no smoothing."""
        view = f"prefix-{percent}"
        return self.score(
            metric, "all", limit, view=view, decoder=decoder, label_smoothing=smoothing
        )

    def at_ends(self, metric: str, **changes: Any) -> dict[int, np.ndarray]:
        """A score at the greatest s and at the least."""
        ends = self.design.end_percents
        return {s: self.score(metric, view=f"prefix-{s}", **changes) for s in ends}

    def ratios_at_ends(self, **changes: Any) -> dict[int, LengthRatio]:
        """The length ratio at the greatest s and at the least."""
        ends = self.design.end_percents
        return {s: self.length_ratio(view=f"prefix-{s}", **changes) for s in ends}

    def percents(self, decoder: str) -> list[int]:
        """The values of s that a decoder is judged on. Search leaves out 0."""
        chosen = [s for s in sorted(self.settings.percents) if s or decoder == "sample"]
        require(chosen)
        return chosen

    @property
    def low(self) -> int:
        """The least s above 0."""
        low = self.percents(SEARCH)[0]
        require(low < 100)
        return low

    @property
    def wide(self) -> str:
        """The widest beam."""
        require(max(self.settings.beams) > 1)
        return f"beam-{max(self.settings.beams)}"

    def slope(self, decoder: str, metric: str) -> np.ndarray:
        """A score's least-squares change over 100 points of s, even if the study spans fewer."""
        percents = self.percents(decoder)
        require(len(percents) > 1)
        centred = (np.array(percents) - np.mean(percents)) / 100
        values = [self.at(s, decoder, metric) for s in percents]
        slope: np.ndarray = np.tensordot(centred, values, 1) / (centred @ centred)
        return slope

    def smoothing_effect(self, decoder: str, metric: str) -> np.ndarray:
        """A score's mean change from no label smoothing to 0.1, or else to the study's least."""
        smoothed = sorted(value for value in self.settings.label_smoothing if value)
        require(smoothed)
        smoothing = 0.1 if 0.1 in smoothed else smoothed[0]
        changes = [
            self.at(s, decoder, metric, smoothing) - self.at(s, decoder, metric)
            for s in self.percents(decoder)
        ]
        mean: np.ndarray = np.mean(changes, 0)
        return mean


EVIDENCE = TruncationEvidence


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


def answer(study: TruncationEvidence) -> Statement:
    """Beam search's length at the greatest s and at the least, and then the samples'."""
    ratios = study.ratios_at_ends()
    first, *others = ratios
    penalty = study.design.recipes[study.key.recipe].length_penalty
    text = "Beam search with a length penalty" if penalty else "Beam search"
    text += f" writes {percent(ratios[first].values)} of the right length {_from(first)}"
    text += "".join(f", and {percent(ratios[s].values)} {_from(s)}" for s in others)
    searched = Statement(f"{text}.", "", list(ratios.values()))
    return as_one([searched, *possible(study, [_samples_in_brief])])


def _samples_in_brief(study: TruncationEvidence) -> Statement:
    views = [f"prefix-{s}" for s in study.percents("sample")]
    ratios = [study.length_ratio(view=view, decoder="sample") for view in views]
    if all(Part("", ratio.values - 1, within=_RIGHT).status == "holds" for ratio in ratios):
        return Statement("Samples stay right.", "", ratios)
    rising = sorted((ratio.values for ratio in ratios), key=estimate)
    least, most = percent(rising[0]), percent(rising[-1])
    shares = least if least == most else f"between {least} and {most}"
    return Statement(f"Samples have {shares}.", "", ratios)


def _from(s: int) -> str:
    part = {10: "a tenth", 20: "a fifth", 50: "half", 0: "none"}.get(s, f"{s}%")
    return "in translation" if s == 100 else f"from {part} of the source"


def findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of the models that it is about."""
    top = max(results.design.study.percents)
    for setup in results.design.setups:
        study = TruncationEvidence(results, setup._replace(view=f"prefix-{top}"))
        title = f"recipe {setup.recipe} on {corpus_title(study.test)}"
        if setup.label_smoothing:
            title += f", with label smoothing {setup.label_smoothing:g}"
        title += search_note(study.design, setup.recipe)
        for finding in state(study, FINDINGS, spare=[endings, mean_length]):
            yield title, finding


def _length(study: TruncationEvidence) -> Statement:
    ratios = study.ratios_at_ends()
    searched = Statement(
        _verdict("beam search's output is", ratios, length_verdict),
        f"At {study.beam}, the output is {_at_each_end(ratios, length_fault)}.",
        list(ratios.values()),
    )
    return as_one([searched, *possible(study, [_samples])])


def _samples(study: TruncationEvidence) -> Statement:
    count, sampled = study.sentences("sample"), study.ratios_at_ends(decoder="sample")
    searched = study.ratios_at_ends(limit=count)
    ratios = [*sampled.values(), *searched.values()]
    nearer = {s: abs(searched[s].values - 1) - abs(sampled[s].values - 1) for s in sampled}
    if 0 in study.settings.percents:  # Unlike search, sampling is worth measuring there.
        sampled[0] = study.length_ratio(view="prefix-0", decoder="sample")
        ratios.append(sampled[0])
    if not all(has_interval(ratio.values) for ratio in sampled.values()):
        return Statement("", "", ratios)  # Too few to be judged are still checked for the cap.
    evidence = f"Random samples are {_at_each_end(sampled, length_fault)}."
    if count < study.sentences(study.key.decoder):
        evidence += (
            f" They cover the first {count:,} sentences, where beam search's output is "
            f"{_at_each_end(searched, length_fault)}."
        )
    words = ("nearer to the right length", "further off", "not clearly nearer or further off")
    headline = _verdict("samples are", nearer, lambda gain: by_sign(gain, *words))
    return Statement(headline, evidence, ratios)


def _beam_size(study: TruncationEvidence) -> Statement:
    least, most = min(study.settings.beams), max(study.settings.beams)
    require(least < most)
    narrow, wide = (study.ratios_at_ends(decoder=f"beam-{size}") for size in (least, most))
    changes = {s: wide[s].values - narrow[s].values for s in wide}
    return Statement(
        _verdict("a wider beam", changes, lengthens),
        f"From beam size {least} to {most}, the length ratio changes by "
        f"{_at_each_end(changes, partial(shown, form='+.3f'))}.",
        [*narrow.values(), *wide.values()],
    )


def _mode(study: TruncationEvidence) -> Statement:
    count, ratios = study.sentences("exact"), study.ratios_at_ends(decoder="exact")

    def shares(metric: str) -> str:
        values = study.at_ends(metric, decoder="exact")
        return _at_each_end(values, lambda share: f"{estimate(share):.0%}")

    return Statement(
        _verdict("the most probable output found is", ratios, length_verdict),
        f"On {count:,} sentences, exact search's output is {_at_each_end(ratios, length_fault)}. "
        f"Of these outputs, the share that is empty is {shares('empty')}. "
        f"The share that is proven to be the most probable of all is {shares('proven')}.",
        list(ratios.values()),
    )


def _remedies(study: TruncationEvidence) -> Statement:
    require(study.settings.remedies)
    ratios = {name: study.length_ratio(decoder=name) for name in study.settings.remedies}
    best = min(ratios, key=lambda name: abs(estimate(ratios[name].values) - 1))
    # A remedy runs on the first seed, and perhaps on fewer sentences.
    plain = study.score("bleu", limit=study.sentences(best))[:1]
    change = study.score("bleu", decoder=best) - plain
    evidence = (
        f"Its output is {length_fault(ratios[best])} {_given(max(study.settings.percents))}, and "
        f"beside {study.beam} its BLEU {bleu_change(change)}."
    )
    if len(ratios) > 1:
        evidence += f" Of {len(ratios)} remedies, it came nearest to the right length here."
    return Statement(
        f"The remedy {best} {raises_quality(change)}.", evidence, list(ratios.values())
    )


def _quality(study: TruncationEvidence) -> Statement:
    bleu = study.at_ends("bleu")
    low, top = min(bleu), max(bleu)
    if low < top:
        headline = f"Seeing less of the source {raises_quality(bleu[low] - bleu[top])}."
    else:
        headline = f"Translation quality is BLEU {estimate(bleu[top]):.0f} out of 100."
    scores = _at_each_end(bleu, partial(shown, form=".1f"))
    return Statement(headline, f"At {study.beam}, BLEU is {scores}.")


def _repetition(study: TruncationEvidence) -> Statement:
    repeated = {s: 1 - unique for s, unique in study.at_ends("unique_1").items()}
    low, top = min(repeated), max(repeated)
    if low == top:
        return repetition(study)
    verdict = more_or_less(repeated[low] - repeated[top])
    natural = 1 - study.score("unique_1", decoder="reference")
    return Statement(
        f"With less of the source, beam search repeats itself {verdict}.",
        f"The share of an output's {study.unit} that are repeats is "
        f"{_at_each_end(repeated, shown)}. In the references it is {shown(natural)}.",
    )


def _smoothing(study: TruncationEvidence) -> Statement:
    least, most = study.key.label_smoothing, max(study.settings.label_smoothing, default=0)
    require(least < most)
    if study.settings.samples:
        decoder, what = "sample", "samples"
    else:
        decoder, what = study.key.decoder, "beam search's outputs"
    less = study.ratios_at_ends(decoder=decoder, label_smoothing=least)
    more = study.ratios_at_ends(decoder=decoder, label_smoothing=most)
    changes = {s: more[s].values - less[s].values for s in more}
    return Statement(
        _verdict("label smoothing", changes, partial(lengthens, what=what)),
        f"From a smoothing of {least:g} to {most:g}, the length ratio of {what} changes by "
        f"{_at_each_end(changes, partial(shown, form='+.3f'))}.",
        [*less.values(), *more.values()],
    )


FINDINGS = [_length, _beam_size, _mode, _remedies, _quality, _repetition, _smoothing]


def _given(s: int) -> str:
    source = {100: "the whole source", 0: "no source"}.get(s, f"{s}% of the source")
    return f"given {source}"


def _at_each_end(values: Mapping[int, Value], phrase: Callable[[Value], str]) -> str:
    """The phrase for each s, and the source that was given there."""
    return listed(f"{phrase(value)} {_given(s)}" for s, value in values.items())


def _verdict(subject: str, values: Mapping[int, Value], phrase: Callable[[Value], str]) -> str:
    """A sentence with the phrase for each s, said once if it is the same at each."""
    clauses = {s: f"{subject} {phrase(value)}" for s, value in values.items()}
    if len(set(clauses.values())) == 1:
        text = clauses[max(clauses)]
    else:
        text = "; ".join(f"{_given(s)}, {clause}" for s, clause in clauses.items())
    return f"{text[0].upper()}{text[1:]}."


def _r1(study: TruncationEvidence) -> Iterator[Part]:
    entropy, distinct, mass = (study.slope("sample", m) for m in ("entropy", "distinct", "mass"))
    yield Part("fall in entropy over s", -entropy, f"nats {_SLOPE}")
    yield Part("fall in distinct samples over s", -distinct, f"samples {_SLOPE}")
    yield Part("rise in mass over s", mass, f"probability {_SLOPE}")


def _r2(study: TruncationEvidence) -> Iterator[Part]:
    yield Part("rise in BLEU over s", study.slope(SEARCH, "bleu"), f"BLEU points {_SLOPE}")


def _r3(study: TruncationEvidence) -> Iterator[Part]:
    def gap(s: int) -> np.ndarray:
        return study.at(s, "beam-1", "length_ratio") - study.at(s, study.wide, "length_ratio")

    yield Part(f"length ratio, beam-1 minus {study.wide}, at s = 100", gap(100), _LENGTH)
    growth = gap(study.low) - gap(100)
    yield Part(f"that gap at s = {study.low} minus the gap at 100", growth, _LENGTH)


def _r4(study: TruncationEvidence) -> Iterator[Part]:
    ratio = study.at(study.low, "beam-1", "length_ratio")
    yield Part(f"greedy length ratio at s = {study.low}", ratio, _LENGTH, above=1)


def _r5(study: TruncationEvidence) -> Iterator[Part]:
    for n in ORDERS:
        slope = study.slope(SEARCH, f"unique_{n}")
        yield Part(f"rise in unique {n}-grams over s", slope, f"share of {n}-grams {_SLOPE}")
    gap = study.at(100, SEARCH, "unique_1") - study.at(100, "reference", "unique_1")
    yield Part("unique 1-grams minus the reference's at s = 100", gap, _UNIQUE, within=0.02)


def _r6(study: TruncationEvidence) -> Iterator[Part]:
    gain = study.at(study.low, study.wide, "unique_1") - study.at(study.low, "beam-1", "unique_1")
    yield Part(f"unique 1-grams, {study.wide} minus beam-1, at s = {study.low}", gain, _UNIQUE)


def _r7(study: TruncationEvidence) -> Iterator[Part]:
    for s in study.percents("sample"):
        excess = study.at(s, "sample", "length_ratio") - 1
        yield Part(f"length ratio minus 1 at s = {s}", excess, _LENGTH, within=_RIGHT)
        reference = study.at(s, "reference", "unique_1", limit=study.settings.sample_limit)
        gap = study.at(s, "sample", "unique_1") - reference
        yield Part(f"unique 1-grams minus the reference's at s = {s}", gap, _UNIQUE, within=0.02)


def _r8(study: TruncationEvidence) -> Iterator[Part]:
    change = study.smoothing_effect
    yield Part("rise in entropy", change("sample", "entropy"), f"nats{_MEAN}")
    yield Part("fall in mass", -change("sample", "mass"), f"probability{_MEAN}")
    yield Part(
        "rise in the samples' length ratio", change("sample", "length_ratio"), _LENGTH + _MEAN
    )


def _r9(study: TruncationEvidence) -> Iterator[Part]:
    for what, decoder, metric, unit, margin in (
        ("search's length ratio", SEARCH, "length_ratio", _LENGTH, 0.03),
        ("search's unique 1-grams", SEARCH, "unique_1", _UNIQUE, 0.02),
        ("the samples' unique 1-grams", "sample", "unique_1", _UNIQUE, 0.02),
    ):
        change = study.smoothing_effect(decoder, metric)
        yield Part(f"change in {what}", change, unit + _MEAN, within=margin)


CLAIMS = [
    Claim(
        "R1",
        "As s rises, entropy and distinct samples fall, and mass rises",
        "Figure 1",
        "figure-01",
        _r1,
    ),
    Claim(
        "R2", "BLEU rises with s", "Figure 2: to 34.7 (de-en) and 17.5 (zh-en)", "figure-02", _r2
    ),
    Claim(
        "R3", "Wider beams give shorter output, and more so at low s", "Figure 3", "figure-03", _r3
    ),
    Claim(
        "R4", "At low s, greedy output is longer than the reference", "Figure 3", "figure-03", _r4
    ),
    Claim(
        "R5",
        "Search output repeats more as s falls, and hardly at all in full translation",
        "Figures 4, 9, 10",
        "search-repetition",
        _r5,
    ),
    Claim("R6", "Wider beams repeat less", "Figures 4, 10", "search-repetition", _r6),
    Claim(
        "R7", "Samples show neither length bias nor repetition", "Figures 5, 6", "figure-05", _r7
    ),
    Claim(
        "R8",
        "Label smoothing raises entropy, lowers mass and lengthens samples",
        "Figures 7, 8, 11, 12",
        "smoothing-peakedness",
        _r8,
    ),
    Claim(
        "R9",
        "Label smoothing leaves search length, and all repetition, alone",
        "Figures 8, 12",
        "smoothing-degeneration",
        _r9,
    ),
]
