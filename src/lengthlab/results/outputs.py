"""A system's stored outputs as tables of text."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from lengthlab.corpus.pairs import TextPair
from lengthlab.decoders.outputs import read_outputs
from lengthlab.models.interface import Codec

OUTPUT_COLUMNS = [
    "sentence",
    "source",
    "reference",
    "text",
    "log_prob",
    "draws",
    "capped",
    "length",
]


def output_frames(
    path: Path, codec: Codec, pairs: list[TextPair], sentences: Collection[int] | None
) -> Iterator[pd.DataFrame]:
    """A table for each stored chunk. Only the sentences asked for are detokenised."""
    for chunk in read_outputs(path, sentences):
        ids = chunk.sequences
        sources, references = zip(*(pairs[index] for index in chunk.sentence), strict=True)
        columns = (
            chunk.sentence,
            sources,
            references,
            [codec.text(row) for row in ids],
            chunk.log_prob,
            chunk.draws,
            chunk.capped,
            codec.word_ids(ids).lengths,
        )
        yield pd.DataFrame(dict(zip(OUTPUT_COLUMNS, columns, strict=True)))
