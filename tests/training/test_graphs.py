"""Updates that are replayed, on the pretend card and on a real one."""

from dataclasses import replace

import pytest
import torch
from support.models import BASES, NO_DROPOUT, random_pairs
from support.pretend_cuda import CARD
from support.training import DATA, assert_same_weights, interrupted, trainer

from lengthlab import LengthlabError
from lengthlab.training import graphs, padded
from lengthlab.training.losses.cross_entropy import CrossEntropy
from lengthlab.training.losses.registry import loss_from

STEADY = {"keep": "last", "learning_rate": 2e-3, "max_steps": 24, "check_every": 4}


@pytest.fixture(params=["pretend-cuda", pytest.param("cuda", marks=pytest.mark.gpu)])
def card(request):
    if request.param == "pretend-cuda":
        request.getfixturevalue("pretend_cuda")
    return CARD


def curve(made):
    points = made.run().curve
    return [point[name] for point in points for name in ("train_loss", "dev_perplexity")]


@pytest.mark.parametrize("base", [*BASES, "cured"])
def test_a_run_of_replays_has_the_learning_curve_of_the_cpu(tmp_path, base, card):
    settings = {**STEADY, **NO_DROPOUT, "base": base, "countdown_noise": 0}
    replayed = trainer(tmp_path, device=card, **settings)
    assert curve(replayed) == pytest.approx(curve(trainer(tmp_path, **settings)), rel=1e-3)
    assert (replayed.updater.method, replayed.updater.fallback) == ("graph", None)
    assert len(replayed.updater.graphs.graphs) > 1


@pytest.mark.parametrize("base", [*BASES, "cured"])
def test_a_resumed_run_equals_an_uninterrupted_one_with_dropout_on(tmp_path, base, pretend_cuda):
    """After each resume, updates run eagerly that the whole run replayed."""
    whole = trainer(tmp_path, base, device=CARD, **STEADY)
    whole.run()
    for step in (1, 13):
        interrupted(trainer(tmp_path, base, device=CARD, **STEADY), step)
    resumed = trainer(tmp_path, base, device=CARD, **STEADY)
    resumed.run()
    assert sum(graph.graph.replays for graph in whole.updater.graphs.graphs.values()) > 12
    assert_same_weights(resumed, whole)
    assert replace(resumed.progress, seconds=0) == replace(whole.progress, seconds=0)


def test_each_replay_draws_its_own_dropout_masks(tmp_path, card):
    made = trainer(tmp_path, device=card)
    batch = DATA.take(made._epoch_batches(0)[0])
    made.update(batch, 0.0)
    losses = [made.updater.update(batch, 0.0, step).item() for step in (1, 2, 3, 1)]
    assert len(made.updater.graphs.graphs) == 1
    assert len(set(losses[:3])) == 3
    assert losses[3] == pytest.approx(losses[0], rel=1e-5)


def test_the_host_never_waits_for_a_replay(tmp_path, pretend_cuda):
    made = trainer(tmp_path, device=CARD)
    batch = DATA.take(made._epoch_batches(0)[0])
    for _ in range(2):
        made.update(batch, 0.01)
    waits = pretend_cuda.waits
    made.update(batch, 0.01)
    assert pretend_cuda.waits == waits


def with_a_frozen_rate(monkeypatch):
    step = padded.optimiser_step
    monkeypatch.setattr(padded, "optimiser_step", lambda *given: step(*given[:2], 0.0))


def with_padding_that_counts(monkeypatch):
    batch = padded.Batch
    monkeypatch.setattr(
        padded, "Batch", lambda *given, includes_padding, **named: batch(*given, **named)
    )


def with_stale_inputs(monkeypatch):
    graph = graphs._Graph
    monkeypatch.setattr(
        graphs, "_Graph", lambda made, ids, total: graph(made, [*map(torch.clone, ids)], total)
    )


def with_half_a_gradient(monkeypatch):
    monkeypatch.setattr(padded, "copy_all", lambda targets, sources: None)


def with_a_wait(monkeypatch):
    step = padded.optimiser_step
    monkeypatch.setattr(padded, "optimiser_step", lambda *given: step(*given[:2], given[2].item()))


@pytest.mark.parametrize(
    ("plant", "cause"),
    [
        (with_a_frozen_rate, "a replay's step is 100% off"),
        (with_padding_that_counts, "a replay's loss is"),
        (with_stale_inputs, "a replay's loss is"),
        (with_half_a_gradient, "a replay's gradient is"),
        (with_a_wait, "not permitted during a capture"),
    ],
)
def test_a_faulty_graph_is_named_and_never_touches_the_model(
    tmp_path, pretend_cuda, monkeypatch, caplog, plant, cause
):
    eager = trainer(tmp_path, device=CARD, max_steps=5)
    eager.updater.method = "eager"
    eager.run()
    plant(monkeypatch)
    faulty = trainer(tmp_path, device=CARD, max_steps=5)
    faulty.run()
    assert faulty.updater.method == "eager"
    assert cause in faulty.updater.fallback and faulty.updater.fallback in caplog.text
    assert_same_weights(faulty, eager)


@pytest.mark.parametrize("trouble", ["no memory", "over its share"])
def test_a_later_failure_loses_no_update(tmp_path, pretend_cuda, monkeypatch, trouble):
    settings = {**STEADY, **NO_DROPOUT}
    cramped = trainer(tmp_path, device=CARD, **settings)

    def step_then_fail(*given, step=padded.optimiser_step):
        step(*given)
        if cramped.progress.step and given[0].param_groups[0]["capturable"]:
            raise torch.OutOfMemoryError("out of memory")

    if trouble == "no memory":
        monkeypatch.setattr(padded, "optimiser_step", step_then_fail)
    else:
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: cramped.progress.step * 2**40)
    assert curve(cramped) == pytest.approx(curve(trainer(tmp_path, **settings)), rel=1e-3)
    assert cramped.updater.method == "eager"
    assert cramped.updater.fallback.startswith("no graph from update ")


@pytest.mark.parametrize(
    ("budget", "compiles"),
    [
        ({"max_steps": 5_000}, False),
        ({"max_steps": 50_000}, True),
        ({"max_steps": None, "max_checks": 200, "check_every": 1_000}, True),
        ({"max_steps": None, "max_epochs": 100}, False),
        ({"max_steps": None, "max_checks": None, "patience": 10, "check_every": 5_000}, True),
    ],
)
def test_only_a_long_run_is_compiled_and_it_keeps_its_graphs_without_a_compiler(
    tmp_path, pretend_cuda, monkeypatch, budget, compiles
):
    def fail(_):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(padded.PaddedUpdate, "compile", fail)
    made = trainer(tmp_path, device=CARD, layers=6, **budget)
    made.update(random_pairs(3), 0.01)
    assert made.updater.method == "graph"
    assert made.updater.fallback == ("no compiled graph: no C compiler" if compiles else None)


def test_a_compiler_that_fails_only_in_training_leaves_the_graphs(
    tmp_path, pretend_cuda, monkeypatch
):
    def fail_with_dropout(layer, _):
        if layer.training:
            raise RuntimeError("no kernel")

    def compile(update):
        update.working.decoder[0].register_forward_pre_hook(fail_with_dropout)

    monkeypatch.setattr(padded.PaddedUpdate, "compile", compile)
    made = []
    for method in ("compiled graph", "graph"):
        monkeypatch.setenv("LENGTHLAB_UPDATES", method)
        made.append(trainer(tmp_path / method, device=CARD, **STEADY))
        made[-1].run()
    assert made[0].updater.method == "graph"
    assert made[0].updater.fallback == "no compiled graph from update 1 on: no kernel"
    assert_same_weights(*made)


def test_the_user_can_name_a_slower_method(tmp_path, pretend_cuda, monkeypatch):
    monkeypatch.setenv("LENGTHLAB_UPDATES", "eager")
    made = trainer(tmp_path, device=CARD)
    made.update(DATA, 0.01)
    assert (made.updater.method, made.updater.fallback) == ("eager", None)
    monkeypatch.setenv("LENGTHLAB_UPDATES", "eagre")
    with pytest.raises(LengthlabError, match="did you mean 'eager'"):
        trainer(tmp_path, device=CARD).update(DATA, 0.01)


def test_a_plug_in_loss_is_never_replayed(tmp_path, pretend_cuda):
    """Its Python may count or draw random numbers, which a replay would skip."""

    def plain(log_probs, targets):
        return -log_probs.gather(2, targets[..., None])[..., 0]

    class Subclassed(CrossEntropy):
        plugin = object()

    for loss in (loss_from(plain)(kind="plain"), Subclassed()):
        made = trainer(tmp_path, device=CARD)
        made.updater.loss = loss
        made.update(DATA, 0.01)
        assert (made.updater.method, made.updater.fallback) == ("eager", None)
