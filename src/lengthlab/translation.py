"""Translate text with a stored model."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import torch

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.lines import Line, normalise
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.outputs import first_outputs
from lengthlab.models.opening import open_folder, read_description

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 10_000
_CHUNK_LINES = 2_000


def translate_lines(
    folder: Path, lines: Iterable[Line], beam_size: int, trust_code: bool = False
) -> Iterator[str]:
    """One output for each line. The model's view applies: a prefix model sees only the prefix."""
    model = open_folder(folder, "cuda" if torch.cuda.is_available() else "cpu", trust_code)
    beam = Beam(size=beam_size).completed_by(Recipe(**read_description(folder)["recipe"]))
    remaining = iter(lines)
    while chunk := [line.holding(normalise(line.text)) for line in islice(remaining, _CHUNK_LINES)]:
        for line in chunk:
            if len(line.text) > MAX_CHARACTERS:
                raise line.fault(f"longer than the limit of {MAX_CHARACTERS:,} characters")
        sources = model.codec.encode_sources([line.text for line in chunk])
        outputs = first_outputs(beam.search(model.predictor, sources))
        for line, pieces, output in zip(chunk, sources, outputs, strict=True):
            if Vocabulary.unknown_token in pieces:
                logger.warning("line %d: text unseen in training was read as <unk>", line.number)
            if line.text and output.capped:
                logger.warning("line %d: output cut off at %d pieces", line.number, beam.max_length)
            yield model.text(output.tokens) if line.text else ""
