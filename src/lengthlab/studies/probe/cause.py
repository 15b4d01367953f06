"""Whether a fault comes from the cap, the search or the model.

Plain samples show the model with no search. If they are free of a fault, or another search is,
then the search brings it out. If the samples have it too, no search will remove it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lengthlab.measures.interface import select, size
from lengthlab.report.glossary import listed, settings_title
from lengthlab.results.intervals import LEAST_INPUTS, interval
from lengthlab.results.scores import Key
from lengthlab.stages.decode import Decode
from lengthlab.studies.findings import Finding, shown
from lengthlab.studies.probe.design import SLICE_PREFIX
from lengthlab.studies.probe.faults import (
    CUT_OFF,
    SHORT,
    TOLERANCE,
    WHAT_HAPPENS,
    Sign,
    Yardstick,
    greatest_first,
)
from lengthlab.studies.results import Results

_SHOWN_IF_SOUND = ("loops", "cap")
_SHARE_LEFT = 0.25  # A decoder that leaves no more of a fault than this is free of it.


@dataclass(frozen=True)
class Inputs:
    """Some of the inputs of one system."""

    results: Results
    key: Key
    rows: np.ndarray
    title: str  # follows "the output is too short"; empty for all the single inputs

    @cached_property
    def yardstick(self) -> Yardstick:
        return Yardstick.of(self.results.design.systems[self.key])

    def signs(self, decoder: str, reached: int) -> list[Sign]:
        """A decoder's signs on those of these inputs that are among the first `reached`."""
        statistics, key = self.results.statistics, self.key._replace(decoder=decoder)
        rows = self.rows[self.rows < reached]
        if len(rows) < LEAST_INPUTS:
            return []
        singles = statistics.get(key._replace(join=1)) if key.join > 1 else None
        right_ratio = self.yardstick.right_ratio(singles)
        return self.yardstick.signs(select(statistics[key], rows), rows, right_ratio)


def causes(results: Results, key: Key) -> list[Finding]:
    """A finding for each fault, the greatest first, on the shortest inputs that show it."""
    found: dict[str, tuple[Inputs, Sign]] = {}
    tested = list(_inputs_by_length(results, key))
    for inputs in tested:
        for sign in greatest_first(inputs.signs(key.decoder, results.sentences(inputs.key))):
            found.setdefault(sign.fault, (inputs, sign))
    ranked = sorted(found.values(), key=lambda shown_by: -shown_by[1].values[0])
    return [_cause(inputs, sign) for inputs, sign in ranked] or [_no_fault(tested[0])]


def _inputs_by_length(results: Results, key: Key) -> Iterator[Inputs]:
    """All the single inputs; and then the longest of them, or else the longest join."""
    design, count = results.design, results.sentences(key)
    singles = Inputs(results, key, np.arange(count), "")
    yield singles
    if not singles.yardstick.should_end:
        return
    joins = [join for join in design.joins_tested[1:] if count // join >= LEAST_INPUTS]
    if joins:
        joined = key._replace(join=joins[-1])
        rows = np.arange(size(results.statistics[joined]))
        yield Inputs(results, joined, rows, f" for {joined.join} sentences at a time")
        return
    buckets = {
        name.removeprefix(SLICE_PREFIX).partition("-")[0]: np.flatnonzero(members[:count])
        for name, members in results.slices[key.corpus].items()
        if name != "all" and members[:count].sum() >= LEAST_INPUTS
    }
    if len(buckets) > 1:
        least, rows = buckets.popitem()
        settings = design.tests[key.corpus].corpus.settings
        title = f" for inputs from {least} {settings.unit(settings.source)}"
        yield Inputs(results, key, rows, title)


def _cause(inputs: Inputs, sign: Sign) -> Finding:
    fault = f"the output {WHAT_HAPPENS[sign.fault]}{inputs.title}"
    evidence = f"{_with(inputs.key.decoder)}, {sign.wording.format(shown(sign.values[None]))}."
    decode = inputs.results.design.systems[inputs.key].decode
    notes = decode.notes()
    if sign.fault != SHORT and (count := notes.get("outputs_past_their_end")):
        return Finding(
            f"The cause is the search, which ignores an end token: {fault}.",
            f"{evidence} {count:,} outputs ran on past it, as the model's generation config lacks "
            f"it. Its `eos_token_id` should be {notes['all_end_tokens']}.",
        )
    stopped = notes.get("answers_stopped_otherwise", 0) / len(inputs.rows)
    if sign.fault == SHORT and stopped >= sign.values[0] / 2:
        why = f"A filter or a call to a tool ended {notes['answers_stopped_otherwise']:,} answers."
        return Finding(f"The cause is the server: {fault}.", f"{evidence} {why}")
    if sign.fault == CUT_OFF:
        return Finding(f"The cause is the cap: {fault}.", f"{evidence} {_which_cap(decode, notes)}")

    names = ["sample", *inputs.results.design.study.beam_decoders()]
    rivals = {
        name: rival
        for name in names
        if name != inputs.key.decoder and (rival := _rival(inputs, sign, name))
    }
    for rival in rivals.values():
        if rival.is_free_of_it:
            return Finding(f"The cause is the search: {fault}.", f"{evidence} {rival.evidence}")
    if not (samples := rivals.get("sample")):
        advice = f"It takes samples of {LEAST_INPUTS} of these inputs to tell; see `samples`."
        return Finding(f"The cause is the search or the model: {fault}.", f"{evidence} {advice}")
    cause = "the model" if samples.has_it else "the search or the model"
    return Finding(f"The cause is {cause}: {fault}.", f"{evidence} {samples.evidence}")


def _which_cap(decode: Decode, notes: dict[str, Any]) -> str:
    cap = notes["max_length"]
    if notes.get("least_room", cap) < cap:
        return f"The model's positions leave some inputs only {notes['least_room']:,} tokens."
    if not decode.fits_cap:
        return f"That cap, of {cap:,} tokens, follows from your `max_length` (--max-length)."
    if notes.get("has_shipped_cap"):
        return f"That cap, of up to {cap:,} tokens, is in the model's generation config."
    return (
        f"That cap, of {cap:,} tokens, is the probe's own. If you deploy with another, give it as "
        "`max_length` (--max-length)."
    )


class _Rival(NamedTuple):
    """What another decoder shows of a fault. With few inputs, it may show neither."""

    is_free_of_it: bool
    has_it: bool
    evidence: str


def _rival(inputs: Inputs, sign: Sign, decoder: str) -> _Rival | None:
    reached = inputs.results.sentences(inputs.key._replace(decoder=decoder))

    def sign_of(name: str) -> Sign | None:
        alike = (other for other in inputs.signs(name, reached) if other.name == sign.name)
        return next((other for other in alike if np.isfinite(other.values[0])), None)

    theirs, ours = sign_of(decoder), sign_of(inputs.key.decoder)
    if not (theirs and ours):
        return None
    is_mostly_gone = theirs.values[0] <= max(sign.limit, ours.values[0] * _SHARE_LEFT)
    return _Rival(
        is_free_of_it=bool(is_mostly_gone and interval(ours.values - theirs.values)[0] > 0),
        has_it=theirs.is_present and interval(theirs.values)[0] > 0,
        evidence=f"{_with(decoder)}, that is {shown(theirs.values[None])}.",
    )


def _no_fault(singles: Inputs) -> Finding:
    signs = singles.signs(singles.key.decoder, len(singles.rows))
    shares = [
        sign.wording.format(f"{max(0, sign.values[0]):.1%}")
        for sign in signs
        if sign.name in _SHOWN_IF_SOUND
    ]
    evidence = f"{_with(singles.key.decoder)}, {listed(shares)}."
    if singles.yardstick.has_references:
        evidence += f" The length is not clearly off by over {TOLERANCE:.0%}."
    return Finding("No fault of the cap, the search or the model was found.", evidence)


def _with(decoder: str) -> str:
    return f"With {settings_title(decoder)}"
