import errno
import math
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from support.models import BASES, NO_DROPOUT
from support.training import DATA, assert_same_weights, interrupted, trainer

from lengthlab import LengthlabError
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.training import updater
from lengthlab.training.checkpoint import save_optimiser
from lengthlab.training.trainer import rows_within, warn_of_long_pair


@pytest.mark.parametrize(
    "changes",
    [{"keep": "last"}, {"keep": "best", "patience": 4}, {"keep": "last", "precision": "bfloat16"}],
)
@pytest.mark.parametrize("base", [*BASES, "cured"])
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, base, changes):
    whole = trainer(tmp_path, base, **changes)
    whole.run()
    for step in (1, 5, 8, 13):
        interrupted(trainer(tmp_path, base, **changes), step)
    resumed = trainer(tmp_path, base, **changes)
    assert resumed.progress.step == 13
    resumed.run()
    assert_same_weights(resumed, whole)
    assert replace(resumed.progress, seconds=0) == replace(whole.progress, seconds=0)


@pytest.mark.parametrize(
    ("base", "changes"),
    [("without-tears", {"positions": "relative"}), ("fairseq", {}), ("cured", {})],
)
def test_every_weight_trains(tmp_path, base, changes):
    made = trainer(tmp_path, base, max_steps=3, weight_decay=0, keep="last", **changes)
    before = {name: weight.clone() for name, weight in made.model.named_parameters()}
    made.run()
    assert [name for name, now in made.model.named_parameters() if now.equal(before[name])] == []


def test_a_run_that_goes_on_with_its_parents_optimiser_equals_one_long_run(tmp_path, device):
    # One batch and no dropout, so that every update sees the same data.
    settings = {**NO_DROPOUT, "batch_tokens": 1_000, "keep": "last", "learning_rate": 1e-3}

    def fairseq(name, steps):
        made = trainer(tmp_path, "fairseq", name, device, max_steps=steps, **settings)
        made.data = DATA.take(np.array([1]))
        return made

    whole, parent = fairseq("whole", 10), fairseq("parent", 5)
    whole.run()
    save_optimiser(tmp_path / "optimiser", parent.model, parent.optimiser, parent.run().step)

    def child():
        made = fairseq("child", 5)
        if not made.progress.step:
            made.model.load_state_dict(parent.model.state_dict())
        made.go_on_from(tmp_path / "optimiser")
        return made

    interrupted(child(), 2)
    resumed = child()
    assert resumed.run().curve[-1]["rate"] == pytest.approx(1e-3 * (3 / 10) ** 0.5)
    assert_same_weights(resumed, whole, tolerance=0 if device == "cpu" else 1e-3)


@pytest.mark.parametrize("max_pieces", [None, 6])
def test_sorting_by_source_gives_batches_that_share_no_range_of_source_lengths(
    tmp_path, max_pieces
):
    def overlaps(sort_by):
        made = trainer(tmp_path, sort_by=sort_by, max_epochs=1, max_pieces=max_pieces)
        update, ranges = made.update, []

        def watched(batch, rate):
            ranges.append((batch.source.lengths.min(), batch.source.lengths.max()))
            update(batch, rate)

        made.update = watched
        made.run()
        return sum(high > low for (_, high), (low, _) in pairwise(sorted(ranges)))

    assert overlaps("source") == 0 < overlaps("longer-side")


def test_it_records_where_each_part_of_a_run_was_trained(tmp_path):
    for step, precision in [(3, "bfloat16"), (7, "bfloat16"), (9, "float32")]:
        interrupted(trainer(tmp_path, precision=precision), step)
    parts = trainer(tmp_path, precision="float32").run().platforms
    assert [(part["first_update"], part["precision"]) for part in parts] == [
        (1, "bfloat16"),
        (8, "float32"),
    ]


@pytest.mark.parametrize("base", ["without-tears", "cured"])
def test_a_run_resumes_on_any_device(tmp_path, base, device):
    settings = {"base": base, "device": device, "keep": "last", "learning_rate": 1e-3}
    settings |= {"max_steps": 10, "check_every": 5}
    whole = trainer(tmp_path, **settings)
    whole.run()
    interrupted(trainer(tmp_path, **settings), 7)
    resumed = trainer(tmp_path, **settings)
    resumed.run()
    assert_same_weights(resumed, whole, tolerance=5e-3)


def test_it_keeps_the_weights_that_were_best_on_dev(tmp_path):
    whole = trainer(tmp_path)
    whole.run()
    assert_same_weights(whole, interrupted(trainer(tmp_path), 6))


def test_the_state_of_other_settings_is_never_picked_up(tmp_path):
    interrupted(trainer(tmp_path), 5)
    assert trainer(tmp_path, fingerprint="b").progress.step == 0


def test_a_diverging_loss_leaves_the_last_checkpoint_whole(tmp_path):
    interrupted(trainer(tmp_path), 4)
    sound = (tmp_path / "checkpoint").read_bytes()
    wild = trainer(tmp_path, learning_rate=900, check_every=100)
    wild.checkpoint = replace(wild.checkpoint, interval_seconds=0)
    with pytest.raises(LengthlabError, match=r"diverged.*learning_rate"):
        wild.run()
    assert (tmp_path / "checkpoint").read_bytes() == sound


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def half_written(path, content, write=Path.write_bytes):
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    interrupted(trainer(tmp_path), 4)
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match="No space"):
        interrupted(trainer(tmp_path), 8)
    assert trainer(tmp_path).progress.step == 4
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


def test_running_out_of_memory_midway_gives_the_same_gradient(tmp_path, monkeypatch):
    def limited(model, loss, batch, dtype, parts, real=updater.set_gradient):
        total = real(model, loss, batch, dtype, parts)
        if parts < 4:
            raise torch.OutOfMemoryError
        return total

    roomy, cramped = (trainer(tmp_path, **NO_DROPOUT) for _ in range(2))
    roomy.update(DATA, 0.01)
    monkeypatch.setattr(updater, "set_gradient", limited)
    cramped.update(DATA, 0.01)
    assert cramped.updater.splitter.parts == 4
    torch.testing.assert_close(
        *([p.grad for p in made.model.parameters()] for made in (roomy, cramped))
    )


def test_running_out_of_memory_for_adams_moments_changes_no_weight(tmp_path, monkeypatch):
    roomy, cramped = trainer(tmp_path), trainer(tmp_path)
    roomy.update(DATA, 0.01)
    allocations = count()

    def limited(*arguments, real=torch.zeros_like, **options):
        if "memory_format" in options and next(allocations) == 5:
            raise torch.OutOfMemoryError
        return real(*arguments, **options)

    monkeypatch.setattr(torch, "zeros_like", limited)
    cramped.update(DATA, 0.01)
    assert next(allocations) > 5
    assert_same_weights(cramped, roomy)


def test_max_pieces_trains_as_if_the_long_pairs_were_not_there(tmp_path):
    short = [row for row in range(40) if max(len(DATA.source[row]), len(DATA.target[row])) <= 5]
    limited, plain = trainer(tmp_path, max_pieces=5), trainer(tmp_path)
    plain.data = DATA.take(np.array(short))
    limited.run()
    plain.run()
    assert limited.pairs_left_out == 40 - len(short) > 0
    assert_same_weights(limited, plain)


@pytest.mark.parametrize("max_pieces", [None, 5])
def test_the_length_ratio_is_that_of_the_pairs_trained_on(tmp_path, max_pieces):
    pairs = zip(DATA.source, DATA.target, strict=True)
    kept = [pair for pair in pairs if max(map(len, pair)) <= (max_pieces or math.inf)]
    source, target = (sum(len(ids) + 1 for ids in side) for side in zip(*kept, strict=True))
    made = trainer(tmp_path, "cured", max_pieces=max_pieces)
    made.run()
    assert made.model.length_ratio.item() == pytest.approx(target / source)


@pytest.mark.parametrize(("max_pieces", "warns"), [(None, True), (2_000, False)])
def test_a_pair_that_may_not_fit_gets_a_warning(caplog, max_pieces, warns):
    sides = Sequences.of([[1] * 20, [1] * 2_300])
    data = Encoded(sides, sides, sides)
    warn_of_long_pair(data, rows_within(data, max_pieces), heads=6 * 4, memory=4 * 10**9)
    assert ("2300 and 2300 pieces needs about 4.6 GB" in caplog.text) == warns


def test_zeros_in_a_checkpoint_are_never_trained_on(tmp_path):
    interrupted(trainer(tmp_path), 4)
    path = tmp_path / "checkpoint"
    path.write_bytes(path.read_bytes()[:-4_096] + bytes(4_096))
    with pytest.raises(LengthlabError, match=r"checkpoint is damaged.*delete it"):
        trainer(tmp_path)
