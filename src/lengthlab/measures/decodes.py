"""The statistics of a stored decode."""

from collections.abc import Iterable

import numpy as np

from lengthlab.config.decoders import Decoder, Exact, Forced, Mbr, Sample
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.decoders.outputs import OutputChunk
from lengthlab.errors import LengthlabError
from lengthlab.measures.statistics import Statistics, mean_over_draws, select, shape_statistics
from lengthlab.measures.words import WordNumbering


def output_statistics(
    chunks: Iterable[OutputChunk], decoder: Decoder, vocabulary: Vocabulary, sentences: int
) -> tuple[Statistics, list[list[str]]]:
    """What needs no reference, in test order; and the words of each sentence's first output."""
    numbering = WordNumbering(vocabulary)
    parts: list[Statistics] = []
    first_words: list[list[str]] = []
    for chunk in chunks:
        parts.append(_chunk_statistics(chunk, decoder, numbering))
        first_words += map(vocabulary.words, chunk.sequences.take(chunk.first_rows))
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    indices = joined.pop("sentence")
    order = np.argsort(indices)
    if not np.array_equal(indices[order], np.arange(sentences)):
        raise LengthlabError(f"the decode does not hold each of {sentences} sentences once")
    return select(joined, order), [first_words[row] for row in order]


def _chunk_statistics(chunk: OutputChunk, decoder: Decoder, numbering: WordNumbering) -> Statistics:
    firsts, draws = chunk.first_rows, chunk.draws
    statistics = {"sentence": chunk.sentence[firsts]}
    if isinstance(decoder, Forced):
        return {**statistics, "kl": chunk.remark}
    statistics |= shape_statistics(numbering(chunk.sequences), firsts, draws)
    statistics["capped"] = mean_over_draws(chunk.capped, firsts, draws)
    log_prob = mean_over_draws(chunk.log_prob, firsts, draws)
    if isinstance(decoder, Sample) and not isinstance(decoder, Mbr):
        statistics["mass"] = np.add.reduceat(np.exp(chunk.log_prob), firsts)
        statistics["distinct"] = np.diff(firsts, append=len(draws)).astype(float)
        # Only draws from the model itself estimate its entropy.
        if decoder.is_ancestral:
            return {**statistics, "entropy": -log_prob}
    if isinstance(decoder, Exact):
        statistics["proven"] = chunk.remark
    return {**statistics, "log_prob": log_prob}
