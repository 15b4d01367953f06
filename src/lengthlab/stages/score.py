"""The stage `score`: from one decode to statistics for each test sentence."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.corpus.pairs import in_joins
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.decoders.outputs import OutputChunk, read_outputs
from lengthlab.measures.interface import Measure, Statistics, save_statistics
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.measures.registry import measure as measure_role
from lengthlab.migration.implied import IMPLIED_MEASURES
from lengthlab.models.interface import Codec
from lengthlab.stages.decode import Decode
from lengthlab.storage import write_text
from lengthlab.store.artifact import Artifact, Job


def _newer_built_in_measures() -> list[Measure]:
    """The built-in measures that a fingerprint must name: those added or changed later."""
    return [
        measure_role.parse(kind)
        for kind, measure_class in measure_role.built_in.items()
        if kind not in IMPLIED_MEASURES or measure_class.code_version != 1
    ]


@dataclass(frozen=True, eq=False)
class Score(Artifact):
    """A decode's statistics, in statistics.npz, and its text, in outputs.txt."""

    stage = "scores"
    main_file = "statistics.npz"
    version = 2
    outlives_its_inputs = False
    decode: Decode
    measures: tuple[Measure, ...] = ()  # beside the built-in ones

    def __post_init__(self) -> None:
        for measure in self.measures:
            if measure.needs_log_probs:
                self.decode.model.require_log_probs(f"the measure {measure.label}")

    @property
    def root(self) -> Path:
        return self.decode.root

    @property
    def label(self) -> str:
        return self.decode.label

    def settings(self) -> dict[str, Any]:
        model, test = self.decode.model, self.decode.test
        measures = [*_newer_built_in_measures(), *self.measures]
        return {
            "decode": self.decode.fingerprint,
            "test": [text.fingerprint for text in (test.text, test.raw_text, test.words)],
            "spacing": model.spacing.fingerprint if model.spacing else None,
            "word_rules": model.corpus.settings.word_rules,
            "bleu_tokeniser": model.corpus.bleu_tokeniser,
            "measures": {measure.label: measure.identity() for measure in measures},
        }

    def needs(self) -> list[Artifact]:
        decode, test = self.decode, self.decode.test
        return [decode, *decode.model.stored_in(), test.text, test.raw_text, test.words]

    def write(self, job: Job) -> None:
        if self.decode.model.gap():
            save_statistics(job.output / self.main_file, {})
            return
        codec = self.decode.model.files().output_codec(self.root, trust_code=True)
        statistics, texts = self.measure(read_outputs(Path(self.decode.path)), codec)
        if self.decode.decoder.writes_outputs:
            write_text(job.output / "outputs.txt", "".join(f"{text}\n" for text in texts))
        save_statistics(job.output / self.main_file, statistics)

    def texts(self) -> list[str]:
        """Each input's first output, once its job has run."""
        return (self.folder / "outputs.txt").read_text(encoding="utf-8").split("\n")[:-1]

    def measure(
        self, chunks: Iterable[OutputChunk], codec: Codec, rows: np.ndarray | None = None
    ) -> tuple[Statistics, list[str]]:
        """The statistics and first texts of outputs for its test set, or for just these rows."""
        decoder, model, test = self.decode.decoder, self.decode.model, self.decode.test
        files, settings = model.files(), model.corpus.settings
        sentences = test.sentences(decoder.limit, cut_anew=files.has_own_tokens)
        normalised: Callable[[str], str] = str
        if test.text.normalises_references:
            raw_pairs = in_joins(test.raw_text.pairs(), test.join)
            sentences = [
                sentence._replace(raw_reference=reference)
                for sentence, (_, reference) in zip(sentences, raw_pairs, strict=False)
            ]
            if files.has_own_tokens:  # A model of the corpus's pieces learns normalised text.
                normalised = Tokeniser(settings, settings.target).normalised
        return decode_statistics(
            chunks,
            decoder,
            codec,
            Measures(self.measures),
            sentences if rows is None else [sentences[row] for row in rows],
            settings.languages[1],
            model.corpus.bleu_tokeniser,
            normalised,
        )
