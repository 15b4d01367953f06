"""The dev set, as training and the tuning of a decoder see it."""

from pathlib import Path

from lengthlab.artifacts.corpus import CorpusPlan
from lengthlab.corpus.pairs import read_pairs
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import first_outputs
from lengthlab.measures.metrics import Measures
from lengthlab.measures.quality import overlap_counts, scorers
from lengthlab.models.interface import Codec, Model


class DevSet:
    """A corpus's dev sources, as one model reads them, and their references."""

    def __init__(self, corpus: CorpusPlan, sources: Sequences) -> None:
        self.sources = sources
        self.texts = [target for _, target in read_pairs(Path(corpus.text["dev"].path))]
        self.references: list[str] = []  # in the model's words, once it has been met

    @classmethod
    def read_by(cls, corpus: CorpusPlan, codec: Codec) -> "DevSet":
        """From the dev text, for any kind of model."""
        texts = [source for source, _ in read_pairs(Path(corpus.text["dev"].path))]
        return cls(corpus, codec.encode_sources(texts))

    def bleu(self, model: Model, decoder: Decoder) -> float:
        """Tokenised BLEU, as Riley & Chiang's code uses."""
        found = first_outputs(decoder.run_within_limits(DecodeTask(model, self.sources)))
        outputs = [" ".join(model.codec.words(each.tokens)) for each in found]
        self.references = self.references or [
            " ".join(model.codec.words_in(text)) for text in self.texts
        ]
        counts = overlap_counts(scorers()["bleu_tokenised"], outputs, self.references)
        return Measures().scores({"bleu_tokenised": counts})["bleu_tokenised"]
