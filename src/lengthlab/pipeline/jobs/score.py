"""The job that turns one decode into statistics for each test sentence."""

from itertools import islice

from lengthlab.artifacts.experiments import Score
from lengthlab.config.decoders import Forced
from lengthlab.corpus.pairs import read_pairs
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.decoders.outputs import read_outputs
from lengthlab.measures.decodes import output_statistics
from lengthlab.measures.statistics import quality_statistics, save_statistics
from lengthlab.pipeline.runner import Job
from lengthlab.storage import read_json, write_text


def score(artifact: Score, job: Job) -> None:
    decode, corpus = artifact.decode, artifact.decode.model.corpus
    if read_json(decode.folder / "decode.json").get("gap"):
        save_statistics(job.folder / "statistics.npz", {})
        return
    references, tokenised = (
        [target for _, target in islice(read_pairs(path), decode.decoder.limit)]
        for path in (
            corpus.text["test"].folder / "pairs.tsv",
            corpus.test.words.folder / "words.tsv",
        )
    )
    statistics, words = output_statistics(
        read_outputs(decode.folder / "outputs.npz"),
        decode.decoder,
        corpus.subwords.load(),
        len(references),
    )
    if not isinstance(decode.decoder, Forced):
        language = corpus.settings.target
        outputs = list(map(Tokeniser(corpus.settings.tokenisation, language).text, words))
        reference_words = [reference.split() for reference in tokenised]
        statistics |= quality_statistics(outputs, words, references, reference_words, language)
        write_text(job.folder / "outputs.txt", "".join(f"{output}\n" for output in outputs))
    save_statistics(job.folder / "statistics.npz", statistics)
