"""The text that the steps run on: random pieces in the shapes of real text, or a corpus."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.store.artifact import Artifact

_FIRST_PIECE = 2  # after the end token and the unknown one
# Of the logarithm of a sentence's length, and of how far each side departs from it.
_LENGTH_SPREAD, _SIDE_SPREAD = 0.55, 0.12
_LONGEST = 5  # times the mean


def random_pairs(count: int, mean_length: int, pieces: int, seed: int = 0) -> Encoded:
    """Lengths have a long tail and are close within a pair, and pieces follow Zipf's law."""
    draws = np.random.default_rng(seed)
    lengths = mean_length * draws.lognormal(-(_LENGTH_SPREAD**2) / 2, _LENGTH_SPREAD, count)
    frequencies = 1 / np.arange(1, pieces - _FIRST_PIECE + 1)

    def side() -> Sequences:
        sizes = (lengths * draws.lognormal(0, _SIDE_SPREAD, count)).round().astype(int)
        sizes = sizes.clip(1, _LONGEST * mean_length)
        ranks = draws.choice(len(frequencies), sizes.sum(), p=frequencies / frequencies.sum())
        return Sequences.from_lengths(_FIRST_PIECE + ranks, sizes)

    source, target = side(), side()
    return Encoded(source, target, Sequences(np.ones_like(source.values), source.offsets))


class RaceText(NamedTuple):
    """What the races train on and decode."""

    train: Encoded
    test: Encoded
    source_size: int
    target_size: int

    @classmethod
    def generated(cls, mean_length: int, pieces: int) -> "RaceText":
        train = random_pairs(100_000, mean_length, pieces)
        return cls(train, random_pairs(1_000, mean_length, pieces, seed=1), pieces, pieces)

    @classmethod
    def open(cls, files: list[str]) -> "RaceText":
        """From the main files of `first_corpus`."""
        train, test, subwords = map(Path, files)
        vocabulary = Vocabulary.load(subwords)
        sizes = len(vocabulary), vocabulary.target_size
        return cls(Encoded.open(train.parent), Encoded.open(test.parent), *sizes)


def first_corpus(plan: Plan) -> list[Artifact]:
    """The training pairs, first test set and pieces of the plan's first corpus that has them."""
    for corpus in plan.trained_corpora:
        return [corpus.train, next(iter(corpus.tests.values())).encoded, corpus.subwords]
    raise LengthlabError("this config trains on no corpus, so it has no text for the races")
