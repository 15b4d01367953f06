"""Where a run stands, and from that its learning rate and when it stops."""

from dataclasses import asdict, dataclass, field
from typing import Any

from lengthlab.config.recipes import CommonRecipe

_DEV_SCORES_KEY = "merits"  # their name in the stored format


@dataclass
class Progress:
    """All that a checkpoint holds beside tensors."""

    step: int = 0
    parent_steps: int = 0  # the updates of a parent whose optimiser this run took over
    epoch: int = 0
    batch: int = 0  # within the epoch
    target_tokens: int = 0
    seconds: float = 0.0
    # Sums since the last point of the learning curve.
    loss_sum: float = 0.0
    loss_tokens: int = 0
    # One for each dev check. Higher is better.
    dev_scores: list[float] = field(default_factory=list)
    best_step: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    # A run may resume on other hardware, so each change is kept with its first update.
    platforms: list[dict[str, Any]] = field(default_factory=list)

    def stored(self) -> dict[str, Any]:
        """Its fields, as a checkpoint names them."""
        state = asdict(self)
        state[_DEV_SCORES_KEY] = state.pop("dev_scores")
        return state

    @classmethod
    def from_stored(cls, state: dict[str, Any]) -> "Progress":
        fields = dict(state)
        return cls(dev_scores=fields.pop(_DEV_SCORES_KEY), **fields)


def share_done(recipe: CommonRecipe, progress: Progress, epoch_batches: float) -> float:
    """The share used of the tightest fixed limit; 0 when there is none."""
    limits: list[float | None] = [recipe.max_steps]
    if recipe.max_checks:
        limits.append(recipe.max_checks * (recipe.check_every or epoch_batches))
    shares = [progress.step / limit for limit in limits if limit]
    if recipe.max_epochs:
        shares.append((progress.epoch + progress.batch / epoch_batches) / recipe.max_epochs)
    return max(shares, default=0.0)


def expected_updates(recipe: CommonRecipe, epoch_batches: int) -> int:
    """The updates that the tightest fixed limit allows, or else the least that patience does."""
    if share_of_one := share_done(recipe, Progress(step=1, batch=1), epoch_batches):
        return round(1 / share_of_one)
    return ((recipe.patience or 0) + 1) * (recipe.check_every or epoch_batches)


def _plateau_rate(recipe: CommonRecipe, dev_scores: list[float]) -> float:
    """The rate falls at each dev score that is worse than all of the few before it."""
    window, falls = recipe.plateau_checks, 0
    for check in range(window, len(dev_scores)):
        if dev_scores[check] < min(dev_scores[check - window : check]):
            falls += 1
    return recipe.learning_rate * recipe.plateau_factor**falls


def learning_rate(recipe: CommonRecipe, progress: Progress, epoch_batches: int) -> float:
    """The rate for the next update."""
    update = progress.parent_steps + progress.step + 1
    warmup = min(1.0, update / recipe.warmup_steps) if recipe.warmup_steps else 1.0
    if recipe.schedule == "plateau":
        return warmup * _plateau_rate(recipe, progress.dev_scores)
    if recipe.schedule == "inverse-sqrt":
        return recipe.learning_rate * min(warmup, float((recipe.warmup_steps / update) ** 0.5))
    remaining = (1 - share_done(recipe, progress, epoch_batches)) / (1 - recipe.decay_from)
    return recipe.learning_rate * warmup * min(1.0, remaining)


def stop_reason(recipe: CommonRecipe, progress: Progress) -> str | None:
    """The recipe's key whose limit has been reached, or None to go on."""
    dev_scores = progress.dev_scores
    if recipe.max_steps and progress.step >= recipe.max_steps:
        return "max_steps"
    if recipe.max_epochs and progress.epoch >= recipe.max_epochs:
        return "max_epochs"
    if recipe.max_checks and len(dev_scores) >= recipe.max_checks:
        return "max_checks"
    if recipe.patience and dev_scores:
        checks_since_best = len(dev_scores) - 1 - dev_scores.index(max(dev_scores))
        if checks_since_best >= recipe.patience:
            return "patience"
    if recipe.schedule == "plateau" and _plateau_rate(recipe, dev_scores) < recipe.min_rate:
        return "min_rate"
    return None
