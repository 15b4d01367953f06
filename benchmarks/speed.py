"""Time lengthlab beside CTranslate2 and Marian on one thread; write results/benchmarks.csv."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from peers import MarianTrainer, as_words, check_agreement, to_ctranslate2
from prepared import prepared_plan
from timing import fastest, race, seconds
from torch.utils.flop_counter import FlopCounterMode

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.batches import epoch_batches, pair_sizes
from lengthlab.corpus.encoded import Encoded
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.outputs import in_output_chunks
from lengthlab.decoders.sample import Sample
from lengthlab.measures.decodes import decode_statistics
from lengthlab.measures.interface import Sentence
from lengthlab.measures.metrics import Measures
from lengthlab.models.interface import Model
from lengthlab.models.opening import open_folder
from lengthlab.models.transformer.network import EOS, Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.training.checkpoint import Checkpoint
from lengthlab.training.gradient import target_tokens
from lengthlab.training.losses.cross_entropy import CrossEntropy
from lengthlab.training.trainer import Trainer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# A task, its peer, our rate and the peer's.
Result = tuple[str, str, float, float]


@dataclass(frozen=True)
class Workload:
    batch_tokens: int
    updates: int
    beam_sentences: int
    sample_sentences: int
    samples: int
    max_length: int
    compiled: tuple[bool, ...] = (False,)


WORKLOADS = {
    "small": Workload(2048, 12, 1000, 4, 1000, 100, (False, True)),
    "paper": Workload(4096 if DEVICE.type == "cuda" else 512, 1, 8, 1, 100, 12),
}


def paper_model() -> Transformer:
    """Random weights that never end a sentence, so that every output has the same length."""
    model = Transformer(Recipe(), 10_200, 7_000)
    model.output_bias.data[EOS] = -100
    return model.to(DEVICE).eval()


def training(like: Transformer, data: Encoded, work: Workload, compiled: bool) -> Iterator[Result]:
    rows = epoch_batches(pair_sizes(data), work.batch_tokens, 0, 0)[: work.updates]
    batches = list(map(data.take, rows))
    recipe = like.recipe.amended({"compile": compiled})
    model = Transformer(recipe, len(like.embedding) - 1, like.target_size).to(DEVICE)
    trainer = Trainer(
        model, CrossEntropy(), data, data, lambda _: 0, 0, Checkpoint(Path("unused"), "", math.inf)
    )

    def ours() -> None:
        for batch in batches:
            trainer.update(batch, 1e-4)

    def theirs(peer: MarianTrainer, count: int | None = None) -> None:
        for batch in batches[:count]:
            peer.update(batch)

    peers = {
        f"Marian ({attention}, {str(dtype).removeprefix('torch.')})": MarianTrainer(
            model, attention, dtype
        )
        for attention, dtype in product(("eager", "sdpa"), {torch.float32, trainer.dtype})
    }
    for peer in peers.values():
        theirs(peer, 1)
    best = fastest({name: partial(theirs, peer, 3) for name, peer in peers.items()})
    theirs(peers[best])
    with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as flops:
        ours()
    if compiled:
        print(f"The first pass, with compiling, takes {seconds(ours):.0f} s")
    times = race(ours, partial(theirs, peers[best]))
    square = torch.randn(1024, 1024, device=DEVICE).to(trainer.dtype)
    peak = 2 * 1024**3 / min(seconds(lambda: square @ square) for _ in range(10))
    rate = flops.get_total_flops() / times[0]
    print(f"Training uses {rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s in {trainer.dtype}")
    tokens = sum(map(target_tokens, batches))
    yield "train-compiled" if compiled else "train", best, tokens / times[0], tokens / times[1]


def decoding(
    model: Transformer, test: Encoded, work: Workload, tasks: list[str]
) -> Iterator[Result]:
    predictor = TransformerPredictor(model)
    with tempfile.TemporaryDirectory() as folder:
        translator = to_ctranslate2(model, Path(folder) / "model", DEVICE.type)
    difference = check_agreement(model, translator, test.take(np.arange(8)))
    print(f"Log-probabilities agree to {difference:.0e}")
    for task in tasks:
        options = {
            "length_penalty": 0,
            "max_decoding_length": work.max_length,
            "min_decoding_length": 0,
        }
        if task.startswith("beam"):
            decoder = Beam(size=int(task.removeprefix("beam-")), max_length=work.max_length)
            sources = test.source.take(np.arange(work.beam_sentences))
            options |= {"beam_size": decoder.size}
            inputs, sizes, units = as_words(sources), (8, 32, 128), len(sources)
        else:
            decoder = Sample(count=work.samples, max_length=work.max_length)
            sources = test.source.take(np.arange(work.sample_sentences))
            # It shares the encoder among a sentence's hypotheses, so those are its batch.
            options |= {
                "beam_size": 1,
                "sampling_topk": 0,
                "num_hypotheses": 100,
                "return_scores": True,
            }
            inputs = [source for source in as_words(sources) for _ in range(work.samples // 100)]
            sizes, units = (1, 3, 10), len(sources) * work.samples

        def ours(sources=sources, decoder=decoder) -> None:
            list(decoder.search(predictor, sources))

        theirs = partial(translator.translate_batch, **options)
        trial = inputs[: max(1, len(inputs) // 4)] if len(inputs) > 8 else inputs
        size = fastest(
            {str(n): partial(theirs, trial, max_batch_size=n) for n in sizes if n <= len(inputs)}
        )
        times = race(ours, partial(theirs, inputs, max_batch_size=int(size)))
        yield task, f"CTranslate2 (batches of {size})", units / times[0], units / times[1]


def scoring_share(model: Model, test: list[Sentence]) -> float:
    decoder, drawn = Sample(count=1000, max_length=100), []
    sources = model.codec.encode_sources([each.source for each in test])
    samples = decoder.search(model.predictor, sources)
    drawing = seconds(lambda: drawn.extend(in_output_chunks(samples)))
    scoring = partial(decode_statistics, drawn, decoder, model.codec, Measures(), test, "en")
    scoring()  # The first call imports sacreBLEU and the detokeniser.
    return seconds(scoring) / drawing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mirror")
    plan = prepared_plan(parser.parse_args().mirror)
    torch.set_num_threads(1)
    truncated, full = (open_folder(model.folder, str(DEVICE)) for model in plan.models)
    corpus, test_set = plan.models[0].corpus, plan.decodes[0].test
    train, test = Encoded.open(corpus.train.folder), Encoded.open(test_set.encoded.folder)
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "cpu"
    rows = []
    for size, models in {
        "small": (full.predictor.model, truncated.predictor.model),
        "paper": (paper_model(),) * 2,
    }.items():
        work = WORKLOADS[size]
        for results in (
            *(training(models[0], train, work, compiled) for compiled in work.compiled),
            decoding(models[0], test, work, ["beam-4", "beam-20", "sample"]),
            decoding(models[1], truncated.codec.view.applied(test, 0), work, ["sample-open"]),
        ):
            for task, peer, ours, theirs in results:
                rows.append((task, size, device, peer, ours, theirs, ours / theirs))
                print(
                    f"{size} {task}: {ours:.1f} against {theirs:.1f} a second for {peer}",
                    flush=True,
                )
    share = scoring_share(full, test_set.sentences(10))
    print(f"Scoring samples takes {share:.1%} of the time to draw them")
    table = pd.DataFrame(
        rows, columns=["task", "model", "device", "peer", "ours", "theirs", "speedup"]
    )
    table.to_csv("results/benchmarks.csv", index=False, float_format="%.2f")
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
