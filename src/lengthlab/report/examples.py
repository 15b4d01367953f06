"""The text of test sentences and outputs, for example tables and stories."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lengthlab.artifacts.corpus import TestSet
from lengthlab.artifacts.experiments import Score
from lengthlab.corpus.pairs import TextPair, read_pairs
from lengthlab.decoders.outputs import read_outputs
from lengthlab.models.interface import Codec


class Output(NamedTuple):
    """One stored output, as text."""

    text: str
    log_prob: float
    capped: bool
    proven: bool


class Examples:
    """A few sentences of one test set. `numbers` count from 1; those past the end are left out."""

    def __init__(self, test: TestSet, numbers: tuple[int, ...]) -> None:
        last = max(numbers, default=0)
        texts = list(islice(read_pairs(Path(test.text.path)), last))
        words = list(islice(read_pairs(Path(test.words.path)), last))
        self.pairs: dict[int, TextPair] = {n: texts[n - 1] for n in numbers if n <= len(texts)}
        self.source_words = {n: words[n - 1][0].split() for n in self.pairs}
        self._codecs: dict[str, Codec] = {}

    def outputs(self, score: Score | None, number: int, most: int = 1) -> list[Output]:
        """A system's first distinct outputs for that sentence, if it has any."""
        if score is None:
            return []
        decode, model = score.decode, score.decode.model
        if model.name not in self._codecs:
            self._codecs[model.name] = model.files().output_codec(decode.root, trust_code=True)
        text_of = self._codecs[model.name].text
        found = (
            Output(text_of(ids), float(log_prob), bool(capped), bool(proven))
            for chunk in read_outputs(Path(decode.path), [number - 1])
            for ids, log_prob, capped, proven in zip(
                chunk.sequences, chunk.log_prob, chunk.capped, chunk.proven_or_kl, strict=True
            )
        )
        return list(islice(found, most))
