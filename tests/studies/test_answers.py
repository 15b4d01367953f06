"""The sentences that open a study, and the comparison of its recipes, from made-up scores."""

import numpy as np
import pytest
from scipy import stats
from support.planted import planted_results

from lengthlab.studies.comparison import comparison_table
from lengthlab.studies.exhibits import study_answers

TRUNCATION = {"kind": "truncation", "percents": [0, 10, 100], "beams": [4], "samples": 5}
TWO_RECIPES = {"kind": "probe", "recipe": ["without-tears", "fairseq"], "seeds": [1, 2]}


@pytest.mark.parametrize(
    ("sampled", "words"),
    [(1.02, "Samples stay right."), (0.8, "Samples have between 80% and 100%.")],
)
def test_a_truncation_study_gives_both_ends(sampled, words):
    def world(key, _):
        whole, tenth = (1.0, sampled) if key.decoder == "sample" else (0.99, 0.91)
        return {"ratio": whole if key.view == "prefix-100" else tenth}

    assert study_answers(planted_results(TRUNCATION, world)) == [
        "Beam search writes 99% of the right length in translation, and 91% from a tenth of the "
        f"source. {words}"
    ]


@pytest.mark.parametrize("wrong", ["prefix-0", "prefix-50"])
def test_samples_stay_right_only_if_they_do_at_every_s(wrong):
    study = {**TRUNCATION, "percents": [0, 10, 50, 100]}
    results = planted_results(study, lambda key, _: {"ratio": 1.3 if key.view == wrong else 1})
    assert study_answers(results)[0].endswith("Samples have between 100% and 130%.")


def test_a_bucket_study_gives_its_extremes_and_may_start_above_one_piece():
    study = {"kind": "buckets", "experiments": ["target"], "shortest": 11, "edges": [20, 30, 40]}
    ratios = {("target-11-20", "target-31-40"): 0.6, ("target-31-40", "target-11-20"): 2.0}
    slices = ["target-11-20", "target-21-30", "target-31-40"]
    results = planted_results(
        study, lambda key, on: {"ratio": ratios.get((key.view, on), 1)}, slices
    )
    assert {key.view for key in results.design.systems} == {"full", *slices}
    [answer] = study_answers(results)
    assert "writes 60% of the right length for long ones" in answer
    assert "writes 200% for short ones" in answer


def test_an_editing_study_has_one_answer_for_all_its_tasks():
    def world(key, tested):
        shorter = {"copy": 0.6, "pop": 0.2}[key.corpus]
        return {"accuracy": {"length-0-10": shorter, "length-11-15": 0.9}.get(tested, 0.1)}

    slices = ["length-0-10", "length-11-15", "length-16-20"]
    results = planted_results({"kind": "editing", "corpora": ["copy", "pop"]}, world, slices)
    assert study_answers(results) == [
        "A model gets 90% of strings right at the lengths that it trained on, 40% of shorter ones "
        "and 10% of longer ones, as a mean over 2 tasks."
    ]


def test_too_few_sentences_give_no_number():
    results = planted_results(TRUNCATION, lambda *_: {}, sentences=9)
    assert study_answers(results) == ["Nothing can be concluded."]


def two_recipes(gains, **study):
    def world(key, _):
        gain = gains[key.seed - 1] if key.recipe == "fairseq" else 0
        return {"quality": 0.3 + gain, "ratio": 0.9 + gain}

    return planted_results({**TRUNCATION, **TWO_RECIPES, "kind": "truncation", **study}, world)


@pytest.mark.parametrize(
    ("gains", "words", "verdict"),
    [
        ((0.04, 0.06), "fairseq raises quality. With beam size 4, it changes BLEU by +", "higher"),
        ((-0.05, -0.05), "fairseq lowers quality", "lower"),
        ((0.11, -0.01), "(the seeds disagree)", "unclear (the seeds disagree)"),
    ],
)
def test_a_second_recipe_is_compared_with_the_first(gains, words, verdict):
    results = two_recipes(gains)
    first, second, compared = study_answers(results)
    assert first.startswith("without-tears: Beam") and second.startswith("fairseq: Beam")
    assert compared.startswith("Beside without-tears, ") and words in compared
    table = comparison_table(results).frame.query("metric == 'length_ratio'")
    assert list(table["view"]) == ["prefix-0", "prefix-10", "prefix-100"]
    assert list(table["effect"]) == pytest.approx([np.mean(gains)] * 3)
    assert set(table["verdict"]) == {verdict}


def test_plain_is_the_baseline_wherever_it_is_listed():
    *_, compared = study_answers(two_recipes((0.05, 0.05), plain="fairseq"))
    assert compared.startswith("Beside fairseq, without-tears lowers quality.")


def test_the_interval_is_paired():
    """Sentences differ far more than the recipes do, and an unpaired interval would show that."""
    results = two_recipes((0.01,), seeds=[1])
    shared = np.random.default_rng(1).normal(0, 50, 60)
    lengths = {}
    for key, statistics in results.statistics.items():
        if (key.view, key.decoder) == ("prefix-100", "beam-4"):
            statistics["length"] = lengths[key.recipe] = statistics["length"] + shared
    expected = stats.ttest_rel(lengths["fairseq"] / 200, lengths["without-tears"] / 200)
    table = comparison_table(results).frame.set_index(["view", "metric"])
    found = table.loc[("prefix-100", "length_ratio"), ["low", "high"]]
    assert list(found) == pytest.approx(list(expected.confidence_interval()), abs=0.001)
    assert study_answers(results)[-1].endswith("from one seed, and another may differ by more.")


def test_a_comparison_gives_both_lengths_and_the_modes():
    def world(key, _):
        ratios = {"without-tears": (1.3, 0.2), "fairseq": (1.0, 0.9)}[key.recipe]
        return {"ratio": ratios[key.decoder == "exact"]}

    results = planted_results({**TWO_RECIPES, **TRUNCATION, "exact": True}, world)
    *_, compared = study_answers(results)
    assert "The length ratio goes from 1.30 to 1.00, a change of -0.30 (" in compared
    table = comparison_table(results).frame.set_index(["view", "decoder", "metric"])
    mode = table.loc[
        ("prefix-100", "exact", "length_ratio"), ["baseline_score", "recipe_score", "effect"]
    ]
    assert list(mode) == pytest.approx([0.2, 0.9, 0.7])


@pytest.mark.parametrize(("share", "is_told"), [(0.5, True), (1.0, False)])
def test_an_answer_says_if_its_modes_are_unproven(share, is_told, monkeypatch):
    monkeypatch.setattr("lengthlab.studies.probe.findings.off_task", lambda *_: None)
    results = planted_results({"kind": "probe", "beams": [4], "exact": True}, lambda *_: {})
    for statistics in results.statistics.values():
        statistics["proven"] = (np.arange(60) < share * 60).astype(float)
    [answer] = study_answers(results)
    assert answer.endswith("but only 50% of those searches ended in a proof.") == is_told


def test_one_seeds_unproven_modes_are_not_averaged_away(monkeypatch):
    monkeypatch.setattr("lengthlab.studies.probe.findings.off_task", lambda *_: None)
    study = {"kind": "probe", "beams": [4], "exact": True, "seeds": [1, 2, 3]}
    results = planted_results(study, lambda *_: {})
    for key, statistics in results.statistics.items():
        statistics["proven"] = (np.arange(60) < (48 if key.seed == 2 else 60)).astype(float)
    [answer] = study_answers(results)
    assert answer.endswith("but for one seed only 80% of those searches ended in a proof.")
