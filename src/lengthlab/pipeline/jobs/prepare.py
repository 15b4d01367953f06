"""The jobs from raw text to token arrays."""

import filecmp
import logging
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.artifacts import preparation as plan
from lengthlab.artifacts.digests import content_digest, own_digests
from lengthlab.artifacts.mirror import mirrored_file
from lengthlab.config.parts import Remote
from lengthlab.corpus.encoded import Encoded, encode_pairs, write_encoded
from lengthlab.corpus.lines import normalise
from lengthlab.corpus.pairs import REASONS, TextPair, kept_pairs, read_pairs, write_pairs
from lengthlab.corpus.readers import read_split
from lengthlab.corpus.sequences import in_chunks
from lengthlab.corpus.spacing import SPACING_FILE
from lengthlab.corpus.subwords import learn_vocabulary, write_word_counts
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.vocabulary import SIDES, Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.runner import Job
from lengthlab.storage import read_json, write_json

logger = logging.getLogger(__name__)
_SPACING_LINES = 50_000


def download(artifact: plan.Download, job: Job) -> None:
    """Fetch one file or test set."""
    from lengthlab.corpus.download import fetch, fetch_test_set

    destination = job.output / artifact.file_name
    if isinstance(artifact.origin, Remote):
        # All runs share this folder, so a mirror's file may enter only if it can be checked.
        mirror = artifact.origin.checksum and job.run.plan.config.mirror
        copy = mirrored_file(artifact.origin, Path(mirror).expanduser()) if mirror else None
        fetch(artifact.origin, destination, copy)
    else:
        fetch_test_set(*artifact.origin, destination)


def read(text: plan.Text, job: Job) -> None:
    """Read a split from its parts into one file of pairs."""
    corpus, downloads, mirrored = text.corpus.settings, text.downloads(), text.mirrored()
    own_files = set()
    warnings: list[tuple[int, str]] = []

    def locate(place: str | Remote) -> Path:
        if place in downloads:
            return downloads[place].folder / downloads[place].file_name
        path = mirrored[place].path if place in mirrored else str(place)
        own_files.add(path)
        return Path(path).expanduser()

    def warn(part: int, warning: str) -> None:
        warnings.append((part, warning))
        if not text.is_as_is(part):
            logger.warning("warning: %s", warning)

    def checked() -> Iterator[TextPair]:
        is_tokenised = corpus.tokeniser == "spaces"
        split = text.generated_split
        for pair in read_split(
            text.definition, *corpus.languages, locate, warn, is_tokenised, split
        ):
            for line in pair if text.split != "train" else ():
                if len(line.text) > corpus.max_held_out_characters:
                    raise line.fault(
                        f"{len(line.text):,} characters, over max_held_out_characters "
                        f"({corpus.max_held_out_characters:,}); such lines are never cut or dropped"
                    )
            yield pair[0].text, pair[1].text

    pairs = checked()
    if text.normalises_references:
        normalised = Tokeniser(corpus, corpus.target).normalised
        pairs = ((source, normalise(normalised(reference))) for source, reference in pairs)
    count = write_pairs(job.output / "pairs.tsv", pairs)
    for part in text.definition.parts:
        for key, digest in own_digests(part, plan.DIGEST_CACHE).items():
            if digest != text.corpus.digests[key]:
                raise LengthlabError(f"{key} changed during the run; run again")
    for each in mirrored.values():
        if content_digest(Path(each.path), plan.DIGEST_CACHE) != each.sha256:
            raise LengthlabError(f"{each.path} changed during the run; run again")
        each.pin(plan.MIRROR_PINS)
    files = ", ".join(sorted(own_files)) or "its source"
    if not count:
        raise LengthlabError(f"no {text.split} pairs for {text.corpus.name} in {files}")
    if text.split == "dev" and not any(each for _, each in read_pairs(job.output / "pairs.tsv")):
        raise LengthlabError(
            f"every dev reference of {text.corpus.name} is blank in {files}, "
            "so dev could not choose between weights; check its target side"
        )
    write_json(job.output / "warnings.json", {"warnings": warnings})
    logger.info("Read %d pairs", count)


def clean(cleaned: plan.Cleaned, job: Job) -> None:
    """Drop the training pairs not worth keeping, count them, and cut the rest into shards."""
    corpus = cleaned.corpus.settings
    text = cleaned.corpus.text["train"].folder / "pairs.tsv"
    with text.open("rb") as file:
        total = sum(1 for _ in file)
    dropped: Counter[str] = Counter()
    pairs = kept_pairs(text, corpus, dropped)
    shard_size = total // corpus.shards + 1
    kept = sum(
        write_pairs(job.output / f"shard-{number}.tsv", islice(pairs, shard_size))
        for number in range(corpus.shards)
    )
    if not kept:
        raise LengthlabError(f"all {total} training pairs were dropped: {dict(dropped)}")
    counts = {"read": total, **{reason: dropped[reason] for reason in REASONS}, "kept": kept}
    write_json(job.output / "counts.json", counts)
    logger.info("Training pairs: %s", counts)


def tokenise(shard: plan.Tokenised, job: Job) -> None:
    """Cut a shard into words, and count them for BPE."""
    settings = shard.corpus.settings.tokenisation
    tokenisers = [Tokeniser(settings, language) for language in (settings.source, settings.target)]
    counts: list[Counter[str]] = [Counter(), Counter()]

    def counted(side: int, text: str) -> str:
        words = tokenisers[side].words(text)
        counts[side].update(words)
        return " ".join(words)

    [text] = shard.needs()
    name = f"shard-{shard.number}.tsv" if shard.split == "train" else "pairs.tsv"
    pairs = read_pairs(text.folder / name)
    write_pairs(
        job.output / "words.tsv", ((counted(0, one), counted(1, two)) for one, two in pairs)
    )
    for side, side_counts in zip(SIDES, counts, strict=True):
        write_word_counts(job.output / f"{side}.counts", side_counts)


def learn_bpe(subwords: plan.Subwords, job: Job) -> None:
    """Learn the vocabulary from all the shards' word counts."""
    files = {
        side: [shard.folder / f"{side}.counts" for shard in subwords.needs()] for side in SIDES
    }
    vocabulary = learn_vocabulary(files, subwords.corpus.settings)
    vocabulary.save(job.output / "vocabulary.json")
    logger.info("%d merges, %d pieces", len(vocabulary.merges["target"]), len(vocabulary))


def learn_spacing(spacing: plan.LearnedSpacing, job: Job) -> None:
    """Learn where the training targets have their spaces, from lines spread over all of them."""
    cleaned, settings = spacing.corpus.cleaned, spacing.corpus.settings
    tokeniser = Tokeniser(settings, settings.target)
    stride = -(-read_json(Path(cleaned.path))["kept"] // _SPACING_LINES)
    texts = (target for _, target in islice(cleaned.pairs(), 0, None, stride))
    tokeniser.spacing_in(texts).save(job.output / SPACING_FILE)


def encode(shard: plan.EncodedShard, job: Job) -> None:
    """Turn a shard's words into ids."""
    pairs = read_pairs(shard.words.folder / "words.tsv")
    write_encoded(job.output, encode_pairs(pairs, shard.corpus.subwords.load()))


def gather(arrays: plan.TrainingArrays, job: Job) -> None:
    """Put the training shards together."""
    shards = (Encoded.open(shard.folder) for shard in arrays.shards)
    chunks = (shard.take(rows) for shard in shards for rows in in_chunks(np.arange(len(shard))))
    write_encoded(job.output, chunks)
    counts = read_json(arrays.corpus.cleaned.folder / "counts.json")
    write_json(job.output / "summary.json", {"cleaning": counts, **_summary(job.output)})


def view(arrays: plan.ViewArrays, job: Job) -> None:
    """Write a view's training pairs, and say what is odd about them before anything trains."""
    view, corpus = arrays.view, arrays.corpus
    data, vocabulary = Encoded.open(corpus.train.folder), corpus.subwords.load()
    write_encoded(job.output, view.training_chunks(data, vocabulary))
    summary = _summary(job.output) | view.summary(data)
    if view.plugin and not summary["pairs"]:
        raise view.fault("dropped every training pair; it must return the pairs to keep")
    job.run.plan.require_enough_pairs(arrays, summary)
    found = [*view.caveats(data, vocabulary), *_view_caveats(arrays, job.output, vocabulary)]
    if (parts := summary.get("part_tokens")) and summary["target_tokens"] < parts / 2:
        found.append(
            f"holds only {summary['target_tokens'] / parts:.0%} of its parts' text, as few of "
            "their lengths add up to its span"
        )
    caveats = [f"The view {view.label} of {corpus.name} {each}." for each in found]
    for caveat in caveats:
        logger.warning("warning: %s", caveat)
    write_json(job.output / "summary.json", {**summary, "caveats": caveats})


def _view_caveats(arrays: plan.ViewArrays, folder: Path, vocabulary: Vocabulary) -> Iterator[str]:
    files = [f"{side}.{part}" for side in SIDES for part in ("offsets", "values")]
    if filecmp.cmpfiles(folder, arrays.corpus.train.folder, files, shallow=False)[0] == files:
        yield "changes no training pair, so its models learn from the full data"
    if arrays.view.plugin:  # The built-in views write no new words.
        viewed = Encoded.open(folder)
        sides = (viewed.source.values, viewed.target.values)
        if unknown := sum(np.count_nonzero(side == vocabulary.unknown_token) for side in sides):
            yield f"writes {unknown:,} pieces that the corpus lacks, which are all read as <unk>"


def _summary(folder: Path) -> dict[str, Any]:
    data = Encoded.open(folder)
    return {
        "pairs": len(data),
        "source_tokens": len(data.source.values),
        "target_tokens": len(data.target.values),
        "target_length_counts": np.bincount(data.target.lengths).tolist(),
    }


def find_overlap(overlap: plan.Overlap, job: Job) -> None:
    """List the test sources that the training text also holds, and warn of them."""
    train, test = (text.folder / "pairs.tsv" for text in overlap.needs())
    test_pairs = list(read_pairs(test))
    sources = {source for source, _ in test_pairs if source}
    seen = {source for source, _ in read_pairs(train) if source in sources}
    lines = [number for number, (source, _) in enumerate(test_pairs, 1) if source in seen]
    write_json(job.output / "overlap.json", {"test_sentences": lines})
    if lines:
        logger.warning(
            "warning: %d of %d test sources are also in the training text (the first: number %d)",
            len(lines),
            len(test_pairs),
            lines[0],
        )
