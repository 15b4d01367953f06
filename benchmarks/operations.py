"""Count what an update and a search step of the paper's model ask of a card, without one.

It runs on the tests' pretend card. An operation is a call of torch that is more than a view or an
allocation, so on a card it is one kernel or a few.
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.models.transformer.network import EOS, Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.losses.cross_entropy import CrossEntropy
from lengthlab.training.trainer import Trainer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.pretend_cuda import CARD, PretendCuda, is_on_card, tensors_in

VOCABULARY, SOURCE_PIECES, STEP = 8_000, 32, 16


class Operations(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[list[torch.Tensor], int]] = []  # the tensors, and the bytes written

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if does_work(operation):
            self.calls.append((tensors_in(args, result), sum(t.nbytes for t in tensors_in(result))))
        return result


def does_work(operation) -> bool:
    is_free = operation.is_view or any(word in str(operation) for word in ("view", "empty"))
    return operation.namespace == "aten" and not is_free


def fuse_as_a_card_does(patch: pytest.MonkeyPatch) -> None:
    """A card has one kernel for each of these, and a CPU several. Only the counts stay right."""
    attend, autocast = F.scaled_dot_product_attention, torch.autocast
    patch.setattr(F, "scaled_dot_product_attention", lambda *given: attend(*given[:4]))
    patch.setattr(F, "dropout", lambda values, rate: torch.native_dropout(values, rate, True)[0])
    patch.setattr(
        F, "rms_norm", lambda values, shape, weight, _: F.layer_norm(values, shape, weight)
    )
    patch.setattr(torch, "autocast", lambda _, *given, **named: autocast("cpu", *given, **named))


def sentences(count: int, longest: int) -> Sequences:
    generator = np.random.default_rng(0)
    lengths = longest - np.arange(count) % 3
    return Sequences.from_lengths(generator.integers(2, VOCABULARY, lengths.sum()), lengths)


def paper_model(**changes: int) -> Transformer:
    torch.manual_seed(0)
    model = Transformer(Recipe(max_steps=10, **changes), VOCABULARY, VOCABULARY)
    model.output_bias.data[EOS] = -100
    return model.to(CARD)


def count_update(card: PretendCuda) -> None:
    """In bfloat16. The width changes no count, so it is small."""
    text, nowhere = sentences(4, 6), Checkpoint(Path("unused"), "", math.inf)
    pairs, model = Encoded(text, text, text), paper_model(dim=64, ff_dim=128)
    trainer = Trainer(model, CrossEntropy(), pairs, pairs, lambda _: 0, 0, nowhere, torch.bfloat16)
    for _ in range(2):
        trainer.update(pairs, 1e-4)
    [captured] = trainer.updater.graphs.graphs.values()
    captured.graph.replay = lambda: None
    in_graph = sum(does_work(operation) for operation, *_ in captured.graph.operations)
    waits = card.waits
    with Operations() as operations:
        trainer.update(pairs, 1e-4)
    launched = sum(any(map(is_on_card, tensors)) for tensors, _ in operations.calls) + 1
    print(f"update: {launched} launched, {in_graph} in a graph, {card.waits - waits} waits")


def count_step(name: str, search: Callable, sources: Sequences, card: PretendCuda) -> None:
    """From the call that extends the rows to STEP tokens up to the next one."""
    predictor, operations, waits = TransformerPredictor(paper_model()), Operations(), []
    start = predictor.start

    def watched_start(batch: Sequences):
        prefixes = start(batch)
        extend = prefixes.extend

        def watched_extend(parents: torch.Tensor, tokens: torch.Tensor) -> None:
            if prefixes.position in (STEP, STEP + 1):
                waits.append(card.waits)
                if prefixes.position == STEP:
                    operations.__enter__()
                else:
                    operations.__exit__(None, None, None)
            extend(parents, tokens)

        prefixes.extend = watched_extend
        return prefixes

    predictor.start = watched_start
    list(search(predictor, sources))
    written = [size for tensors, size in operations.calls if any(map(is_on_card, tensors))]
    megabytes = sum(written) / 1e6
    print(
        f"{name}: {len(written)} launched, {megabytes:.0f} MB written, {waits[1] - waits[0]} waits"
    )


def main() -> None:
    with pytest.MonkeyPatch.context() as patch, PretendCuda(patch) as card:
        fuse_as_a_card_does(patch)
        count_update(card)
        beam, sample = Beam(size=4, max_length=STEP + 2), Sample(count=25, max_length=STEP + 2)
        count_step("beam 4, 100 rows", beam.search, sentences(25, SOURCE_PIECES), card)
        count_step("sampling, 100 rows", sample.search, sentences(4, SOURCE_PIECES), card)


if __name__ == "__main__":
    main()
