"""Time lengthlab beside its peers on one CPU thread, for results/benchmarks.csv."""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from prepared import prepared_plan
from table import show_rows, store_rows

from lengthlab.benchmarks.ctranslate import CTranslate2, convert_pretrained, convert_transformer
from lengthlab.benchmarks.decoding_race import Load, Peer, decoding_race, endless_model
from lengthlab.benchmarks.generating import Generate
from lengthlab.benchmarks.timing import seconds
from lengthlab.benchmarks.training_race import training_race
from lengthlab.config.recipes import Prompting, Recipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.outputs import in_output_chunks
from lengthlab.decoders.sample import Sample
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.models.interface import Predictor
from lengthlab.models.opening import open_folder
from lengthlab.models.pretrained.hub import fetch_snapshot
from lengthlab.models.pretrained.opening import open_framing, open_predictor
from lengthlab.models.transformer.network import Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.pipeline.plan import Plan

DEVICE = "cpu"  # `lengthlab gpu-check` has loads that fill a card
# For each task, what times it and gives its rows.
Tasks = dict[str, Callable[[], Iterable[dict[str, Any]]]]

UPDATES = {"small": 12, "paper": 1}  # each of the recipe's own batch size
LOADS = {
    "small": {
        "beam-4": Load(Beam(size=4, max_length=100), 1000, (8, 32, 128)),
        "beam-20": Load(Beam(size=20, max_length=100), 500, (8, 32, 128), 256),
        "sample": Load(Sample(count=1000, max_length=100), 12, (1, 3, 10), 3),
        "sample-open": Load(Sample(count=1000, max_length=100), 12, (1, 3, 10), 3),
    },
    "paper": {
        "beam-4": Load(Beam(size=4, max_length=12), 64, (16, 32, 64)),
        "beam-20": Load(Beam(size=20, max_length=12), 64, (8, 16, 32), 32),
        "sample": Load(Sample(count=32, max_length=12), 12, (2, 3, 6), 6),
        "sample-open": Load(Sample(count=32, max_length=12), 12, (2, 3, 6), 6),
    },
    "t5-small": {
        "beam-4": Load(Beam(size=4, max_length=60), 64, (8, 16, 32), 32),
        "sample": Load(Sample(count=10, max_length=60), 12, (3, 6, 12)),
    },
    "smollm2": {
        "beam-4": Load(Beam(size=4, max_length=16), 6, (2, 3, 6)),
        "sample": Load(Sample(count=3, max_length=16), 12, (2, 3, 6), 6),
    },
}
TASKS = ["train", *LOADS["small"]]
PRETRAINED = {
    "t5-small": ("google-t5/t5-small", "translate English to German: {source}"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "Repeat this sentence: {source}"),
}


def checked_peers(
    predictor: Predictor, folder: Path, sources: Sequences, targets: Sequences, **spelling: Any
) -> list[Peer]:
    """CTranslate2 in float32 and in int8, if the first gives our log-probabilities."""
    exact, rough = (CTranslate2(folder, DEVICE, kind, **spelling) for kind in ("float32", "int8"))
    exact.require_same_model(predictor, sources, targets)
    return [exact, rough]


def transformer_tasks(size: str, plan: Plan) -> Tasks:
    truncated, full = (open_folder(model.folder, DEVICE) for model in plan.models)
    train = Encoded.open(plan.models[0].corpus.train.folder)
    test = Encoded.open(plan.decodes[0].test.encoded.folder)
    model, open_model = (
        (full.predictor.model, truncated.predictor.model)
        if size == "small"
        else (endless_model(Recipe(), 10_200, 7_000, DEVICE),) * 2
    )

    @cache
    def sides(model: Transformer) -> tuple[Predictor, list[Peer]]:
        predictor = TransformerPredictor(model)
        with tempfile.TemporaryDirectory() as folder:
            convert_transformer(model, converted := Path(folder) / "model")
            return predictor, checked_peers(predictor, converted, test.source, test.target)

    def decoding(task: str) -> Iterator[dict[str, Any]]:
        if task == "sample-open":
            sources = truncated.codec.view.applied(test, 0).source
            predictor, (in_float32, _) = sides(open_model)  # `sample` shows what int8 gains.
            return decoding_race(predictor, [in_float32], sources, LOADS[size][task])
        return decoding_race(*sides(model), test.source, LOADS[size][task])

    tasks: Tasks = {"train": partial(training_race, model, train, UPDATES[size])}
    return tasks | {task: partial(decoding, task) for task in LOADS[size]}


def pretrained_tasks(size: str, plan: Plan) -> Tasks:
    """Both models read the English side of the test set."""
    name, prompt = PRETRAINED[size]
    folder = fetch_snapshot(name, None, trust_code=False)
    languages = Tokenisation(source="en", target="de")
    framing = open_framing(folder, Prompting(prompt=prompt), languages, trust_code=False)
    predictor = open_predictor(folder, framing, DEVICE, "float32", trust_code=False)
    german, english = zip(*plan.decodes[0].test.pairs(), strict=True)
    sources = Sequences.of(list(map(framing.source_ids, english)))
    peers: list[Peer] = [Generate.of_pretrained(folder, framing, DEVICE)]
    if not framing.is_decoder_only:
        with tempfile.TemporaryDirectory() as temporary:
            convert_pretrained(folder, converted := Path(temporary) / "model")
            peers += checked_peers(
                predictor,
                converted,
                sources,
                Sequences.of(list(map(framing.target_ids, german))),
                spell=framing.tokeniser.convert_ids_to_tokens,
                read=framing.tokeniser.convert_tokens_to_ids,
            )
    return {
        task: partial(decoding_race, predictor, peers, sources, load)
        for task, load in LOADS[size].items()
    }


def scoring_share(plan: Plan) -> float:
    model, test = open_folder(plan.models[-1].folder, DEVICE), plan.decodes[0].test.sentences(10)
    decoder, drawn = Sample(count=1000, max_length=100), []
    sources = model.codec.encode_sources([each.source for each in test])
    samples = decoder.search(model.predictor, sources)
    drawing = seconds(lambda: drawn.extend(in_output_chunks(samples)))
    scoring = partial(decode_statistics, drawn, decoder, model.codec, Measures(), test, "en")
    scoring()  # The first call imports sacreBLEU and the detokeniser.
    return seconds(scoring) / drawing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mirror", help="a folder that holds Multi30k's files")
    parser.add_argument("--models", nargs="+", choices=LOADS, help="only these; writes no file")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, help="only these; writes no file")
    options = parser.parse_args()
    plan = prepared_plan(options.mirror)
    torch.set_num_threads(1)
    rows = []
    for size in options.models or LOADS:
        tasks = (pretrained_tasks if size in PRETRAINED else transformer_tasks)(size, plan)
        for task in (each for each in tasks if each in (options.tasks or tasks)):
            for row in tasks[task]():
                rows.append({"task": task, "model": size, "device": DEVICE, **row})
                print(f"{size} {task}: {row['speedup']:.2f} times {row['peer']}", flush=True)
    show_rows(rows)
    if not (options.models or options.tasks):
        store_rows(rows)
        print(f"Scoring samples takes {scoring_share(plan):.1%} of the time to draw them")


if __name__ == "__main__":
    main()
