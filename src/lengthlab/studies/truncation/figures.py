"""The figures of a truncation study, numbered as in Riley & Chiang."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from lengthlab.report.drawing import band_note
from lengthlab.report.exhibits import Figure
from lengthlab.report.titles import listed
from lengthlab.studies.truncation.design import TruncationDesign
from lengthlab.studies.truncation.panels import Panels

_PEAKEDNESS = ("entropy", "mass", "distinct")
# How to read each kind of panel.
_SURER = "Lower entropy, more mass and fewer distinct samples all mean that it is surer."
_LENGTH = "Under the dotted line, output is shorter than the references."
_REPEATS = "The lower a line, the more the output repeats itself; the dotted one is the references."


def _unique(*orders: int) -> list[str]:
    return [f"unique_{n}" for n in orders]


def figures(design: TruncationDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """The main figure, the paper's, and those of the mode, the divergence and the remedies."""
    corpora = {name: Panels(design, scores, name) for name in design.tests}
    every, bands = list(corpora.values()), band_note(len(design.study.seeds))
    yield Figure(
        "length-quality-repetition",
        "Length, quality and repetition, for each way to decode. From right to left the model sees "
        "ever less of the source. The dotted line is the references' own value: under it, a length "
        "ratio is too short, and fewer unique 1-grams mean more repetition than theirs. Search is "
        f"not drawn at s = 0, where it gives every source the same output. {bands}",
        [each.by_decoder("length_ratio", "bleu", "unique_1") for each in every],
        can_lead=True,
    )
    for figure in (*_papers_figures(design, corpora), *_further_figures(design, every)):
        yield replace(figure, caption=f"{figure.caption} {bands}")
    yield Figure(
        "remedies",
        "Each remedy beside plain search and sampling, on the first seed. A good one is high in "
        "BLEU and chrF, and near the references' dotted line in length and in unique 1-grams. "
        f"{band_note(1)}",
        [
            [panel for metric in metrics for panel in each.by_remedy(metric)]
            for each in every
            for metrics in (("bleu", "chrf"), ("length_ratio", "unique_1"))
        ],
    )


def _papers_figures(design: TruncationDesign, corpora: dict[str, Panels]) -> Iterator[Figure]:
    every, beam = list(corpora.values()), design.study.main_beam
    baselines = design.study.baselines
    beside = f" The models are set beside {listed(baselines)}." if baselines else ""
    surer = f"{_SURER} {design.hint_note}".rstrip()
    yield Figure(
        "figure-01-peakedness",
        f"How sure the model is of its output, measured on samples. {surer}{beside}",
        [each.of("sample", *_PEAKEDNESS) for each in every],
    )
    yield Figure(
        "figure-02-bleu",
        f"Quality of beam search, with a line for each beam size k. Higher is better.{beside}",
        [each.by_beam("bleu") for each in every],
    )
    yield Figure(
        "figure-03-search-length",
        f"Length of beam search's output, with a line for each beam size k. {_LENGTH}",
        [each.by_beam("length_ratio") for each in every],
    )
    yield Figure(
        "figure-05-sample-length",
        f"Length of samples. {_LENGTH}",
        [each.of("sample", "length_ratio") for each in every],
    )
    for name, what, decoder in (
        ("figure-06-sample-repetition", "samples", "sample"),
        ("figure-09-greedy-repetition", "greedy search", "beam-1"),
    ):
        yield Figure(
            name,
            f"Repetition in {what}, as unique n-grams. {_REPEATS}",
            [each.of(decoder, *_unique(n, n + 1, n + 2)) for each in every for n in (1, 4)],
        )
    for place, (name, each) in enumerate(corpora.items()):
        # The paper shows its second language pair in an appendix.
        repetition, peakedness, degeneration = (10, 11, 12) if place else (4, 7, 8)
        yield Figure(
            f"figure-{repetition:02}-search-repetition-{name}",
            f"Repetition in search, as unique n-grams, for each beam size k. {_REPEATS}",
            [each.by_beam(*_unique(n, n + 1)) for n in (1, 3)],
        )
        if len(design.study.label_smoothing) > 1:
            yield Figure(
                f"figure-{peakedness:02}-smoothing-peakedness-{name}",
                f"How sure the model is, with a line for each label smoothing. {surer}",
                [each.by_smoothing("sample", *_PEAKEDNESS)],
            )
            yield Figure(
                f"figure-{degeneration:02}-smoothing-degeneration-{name}",
                "Length and repetition of samples and of search, with a line for each label "
                "smoothing. Where the lines part, smoothing matters. The dotted line is the "
                "references' own value.",
                [
                    each.by_smoothing("sample", metric) + each.by_smoothing(beam, metric)
                    for metric in ("length_ratio", "unique_1")
                ],
            )


def _further_figures(design: TruncationDesign, every: list[Panels]) -> Iterator[Figure]:
    if design.study.exact:
        rows = []
        for each in every:
            rows.append(each.by_beam("length_ratio_searched", "search_errors", also=("exact",)))
            rows.append(each.of("exact", "empty", "proven"))
        yield Figure(
            "mode",
            "The most probable output that exact search found, on the sentences that it searched: "
            "its length beside the beams', each beam's search errors, how often it is empty, and "
            f"how often it is proven. {_LENGTH}",
            rows,
        )
    yield Figure(
        "divergence",
        "The model's divergence from the true probabilities, summed over a sentence. "
        "Lower is better, and 0 is perfect.",
        [each.by_smoothing("forced", "kl") for each in every],
    )
