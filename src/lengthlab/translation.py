"""Translate text with a stored model."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import torch

from lengthlab.config.decoders import Beam
from lengthlab.corpus.encoded import encode_pairs
from lengthlab.corpus.lines import Line, normalise
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.vocabulary import UNK
from lengthlab.decoders.search.batching import best_outputs
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.models.transformer.stored import StoredModel

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 10_000
_CHUNK_LINES = 2_000


def translate_lines(folder: Path, lines: Iterable[Line], beam_size: int) -> Iterator[str]:
    """One output for each line. The model's view applies: a prefix model sees only the prefix."""
    model = StoredModel.load(folder, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    predictor, settings = TransformerPredictor(model.transformer), model.tokenisation
    beam = Beam(size=beam_size).completed_by(model.transformer.recipe)
    source, target = Tokeniser(settings, settings.source), Tokeniser(settings, settings.target)
    remaining = iter(lines)
    while chunk := [line.holding(normalise(line.text)) for line in islice(remaining, _CHUNK_LINES)]:
        for line in chunk:
            if len(line.text) > MAX_CHARACTERS:
                raise line.fault(f"longer than the limit of {MAX_CHARACTERS:,} characters")
        pairs = [(" ".join(source.words(line.text)), "") for line in chunk]
        [encoded] = encode_pairs(pairs, model.vocabulary)
        sources = model.view.applied(encoded, len(model.vocabulary)).source
        outputs = best_outputs(predictor, sources, beam)
        for line, pieces, output in zip(chunk, sources, outputs, strict=True):
            if UNK in pieces:
                logger.warning("line %d: text unseen in training was read as <unk>", line.number)
            if line.text and output.capped:
                logger.warning("line %d: output cut off at %d pieces", line.number, beam.max_length)
            yield target.text(model.vocabulary.words(output.tokens)) if line.text else ""
