"""The dev set, as training and the tuning of a decoder see it."""

from functools import cached_property

import numpy as np

from lengthlab.config.recipes import CommonRecipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Hypothesis, first_outputs
from lengthlab.measures.metrics import Measures
from lengthlab.measures.quality import overlap_counts, scorers
from lengthlab.models.interface import Codec, Model
from lengthlab.stages.corpus import CorpusPlan


class DevSet:
    """A corpus's dev sources, as one model reads them, and their references."""

    def __init__(self, corpus: CorpusPlan, sources: Sequences) -> None:
        self.corpus, self.sources = corpus, sources
        self.texts = [target for _, target in corpus.text["dev"].pairs()]
        self.references: list[str] = []  # in the model's words, once it has been met

    @classmethod
    def read_by(cls, corpus: CorpusPlan, codec: Codec) -> "DevSet":
        """The dev set as a model with this codec reads it."""
        texts = [source for source, _ in corpus.text["dev"].pairs()]
        return cls(corpus, codec.encode_sources(texts))

    def bleu(self, model: Model, decoder: Decoder) -> float:
        """A decoder's tokenised BLEU."""
        hypotheses = first_outputs(decoder.decode_all(DecodeTask(model, self.sources)))
        return self._tokenised_bleu(model.codec, hypotheses)

    def check(self, model: Model, recipe: CommonRecipe) -> float:
        """The BLEU that guides training.

        Riley & Chiang's code scores tokenised text, and Variš & Bojar's detokenised text.
        """
        hypotheses = search_for_check(model, self.sources, recipe)
        if recipe.dev_metric == "bleu":
            return self._tokenised_bleu(model.codec, hypotheses)
        outputs = [model.text(hypothesis.tokens) for hypothesis in hypotheses]
        return self._score("bleu", outputs, self._normalised_texts)

    def _tokenised_bleu(self, codec: Codec, hypotheses: list[Hypothesis]) -> float:
        outputs = [" ".join(codec.words(hypothesis.tokens)) for hypothesis in hypotheses]
        self.references = self.references or [" ".join(codec.words_in(text)) for text in self.texts]
        return self._score("bleu_tokenised", outputs, self.references)

    @cached_property
    def _normalised_texts(self) -> list[str]:
        """The references, with the punctuation that the model is trained to write."""
        settings = self.corpus.settings
        return list(map(Tokeniser(settings, settings.target).normalised, self.texts))

    def _score(self, metric: str, outputs: list[str], references: list[str]) -> float:
        named = scorers(tokeniser=self.corpus.bleu_tokeniser) if metric == "bleu" else scorers()
        counts = overlap_counts(named[metric], outputs, references)
        return Measures().scores({metric: counts})[metric]


def search_for_check(model: Model, sources: Sequences, recipe: CommonRecipe) -> list[Hypothesis]:
    """Each source's output, with the recipe's dev beam and within its dev_length_cap."""
    beam = Beam(size=recipe.dev_beam).completed_by(recipe)
    limits = np.full(len(sources), beam.max_length)
    if recipe.dev_length_cap:
        factor, margin = recipe.dev_length_cap
        # As in fairseq, a source's length counts its end token.
        limits = np.minimum(limits, (factor * (sources.lengths + 1) + margin).astype(int))
    by_row: dict[int, Hypothesis] = {}
    for limit in np.unique(limits).tolist():
        rows = np.flatnonzero(limits == limit)
        capped = beam.model_copy(update={"max_length": limit})
        outputs = first_outputs(capped.decode_all(DecodeTask(model, sources.take(rows))))
        by_row.update(zip(rows.tolist(), outputs, strict=True))
    return [by_row[row] for row in range(len(sources))]
