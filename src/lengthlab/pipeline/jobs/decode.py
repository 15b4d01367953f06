"""The job that runs one decoder of one model over one test set."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

from lengthlab.artifacts.experiments import Decode
from lengthlab.decoders.interface import Decoder, DecodeTask
from lengthlab.decoders.outputs import Decoded, in_output_chunks, write_outputs
from lengthlab.pipeline.devices import device_for
from lengthlab.pipeline.jobs.dev_set import DevSet
from lengthlab.pipeline.runner import Job
from lengthlab.plugins.seeding import seed_global_generators
from lengthlab.storage import write_json

logger = logging.getLogger(__name__)
_REPORT_SECONDS = 30


def decode(artifact: Decode, job: Job) -> None:
    """Write outputs.npz and decode.json."""
    planned, decoder = artifact.model, artifact.decoder
    if gap := planned.gap():
        write_outputs(job.output / "outputs.npz", [])
        write_json(job.output / "decode.json", {"gap": gap})
        return
    sources, references = zip(*islice(artifact.test.pairs(), decoder.limit), strict=True)
    with device_for(job, planned.uses_gpu) as device:
        # Any code that runs is a plug-in of this run's own plan, or allowed by its recipe.
        model = planned.files().open(
            artifact.root, str(device), artifact.precision, trust_code=True
        )
        dev = DevSet.read_by(planned.corpus, model.codec) if decoder.needs_dev else None
        task = DecodeTask(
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
        seed_global_generators(planned.seed)
        started = time.monotonic()
        outputs = _watched(decoder, task)
        write_outputs(job.output / "outputs.npz", in_output_chunks(outputs))
    seconds = round(time.monotonic() - started, 2)
    write_json(job.output / "decode.json", {**task.notes, "seconds": seconds})


def _watched(decoder: Decoder, task: DecodeTask) -> Iterator[Decoded]:
    """Run the decoder, and report progress."""
    reported = time.monotonic()
    for done, (index, outputs) in enumerate(decoder.run_within_limits(task), 1):
        if time.monotonic() - reported >= _REPORT_SECONDS:
            logger.info("%d of %d sentences", done, len(task.sources), extra={"console": True})
            reported = time.monotonic()
        yield index, outputs
