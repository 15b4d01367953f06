"""A run's manifest, from its plan and its results."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from lengthlab.artifacts.artifact import Artifact
from lengthlab.pipeline.plan import Plan
from lengthlab.results.manifest import Manifest, StoredDecode, StoredTest, System
from lengthlab.results.scores import Key
from lengthlab.studies.results import Results


def manifest_of(plan: Plan, tests: list[StoredTest]) -> Manifest:
    """These test sets' systems, and every model of the plan."""
    models = {decode.model.name: decode.model for decode in plan.decodes}
    return Manifest(tests, {name: model.files() for name, model in models.items()})


def stored_tests(results: Results) -> Iterator[StoredTest]:
    """For each corpus of the study, the systems that scores.csv shows."""
    design = results.design

    def stored(key: Key, members: np.ndarray | None = None) -> StoredDecode:
        decode = design.systems[key].decode
        sentences = None if members is None else np.flatnonzero(members).tolist()
        return StoredDecode(_relative(decode), decode.model.name, sentences)

    decodes = {key: [stored(key)] for key in design.systems if key not in results.gaps}
    for key, route in results.routes.items():
        decodes[key] = [stored(*part) for part in route.items()]
    for (corpus, test), join in product(design.tests.items(), design.joins_tested):
        shared = {"data": results.data(corpus), "test_set": design.test_set}
        systems = [
            System({"study": design.name, **key._asdict(), **shared}, own)
            for key, own in decodes.items()
            if (key.corpus, key.join) == (corpus, join)
        ]
        slices = {
            name: np.flatnonzero(mask).tolist()
            for name, mask in results.slices_of(corpus, join).items()
            if mask.any()
        }
        yield StoredTest(_relative(test.text), slices, systems, join)


def _relative(artifact: Artifact) -> str:
    return Path(artifact.path).relative_to(artifact.root).as_posix()
