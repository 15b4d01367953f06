"""The models that need no training: a unigram model, and the generated language's truth."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lengthlab.corpus.generated import END, GRAMMAR, MAX_SOURCE_WORDS, START, Phrase, lexicon
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.prefix import Prefix, kept_words
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch
from lengthlab.models.codecs import SubwordCodec
from lengthlab.models.interface import Codec
from lengthlab.models.opening import ModelKind
from lengthlab.storage import read_json

if TYPE_CHECKING:
    from torch import Tensor


class Unigram(ModelKind):
    """It knows only how often each target piece, and the end token, occurs in training."""

    name = "unigram"
    has_own_tokens = False
    uses_gpu = False

    def predictor(self, codec: SubwordCodec, device: str, precision: str) -> UnigramPredictor:
        return UnigramPredictor(codec.vocabulary, read_json(self.folder / "summary.json")["pairs"])


class Truth(ModelKind):
    """The generated language's exact distribution, given a prefix of the source."""

    name = "truth"
    has_own_tokens = False
    uses_gpu = False

    def predictor(self, codec: SubwordCodec, device: str, precision: str) -> TruePredictor:
        return TruePredictor.reading_as(codec)


BASELINES = (Truth.name, Unigram.name)


class UnigramPredictor:
    """The same distribution at every step. It needs no state, so it is its own prefixes."""

    capacity = 2**24

    def __init__(self, vocabulary: Vocabulary, sentences: int) -> None:
        self.device = torch.device("cpu")
        self.vocabulary_size, self.end_token = vocabulary.target_size, vocabulary.end_token
        counts = torch.tensor(
            vocabulary.counts["target"][: self.vocabulary_size], dtype=torch.float64
        )
        counts[self.end_token] = sentences
        self.table = (counts / counts.sum()).log().float()

    def start(self, sources: Sequences) -> UnigramPredictor:
        return self

    def log_probs(self, rows: slice) -> Tensor:
        return self.table.repeat(rows.stop - rows.start, 1)

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        """The prefix makes no difference."""


# The truth is a hidden Markov chain, whose states are the places in the grammar's phrases.
_HIDDEN = -1  # in place of a source word that the model does not see


class _State(NamedTuple):
    position: int  # of the phrase's first source word, or the source's length at the end
    phrase: Phrase | None  # None at the end
    word: int


def _chain() -> tuple[list[_State], np.ndarray, np.ndarray]:
    """The states, their initial probabilities, and the transitions [from, to]."""

    def entries(position: int, grammar_state: str) -> list[tuple[_State, float]]:
        if grammar_state == END:
            return [(_State(position, None, 0), 1.0)]
        return [
            (_State(position, phrase, 0), phrase.probability)
            for phrase in GRAMMAR[grammar_state]
            if position + len(phrase.classes) <= MAX_SOURCE_WORDS
        ]

    def successors(state: _State) -> list[tuple[_State, float]]:
        if state.phrase is None:
            return []
        if state.word + 1 < len(state.phrase.order):
            return [(state._replace(word=state.word + 1), 1.0)]
        return entries(state.position + len(state.phrase.classes), state.phrase.next_state)

    states = [state for state, _ in entries(0, START)]
    for state in states:
        states += [new for new, _ in successors(state) if new not in states]
    index = {state: number for number, state in enumerate(states)}
    initial, transitions = np.zeros(len(states)), np.zeros((len(states), len(states)))
    for state, probability in entries(0, START):
        initial[index[state]] = probability
    for state in states:
        for following, probability in successors(state):
            transitions[index[state], index[following]] = probability
    return states, initial, transitions


class TruePredictor:
    """A perfect model of the generated language, for sources cut to `percent`."""

    capacity = 2**24

    def __init__(self, vocabulary: Vocabulary, percent: int) -> None:
        self.device = torch.device("cpu")
        self.vocabulary_size, self.end_token = vocabulary.target_size, vocabulary.end_token
        self.percent, unknown = percent, vocabulary.unknown_token
        self.states, initial, transitions = _chain()
        self.initial = torch.from_numpy(initial)
        self.backward = torch.from_numpy(transitions).to_sparse()
        self.forward = self.backward.T.coalesce()

        source_ids, target_ids = vocabulary.ids("source"), vocabulary.ids("target")
        # For a word class and a source id: the joint probability of that id and each target id.
        joint: dict[tuple[str, int], np.ndarray] = defaultdict(
            lambda: np.zeros(self.vocabulary_size)
        )
        joint[END, _HIDDEN][self.end_token] = 1.0
        for name, entries in lexicon().items():
            for entry in entries:
                for translation, odds in entry.translations.items():
                    for seen in (source_ids.get(entry.word, unknown), _HIDDEN):
                        joint[name, seen][target_ids.get(translation, unknown)] += (
                            entry.probability * odds
                        )
        self.kinds = {key: number for number, key in enumerate(joint)}
        self.likelihoods = {key: float(row.sum()) for key, row in joint.items()}
        self.emissions = torch.from_numpy(np.array([row / row.sum() for row in joint.values()]))

    @classmethod
    def reading_as(cls, codec: Codec) -> TruePredictor:
        """The truth for a model with this codec: its ids, and as much of the source as it sees."""
        assert isinstance(codec, SubwordCodec)
        return cls(codec.vocabulary, codec.view.percent if isinstance(codec.view, Prefix) else 100)

    def start(self, sources: Sequences) -> TruePrefixes:
        evidence = [[self._evidence(state, source) for state in self.states] for source in sources]
        table = torch.tensor(evidence, dtype=torch.float64)
        weights, kinds = table[..., 0], table[..., 1].long()
        is_end = torch.tensor([state.phrase is None for state in self.states])
        futures = torch.zeros_like(weights)
        for _ in range(MAX_SOURCE_WORDS + 1):
            futures = weights * (is_end + (self.backward @ futures.T).T)
        if not (futures @ self.initial).all():
            raise LengthlabError("a source is not a prefix of the generated language")
        return TruePrefixes(self, weights, futures, kinds)

    def _evidence(self, state: _State, source: list[int]) -> tuple[float, int]:
        """How well entering a state fits the visible words, and which emission it has."""
        if state.phrase is None:
            return float(kept_words(state.position, self.percent) == len(source)), 0
        visible = source[state.position : state.position + len(state.phrase.classes)]
        seen = visible + [_HIDDEN] * (len(state.phrase.classes) - len(visible))
        slots = list(zip(state.phrase.classes, seen, strict=True))
        weight = 1.0
        if state.word == 0:  # A phrase's source words count once, as it begins.
            for slot in slots:
                weight *= self.likelihoods.get(slot, 0.0)
        return weight, self.kinds.get(slots[state.phrase.order[state.word]], 0)


class TruePrefixes:
    """Each row holds the probability of each hidden state, given its prefix."""

    def __init__(
        self, truth: TruePredictor, weights: Tensor, futures: Tensor, kinds: Tensor
    ) -> None:
        self.truth, self.weights, self.futures, self.kinds = truth, weights, futures, kinds
        self.sentences = torch.arange(len(weights))
        self.arriving = truth.initial.expand(len(weights), -1)  # [rows, states]

    def log_probs(self, rows: slice) -> Tensor:
        sentences = self.sentences[rows]
        beliefs = self.arriving[rows] * self.futures[sentences]
        by_kind = beliefs.new_zeros(len(beliefs), len(self.truth.emissions))
        by_kind.scatter_add_(1, self.kinds[sentences], beliefs / beliefs.sum(1, keepdim=True))
        return (by_kind @ self.truth.emissions).float().log()

    def extend(self, parents: Tensor, tokens: Tensor) -> None:
        self.sentences = self.sentences[parents]
        emitted = self.truth.emissions.T[tokens].gather(1, self.kinds[self.sentences])
        leaving = self.arriving[parents] * self.weights[self.sentences] * emitted
        leaving /= leaving.sum(1, keepdim=True)
        self.arriving = (self.truth.forward @ leaving.T.contiguous()).T.contiguous()
