"""From a config to every artifact of a run."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lengthlab.artifacts.artifact import Artifact
from lengthlab.artifacts.digests import own_digests
from lengthlab.artifacts.experiments import Model, Score
from lengthlab.artifacts.preparation import DIGEST_CACHE, RESULTS, CorpusPlan, Overlap
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.config import load_config
from lengthlab.studies.buckets.design import BucketDesign
from lengthlab.studies.design import Design
from lengthlab.studies.editing.design import EditingDesign
from lengthlab.studies.truncation.design import TruncationDesign

DESIGNS: dict[str, type[Design[Any]]] = {
    "truncation": TruncationDesign,
    "editing": EditingDesign,
    "buckets": BucketDesign,
}


class Plan:
    def __init__(self, raw: Mapping[str, Any], digests: dict[str, str] | None = None) -> None:
        """Without `digests`, it hashes the user's files as they are now."""
        self.raw = raw
        self.config = config = load_config(raw)
        self.root = RESULTS / config.name
        self.state = self.root / ".state"
        self.published = RESULTS / "published" / config.name
        studies = config.active_studies
        names = sorted({name for study in studies.values() for name in study.corpora})
        self.digests = self._hash_own_files(names) if digests is None else digests
        self.corpora = {
            name: CorpusPlan(name, config.corpus(name), self.root, self.digests) for name in names
        }
        self.designs = [
            DESIGNS[study.kind](
                name,
                study,
                {corpus: self.corpora[corpus] for corpus in study.corpora},
                {recipe: config.recipe(recipe) for recipe in study.recipe},
            )
            for name, study in studies.items()
        ]

    def _hash_own_files(self, corpora: list[str]) -> dict[str, str]:
        digests: dict[str, str] = {}
        for name in corpora:
            for split in ("train", "dev", "test"):
                for part in getattr(self.config.corpus(name), split).parts:
                    try:
                        digests |= own_digests(part, DIGEST_CACHE)
                    except (LengthlabError, OSError) as error:
                        raise LengthlabError(f"config: corpora.{name}.{split}: {error}") from None
        return digests

    @cached_property
    def results(self) -> list[Artifact]:
        """What the tables, figures and report read."""
        found: list[Artifact] = []
        for corpus in self.corpora.values():
            found += [corpus.train, corpus.subwords, corpus.dev, corpus.test, Overlap(corpus)]
            found += [corpus.test.words, corpus.text["test"]]
        scores: list[Score] = [
            score for design in self.designs for score in design.systems.values()
        ]
        for score in scores:
            found += [score, score.decode]
            if isinstance(model := score.decode.model, Model):
                found += [model, model.data]
        return list({artifact.folder: artifact for artifact in found}.values())

    @cached_property
    def artifacts(self) -> dict[Path, Artifact]:
        """Every artifact, by its folder."""
        found: dict[Path, Artifact] = {}
        waiting = list(self.results)
        while waiting:
            artifact = waiting.pop()
            if artifact.folder not in found:
                found[artifact.folder] = artifact
                waiting += artifact.needs()
        return found

    @cached_property
    def models(self) -> list[Model]:
        return [artifact for artifact in self.results if isinstance(artifact, Model)]
