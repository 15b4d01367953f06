"""A stand-in for an OpenAI-compatible server, and a probe that runs in the test's own process."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from lengthlab.pipeline.plan import Plan
from lengthlab.store.artifact import Job
from lengthlab.studies.probe.findings import findings
from lengthlab.studies.results import Results
from support.server import serving


def make(artifact):
    if not artifact.is_finished:
        for need in artifact.needs():
            make(need)
        artifact.make(Job(artifact.scratch_folder))


def completion(text, finish_reason="stop", **fields):
    choice = {"message": {"content": text, **fields}, "finish_reason": finish_reason}
    return 200, {"choices": [choice]}


@contextmanager
def stand_in(reply):
    """`reply(body)` gives a status, JSON and perhaps headers; or words, which are then capped."""
    server = SimpleNamespace(bodies=[], headers=[], paths=[])

    def answer(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        server.bodies.append(body)
        server.headers.append(request.headers)
        server.paths.append(request.path)
        given = reply(body)
        if isinstance(given, str):
            words, cap = given.split(" "), body["max_tokens"]
            given = completion(" ".join(words[:cap]), "length" if len(words) > cap else "stop")
        status, content, *headers = given
        return status, json.dumps(content).encode(), *headers

    with serving(answer) as address:
        server.url = f"{address}/v1"
        yield server


def asked(body):
    return body["messages"][-1]["content"]


def probe_config(recipe, sources=(), references=None, test=None, **study):
    """A probe of one recipe, on files that it writes into the current folder."""
    if not test:
        test = {"source": sources} | ({"target": references} if references else {})
        for side, lines in test.items():
            Path(side).write_text("".join(f"{line}\n" for line in lines))
        test = {side: side for side in test}
    return {
        "name": "mine",
        "corpora": {"text": {"source": "en", "target": "en", "test": test}},
        "recipes": {"model": recipe},
        "studies": {"s": {"kind": "probe", "corpora": "text", "recipe": "model", **study}},
    }


def probed(config):
    """Its results, findings and any advice, and the first outputs of each decoder."""
    plan = Plan(config)
    for artifact in plan.results:
        make(artifact)
    [design] = plan.designs
    results = Results(design)
    advice = next(iter(design.advice.values()), None)
    return SimpleNamespace(
        results=results,
        findings=[finding for _, finding in findings(results)],
        advice=advice and json.loads(Path(advice.path).read_text()),
        advice_folder=advice and advice.folder,
        outputs={
            key.decoder: (score.folder / "outputs.txt").read_text().splitlines()
            for key, score in design.systems.items()
            if key.join == 1
        },
        score=lambda metric, decoder="shipped": results.resampled(
            design.setups[0]._replace(decoder=decoder), metric
        )[0, 0],
    )
