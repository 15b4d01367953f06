"""Findings from made-up scores that point as the papers' do (1), the other way (-1), or nowhere."""

import re

import numpy as np
import pytest
from support.planted import planted_results

from lengthlab.studies.exhibits import study_findings
from lengthlab.studies.findings import shown

INTERVAL = re.compile(r"\([-+]?[\d.]+%? to [-+]?[\d.]+%?\)")
UNCLEAR = re.compile("not clearly|no clear|neither clearly|No way")
TRUNCATION = {"kind": "truncation", "percents": [0, 10, 100], "beams": [1, 4, 20], "samples": 5}
TRUNCATION |= {"exact": {"limit": 20}, "label_smoothing": [0, 0.1]}
BUCKETS = {"kind": "buckets", "edges": [10, 20], "join_from": [10], "join_to": 20}
BUCKET_SLICES = [f"{side}-{span}" for side in ("target", "source") for span in ("1-10", "11-20")]
BUCKET_SLICES.append("source-1-20")
EDITING_SLICES = ["length-0-10", "length-11-15", "length-16-20"]


def stated(*arguments, **options):
    return [finding for _, finding in study_findings(planted_results(*arguments, **options))]


def truncation(sign):
    def world(key, _):
        hidden = 1 - int(key.view.removeprefix("prefix-")) / 100
        ratio = {"beam-1": 0.02, "beam-4": 0.06, "beam-20": 0.2, "exact": 0.5}.get(key.decoder, 0)
        ratio = 1 - sign * (ratio - key.label_smoothing)
        unique = 0.9 if key.decoder == "reference" else 0.8 - sign * hidden / 9
        return {"ratio": ratio, "quality": 0.5 - sign * hidden / 3, "unique": unique}

    return stated(TRUNCATION, world)


def buckets(sign):
    def world(key, tested):
        if not key.view[-1].isdigit():
            return {"quality": 0.3 - sign * 0.1 * (key.view == "tagged")}
        trained, tested = (int(name.rpartition("-")[2]) for name in (key.view, tested))
        is_off = trained != tested or "joined" in key.view
        return {"ratio": 1 + sign * (trained - tested) / 40, "quality": 0.3 - sign * 0.1 * is_off}

    return stated(BUCKETS, world, BUCKET_SLICES)


def editing(sign, tasks=("copy",)):
    def world(key, tested):
        away = EDITING_SLICES.index(tested) - 1
        way = sign if key.corpus == "copy" else -sign
        return {"accuracy": 0.8 + way * (-0.1 if away else 0.1), "ratio": 1 - way * away / 5}

    return stated({"kind": "editing", "corpora": list(tasks)}, world, EDITING_SLICES)


# For each finding in turn: what its headline says as in the papers, and the other way round.
HEADLINES = {
    truncation: [
        ("is too short. Samples are nearer", "is too long. Samples are nearer"),
        ("wider beam shortens", "wider beam lengthens"),
        ("probable output found is too short", "probable output found is too long"),
        ("less of the source lowers quality", "less of the source raises quality"),
        ("repeats itself more", "repeats itself less"),
        ("smoothing lengthens samples", "smoothing shortens samples"),
    ],
    buckets: [
        ("for long ones is too short", "for long ones is too long"),
        ("for short ones is too long", "for short ones is too short"),
        ("real long ones lowers quality", "real long ones raises quality"),
        ("sources, a model's output for long ones is too short", "for long ones is too long"),
        ("one length lowers quality", "one length raises quality"),
        ("No way of specialising", "is beaten by tagging"),
    ],
    editing: [
        ("is over 80%", "is under 80%"),
        ("longer strings than it trained on, its accuracy is lower", "accuracy is higher"),
        ("shorter strings than it trained on, its accuracy is lower", "accuracy is higher"),
        ("longer strings than it trained on, its output is too short", "output is too long"),
        ("shorter strings than it trained on, its output is too long", "output is too short"),
    ],
}


@pytest.mark.parametrize("study", HEADLINES, ids=lambda study: study.__name__)
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_each_headline_follows_the_scores(study, sign):
    for (headline, evidence), (usual, opposite) in zip(study(sign), HEADLINES[study], strict=True):
        assert INTERVAL.search(evidence)
        if sign:
            assert (usual if sign > 0 else opposite) in headline
        else:
            assert UNCLEAR.search(headline)
            assert not re.search("% too (short|long)", evidence)


def test_the_numbers_are_the_planted_ones():
    length, beam, mode, quality, repetition, smoothing = (text for _, text in truncation(1))
    assert "6.0% too short" in length and "samples are 100.0% of the right length" in length
    assert "From beam size 1 to 20, the length ratio changes by -0.180" in beam
    assert "On 20 sentences" in mode
    assert re.search(r"empty is 0% given the whole .* most probable of all is 100% given", mode)
    assert re.search(r"BLEU is 50\.0 .* whole source and 20\.0 .* 10% of the source", quality)
    assert re.search(r"20\.0% .* whole source and 30\.0% .* references it is 10\.0%", repetition)
    assert "+0.100" in smoothing
    assert "for 1-10 is 25.0% too short" in buckets(1)[0].evidence


def test_two_ends_that_differ_are_each_named():
    def world(key, _):
        return {"ratio": 1.1 if key.view == "prefix-100" else 0.8}

    assert stated({**TRUNCATION, "samples": 0}, world)[0].headline == (
        "Given the whole source, beam search's output is too long; "
        "given 10% of the source, beam search's output is too short."
    )


def test_tasks_that_differ_are_counted():
    headline, evidence = editing(1, ["copy", "push"])[1]
    assert "lower in 1 and higher in 1 of the 2 tasks" in headline
    assert re.search(r"between 70\.0% .* for copy and 90\.0% .* for push", evidence)


def test_seeds_that_disagree_state_no_difference():
    study = {**TRUNCATION, "seeds": [1, 2]}
    [(headline, _), *_] = stated(study, lambda key, _: {"ratio": {1: 0.5, 2: 1.05}[key.seed]})
    assert "is not clearly too short or too long (the seeds disagree)" in headline


@pytest.mark.parametrize(("limit", "are_stated"), [(9, False), (10, True)])
def test_nothing_is_said_of_a_decoder_that_ran_on_under_ten_sentences(limit, are_stated):
    study = {**TRUNCATION, "exact": {"limit": limit}, "sample_limit": limit}
    text = " ".join(map(" ".join, stated(study, lambda *_: {"ratio": 0.5})))
    for words in ("most probable", "Random samples", "They cover the first", "given no source"):
        assert (words in text) == are_stated


def test_a_length_penalty_is_named():
    for recipe, is_named in (("fairseq", True), ("without-tears", False)):
        results = planted_results({**TRUNCATION, "recipe": recipe}, lambda *_: {})
        assert ("length penalty of 0.6" in study_findings(results)[0][0]) == is_named


@pytest.mark.parametrize(
    ("low", "expected"), [(-0.017, "-0.02"), (0.004, "+0.004"), (-1e-14, "+0.0"), (0.26, "+0.3")]
)
def test_rounding_never_hides_which_side_of_0_a_bound_is_on(low, expected):
    values = np.array([[0.6] + [low] * 500 + [1.2] * 500])
    assert shown(values, "+.1f") == f"+0.6 ({expected} to +1.2)"


def test_a_remedy_is_set_beside_the_beam_of_its_own_seed():
    def world(key, _):
        quality = {1: 0.3, 2: 0.9}[key.seed] + 0.1 * (key.decoder == "near")
        return {"quality": quality, "ratio": {"near": 0.98, "far": 1.2}.get(key.decoder, 0.9)}

    remedies = {name: {"kind": "beam", "word_reward": 1} for name in ("far", "near")}
    headline, evidence = stated({**TRUNCATION, "seeds": [1, 2], "remedies": remedies}, world)[3]
    assert headline == "The remedy near raises quality."
    assert "changes by +10.0 points" in evidence


@pytest.mark.parametrize(
    "study",
    [
        {"kind": "truncation", "percents": [100], "beams": [1], "samples": 0},
        {"kind": "truncation", "percents": [0], "beams": [1], "samples": 0},
        {**BUCKETS, "experiments": ["joined"]},
        {**BUCKETS, "experiments": ["tuned"]},
        {"kind": "probe", "beams": [4]},
    ],
)
def test_the_smallest_study_still_has_three(study, monkeypatch):
    monkeypatch.setattr("lengthlab.studies.probe.findings.off_task", lambda *_: None)
    monkeypatch.setattr("lengthlab.studies.probe.findings.causes", lambda *_: [])
    assert 3 <= len(stated(study, lambda *_: {}, BUCKET_SLICES)) <= 6
    [(headline, _)] = stated(study, lambda *_: {}, sentences=9)
    assert headline == "Nothing can be concluded."


@pytest.mark.parametrize(
    ("capped_length", "why", "headline"),
    [
        (20, "cap/lacks_room", "too short. Most of the error in the length comes from the cap"),
        (900, "cap/loops", "too long. Most of the error in the length comes from loops"),
        (900, None, "too long. Most of the error in the length comes from outputs that"),
        (201, "cap/loops", "not clearly too short or too long."),
    ],
)
def test_a_finding_names_the_cap_or_the_loops_where_they_are_the_cause(
    capped_length, why, headline
):
    study = {"kind": "truncation", "percents": [100], "beams": [4], "samples": 0}
    results = planted_results(study, lambda *_: {})
    [statistics] = (
        results.statistics[key] for key in results.design.systems if key.decoder == "beam-4"
    )
    capped = (np.arange(60) % 30 < 10).astype(float)  # The noise of the others still sums to 0.
    statistics["length"] = np.where(capped, capped_length, statistics["length"])
    statistics |= dict.fromkeys(("cap/lacks_room", "cap/loops"), 0 * capped)
    statistics |= dict.fromkeys(filter(None, ("capped", "cap/reached", why)), capped)
    statistics["cap/ended_length"] = (1 - capped) * statistics["length"]
    statistics["cap/ended_wanted"] = (1 - capped) * statistics["reference_words"]
    [(_, first), *_] = study_findings(results)
    assert headline in first.headline
    ratio = (capped_length + 400) / 600
    numbers = f"33.3% of the outputs reached the cap. The length ratio is {ratio:.2f} with them"
    assert (f"{numbers}, and 1.00 without." in first.evidence) == ("Most" in headline)


def cap_some(statistics):
    """Cut a third of the outputs short, at a cap that leaves them no room."""
    capped = (np.arange(len(statistics["length"])) % 3 == 0).astype(float)
    statistics["length"] = np.where(capped, 20, statistics["length"])
    statistics |= dict.fromkeys(("capped", "cap/reached", "cap/lacks_room"), capped)
    statistics["cap/loops"] = 0 * capped
    statistics["cap/ended_length"] = (1 - capped) * statistics["length"]
    statistics["cap/ended_wanted"] = (1 - capped) * statistics["reference_words"]


@pytest.mark.parametrize(
    ("study", "slices", "capped", "naming_it"),
    [
        (TRUNCATION, ["all"], {"decoder": "beam-20"}, [1]),
        (TRUNCATION, ["all"], {"decoder": "exact"}, [2]),
        (TRUNCATION, ["all"], {"decoder": "sample"}, [0, 5]),
        (BUCKETS, BUCKET_SLICES, {"view": "target-1-10"}, [0, 1]),
        (BUCKETS, BUCKET_SLICES, {"view": "source-11-20"}, [3]),
        (
            {"kind": "editing", "corpora": ["copy", "pop"]},
            EDITING_SLICES,
            {"corpus": "pop"},
            [3, 4],
        ),
    ],
)
def test_only_findings_that_rest_on_a_capped_length_name_the_cap(study, slices, capped, naming_it):
    results = planted_results(study, lambda *_: {}, slices)
    for key in results.design.systems:
        if key == key._replace(**capped):
            cap_some(results.statistics[key])
    headlines = [finding.headline for _, finding in study_findings(results)]
    assert [at for at, headline in enumerate(headlines) if "the cap" in headline] == naming_it
