"""The job that runs one decoder of one model over the test set."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from lengthlab.artifacts.experiments import Baseline, Decode, Model
from lengthlab.config.decoders import Beam, Forced, Mbr
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.views import Prefix
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.decoders.mbr import least_risky
from lengthlab.decoders.outputs import Decoded, in_output_chunks, write_outputs
from lengthlab.decoders.search import batching
from lengthlab.decoders.search.divergence import divergences
from lengthlab.models.baselines.truth import TruePredictor
from lengthlab.models.baselines.unigram import UnigramPredictor
from lengthlab.models.interface import Predictor
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.models.transformer.stored import StoredModel
from lengthlab.pipeline.devices import device_for
from lengthlab.pipeline.runner import Job
from lengthlab.storage import read_json, write_json

logger = logging.getLogger(__name__)
_REPORT_SECONDS = 30


def decode(artifact: Decode, job: Job) -> None:
    model = artifact.model
    if isinstance(model, Model) and (gap := read_json(model.folder / "model.json").get("gap")):
        write_outputs(job.folder / "outputs.npz", [])
        write_json(job.folder / "decode.json", {"gap": gap})
        return
    with device_for(job, isinstance(model, Model)) as device:
        predictor, vocabulary = _load(model, device, getattr(torch, artifact.precision))
        test = Encoded.open(model.corpus.test.folder)
        test = test.take(np.arange(len(test))[: artifact.decoder.limit])
        test = model.view.applied(test, len(vocabulary))
        notes: dict[str, Any] = {"sentences": len(test), "device": predictor.device.type}
        started = time.monotonic()
        outputs = _reported(_outputs(artifact, predictor, vocabulary, test, notes), len(test))
        write_outputs(job.folder / "outputs.npz", in_output_chunks(outputs))
    write_json(
        job.folder / "decode.json", {**notes, "seconds": round(time.monotonic() - started, 2)}
    )


def _load(
    model: Model | Baseline, device: torch.device, dtype: torch.dtype
) -> tuple[Predictor, Vocabulary]:
    if isinstance(model, Model):
        stored = StoredModel.load(model.folder, device)
        return TransformerPredictor(stored.transformer, dtype), stored.vocabulary
    vocabulary = model.corpus.subwords.load()
    if model.recipe_name == "truth":
        return _truth(model, vocabulary), vocabulary
    pairs = read_json(model.corpus.train.folder / "summary.json")["pairs"]
    return UnigramPredictor(vocabulary, pairs), vocabulary


def _truth(model: Model | Baseline, vocabulary: Vocabulary) -> TruePredictor:
    return TruePredictor(vocabulary, model.view.percent if isinstance(model.view, Prefix) else 100)


def _outputs(
    artifact: Decode,
    predictor: Predictor,
    vocabulary: Vocabulary,
    test: Encoded,
    notes: dict[str, Any],
) -> Iterator[Decoded]:
    model, decoder = artifact.model, artifact.decoder
    if isinstance(decoder, Forced):
        return divergences(predictor, _truth(model, vocabulary), test)
    if isinstance(decoder, Beam) and decoder.tune_reward:
        from lengthlab.pipeline.jobs.dev_set import DevSet

        dev = DevSet(model.corpus, model.view, vocabulary)
        beams = [
            decoder.model_copy(update={"word_reward": each}) for each in sorted(decoder.tune_reward)
        ]
        scores = [dev.bleu(predictor, beam) for beam in beams]
        decoder = beams[int(np.argmax(scores))]
        notes |= {"word_reward": decoder.word_reward, "dev_bleu_by_reward": scores}
    found = batching.decode(predictor, test.source, decoder, model.seed)
    if not isinstance(decoder, Mbr):
        return found
    settings = model.corpus.settings
    tokeniser = Tokeniser(settings.tokenisation, settings.target)
    return (
        (
            index,
            [least_risky(draws, [tokeniser.text(vocabulary.words(each.tokens)) for each in draws])],
        )
        for index, draws in found
    )


def _reported(outputs: Iterator[Decoded], total: int) -> Iterator[Decoded]:
    reported = time.monotonic()
    for done, output in enumerate(outputs, 1):
        if time.monotonic() - reported >= _REPORT_SECONDS:
            logger.info("%d of %d sentences", done, total, extra={"console": True})
            reported = time.monotonic()
        yield output
