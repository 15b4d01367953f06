"""A probe's findings on the length of input from which the output goes wrong."""

from functools import partial

from lengthlab.measures.interface import divided
from lengthlab.report.glossary import listed
from lengthlab.results.intervals import LEAST_INPUTS, estimate
from lengthlab.results.verdicts import Part, require
from lengthlab.studies.evidence import LengthRatio
from lengthlab.studies.findings import (
    Statement,
    as_one,
    has_interval,
    possible,
    shown,
    side,
)
from lengthlab.studies.probe.design import SLICE_PREFIX, source_lengths
from lengthlab.studies.probe.diagnosis import (
    NOT_JUDGED,
    SOUND_RATIOS,
    Join,
    SafeLength,
)
from lengthlab.studies.probe.evidence import ProbeEvidence
from lengthlab.studies.probe.faults import TOLERANCE


def joined_sentences(study: ProbeEvidence) -> Statement:
    """What joining does to the length, and the safe length."""
    longest = study.longest_join
    ratio = study.length_ratio(join=longest.size)
    safe_length, ratios = _safe_length(study)
    return Statement(
        _effect_of_joining(study.joins),
        f"{safe_length} With {longest.size} sentences at a time ({longest.source_words:.0f} "
        f"{study.source_unit}), the output has {study.length(ratio)}{study.and_bleu(ratio)}.",
        [ratio, *ratios],
    )


def longer_inputs(study: ProbeEvidence) -> Statement:
    """With no joins, the longer inputs of the test set are set against its shortest."""
    require(len(study.design.joins_tested) == 1 and study.test.has_references)
    slices = study.results.slices[study.key.corpus]
    buckets = [name for name in slices if name != "all" and slices[name].sum() >= LEAST_INPUTS]
    require(len(buckets) > 1)
    shortest, *longer = map(study.length_ratio, buckets)
    require(estimate(shortest.values) > 0)
    changes = [
        Part("", divided(ratio.values, shortest.values) - 1, within=TOLERANCE) for ratio in longer
    ]
    statuses = [change.status for change in changes]
    place = statuses.index("fails") if "fails" in statuses else -1

    def span(ratio: LengthRatio) -> str:
        return f"{ratio.slice_name.removeprefix(SLICE_PREFIX)} {study.source_unit}"

    if "fails" in statuses:
        wrong = "falls short" if changes[place].estimate < 0 else "runs long"
        headline = (
            f"Beside the shortest inputs, the output {wrong} for those of {span(longer[place])}."
        )
    elif set(statuses) == {"holds"}:
        headline = "Longer inputs change the length ratio little."
    else:
        headline = "It is unclear whether longer inputs change the length ratio."
    evidence = (
        f"From inputs of {span(shortest)} to those of {span(longer[place])}, the length ratio "
        f"changes by {shown(changes[place].effect, '+.0%')}."
    )
    return Statement(headline, evidence, [shortest, longer[place]])


def _effect_of_joining(joins: list[Join]) -> str:
    if failing := SafeLength.of(joins).first_failing:
        return f"Beside single sentences, the output for longer inputs {_goes_wrong(failing)}."
    if all(join.status == "holds" for join in joins):
        return "Longer inputs change the length ratio little."
    for join in joins:
        if (
            join.status == "unclear"
            and has_interval(join.change.effect)
            and side(join.change.effect)
        ):
            return (
                f"Beside single sentences, the output for longer inputs {_goes_wrong(join)}, "
                f"but it is unclear whether by over {TOLERANCE:.0%}."
            )
    return "It is unclear whether longer inputs change the length ratio."


def _safe_length(study: ProbeEvidence) -> tuple[str, list[LengthRatio]]:
    """Sentences on the longest input that is safe, and the length ratios that they rest on."""
    ratios = [study.length_ratio()]
    single = estimate(ratios[0].values)
    is_sound = SOUND_RATIOS[0] <= single <= SOUND_RATIOS[1]
    if single == 0 or (study.test.has_references and not is_sound):
        text = (
            "There is no safe length: single sentences are already far too "
            f"{'short' if single < 1 else 'long'}, at {single:.0%} of the {study.yardstick} length."
        )
        return text, ratios
    if all(join.status == NOT_JUDGED for join in study.joins):
        size = study.joins[0].size
        text = (
            f"There is no safe length to give: a join needs {LEAST_INPUTS} inputs to be "
            f"judged, so n = {size} needs {LEAST_INPUTS * size} sentences."
        )
        return text, ratios

    safe, unit = SafeLength.of(study.joins), study.source_unit
    if last := safe.last_holding:
        extent = f"{last.source_words:.0f} source {unit} ({last.size} sentences)"
    else:
        extent = f"{source_lengths(study.test).mean():.0f} source {unit} (1 sentence)"
    if failing := safe.first_failing:
        ratios.append(study.length_ratio(join=failing.size))
        text = (
            f"The safe length is {extent}. Output first {_goes_wrong(failing)} at "
            f"n = {failing.size} joined sentences ({failing.source_words:.0f} {unit}), "
            f"where {_change(failing)}."
        )
    else:
        text = f"The safe length is at least {extent}."
        if not safe.undecided:
            text += f" Every join keeps the length ratio within {TOLERANCE:.0%}."
    for join in safe.undecided:
        if join.status != NOT_JUDGED:
            text += f" The result is unclear at n = {join.size}, where {_change(join)}."
    # What the joins with too few inputs gave is said too, so that a collapse there is not hidden.
    if few := [join for join in safe.undecided if join.status == NOT_JUDGED]:
        text += (
            f" The length ratio is {listed(f'{join.ratio:.2f} at n = {join.size}' for join in few)}"
            ", but there are too few inputs to judge that: it takes "
            f"{listed(LEAST_INPUTS * join.size for join in few)} sentences."
        )
    return text, ratios


def _change(join: Join) -> str:
    return f"the length ratio changes by {shown(join.change.effect, '+.0%')}"


def _goes_wrong(join: Join) -> str:
    return "falls short" if join.change.estimate < 0 else "runs long"


def splitting(study: ProbeEvidence) -> Statement:
    """What each remedy that splits does for the longest join."""
    of_remedies = [partial(_split_by, name=name) for name in study.settings.remedies]
    return as_one(possible(study, of_remedies))


def _split_by(study: ProbeEvidence, name: str) -> Statement:
    """Splitting restores the length if the longest join is then within the tolerance."""
    remedy = study.settings.remedies[name]
    require(remedy.splits_sources and study.sentences(name))
    split = ProbeEvidence(study.results, study.key._replace(decoder=name)).longest_join
    [plain] = (join for join in study.joins if join.size == split.size)
    verb = "restore" if plain.status == "fails" else "keep"
    verdict = {
        "holds": f"{verb}s the length",
        "fails": f"does not {verb} the length",
        "unclear": "gives an unclear result",
        NOT_JUDGED: "has too few inputs to be judged",
    }[split.status]
    joined, single = (study.length_ratio(decoder=name, join=size) for size in (split.size, 1))
    evidence = (
        f"With {split.size} sentences at a time, the output has {study.length(joined)}, against "
        f"{estimate(single.values):.0%} for single sentences{study.and_bleu(joined)}."
    )
    if study.test.has_references:
        evidence += " BLEU on joined text does not compare with BLEU on single sentences."
    headline = f"Splitting the input into sentences (`{name}`) {verdict}."
    return Statement(headline, evidence, [joined, single])
