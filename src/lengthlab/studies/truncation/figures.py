"""The figures of a truncation study, numbered as in Riley & Chiang."""

from collections.abc import Iterator

import pandas as pd

from lengthlab.report.exhibits import Figure
from lengthlab.studies.truncation.design import TruncationDesign
from lengthlab.studies.truncation.panels import Panels

_PEAKEDNESS = ("entropy", "mass", "distinct")


def _unique(*orders: int) -> list[str]:
    return [f"unique_{n}" for n in orders]


def figures(design: TruncationDesign, scores: pd.DataFrame) -> Iterator[Figure]:
    """The paper's figures, then those of the mode, the divergence and the remedies."""
    corpora = {name: Panels(design, scores, name) for name in design.tests}
    every, beam = list(corpora.values()), design.study.main_beam
    yield Figure(
        "figure-01-peakedness",
        "How peaked the distribution is, from samples",
        [each.of("sample", *_PEAKEDNESS) for each in every],
    )
    yield Figure("figure-02-bleu", "BLEU of beam search", [each.by_beam("bleu") for each in every])
    yield Figure(
        "figure-03-search-length",
        "Output length over reference length, for each beam size",
        [each.by_beam("length_ratio") for each in every],
    )
    yield Figure(
        "figure-05-sample-length",
        "Length of samples",
        [each.of("sample", "length_ratio") for each in every],
    )
    for name, caption, decoder in (
        ("figure-06-sample-repetition", "Repetition in samples", "sample"),
        ("figure-09-greedy-repetition", "Repetition in greedy search", "beam-1"),
    ):
        yield Figure(
            name,
            caption,
            [each.of(decoder, *_unique(n, n + 1, n + 2)) for each in every for n in (1, 4)],
        )
    for place, (name, each) in enumerate(corpora.items()):
        # The paper shows its second language pair in an appendix.
        repetition, peakedness, degeneration = (10, 11, 12) if place else (4, 7, 8)
        yield Figure(
            f"figure-{repetition:02}-search-repetition-{name}",
            "Repetition in search, for each beam size",
            [each.by_beam(*_unique(n, n + 1)) for n in (1, 3)],
        )
        if len(design.study.label_smoothing) > 1:
            yield Figure(
                f"figure-{peakedness:02}-smoothing-peakedness-{name}",
                "Label smoothing and peakedness",
                [each.by_smoothing("sample", *_PEAKEDNESS)],
            )
            rows = [
                each.by_smoothing("sample", metric) + each.by_smoothing(beam, metric)
                for metric in ("length_ratio", "unique_1")
            ]
            yield Figure(
                f"figure-{degeneration:02}-smoothing-degeneration-{name}",
                "Label smoothing, length and repetition",
                rows,
            )
    yield from _further_figures(design, every)


def _further_figures(design: TruncationDesign, every: list[Panels]) -> Iterator[Figure]:
    if design.study.exact:
        rows = []
        for each in every:
            rows.append(each.by_beam("length_ratio_searched", "search_errors", also=("exact",)))
            rows.append(each.of("exact", "empty", "proven"))
        yield Figure(
            "mode",
            "The most probable output, on the sentences searched: "
            "its length, how often each beam misses it, "
            "how often it is empty, and how often the search proved it within its budget",
            rows,
        )
    yield Figure(
        "divergence",
        "How far the model is from the true distribution, for one sentence",
        [each.by_smoothing("forced", "kl") for each in every],
    )
    rows = [
        [panel for metric in metrics for panel in each.by_remedy(metric)]
        for each in every
        for metrics in (("bleu", "chrf"), ("length_ratio", "unique_1"))
    ]
    yield Figure("remedies", "Remedies: quality, length and repetition, on one seed", rows)
