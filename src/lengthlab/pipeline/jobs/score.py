"""The job that turns one decode into statistics for each test sentence."""

from pathlib import Path

from lengthlab.artifacts.experiments import Score
from lengthlab.decoders.outputs import read_outputs
from lengthlab.measures.decodes import decode_statistics
from lengthlab.measures.metrics import Measures
from lengthlab.measures.statistics import save_statistics
from lengthlab.models.opening import PRETRAINED
from lengthlab.pipeline.runner import Job
from lengthlab.storage import write_text


def score(artifact: Score, job: Job) -> None:
    """Write statistics.npz and outputs.txt."""
    decode, model = artifact.decode, artifact.decode.model
    if model.gap():
        save_statistics(job.output / "statistics.npz", {})
        return
    files = model.files()
    statistics, texts = decode_statistics(
        read_outputs(Path(decode.path)),
        decode.decoder,
        files.output_codec(artifact.root, trust_code=True),
        Measures(artifact.measures),
        decode.test.sentences(decode.decoder.limit, cut_anew=files.kind == PRETRAINED),
        model.corpus.settings.languages[1],
        model.corpus.bleu_tokeniser,
    )
    if decode.decoder.writes_outputs:
        write_text(job.output / "outputs.txt", "".join(f"{text}\n" for text in texts))
    save_statistics(job.output / "statistics.npz", statistics)
