"""What a study with `explain` shows of why the mode is short: findings, a table and two figures.

measures/mode.py has the account that they test.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lengthlab.decoders.outputs import OutputChunk, read_outputs
from lengthlab.report.figures import Figure, in_rows
from lengthlab.report.glossary import corpus_title, decoder_title
from lengthlab.report.tables import Row, Table
from lengthlab.results.intervals import estimate
from lengthlab.results.scores import Key, where
from lengthlab.results.verdicts import Part, require
from lengthlab.storage import read_json
from lengthlab.studies.claims import LEAST_PROVEN
from lengthlab.studies.design import Design
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.findings import Finding, Statement, by_sign, possible, shown, side
from lengthlab.studies.results import INTERVALS, Results, estimate_columns
from lengthlab.studies.settings import BY_LENGTH
from lengthlab.studies.stories import Examples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The account is of the first order. Before any run here, trials found it off by up to this much.
ACCOUNT_ERROR = 0.18
# Under this foretold ratio it can be off by much more, as it is for the generated language's truth.
LEAST_TO_SPLIT = 0.5
FOUND = "mode_ratio_found"
RATIOS_NOTE = (
    "The mode's length over the samples' mean length, in pieces. It is foretold from the spread of "
    "the samples' lengths, and found by taking the best output of each length. Exact search is "
    f"shown where it proved {LEAST_PROVEN:.0%} of its results. The account can be off by "
    f"{ACCOUNT_ERROR}, and by more where it foretells under {LEAST_TO_SPLIT}. A mode that falls "
    "further short of it shows a fault of the model's own."
)
RATIO_COLOURS = {"foretold": "darkorange", "found": "C0", "exact": "crimson"}
_BARS_HEIGHT, _NATS_UNDER_MARKS = 0.3, 15


def explanation_findings(results: Results) -> Iterator[tuple[str, Finding]]:
    """For the models that a story would show, how much of the shortening is their own."""
    design = results.design
    for setup in design.setups if design.study.explain else ():
        keys = _shown_models(design, setup)
        title = f"the mode of {setup.recipe} on {corpus_title(design.tests[setup.corpus])}"
        for key in keys:
            for headline, evidence, _ in possible(Evidence(results, key), [_causes, _smoothing]):
                named = f"{design.model_title(key)}: {headline}" if len(keys) > 1 else headline
                yield title, Finding(named[0].upper() + named[1:], evidence)


def _shown_models(design: Design[Any], setup: Key) -> list[Key]:
    """The keys of `by-length` for the models of one corpus and recipe that stand for the rest."""
    keys = design.in_story_views(setup._replace(decoder=BY_LENGTH))
    return design.shown_in_story(
        [key for key in keys if not design.gap(design.systems[key].decode.model)]
    )


def _causes(study: Evidence[Any]) -> Statement:
    foretold, found = study.score("mode_ratio_spread"), study.score(FOUND)
    count = min(study.sentences(decoder) for decoder in (BY_LENGTH, "sample"))
    evidence = (
        f"On the first {count:,} inputs, it has {shown(found, '.0%')} of the samples' length."
    )
    if side(1 - found) <= 0:
        headline = "the mode is not clearly shorter than the samples."
        evidence += f" The account foretells {shown(foretold, '.0%')}."
    elif estimate(foretold) < LEAST_TO_SPLIT:
        headline = "the mode is short, and lengths spread too widely to tell its two causes apart."
        evidence += (
            f" The account foretells {shown(foretold, '.0%')}, but under {LEAST_TO_SPLIT:.0%} it "
            "can be far too low."
        )
    else:
        headline, split = _split(foretold, found)
        evidence += f" {split}"
    if empty := estimate(study.score("empty")):
        evidence += f" The best output that was found is empty for {empty:.1%} of them."
    return Statement(headline, evidence)


def _split(foretold: np.ndarray, found: np.ndarray) -> tuple[str, str]:
    """A headline and its evidence, on how much of a short mode is the model's own fault."""
    its_own = foretold - found
    if estimate(its_own) > 0:
        beyond, rest = "more", f"which leaves {shown(its_own, '.0%')} as this model's own loss"
    else:
        beyond, rest = "less", f"and this one loses {shown(-its_own, '.0%')} less than that"
    comparisons = {"holds": "about as", "fails": f"and {beyond} so than"}
    status = Part("", its_own, within=ACCOUNT_ERROR).status
    compared = comparisons.get(status, f"perhaps {beyond} so than")
    return (
        f"the mode is short, {compared} the spread of lengths foretells.",
        f"By the account, any model with this spread would lose {shown(1 - foretold, '.0%')}, "
        f"{rest}. The account itself can be off by {ACCOUNT_ERROR:.0%} either way.",
    )


def _smoothing(study: Evidence[Any]) -> Statement:
    least, most = study.key.label_smoothing, max(study.settings.label_smoothing, default=0)
    require(least < most)
    foretold, found = (
        study.score(metric, label_smoothing=most) - study.score(metric)
        for metric in ("mode_ratio_spread", FOUND)
    )
    words = ("rises", "falls", "does not clearly change")
    return Statement(
        f"with label smoothing, the mode's share of the samples' length {by_sign(found, *words)}. "
        f"The account foretells that it {by_sign(foretold, *words)}.",
        f"From a smoothing of {least:g} to {most:g}, that share "
        f"changes by {shown(found, '+.2f')}, and the foretold one by {shown(foretold, '+.2f')}.",
    )


def explanation_table(results: Results) -> Table:
    """A row for each model: the account's two numbers, what it foretells, and what was found."""
    explained = where(results.scores, decoder=BY_LENGTH, metric=FOUND, slice="all")
    rows = []
    for system in explained.drop_duplicates(list(set(Key._fields) - {"seed"})).to_dict("records"):
        key = Key(*(system[name] for name in Key._fields))
        exact = key._replace(decoder="exact")
        row: Row = {name: system[name] for name in ("corpus", "view", "recipe", "label_smoothing")}
        row["n"] = system["n"]
        for metric in ("sample_spread", "token_cost", "mode_ratio_spread", FOUND, "empty"):
            row |= estimate_columns(results, metric, key, metric)
        row |= estimate_columns(results, "by exact search", exact, FOUND)
        rows.append(row | estimate_columns(results, "proven", exact, "proven"))
    return Table(
        "explanation",
        "The mode's length over the samples' mean length, on n sentences: as the spread of lengths "
        "and the cost of a token foretell it, and as it is found. Exact search may cover fewer "
        f"sentences. Mean over seeds. {INTERVALS}",
        rows,
    )


def mode_ratios(scores: pd.DataFrame) -> pd.DataFrame:
    """Rows of the metric FOUND to draw, with a name from RATIO_COLOURS in place of each decoder."""
    scores = where(scores, slice="all", join=1)
    of_lengths, of_exact = where(scores, decoder=BY_LENGTH), where(scores, decoder="exact")
    model = ["corpus", "view", "recipe", "label_smoothing"]
    proven = where(of_exact, metric="proven").groupby(model)["value"].min()
    sound = proven[proven >= LEAST_PROVEN].index.to_frame(index=False)
    return pd.concat(
        [
            where(of_lengths, metric="mode_ratio_spread").assign(metric=FOUND, decoder="foretold"),
            where(of_lengths, metric=FOUND).assign(decoder="found"),
            where(of_exact, metric=FOUND).merge(sound),
        ]
    )


def sentence_figures(design: Design[Any]) -> Iterator[Figure]:
    """For each corpus and recipe, the best score at each length for the example sentences."""
    caption = (
        "The log-probability of the best output of each length. The grey bars show how often "
        "samples have that length. A likely length is shared among very many outputs, so the best "
        "single output, the mode, tends to lie left of the bars. A high point far to the left is a "
        "plainly wrong ending, to which the model still gives a little probability."
    )
    for setup in design.setups if design.study.explain else ():
        test, keys = design.tests[setup.corpus], _shown_models(design, setup)
        examples = Examples(test, design.examples(test))
        panels = [
            panel
            for number, (_, reference) in examples.pairs.items()
            for key in keys
            if (panel := _Lengths.of(design, key, number, reference))
        ]
        name = f"best-of-each-length-{setup.corpus}-{setup.recipe}"
        yield Figure(name, caption, in_rows(panels, 2 if len(keys) == 2 else 3))


@dataclass(frozen=True)
class _Lengths:
    """A panel for one model and one sentence."""

    title: str
    best: OutputChunk  # of each length, the mode first
    samples: OutputChunk
    marks: dict[str, tuple[int, float]]  # the length and the log-probability of each, by its label

    @classmethod
    def of(cls, design: Design[Any], key: Key, number: int, reference: str) -> _Lengths | None:
        """None if a limit left the sentence out."""

        def outputs(decoder: str) -> OutputChunk | None:
            decode = design.systems[key._replace(decoder=decoder)].decode
            return next(read_outputs(Path(decode.path), [number - 1]), None)

        beam_name = design.study.main_beam
        best, samples, beam = map(outputs, (BY_LENGTH, "sample", beam_name))
        if not (best and samples and beam):
            return None
        marks = {
            label: (chunk.length[0], chunk.log_prob[0])
            for label, chunk in (("mode", best), (decoder_title(beam_name), beam))
        }
        story = design.stories[key._replace(decoder=beam_name)]
        if stops := read_json(Path(story.path))["sentences"][str(number)]["stops"]:
            codec = story.model.files().output_codec(story.root, trust_code=True)
            [length] = codec.encode_targets([reference]).lengths
            marks["reference"] = length, stops[-1]["log_prob"]
        return cls(f"{design.model_title(key)}, sentence {number}", best, samples, marks)

    def __call__(self, ax: Axes) -> None:
        counts = np.bincount(self.samples.length, self.samples.draws)
        heights = _BARS_HEIGHT * counts / counts.max()  # as shares of the panel's height
        edges, transform = np.arange(len(counts) + 1) - 0.5, ax.get_xaxis_transform()
        ax.stairs(heights, edges, fill=True, color="0.8", label="samples", transform=transform)

        order = np.argsort(self.best.length)
        lengths, log_probs = self.best.length[order], self.best.log_prob[order]
        ax.plot(lengths, log_probs, ".-", color="C0", lw=1, label="best of each length")
        styles = (("o", "crimson", 8), ("s", "seagreen", 5), ("*", "black", 9))
        for (label, point), (marker, colour, size) in zip(self.marks.items(), styles, strict=False):
            ax.plot(*point, marker, color=colour, markersize=size, label=label)

        # Improbable lengths would flatten the part that matters.
        marked = [log_prob for _, log_prob in self.marks.values() if np.isfinite(log_prob)]
        bottom, top = min(marked) - _NATS_UNDER_MARKS, max(marked)
        ax.set_ylim(bottom, top + (top - bottom) / 12)
        ax.locator_params("x", integer=True)
        ax.set(title=self.title, xlabel="Length in pieces", ylabel="Log-probability")
