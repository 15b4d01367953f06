"""A study's results: its statistics, the intervals of its scores, and the rule of ten."""

import weakref

import numpy as np
import pytest
import sacrebleu
from support.planted import planted_results

from lengthlab.corpus.generated import generated_pairs
from lengthlab.measures.quality import overlap_counts, scorers
from lengthlab.results.intervals import resampling_weights
from lengthlab.results.scores import where
from lengthlab.results.verdicts import judge
from lengthlab.studies.buckets import findings as buckets
from lengthlab.studies.claims import judge_study
from lengthlab.studies.results import StatisticsStore, estimate_columns
from lengthlab.studies.truncation import findings as truncation

ONE_SYSTEM = {"kind": "truncation", "percents": [100], "beams": [4], "samples": 0}


def row_of(results, metric):
    [row] = where(results.scores, decoder="beam-4", metric=metric, seed=1).itertuples()
    return row


def test_a_means_interval_is_about_two_standard_errors_each_way():
    results = planted_results(ONE_SYSTEM, lambda *_: {}, sentences=400)
    lengths = next(iter(results.statistics.values()))["length"]
    reach = 1.96 * lengths.std() / np.sqrt(400)
    row = row_of(results, "length")
    assert (row.value - row.low, row.high - row.value) == pytest.approx((reach, reach), rel=0.1)


def test_bleus_interval_is_that_of_sacrebleu_on_the_resampled_text():
    references = [target for _, target in generated_pairs(10, 0)]
    outputs = [" ".join(text.split()[at % 4 :]) for at, text in enumerate(references)]
    results = planted_results(ONE_SYSTEM, lambda *_: {}, sentences=10)
    statistics = next(iter(results.statistics.values()))
    statistics["bleu"] = overlap_counts(scorers()["bleu"], outputs, references)
    bleu = sacrebleu.BLEU(force=True)
    resampled = [
        bleu.corpus_score(np.repeat(outputs, n).tolist(), [np.repeat(references, n).tolist()]).score
        for n in resampling_weights(10)[1:].astype(int)
    ]
    row = row_of(results, "bleu")
    widened = row.value + (np.array(resampled) - row.value) * 10 / 7
    expected = np.percentile(widened.clip(min(resampled), max(resampled)), [2.5, 97.5])
    assert [row.low, row.high] == pytest.approx(expected)


def test_every_row_has_the_interval_that_a_verdict_would_use():
    study = {**ONE_SYSTEM, "samples": 5, "sample_limit": 30, "exact": {"limit": 15}}
    results = planted_results(study, lambda *_: {}, slices=("first", "second"), sentences=20)
    key = next(iter(results.statistics))
    assert {"search_errors", "length_ratio_searched"} <= set(results.scores["metric"])
    for row in results.scores.itertuples():
        columns = estimate_columns(
            results, "x", key._replace(decoder=row.decoder), row.metric, row.slice
        )
        assert list(columns.values()) == pytest.approx([row.value, row.low, row.high])


def test_a_table_gives_the_interval_of_the_mean_over_seeds():
    results = planted_results({**ONE_SYSTEM, "seeds": [1, 2]}, lambda key, _: {"ratio": key.seed})
    columns = estimate_columns(results, "x", next(iter(results.statistics)), "length_ratio")
    assert 1.49 < columns["x_low"] < columns["x"] == pytest.approx(1.5)
    assert 1.5 < columns["x_high"] < 1.51


def rising_bleu(key, _):
    return {"quality": 0.1 + int(key.view.removeprefix("prefix-")) / 500}


@pytest.mark.parametrize(
    ("sentences", "verdict"), [(1, "inconclusive"), (9, "inconclusive"), (10, "supported")]
)
def test_a_claim_needs_ten_sentences(sentences, verdict):
    study = {**ONE_SYSTEM, "percents": [30, 100]}
    results = planted_results(study, rising_bleu, sentences=sentences)
    verdicts, parts = (where(table, claim="R2").iloc[0] for table in judge_study(results))
    assert verdicts["verdict"] == verdict
    assert np.isnan(parts["low"]) == np.isnan(row_of_any(results).low) == (sentences < 10)
    # BLEU rose by 14 over 70 points of s.
    assert parts["effect"] == pytest.approx(20, abs=0.2)
    assert parts["unit"].startswith("BLEU points per 100 points of s")


def row_of_any(results):
    return next(results.scores.itertuples())


def test_too_few_sentences_contradict_nothing_either():
    study = {**ONE_SYSTEM, "percents": [30, 100], "samples": 5, "sample_limit": 9}
    results = planted_results(study, lambda key, _: {"ratio": 0.5})
    verdicts, _ = judge_study(results)
    assert where(verdicts, claim="R7")["verdict"].item() == "inconclusive"


def test_blank_references_do_not_count_towards_ten():
    results = planted_results(ONE_SYSTEM, lambda *_: {})
    statistics = next(iter(results.statistics.values()))
    statistics["reference_words"][9:] = statistics["bleu"][9:, 1] = 0
    lows = [row_of(results, metric).low for metric in ("length_ratio", "bleu", "length")]
    assert np.isnan(lows).tolist() == [True, True, False]


def test_outputs_too_short_for_an_n_gram_do_not_count_towards_ten():
    results = planted_results({**ONE_SYSTEM, "percents": [30, 100]}, lambda *_: {})
    for statistics in results.statistics.values():
        statistics["has_ngram"][9:, 5] = statistics["unique"][9:, 5] = 0
    evidence = truncation.TruncationEvidence(results, results.design.setups[0])
    _, parts = judge(truncation.CLAIMS[4], evidence)
    assert [np.isnan(part.interval[0]) for part in parts[:6]] == [False] * 5 + [True]


@pytest.mark.parametrize(
    ("missing", "verdict"), [("joined-11-20", "supported"), ("joined-21-30", "not run")]
)
def test_v4_needs_only_the_joins_that_it_tests(missing, verdict):
    def world(key, _):
        return {"quality": 0.1 if key.view.startswith("joined-1-10") else 0.3}

    results = planted_results({"kind": "buckets", "experiments": "joined"}, world, ["target-51-60"])
    results.statistics = {
        key: kept for key, kept in results.statistics.items() if missing not in key.view
    }
    [v4] = (claim for claim in buckets.CLAIMS if claim.name == "V4")
    assert judge(v4, buckets.BucketEvidence(results, results.design.setups[0]))[0] == verdict


def test_v4_is_judged_with_equal_tokens_which_leave_the_all_data_model_whole():
    def world(key, _):
        return {"quality": 0.1 if key.view.startswith("joined-1-10") else 0.3}

    study = {"kind": "buckets", "experiments": "joined", "equal_tokens": True}
    results = planted_results(study, world, ["target-51-60"])
    views = {key.view: model.view for key, model in results.design.trained.items()}
    assert [name for name, view in views.items() if not getattr(view, "equal_among", ())] == [
        "full"
    ]
    [v4] = (claim for claim in buckets.CLAIMS if claim.name == "V4")
    assert judge(v4, buckets.BucketEvidence(results, results.design.setups[0]))[0] == "supported"


@pytest.mark.parametrize("seeds", [[1], [1, 2]])
def test_v1_is_judged_by_greedy_search_and_one_seed_is_tentative(seeds):
    def world(key, tested):
        inside = {"beam-1": 0.95, "beam-4": 0.41}.get(key.decoder, 1)
        return {"accuracy": inside if tested == "length-11-15" else 0.2}

    study = {"kind": "editing", "corpora": ["copy"], "seeds": seeds}
    slices = ["length-0-10", "length-11-15", "length-16-20"]
    [row] = judge_study(planted_results(study, world, slices))[0].itertuples()
    assert (row.verdict, row.tentative) == ("supported", len(seeds) == 1)
    assert "At k = 4, accuracy is 20.0% on 0-10, 41.0% on 11-15 and 20.0% on 16-20." in row.note


def test_the_store_holds_few_of_a_large_grids_systems_at_once():
    made = []

    def make(number):
        values = np.full(3, number)
        made.append(weakref.ref(values))
        return {"length": values}

    store = StatisticsStore({number: lambda n=number: make(n) for number in range(1_056)})
    assert 7 in store
    assert not made
    assert [system["length"][0] for system in store.values()] == list(range(1_056))
    assert sum(reference() is not None for reference in made) < 100
    assert store.get(2_000) is None
