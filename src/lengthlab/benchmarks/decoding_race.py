"""One decoder, timed beside each peer, with a check that they all do the same work."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from lengthlab.benchmarks.timing import OURS, compared, fastest, race
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.outputs import OutputChunk, in_output_chunks
from lengthlab.decoders.sample import Sample
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Predictor, teacher_forced
from lengthlab.models.transformer.network import EOS, Transformer

# Past these limits a float32 peer is doing some other search, and its time says nothing.
_MOST_OUTPUTS_CHANGED = 0.01
_MOST_STANDARD_ERRORS = 4
_RESCORED_SAMPLES = 400
_WARM_UP = Beam(size=2, max_length=2)


class Peer(Protocol):
    """Another tool that decodes."""

    name: str
    is_quantised: bool

    def decode(
        self, sources: Sequences, decoder: Beam | Sample, batch_size: int
    ) -> Iterable[Sequence[int]]:
        """The outputs' ids, with no end token, in the order of the sources.

        The call decodes, and is timed. Making lists of the outputs waits until they are read.
        """


class Load(NamedTuple):
    """The work of one race."""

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
    first_source = sources.take(np.arange(1))
    chunks: list[OutputChunk] = []
    unread: dict[str, Iterable[Sequence[int]]] = {}

    def ours() -> None:
        chunks[:] = in_output_chunks(decoder.search(predictor, sources))

    def theirs(name: str, peer: Peer, batch_size: int) -> None:
        unread[name] = peer.decode(sources, decoder, batch_size)

    list(_WARM_UP.search(predictor, first_source))
    sides, named = {OURS: ours}, {}
    for peer in peers:
        peer.decode(first_source, _WARM_UP, 1)
        size = fastest({n: partial(peer.decode, trial, decoder, n) for n in load.batch_sizes})
        name = f"{peer.name} (batches of {size})"
        sides[name], named[name] = partial(theirs, name, peer, size), peer
    times = race(sides)
    outputs = {OURS: _each_draw(chunks), **{name: list(unread[name]) for name in named}}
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
            message = f"{name} and lengthlab give different outputs for {decoder.label}: {row}"
            raise LengthlabError(message)
        yield row


def _each_draw(chunks: list[OutputChunk]) -> list[Sequence[int]]:
    """Our outputs as a peer gives them: in the order of the sources, and once for each draw."""
    sentences = np.concatenate([chunk.sentence for chunk in chunks])
    draws = np.concatenate([chunk.draws for chunk in chunks])
    order = np.argsort(sentences, kind="stable")
    outputs = Sequences.joined([chunk.sequences for chunk in chunks])
    return list(outputs.take(order.repeat(draws[order])))


def outputs_changed(ours: list[Sequence[int]], theirs: list[Sequence[int]]) -> int:
    """How many outputs differ between the sides."""
    return sum(list(our) != list(their) for our, their in zip(ours, theirs, strict=True))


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
    # At random, as CTranslate2 sorts its samples, and a stride would favour the most probable.
    chosen = np.random.default_rng(0).permutation(len(ours))[:_RESCORED_SAMPLES]

    def log_probs(samples: list[Sequence[int]]) -> np.ndarray:
        targets = Sequences.of([samples[index] for index in chosen])
        scores = teacher_forced(predictor, sources.take(chosen // decoder.count), targets)
        # An output at the length limit never drew its end token.
        return np.array([steps[: decoder.max_length, 0].sum() for steps in scores])

    differences = log_probs(ours) - log_probs(theirs)
    error = differences.std() / np.sqrt(len(differences))
    return bool(abs(differences.mean()) <= _MOST_STANDARD_ERRORS * error)
