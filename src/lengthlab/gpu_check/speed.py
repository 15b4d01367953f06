"""The races: a model of the paper's size on the card, beside each peer that is installed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from lengthlab.benchmarks.decoding_race import Load, decoding_race, endless_model
from lengthlab.config.recipes import Recipe
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.errors import in_one_line
from lengthlab.gpu_check.steps import CannotRunError, Finding, Setup, require
from lengthlab.gpu_check.text import RaceText
from lengthlab.models.transformer.network import Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor

TRAINING_TARGET, DECODING_TARGET = 3, 4  # times Marian, and times `generate`


class Size(NamedTuple):
    """How much the races ask of the card."""

    recipe: Recipe
    updates: int  # each of the recipe's own batch size
    loads: dict[str, Load]
    mean_length: int  # of generated sentences
    pieces: int  # in their vocabulary


PAPER = Size(
    Recipe(),
    updates=50,
    loads={
        "beam-4": Load(Beam(size=4, max_length=32), 1000, (250, 500, 1000)),
        "beam-20": Load(Beam(size=20, max_length=32), 400, (100, 200, 400)),
        "sample": Load(Sample(count=1000, max_length=32), 12, (3, 6, 12)),
    },
    mean_length=30,  # as in Europarl
    pieces=12_000,
)
TOY = Size(
    Recipe(dim=16, ff_dim=32, layers=1, batch_tokens=200),
    updates=2,
    loads={
        "beam-4": Load(Beam(size=4, max_length=4), 6, (2, 3, 6)),
        "sample": Load(Sample(count=5, max_length=4), 6, (2, 3, 6)),
    },
    mean_length=5,
    pieces=100,
)


def beside_marian(setup: Setup) -> Iterator[Finding]:
    """Training, in target tokens a second."""
    require("transformers", "bench")
    from lengthlab.benchmarks.training_race import training_race

    size, text, model = _prepared(setup)
    yield _described(text)
    rows = training_race(model, text.train, size.updates, row_for_each_dtype=True)
    for row in rows:
        load = f"{size.updates} updates of {size.recipe.batch_tokens} tokens"
        yield {"task": "train", "load": load, **_judged(row, TRAINING_TARGET, setup)}
    fallback = rows[0]["fallback"]
    yield {"check": "no fallback", "passed": setup.accepts(fallback), "fallback": fallback}


def beside_generate(setup: Setup) -> Iterator[Finding]:
    """Beam search in sentences a second, and sampling in samples a second."""
    require("transformers", "bench")
    from lengthlab.benchmarks.marian import EndlessMarian

    size, text, model = _prepared(setup)
    yield _described(text)
    predictor, peer = TransformerPredictor(model), EndlessMarian(model)
    for task, load in size.loads.items():
        [row] = decoding_race(predictor, [peer], text.test.source, load, same_weights=False)
        yield {"task": task, "load": _in_words(load), **_judged(row, DECODING_TARGET, setup)}


def beside_ctranslate2(setup: Setup) -> Iterator[Finding]:
    """The same loads, with the same weights on both sides. There is no target."""
    require("ctranslate2", "bench")
    from lengthlab.benchmarks.ctranslate import SAMPLES_AT_ONCE, CTranslate2, convert_transformer

    size, text, model = _prepared(setup)
    yield _described(text)
    predictor, sources = TransformerPredictor(model), text.test.source
    convert_transformer(model, Path("converted"))
    try:
        peer = CTranslate2(Path("converted"), setup.device, "float32")
        peer.decode(sources.take(np.arange(1)), Beam(max_length=2), 1)  # This loads cuBLAS.
    except (RuntimeError, ValueError) as error:
        raise CannotRunError(
            f"CTranslate2 cannot use this card ({in_one_line(error, 200)}); it needs an NVIDIA "
            "card, and the libraries of the CUDA version that it was built for on LD_LIBRARY_PATH"
        ) from None
    peer.require_same_model(predictor, sources, text.test.target)
    for task, load in size.loads.items():
        # It takes a sentence's samples as several inputs, and its batches count those.
        inputs = max(1, load.decoder.outputs_per_sentence // SAMPLES_AT_ONCE)
        small, middle, large = (inputs * sentences for sentences in load.batch_sizes)
        in_inputs = load._replace(batch_sizes=(small, middle, large))
        [row] = decoding_race(predictor, [peer], sources, in_inputs)
        yield {"task": task, "load": _in_words(load), **_judged(row, None, setup)}


def _prepared(setup: Setup) -> tuple[Size, RaceText, Transformer]:
    """It also sets torch up as the workflow's jobs do, for both sides."""
    # The rounds repeat their batches, which would hide what cuDNN's attention pays for each shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.set_num_threads(1)
    size = TOY if setup.is_rehearsal else PAPER
    if setup.corpus:
        text = RaceText.open(setup.corpus)
    else:
        text = RaceText.generated(size.mean_length, size.pieces)
    loads = {
        task: load._replace(sentences=min(load.sentences, len(text.test)))
        for task, load in size.loads.items()
    }
    model = endless_model(size.recipe, text.source_size, text.target_size, setup.device)
    return size._replace(loads=loads), text, model


def _described(text: RaceText) -> Finding:
    sides = {"source": text.train.source, "target": text.train.target}
    lengths = {name: round(len(side.values) / len(side), 1) for name, side in sides.items()}
    pieces = {"source": text.source_size, "target": text.target_size}
    return {"race_text": {"mean_length": lengths, "pieces": pieces}}


def _in_words(load: Load) -> str:
    outputs, length = load.decoder.outputs_per_sentence, load.decoder.max_length
    return f"{load.sentences} sentences, each with {outputs} x {length} pieces of output"


def _judged(row: dict[str, Any], target: int | None, setup: Setup) -> Finding:
    """A toy model on a CPU neither meets a target nor misses it."""
    is_met = row["speedup"] >= target if target and not setup.is_rehearsal else None
    return {**row, "target": target, "target_met": is_met}
