"""Time the paper's model beside Transformers' Marian on a card: `make bench-gpu`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import yaml
from decoding_race import Load, decoding_race, endless_model
from marian import EndlessMarian
from prepared import make_missing
from timing import show_rows, store_rows
from training_race import training_race

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.models.transformer.network import Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.pipeline.plan import Plan

UPDATES = 50  # each of the recipe's own batch size
PIECES = 32  # in every output
LOADS = {
    "beam-4": Load(Beam(size=4, max_length=PIECES), 1000, (250, 500, 1000)),
    "beam-20": Load(Beam(size=20, max_length=PIECES), 400, (100, 200, 400)),
    "sample": Load(Sample(count=1000, max_length=PIECES), 12, (3, 6, 12)),
}
TOY_RECIPE = Recipe(dim=16, ff_dim=32, layers=1, batch_tokens=200)
TOY_LOADS = {
    "beam-4": Load(Beam(size=4, max_length=4), 6, (2, 3, 6)),
    "sample": Load(Sample(count=5, max_length=4), 6, (2, 3, 6)),
}


def races(
    model: Transformer, train: Encoded, test: Encoded, updates: int, loads: dict[str, Load]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each task and its row."""
    for dtype in (torch.bfloat16, torch.float32):
        yield "train", training_race(model, train, updates, peer_dtype=dtype)
    predictor, peer = TransformerPredictor(model), EndlessMarian(model)
    for task, load in loads.items():
        load = load._replace(sentences=min(load.sentences, len(test)))
        [row] = decoding_race(predictor, [peer], test.source, load, same_weights=False)
        yield task, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="its first corpus gives the text")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, at toy size")
    options = parser.parse_args()
    if not (options.rehearse or torch.cuda.is_available()):
        sys.exit("torch sees no CUDA device; --rehearse runs on the CPU")
    config = yaml.safe_load(options.config.read_text())
    corpus = next(iter(Plan(config).corpora.values()))
    texts = [corpus.train, next(iter(corpus.tests.values())).encoded]
    make_missing(config, [each.path for each in (*texts, corpus.subwords)])
    train, test = (Encoded.open(each.folder) for each in texts)
    vocabulary = corpus.subwords.load()
    sizes = len(vocabulary), vocabulary.target_size
    # As in the workflow's jobs. The rounds repeat their batches, which would hide what cuDNN's
    # attention pays for each new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.set_num_threads(1)
    if options.rehearse:
        device, model = "cpu", endless_model(TOY_RECIPE, *sizes, "cpu")
        results = races(model, train, test, 2, TOY_LOADS)
    else:
        device, model = torch.cuda.get_device_name(), endless_model(Recipe(), *sizes, "cuda")
        results = races(model, train, test, UPDATES, LOADS)
    rows = []
    for task, row in results:
        rows.append({"task": task, "model": "paper", "device": device, **row})
        print(f"{task}: {row['speedup']:.2f} times {row['peer']}", flush=True)
    show_rows(rows)
    if not options.rehearse:
        store_rows(rows)


if __name__ == "__main__":
    main()
