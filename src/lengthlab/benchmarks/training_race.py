"""Updates of our Transformer, timed beside those of Marian."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch

from lengthlab.benchmarks.marian import MarianTrainer
from lengthlab.benchmarks.timing import OURS, compared, fastest, race, seconds
from lengthlab.corpus.batches import epoch_batches, pair_sizes
from lengthlab.corpus.encoded import Encoded
from lengthlab.errors import LengthlabError
from lengthlab.models.transformer.network import Transformer
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.gradient import target_tokens
from lengthlab.training.losses.cross_entropy import CrossEntropy
from lengthlab.training.trainer import Trainer


def training_race(
    like: Transformer, data: Encoded, updates: int, row_for_each_dtype: bool = False
) -> list[dict[str, Any]]:
    """Both sides start from new weights, and get the first batches of the recipe's epoch.

    Marian trains in float32 and in what we train in. It gets the faster, or a row for each.
    """
    recipe, is_on_card = like.recipe, like.device.type == "cuda"
    rows = epoch_batches(pair_sizes(data), recipe.batch_tokens, 0, 0)[:updates]
    batches = list(map(data.take, rows))
    model = Transformer(recipe, len(like.embedding) - 1, like.target_size).to(like.device)
    trainer = Trainer(
        model, CrossEntropy(), data, data, lambda _: 0, 0, Checkpoint(Path("unused"), "", math.inf)
    )

    def ours() -> None:
        for batch in batches:
            trainer.update(batch, 1e-4)

    def theirs(peer: MarianTrainer, given: list[Encoded] = batches) -> None:
        for batch in given:
            peer.update(batch)

    def fastest_marian(dtypes: Iterable[torch.dtype]) -> MarianTrainer:
        settings = product(("eager", "sdpa"), dtypes)
        candidates = [MarianTrainer(model, attention, dtype) for attention, dtype in settings]
        for peer in candidates:
            # The first update makes Adam's moments. A card and bfloat16 also prepare each shape.
            prepares_shapes = is_on_card or peer.dtype != torch.float32
            theirs(peer, batches if prepares_shapes else [data.take(rows[0][:1])])
        return fastest({peer: partial(theirs, peer) for peer in candidates})

    @torch.no_grad()
    def log_prob() -> float:
        model.eval()
        return sum(model.score(batch.source, batch.target).sum().item() for batch in batches)

    dtypes = dict.fromkeys([trainer.dtype, torch.float32])
    if row_for_each_dtype:
        peers = [fastest_marian([dtype]) for dtype in dtypes]
    else:
        peers = [fastest_marian(dtypes)]
    # On a card, a shape runs eagerly the first time, and is captured as a graph the second time.
    first_passes = [round(seconds(ours), 1) for _ in range(2 if is_on_card else 1)]
    log_prob_before = log_prob()
    times = race({OURS: ours, **{peer.name: partial(theirs, peer) for peer in peers}})
    for name, side in {OURS: model, **{peer.name: peer.model for peer in peers}}.items():
        if not torch.nn.utils.get_total_norm(side.parameters()).isfinite():
            raise LengthlabError(f"{name} diverged, so its time says nothing")
    if not log_prob() > log_prob_before:
        raise LengthlabError(f"{OURS} learned nothing in the race, so its time says nothing")
    our_side = {
        "precision": trainer.platform()["precision"],
        "method": trainer.updater.method,
        "fallback": trainer.updater.fallback,
        "untimed_pass_seconds": first_passes,
    }
    tokens = sum(map(target_tokens, batches))
    return [compared(times, peer.name, tokens) | our_side for peer in peers]
