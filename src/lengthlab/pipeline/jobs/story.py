"""The job that follows the example sentences' references through one model."""

from lengthlab.artifacts.experiments import Story
from lengthlab.models.stopping import as_scored, stops_along
from lengthlab.pipeline.runner import Job
from lengthlab.storage import write_json


def story(artifact: Story, job: Job) -> None:
    """Write story.json: each source as the model reads it, and where its output could stop."""
    planned, test = artifact.model, artifact.test
    pairs = {n: pair for n, pair in enumerate(test.pairs(), 1) if n in artifact.numbers}
    sentences = {}
    if pairs and not planned.gap():
        # A few sentences are not worth a place in the queue for a GPU.
        files, precision = planned.files(), artifact.precision
        model = files.open_unchecked(artifact.root, "cpu", precision, trust_code=True)
        for number, (source, reference) in pairs.items():
            stops = stops_along(model, source, reference) if test.has_references else []
            sentences[number] = {
                "source": model.codec.as_read(source),
                "reference": as_scored(model.codec, reference),
                "stops": [stop._asdict() for stop in stops],
            }
    write_json(job.output / "story.json", {"sentences": sentences})
