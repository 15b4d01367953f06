"""The time that the cures add to training and to a step of decoding, for the small model."""

import math
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
import yaml

from lengthlab.benchmarks.timing import Work, race
from lengthlab.config.recipes import BASE_RECIPES, Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.models.interface import row_blocks
from lengthlab.models.transformer.network import Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.losses.registry import loss
from lengthlab.training.trainer import Trainer

# Random ids in the shapes of Multi30k, so that both sides do the same work.
SOURCE_SIZE, TARGET_SIZE, LENGTHS = 4_000, 2_500, (10, 13, 16, 20, 26)
UPDATES_A_LENGTH, SENTENCES, BEAM = 3, 250, 4


def random_pairs(count: int, length: int) -> Encoded:
    generator = np.random.default_rng(length)
    sizes = generator.integers(length - 3, length + 1, size=(2, count))
    source, target = (
        Sequences.of([generator.integers(2, TARGET_SIZE, size).tolist() for size in side])
        for side in sizes
    )
    return Encoded(source, target, source)


def training(model: Transformer) -> Work:
    batches = [random_pairs(model.recipe.batch_tokens // (each + 1), each) for each in LENGTHS]
    unused = Checkpoint(Path("unused"), "", math.inf)
    objective = loss.parse(model.recipe.loss)
    trainer = Trainer(model, objective, batches[0], batches[0], lambda _: 0, 0, unused)
    return lambda: [trainer.update(batch, 1e-4) for batch in batches * UPDATES_A_LENGTH]


def decoding(model: Transformer) -> Work:
    predictor = TransformerPredictor(model)

    @torch.no_grad()
    def steps(length: int) -> None:
        prefixes = predictor.start(random_pairs(SENTENCES, length).source)
        parents = torch.arange(SENTENCES).repeat_interleave(BEAM)
        for _ in range(length):
            prefixes.extend(parents, torch.full_like(parents, 2))
            parents = torch.arange(len(parents))
            for rows in row_blocks(predictor, len(parents)):
                prefixes.log_probs(rows)

    return lambda: list(map(steps, LENGTHS))


def main() -> None:
    torch.set_num_threads(1)
    small = yaml.safe_load(Path("configs/multi30k.yaml").read_text())["recipes"]["small"]
    recipes = {"plain": Recipe(**small), "cured": Recipe(**small | BASE_RECIPES["cured"])}
    new = partial(Transformer, source_size=SOURCE_SIZE, target_size=TARGET_SIZE)
    for task in (training, decoding):
        sides = {name: task(new(recipe)) for name, recipe in recipes.items()}
        for work in sides.values():  # The first pass compiles kernels.
            work()
        times = race(sides)
        ratios = np.divide(times["cured"], times["plain"])
        print(
            f"Cured {task.__name__} takes {median(ratios):.2f} times as long as plain "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
