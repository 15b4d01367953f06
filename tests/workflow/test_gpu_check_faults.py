"""The checks of `lengthlab gpu-check` pass on a sound card, and fail on each planted fault."""

import math
import sys
from functools import cache

import numpy as np
import pytest

from lengthlab import LengthlabError
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.decoders.generate import Generate
from lengthlab.decoders.outputs import Hypothesis, in_output_chunks
from lengthlab.decoders.registry import decoder
from lengthlab.decoders.sample import Sample
from lengthlab.gpu_check import decoding, speed, training
from lengthlab.gpu_check.steps import CannotRunError, Setup
from lengthlab.gpu_check.text import RaceText
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.training import checkpoint
from lengthlab.training.trainer import Trainer

PRETEND, ON_CPU = Setup("cuda", is_rehearsal=True), Setup("cpu", is_rehearsal=True)
half_trained = cache(training.half_trained)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(decoding, "half_trained", half_trained)


def failed(findings):
    findings = list(findings)
    assert findings
    return [finding for finding in findings if not finding["passed"]]


@pytest.mark.parametrize(
    "step",
    [
        training.against_the_cpu,
        training.resuming,
        decoding.small_models,
        decoding.pretrained_models,
    ],
)
@pytest.mark.slow
def test_a_sound_card_passes(step, pretend_cuda):
    assert failed(step(Setup("cuda", is_rehearsal=False))) == []
    assert pretend_cuda.waits


def plant_in_second_trainer(monkeypatch, faulty_update):
    """The first to train is the reference."""
    update, trainers = Trainer.update, []

    def planted(trainer, batch, rate):
        trainers.append(trainer)
        if trainer is not trainers[0]:
            batch, rate = faulty_update(trainer, batch, rate)
        update(trainer, batch, rate)

    monkeypatch.setattr(Trainer, "update", planted)


@pytest.mark.parametrize("stale", ["batch", "rate"])
def test_a_graph_that_keeps_what_it_was_captured_with_fails(monkeypatch, stale):
    seen = {}

    def replayed(_, batch, rate):
        updates = seen.setdefault(len(batch), [])
        updates.append((batch, rate))
        captured_batch, captured_rate = updates[:2][-1]
        return (captured_batch, rate) if stale == "batch" else (batch, captured_rate)

    plant_in_second_trainer(monkeypatch, replayed)
    assert not next(training.against_the_cpu(ON_CPU))["passed"]
    assert min(map(len, seen.values())) >= 4  # eager, captured, and replayed twice


def test_a_fallback_fails_training_on_a_real_card(monkeypatch):
    def giving_up(trainer, batch, rate):
        trainer.updater.fallback = "capture failed"
        return batch, rate

    plant_in_second_trainer(monkeypatch, giving_up)
    finding = next(training.against_the_cpu(Setup("cpu", is_rehearsal=False)))
    assert (finding["loss_error"], finding["fallback"]) == (0, "capture failed")
    assert not finding["passed"]


def test_a_resume_that_loses_adams_moments_or_starts_afresh_fails(monkeypatch):
    monkeypatch.setattr(checkpoint, "_set_moments", lambda *_: None)
    assert not next(training.resuming(ON_CPU))["passed"]
    monkeypatch.setattr(checkpoint.Checkpoint, "restore", lambda *_: ({}, checkpoint.Progress()))
    with pytest.raises(LengthlabError, match="resumed at update 0"):
        next(training.resuming(ON_CPU))


def test_every_built_in_decoder_is_checked():
    assert {checked.kind for checked in decoding.DECODERS.values()} == set(decoder.built_in)


@pytest.mark.parametrize("base", BASE_RECIPES)
def test_a_small_models_best_outputs_are_neither_all_alike_nor_all_cut_off(base):
    predictor = TransformerPredictor(half_trained(base))
    sources = training.pairs_to_copy(decoding.SENTENCES, seed=2).source
    exact = decoding.DECODERS["exact"].model_copy(update={"max_length": 12})
    outputs = [output for _, [output] in exact.search(predictor, sources)]
    assert len({output.tokens for output in outputs if not output.capped}) >= 3


def test_a_card_that_mixes_up_its_sources_fails_every_decoder(monkeypatch):
    made = []

    class Planted(TransformerPredictor):
        def __init__(self, network):
            super().__init__(network)
            made.append(self)

        def start(self, sources):
            if self is made[0]:
                sources = sources.take(np.roll(np.arange(len(sources)), 1))
            return super().start(sources)

    monkeypatch.setattr(decoding, "TransformerPredictor", Planted)
    findings = list(decoding.small_models(ON_CPU))
    assert failed(findings) == findings[: len(findings) // len(BASE_RECIPES)]


@pytest.mark.parametrize(
    ("changes", "sentences", "passes"),
    [
        ({"log_prob": -1.001}, 8, True),
        ({"tokens": (3,)}, 1, True),
        ({"tokens": (3,)}, 2, False),
        ({"capped": True}, 2, False),
        ({"proven": True}, 2, False),
        ({"draws": 2}, 1, False),
        ({"log_prob": -1.02}, 1, False),
        ({"log_prob": math.nan}, 1, False),
    ],
)
def test_only_rounding_and_one_near_tie_are_forgiven(changes, sentences, passes):
    output = Hypothesis((2,), -1.0)
    expected = [(index, [output]) for index in range(8)]
    found = [(index, [output._replace(**changes)]) for index in range(sentences)]
    found += expected[sentences:]

    def is_passed(checked):
        return decoding.compared("", checked, *map(in_output_chunks, (found, expected)))["passed"]

    assert is_passed(Sample()) == passes
    assert is_passed(Generate()) == (passes or "log_prob" in changes)


def test_generated_text_has_the_shape_of_europarl():
    text = RaceText.generated(speed.PAPER.mean_length, speed.PAPER.pieces)
    for side in (text.train.source, text.train.target):
        assert side.lengths.mean() == pytest.approx(30, abs=1)
        assert np.median(side.lengths) < 28 and np.percentile(side.lengths, 99) > 80
        assert np.unique(side.values).tolist() == list(range(2, 12_000))


def test_a_race_meets_or_misses_its_target_and_fails_on_a_fallback(monkeypatch):
    monkeypatch.setattr(speed, "PAPER", speed.TOY)
    rows = [{"speedup": speedup, "fallback": "capture failed"} for speedup in (2.99, 3.0)]
    monkeypatch.setattr("lengthlab.benchmarks.training_race.training_race", lambda *_, **__: rows)
    _, slower, faster, check = speed.beside_marian(Setup("cpu", is_rehearsal=False))
    assert (slower["target_met"], faster["target_met"], check["passed"]) == (False, True, False)


def test_a_card_gets_two_untimed_passes_and_the_races_keep_to_it(pretend_cuda):
    [row] = [finding for finding in speed.beside_marian(PRETEND) if "task" in finding]
    assert len(row["untimed_pass_seconds"]) == 2
    assert [row["task"] for row in speed.beside_generate(PRETEND) if "task" in row] == [
        *speed.TOY.loads
    ]


def test_updates_that_do_nothing_win_no_race(monkeypatch):
    update = Trainer.update

    def only_the_first_pass(trainer, batch, rate):
        if trainer.progress.step < speed.TOY.updates:
            update(trainer, batch, rate)

    monkeypatch.setattr(Trainer, "update", only_the_first_pass)
    with pytest.raises(LengthlabError, match="learned nothing"):
        list(speed.beside_marian(ON_CPU))


def test_a_peer_that_is_missing_is_skipped(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    races = (speed.beside_marian, speed.beside_generate, speed.beside_ctranslate2)
    for step in (*races, decoding.pretrained_models):
        with pytest.raises(CannotRunError, match="pip install"):
            next(step(ON_CPU))


def test_ctranslate2_is_skipped_if_it_cannot_use_the_card(pretend_cuda, monkeypatch):
    def refuses(*_, **__):
        raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    monkeypatch.setattr(pytest.importorskip("ctranslate2"), "Translator", refuses)
    with pytest.raises(CannotRunError, match=r"cannot use this card \(Library libcublas"):
        list(speed.beside_ctranslate2(PRETEND))
