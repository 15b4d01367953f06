"""The jobs that run one decoder of one model over one test set, a block of sentences at a time."""

import logging
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import fingerprint_of
from lengthlab.artifacts.experiments import Decode, DecodeShard
from lengthlab.artifacts.models import TrainedModel, UntrainedModel
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.interface import (
    Decoder,
    DecodeTask,
    blocks_of,
    cap_for_references,
    cap_for_sources,
)
from lengthlab.decoders.outputs import Decoded, in_output_chunks, read_outputs, write_outputs
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Codec
from lengthlab.pipeline.jobs.dev_set import DevSet
from lengthlab.pipeline.reuse import weights_checksum
from lengthlab.pipeline.runner import Job
from lengthlab.plugins.seeding import seed_global_generators
from lengthlab.storage import read_json, replacing, write_json

logger = logging.getLogger(__name__)
_REPORT_SECONDS = 30


def decode(artifact: Decode, job: Job) -> dict[str, Any]:
    """Write outputs.npz and decode.json, from the shards' blocks or from its own."""
    model, shards = artifact.model, artifact.shards
    notes: dict[str, Any]
    if gap := model.gap():
        blocks, notes = [], {"gap": gap}
    else:
        if shards and all(each.is_finished for each in shards):
            blocks = [block for each in shards for block in each.folder.glob("*.npz")]
        else:
            blocks = _decode_blocks(artifact, job, slice(None))
        blocks.sort(key=lambda block: block.name)
        notes = _notes_of(artifact, blocks)
    write_outputs(job.output / "outputs.npz", chain.from_iterable(map(read_outputs, blocks)))
    write_json(job.output / "decode.json", notes)
    if isinstance(model, UntrainedModel):
        return {"revision": model.fetched.origin().get("revision")}
    return {"weights": weights_checksum(model.folder)} if isinstance(model, TrainedModel) else {}


def decode_shard(shard: DecodeShard, job: Job) -> None:
    """Decode every n-th block, so that each shard gets short and long sentences alike."""
    whole = shard.decode
    own = slice(shard.number, None, len(whole.shards))
    blocks = [] if whole.model.gap() else _decode_blocks(whole, job, own)
    for block in blocks:
        for file in (block, block.with_suffix(".json")):
            shutil.copyfile(file, job.output / file.name)
    write_json(job.output / "shard.json", {"blocks": len(blocks)})


def _decode_blocks(artifact: Decode, job: Job, own: slice) -> list[Path]:
    """The files of these blocks. Those that an earlier job saved are not decoded again."""
    from lengthlab.pipeline.devices import device_for  # Putting shards together needs no torch.

    planned = artifact.model
    with device_for(job, planned.uses_gpu) as device:
        task = _task(artifact, str(device))
        seed_global_generators(planned.seed)
        decoder = artifact.decoder
        if artifact.fits_cap:
            decoder = decoder.with_cap_of_at_least(_fitting_cap(artifact, task.model.codec))
        task.notes["max_length"] = decoder.max_length
        decoder = decoder.settled_on(task)
        weights = weights_checksum(planned.folder) if isinstance(planned, TrainedModel) else None
        blocks = blocks_of(decoder, task.sources)
        # A block saved with other weights, another tuned setting or another cut is never used.
        key = fingerprint_of([weights, decoder.identity(), [each.tolist() for each in blocks]])
        files = {
            artifact.resume_folder / f"{number:06}-{key}.npz": rows
            for number, rows in list(enumerate(blocks))[own]
        }
        left = {file: rows for file, rows in files.items() if not file.exists()}
        progress = _Progress(*(sum(map(len, each.values())) for each in (files, left)))
        for file, rows in left.items():
            _save_block(decoder, replace(task.take(rows), notes=dict(task.notes)), file, progress)
    return list(files)


def _task(artifact: Decode, device: str) -> DecodeTask:
    planned, decoder = artifact.model, artifact.decoder
    sources, references = zip(*islice(artifact.test.pairs(), decoder.limit), strict=True)
    # Any code that runs is a plug-in of this run's own plan, or allowed by its recipe.
    model = planned.files().open_unchecked(
        artifact.root, device, artifact.precision, trust_code=True
    )
    dev = DevSet.read_by(planned.corpus, model.codec) if decoder.needs_dev else None
    return DecodeTask(
        model=model,
        sources=model.codec.encode_sources(sources),
        seed=planned.seed,
        references=references,
        dev_bleu=partial(dev.bleu, model) if dev else None,
        notes={"sentences": len(sources), "device": model.predictor.device.type},
        texts=sources,
        language=planned.corpus.settings.languages[0],
        join=artifact.test.join,
    )


def _fitting_cap(artifact: Decode, codec: Codec) -> int:
    """From the whole test set, whatever the decoder's limit."""
    decoder, test = artifact.decoder, artifact.test
    if isinstance(decoder, Beam) and decoder.split:  # Its cap is for one sentence.
        test = test.joined(1)
    sources, references = zip(*test.pairs(), strict=True)
    if test.has_references:
        return cap_for_references(int(codec.encode_targets(references).lengths.max()))
    source, target = test.corpus.settings.languages
    longest = int(codec.encode_sources(sources).lengths.max())
    return cap_for_sources(longest, is_translation=source != target)


class _Progress:
    """Reports the sentences done, and the time that the rest will take."""

    def __init__(self, total: int, left: int) -> None:
        self.total, self.left, self.left_at_start = total, left, left
        self.started = self.reported = time.monotonic()
        if left < total:
            logger.info("Resumed with %d of %d sentences done", total - left, total)

    def watched(self, decoded: Iterator[Decoded]) -> Iterator[Decoded]:
        for each in decoded:
            self.left -= 1
            if (now := time.monotonic()) - self.reported >= _REPORT_SECONDS:
                seconds_left = (now - self.started) / (self.left_at_start - self.left) * self.left
                shown = {"console": True, "seconds_left": seconds_left}
                logger.info("%d of %d sentences", self.total - self.left, self.total, extra=shown)
                self.reported = now
            yield each


def _save_block(decoder: Decoder, task: DecodeTask, file: Path, progress: _Progress) -> None:
    """The outputs appear last, so a block that has them has its notes too."""
    started = time.monotonic()
    found = progress.watched(decoder.run_settled(task))
    numbered = ((task.place(index), outputs) for index, outputs in found)
    with replacing(file) as scratch:
        write_outputs(scratch, in_output_chunks(numbered))
        write_json(file.with_suffix(".json"), {**task.notes, "seconds": time.monotonic() - started})


def _notes_of(artifact: Decode, blocks: list[Path]) -> dict[str, Any]:
    if len({block.stem.partition("-")[2] for block in blocks}) > 1:
        folder = artifact.shards[0].folder.parent
        raise LengthlabError(
            "its shards ran with different weights, or tuned a setting differently; "
            f"delete {folder} and run again with decode_shards: 1"
        )
    notes = [read_json(block.with_suffix(".json")) for block in blocks]
    return {
        **notes[0],
        "device": ", ".join(sorted({each["device"] for each in notes})),
        "seconds": round(sum(each["seconds"] for each in notes), 2),
    }
