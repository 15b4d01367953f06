"""The dev set, as training and the tuning of a decoder see it."""

from lengthlab.artifacts.preparation import CorpusPlan
from lengthlab.config.decoders import Beam
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import read_pairs
from lengthlab.corpus.views import View
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.decoders.search.batching import best_outputs
from lengthlab.measures.metrics import measure
from lengthlab.measures.statistics import overlap_counts, scorers
from lengthlab.models.interface import Predictor


class DevSet:
    def __init__(self, corpus: CorpusPlan, view: View, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.data = view.applied(Encoded.open(corpus.dev.folder), len(vocabulary))
        self.references = [
            target for _, target in read_pairs(corpus.dev.words.folder / "words.tsv")
        ]
        self.scorer = scorers(corpus.settings.target)["bleu_tokenised"]

    def bleu(self, predictor: Predictor, beam: Beam) -> float:
        """Tokenised BLEU, as both papers' code uses."""
        found = best_outputs(predictor, self.data.source, beam)
        outputs = [" ".join(self.vocabulary.words(each.tokens)) for each in found]
        counts = overlap_counts(self.scorer, outputs, self.references)
        return measure({"bleu_tokenised": counts})["bleu_tokenised"]
