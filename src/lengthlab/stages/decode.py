"""The stage `decode`: one decoder of one model over one test set, a block of sentences at a time.

Each block is saved as it ends, so a killed job goes on from there. With `decode_shards`, several
jobs share the blocks, and the decode's own job only puts them together.
"""

import logging
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.decoders.interface import (
    Decoder,
    DecodeTask,
    blocks_of,
    cap_for_references,
    cap_for_sources,
)
from lengthlab.decoders.outputs import Decoded, in_output_chunks, read_outputs, write_outputs
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Codec, Model
from lengthlab.plugins.seeding import seed_global_generators
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.dev_set import DevSet
from lengthlab.stages.devices import device_for
from lengthlab.stages.models import PlannedModel
from lengthlab.storage import read_json, replacing, write_json
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.digests import fingerprint_of

logger = logging.getLogger(__name__)
_REPORT_SECONDS = 30
_COUNTED_NOTES = ("answers_stopped_otherwise", "outputs_past_their_end")  # in each block


@dataclass(frozen=True, eq=False)
class Decode(Artifact):
    """One decoder's outputs, in outputs.npz, and notes on how they were made, in decode.json."""

    stage = "decodes"
    main_file = "outputs.npz"
    is_costly = True
    model: PlannedModel
    test: TestSet
    decoder_name: str
    decoder: Decoder
    precision: str
    shard_count: int = 1  # It changes no output.
    fits_cap: bool = False  # Its job then raises the decoder's max_length to suit the test set.

    def __post_init__(self) -> None:
        if self.decoder.needs_log_probs:
            self.model.require_log_probs(f"the decoder {self.decoder_name}")
        if (settings := self.decoder.generator_settings) is not None:
            self.model.require_generator(f"the decoder {self.decoder_name}", settings)

    @property
    def root(self) -> Path:
        return self.model.corpus.root

    @property
    def label(self) -> str:
        test = "" if self.test.name == PLAIN_TEST else f"_on_{self.test.name}"
        join = "" if self.test.join == 1 else f"_join{self.test.join}"
        return f"{self.model.name}/{self.decoder_name}{test}{join}"

    # What it depends on.

    def settings(self) -> dict[str, Any]:
        decoder = self.decoder
        is_random = decoder.uses_seed or bool(decoder.plugin)
        settings = {
            **self.model.identity_of_outputs(),
            **self.model.decode_inputs(self.test, decoder.needs_dev, is_random),
        }
        if self.test.join != 1:
            settings["join"] = self.test.join
        if self.precision != "float32":
            settings["precision"] = self.precision
        if self.fits_cap:
            settings["cap"] = "fitted"
        return {**settings, "decoder": decoder.identity()}

    def needs(self) -> list[Artifact]:
        return [*self.model_and_text(), *self.shards]

    def model_and_text(self) -> list[Artifact]:
        """What any job that decodes a block of it reads."""
        corpus = self.model.corpus
        dev = [corpus.text["dev"], corpus.dev.words] if self.decoder.needs_dev else []
        return [*self.model.stored_in(), self.test.text, *dev]

    @cached_property
    def shards(self) -> list["DecodeShard"]:
        """The jobs that share its sentences, if there are several."""
        if self.shard_count == 1 or self.decoder.block_size is None:
            return []
        return [DecodeShard(self, number) for number in range(self.shard_count)]

    @property
    def uses_gpu(self) -> bool:
        return self.model.kind.uses_gpu and not self.shards

    def leftovers(self) -> list[Path]:
        return [self.root / DecodeShard.stage / self.name]

    # What its job does.

    def write(self, job: Job) -> None:
        notes: dict[str, Any]
        if gap := self.model.gap():
            blocks, notes = [], {"gap": gap}
        else:
            if self.shards and all(shard.is_finished for shard in self.shards):
                blocks = [block for shard in self.shards for block in shard.folder.glob("*.npz")]
            else:
                blocks = self.decode_blocks(job, slice(None))
            blocks.sort(key=lambda block: block.name)
            notes = self._joined_notes(blocks)
        write_outputs(job.output / self.main_file, chain.from_iterable(map(read_outputs, blocks)))
        write_json(job.output / "decode.json", notes)

    def notes(self) -> dict[str, Any]:
        """What its job wrote into decode.json."""
        return read_json(self.folder / "decode.json")

    def facts(self) -> dict[str, Any]:
        return self.model.made_from()

    def decode_blocks(self, job: Job, share: slice) -> list[Path]:
        """Decode this share of the blocks, apart from those already saved; return their files."""
        with device_for(job, self.model.kind.uses_gpu) as device:
            task = self.task(self.open_model(str(device)))
            seed_global_generators(self.model.seed)
            decoder = self.fitted_to(task.model.codec)
            task.notes["max_length"] = decoder.max_length
            decoder = decoder.settled_on(task)

            blocks = blocks_of(decoder, task.sources)
            # A block saved with other weights, another tuned setting or another cut is never used.
            weights = self.model.made_from().get("weights")
            key = fingerprint_of([weights, decoder.identity(), [rows.tolist() for rows in blocks]])
            files = {
                self.resume_folder / f"{number:06}-{key}.npz": rows
                for number, rows in list(enumerate(blocks))[share]
            }
            unsaved = {file: rows for file, rows in files.items() if not file.exists()}
            progress = _Progress(
                total=sum(map(len, files.values())), left=sum(map(len, unsaved.values()))
            )
            for file, rows in unsaved.items():
                block = replace(task.take(rows), notes=dict(task.notes))
                _save_block(decoder, block, file, progress)
        return list(files)

    def open_model(self, device: str) -> Model:
        # Any code that runs is a plug-in of this run's own plan, or allowed by its recipe.
        return self.model.files().open_unchecked(self.root, device, self.precision, trust_code=True)

    def task(self, model: Model) -> DecodeTask:
        """Its test set, as this model reads it."""
        corpus = self.model.corpus
        sources, references = zip(*islice(self.test.pairs(), self.decoder.limit), strict=True)
        dev = DevSet.read_by(corpus, model.codec) if self.decoder.needs_dev else None
        return DecodeTask(
            model=model,
            sources=model.codec.encode_sources(sources),
            seed=self.model.seed,
            references=references,
            dev_bleu=partial(dev.bleu, model) if dev else None,
            notes={"sentences": len(sources), "device": model.predictor.device.type},
            texts=sources,
            language=corpus.settings.languages[0],
            join=self.test.join,
            has_written_cap=not self.fits_cap,
            answers_folder=self.root / "answers" / f"{self.model.name}_{self.model.fingerprint}",
        )

    def fitted_to(self, codec: Codec) -> Decoder:
        """Its decoder, with the cap that it runs with."""
        if not self.fits_cap:
            return self.decoder
        return self.decoder.with_cap_of_at_least(self._fitting_cap(codec))

    def _fitting_cap(self, codec: Codec) -> int:
        """A cap that suits the whole test set, whatever the decoder's limit."""
        test = self.test.joined(1) if self.decoder.splits_sources else self.test
        sources, references = zip(*test.pairs(), strict=True)
        if test.has_references:
            return cap_for_references(int(codec.encode_targets(references).lengths.max()))
        source_language, target_language = test.corpus.settings.languages
        longest = int(codec.encode_sources(sources).lengths.max())
        return cap_for_sources(longest, is_translation=source_language != target_language)

    def _joined_notes(self, blocks: list[Path]) -> dict[str, Any]:
        keys = {block.stem.partition("-")[2] for block in blocks}
        if len(keys) > 1:
            raise LengthlabError(
                "its shards ran with different weights, or tuned a setting differently; "
                f"delete {self.shards[0].folder.parent} and run again with decode_shards: 1"
            )
        block_notes = [read_json(block.with_suffix(".json")) for block in blocks]
        counts = (key for key in _COUNTED_NOTES if key in block_notes[0])
        return {
            **block_notes[0],
            **{key: sum(notes[key] for notes in block_notes) for key in counts},
            "device": ", ".join(sorted({notes["device"] for notes in block_notes})),
            "seconds": round(sum(notes["seconds"] for notes in block_notes), 2),
        }


@dataclass(frozen=True, eq=False)
class DecodeShard(Artifact):
    """Every n-th block of a decode, so that each shard gets short and long sentences alike."""

    stage = "shards"
    main_file = "shard.json"
    outlives_its_inputs = False
    decode: Decode
    number: int

    @property
    def root(self) -> Path:
        return self.decode.root

    @property
    def label(self) -> str:
        return f"{self.decode.name}/{self.number + 1}-of-{self.decode.shard_count}"

    @property
    def uses_gpu(self) -> bool:
        return self.decode.model.kind.uses_gpu

    def settings(self) -> dict[str, Any]:
        return {"decode": self.decode.fingerprint, "shard": [self.number, self.decode.shard_count]}

    def needs(self) -> list[Artifact]:
        return self.decode.model_and_text()

    def write(self, job: Job) -> None:
        share = slice(self.number, None, self.decode.shard_count)
        blocks = [] if self.decode.model.gap() else self.decode.decode_blocks(job, share)
        for block in blocks:
            for file in (block, block.with_suffix(".json")):
                shutil.copyfile(file, job.output / file.name)
        write_json(job.output / self.main_file, {"blocks": len(blocks)})


class _Progress:
    """Reports the sentences done, and the time that the rest will take."""

    def __init__(self, total: int, left: int) -> None:
        self.total, self.left, self.left_at_start = total, left, left
        self.started = self.reported = time.monotonic()
        if left < total:
            logger.info("Resumed with %d of %d sentences done", total - left, total)

    def count_a_sentence(self) -> None:
        self.left -= 1
        now = time.monotonic()
        if now - self.reported >= _REPORT_SECONDS:
            seconds_left = (now - self.started) / (self.left_at_start - self.left) * self.left
            shown = {"console": True, "seconds_left": seconds_left}
            shown["share_done"] = 1 - self.left / self.left_at_start
            logger.info("%d of %d sentences", self.total - self.left, self.total, extra=shown)
            self.reported = now


def _save_block(decoder: Decoder, block: DecodeTask, file: Path, progress: _Progress) -> None:
    """Write a block's outputs and notes. The outputs appear last, and so stand for both."""

    def numbered_in_test_set() -> Iterator[Decoded]:
        for index, outputs in decoder.decode_block(block):
            progress.count_a_sentence()
            yield block.place(index), outputs

    started = time.monotonic()
    with replacing(file) as scratch:
        write_outputs(scratch, in_output_chunks(numbered_in_test_set()))
        write_json(
            file.with_suffix(".json"), {**block.notes, "seconds": time.monotonic() - started}
        )
