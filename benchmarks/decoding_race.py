"""One decoder, timed beside each peer, with a check that they all do the same work."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from timing import OURS, compared, fastest, race

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.models.interface import Predictor, teacher_forced
from lengthlab.models.transformer.network import EOS, Transformer

# Past these limits a float32 peer is doing some other search, and its time says nothing.
_MOST_OUTPUTS_CHANGED = 0.01
_MOST_STANDARD_ERRORS = 4
_RESCORED_SAMPLES = 400


class Peer(Protocol):
    name: str
    is_quantised: bool

    def decode(
        self, sources: Sequences, decoder: Beam | Sample, batch_size: int
    ) -> list[Sequence[int]]:
        """The outputs' ids, with no end token, in the order of the sources."""


class Load(NamedTuple):
    decoder: Beam | Sample
    sentences: int
    batch_sizes: tuple[int, int, int]  # the sentences at once that a peer may choose from
    trial_sentences: int | None = None  # it chooses on so many of them; None is all


def endless_model(recipe: Recipe, source_size: int, target_size: int, device: str) -> Transformer:
    """Random weights that never end a sentence, so that every output has the same length."""
    torch.manual_seed(0)
    model = Transformer(recipe, source_size, target_size)
    model.output_bias.data[EOS] = -100
    return model.to(device).eval()


def decoding_race(
    predictor: Predictor,
    peers: Sequence[Peer],
    test: Sequences,
    load: Load,
    same_weights: bool = True,
) -> Iterator[dict[str, Any]]:
    """A row for each peer. One with other weights must write outputs of the same lengths."""
    decoder, sources = load.decoder, test.take(np.arange(load.sentences))
    trial = sources.take(np.arange(load.trial_sentences or load.sentences))
    outputs: dict[str, list[Sequence[int]]] = {}

    def ours() -> None:
        found = dict(decoder.search(predictor, sources))
        hypotheses = (each for index in range(len(sources)) for each in found[index])
        outputs[OURS] = [each.tokens for each in hypotheses for _ in range(each.draws)]

    def theirs(name: str, peer: Peer, batch_size: int) -> None:
        outputs[name] = peer.decode(sources, decoder, batch_size)

    sides, named = {OURS: ours}, {}
    for peer in peers:
        peer.decode(trial.take(np.arange(1)), Beam(size=2, max_length=2), 1)  # to warm up
        size = fastest({n: partial(peer.decode, trial, decoder, n) for n in load.batch_sizes})
        name = f"{peer.name} (batches of {size})"
        sides[name], named[name] = partial(theirs, name, peer, size), peer
    times = race(sides)
    for name, peer in named.items():
        row = compared(times, name, len(outputs[OURS]))
        if not same_weights:
            agrees = list(map(len, outputs[OURS])) == list(map(len, outputs[name]))
        elif isinstance(decoder, Beam):
            changed = outputs_changed(outputs[OURS], outputs[name])
            row |= {"outputs_changed": changed, "outputs_compared": len(sources)}
            agrees = changed <= math.ceil(_MOST_OUTPUTS_CHANGED * len(sources))
        else:
            agrees = peer.is_quantised or samples_agree(
                predictor, sources, decoder, outputs[OURS], outputs[name]
            )
        if not (agrees or peer.is_quantised):
            sys.exit(f"{name} and lengthlab give different outputs for {decoder!r}: {row}")
        yield row


def outputs_changed(ours: list[Sequence[int]], theirs: list[Sequence[int]]) -> int:
    return sum(list(own) != list(other) for own, other in zip(ours, theirs, strict=True))


def samples_agree(
    predictor: Predictor,
    sources: Sequences,
    decoder: Sample,
    ours: list[Sequence[int]],
    theirs: list[Sequence[int]],
) -> bool:
    """Both sides must draw as many, and our model must find them as probable, within chance."""
    if len(ours) != len(theirs):
        return False
    chosen = np.arange(0, len(ours), max(1, len(ours) // _RESCORED_SAMPLES))

    def log_probs(samples: list[Sequence[int]]) -> np.ndarray:
        targets = Sequences.of([samples[index] for index in chosen])
        scores = teacher_forced(predictor, sources.take(chosen // decoder.count), targets)
        # An output at the length limit never drew its end token.
        return np.array([each[: decoder.max_length, 0].sum() for each in scores])

    differences = log_probs(ours) - log_probs(theirs)
    error = differences.std() / np.sqrt(len(differences))
    return bool(abs(differences.mean()) <= _MOST_STANDARD_ERRORS * error)
