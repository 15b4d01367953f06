"""The job that turns one decode into statistics for each test sentence."""

from collections.abc import Callable
from pathlib import Path

from lengthlab.artifacts.experiments import Score
from lengthlab.corpus.pairs import in_joins, read_pairs
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.decoders.outputs import read_outputs
from lengthlab.measures.interface import save_statistics
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.models.opening import PRETRAINED
from lengthlab.pipeline.runner import Job
from lengthlab.storage import write_text


def score(artifact: Score, job: Job) -> None:
    """Write statistics.npz and outputs.txt."""
    decode, model = artifact.decode, artifact.decode.model
    if model.gap():
        save_statistics(job.output / "statistics.npz", {})
        return
    files, test, settings = model.files(), decode.test, model.corpus.settings
    sentences = test.sentences(decode.decoder.limit, cut_anew=files.kind == PRETRAINED)
    normalised: Callable[[str], str] = str
    if test.text.normalises_references:
        raw_pairs = in_joins(read_pairs(Path(test.raw_text.path)), test.join)
        sentences = [
            sentence._replace(raw_reference=reference)
            for sentence, (_, reference) in zip(sentences, raw_pairs, strict=False)
        ]
        if files.kind == PRETRAINED:  # Our own models learn to write normalised text.
            normalised = Tokeniser(settings, settings.target).normalised
    statistics, texts = decode_statistics(
        read_outputs(Path(decode.path)),
        decode.decoder,
        files.output_codec(artifact.root, trust_code=True),
        Measures(artifact.measures),
        sentences,
        settings.languages[1],
        model.corpus.bleu_tokeniser,
        normalised,
    )
    if decode.decoder.writes_outputs:
        write_text(job.output / "outputs.txt", "".join(f"{text}\n" for text in texts))
    save_statistics(job.output / "statistics.npz", statistics)
