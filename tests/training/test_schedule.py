import numpy as np
import pytest

from lengthlab.config.recipes import Recipe
from lengthlab.corpus import batches
from lengthlab.training.schedule import Progress, learning_rate, stop_reason


def rates(recipe, *updates):
    return [learning_rate(recipe, Progress(step=update - 1), 100) for update in updates]


def test_inverse_square_root_and_linear_decay():
    assert rates(Recipe(base="fairseq"), 2_000, 4_000, 16_000) == pytest.approx(
        [2.5e-4, 5e-4, 2.5e-4]
    )
    linear = Recipe(schedule="linear", learning_rate=1, warmup_steps=10, max_steps=100)
    assert rates(linear, 5, 30, 51, 76, 100) == pytest.approx([0.5, 1, 1, 0.5, 0.02])


@pytest.mark.parametrize(
    ("dev_scores", "falls"),
    [
        ([3, 2, 1], 0),
        ([3, 2, 4, 1], 1),
        ([3, 2, 4, 2], 0),
        ([3, 2, 4, 2.5], 0),
        ([9, 8, 7, 6, 5], 2),
    ],
)
def test_the_rate_falls_when_dev_is_worse_than_each_of_the_last_three(dev_scores, falls):
    assert learning_rate(Recipe(), Progress(dev_scores=dev_scores), 100) == pytest.approx(
        3e-4 * 0.8**falls
    )


def test_the_papers_stop_rules():
    def stop(recipe, dev_scores):
        return stop_reason(recipe, Progress(dev_scores=list(dev_scores)))

    assert [stop(Recipe(), range(0, -n, -1)) for n in (11, 12)] == [None, "min_rate"]
    assert [stop(Recipe(), range(n)) for n in (199, 200)] == [None, "max_checks"]
    assert [stop(Recipe(base="fairseq"), [1] + [2] * n) for n in (10, 11)] == [None, "patience"]


def test_an_epoch_holds_each_pair_once_within_the_token_budget(monkeypatch):
    monkeypatch.setattr(batches, "_POOL_PAIRS", 400)
    sizes = np.append(np.random.default_rng(0).integers(1, 40, 1_000), 500)
    epochs = [batches.epoch_batches(sizes, 200, 1, epoch) for epoch in (0, 1)]
    assert sorted(np.concatenate(epochs[0])) == list(range(1_001))
    assert all(len(rows) * sizes[rows].max() <= 200 or len(rows) == 1 for rows in epochs[0])
    assert sizes.sum() / (200 * len(epochs[0])) > 0.8
    assert not np.array_equal(*map(np.concatenate, epochs))


def test_batches_in_any_order_are_as_full_as_the_budget_allows():
    generator = np.random.default_rng(0)
    sizes, keys = generator.integers(1, 70, 500), generator.permutation(500)
    expected = [[]]
    for row in np.argsort(keys).tolist():
        rows = [*expected[-1], row]
        if len(rows) > 1 and len(rows) * sizes[rows].max() > 60:
            expected.append([])
        expected[-1].append(row)
    assert [rows.tolist() for rows in batches.sorted_batches(sizes, 60, keys)] == expected
