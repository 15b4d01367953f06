"""The statistics of a stored decode."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from lengthlab.decoders.interface import Decoder
from lengthlab.decoders.outputs import OutputChunk
from lengthlab.errors import LengthlabError
from lengthlab.measures.capped import cap_statistics
from lengthlab.measures.interface import Outputs, Sentence
from lengthlab.measures.metrics import Measures, require_free_names
from lengthlab.measures.statistics import Statistics, select
from lengthlab.models.interface import Codec


def as_outputs(
    chunk: OutputChunk,
    codec: Codec,
    test: Sequence[Sentence],
    language: str,
    bleu_tokeniser: str | None,
) -> Outputs:
    """A chunk of ids as the text and words that measures see."""
    ids, first_rows = chunk.sequences, chunk.first_rows
    return Outputs(
        sentences=[test[index] for index in chunk.sentence[first_rows]],
        language=language,
        text=cache(lambda row: codec.text(ids[row])),
        words=lambda row: codec.words(ids[row]),
        word_ids=codec.word_ids(ids),
        first_rows=first_rows,
        draws=chunk.draws,
        bleu_tokeniser=bleu_tokeniser,
    )


def decode_statistics(
    chunks: Iterable[OutputChunk],
    decoder: Decoder,
    codec: Codec,
    measures: Measures,
    test: Sequence[Sentence],
    language: str,
    bleu_tokeniser: str | None = None,
    normalised: Callable[[str], str] = str,
) -> tuple[Statistics, list[str]]:
    """The decoder's and the measures' statistics, and each sentence's first output, in order."""
    parts: list[Statistics] = []
    indices: list[int] = []
    texts: list[str] = []
    for chunk in chunks:
        outputs = as_outputs(chunk, codec, test, language, bleu_tokeniser)
        own = decoder.statistics(chunk)
        require_free_names(own, decoder)
        measured = {}
        if decoder.writes_outputs:
            outputs = replace(outputs, normalised=normalised)
            measured = measures.statistics(outputs) | cap_statistics(chunk, outputs, codec)
        for name, values in own.items():
            if name in measured or name in measures.metrics or len(values) != len(chunk.first_rows):
                raise decoder.fault(f"gives {name!r}, which needs a free name and a row a sentence")
        parts.append(own | measured)
        indices += chunk.sentence[chunk.first_rows].tolist()
        texts += outputs.first_texts
    if sorted(indices) != list(range(len(test))):
        raise LengthlabError(f"the decode does not hold each of {len(test)} sentences once")
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.argsort(indices)
    return select(joined, order), [texts[row] for row in order]
