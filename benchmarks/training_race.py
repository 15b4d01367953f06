"""Updates of our Transformer, timed beside those of Marian."""

import math
import sys
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from marian import MarianTrainer
from timing import OURS, compared, fastest, race, seconds

from lengthlab.corpus.batches import epoch_batches, pair_sizes
from lengthlab.corpus.encoded import Encoded
from lengthlab.models.transformer.network import Transformer
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.gradient import target_tokens
from lengthlab.training.losses.cross_entropy import CrossEntropy
from lengthlab.training.trainer import Trainer


def training_race(
    like: Transformer,
    data: Encoded,
    updates: int,
    compiled: bool = False,
    peer_dtype: torch.dtype | None = None,
) -> dict[str, Any]:
    """Both sides start from new weights, and get the first batches of the recipe's epoch.

    With no `peer_dtype`, Marian gets the faster of float32 and what we train in.
    """
    recipe = like.recipe.amended({"compile": compiled})
    rows = epoch_batches(pair_sizes(data), recipe.batch_tokens, 0, 0)[:updates]
    batches = list(map(data.take, rows))
    model = Transformer(recipe, len(like.embedding) - 1, like.target_size).to(like.device)
    trainer = Trainer(
        model, CrossEntropy(), data, data, lambda _: 0, 0, Checkpoint(Path("unused"), "", math.inf)
    )

    def ours() -> None:
        for batch in batches:
            trainer.update(batch, 1e-4)

    def theirs(peer: MarianTrainer, own: list[Encoded]) -> None:
        for batch in own:
            peer.update(batch)

    dtypes = {peer_dtype} if peer_dtype else {torch.float32, trainer.dtype}
    peers = {
        f"Marian ({attention}, {str(dtype).removeprefix('torch.')})": MarianTrainer(
            model, attention, dtype
        )
        for attention, dtype in product(("eager", "sdpa"), dtypes)
    }
    for peer in peers.values():
        # The first update makes Adam's moments, and bfloat16 compiles kernels for each shape.
        theirs(peer, [data.take(rows[0][:1])] if peer.dtype == torch.float32 else batches)
    best = fastest({name: partial(theirs, peer, batches) for name, peer in peers.items()})
    first_pass = seconds(ours)
    if compiled:
        print(f"The first pass, with compiling, takes {first_pass:.0f} s")
    times = race({OURS: ours, best: partial(theirs, peers[best], batches)})
    for name, side in {OURS: model, best: peers[best].model}.items():
        if not torch.nn.utils.get_total_norm(side.parameters()).isfinite():
            sys.exit(f"{name} diverged, so its time says nothing")
    return compared(times, best, sum(map(target_tokens, batches)))
