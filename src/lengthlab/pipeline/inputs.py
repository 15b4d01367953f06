"""The inputs that each rule declares. Snakemake's time to build the DAG grows with their number."""

from collections.abc import Collection, Iterable

from lengthlab.store.artifact import Artifact, distinct


class Inputs:
    """Each artifact's inputs, as the disk was when it was first asked about."""

    def __init__(self, reusable: Collection[str]) -> None:
        self._reusable = reusable
        self._awaited: dict[str, frozenset[str]] = {}

    def of(self, artifact: Artifact) -> list[Artifact]:
        """What its job waits for. A finished one keeps all, as any may be newer than it."""
        inputs = artifact.inputs()
        return inputs if artifact.is_finished else self._fewest(inputs)

    def _fewest(self, artifacts: Iterable[Artifact]) -> list[Artifact]:
        """These, less any that must be made before another of them can be."""
        artifacts = distinct(artifacts)
        implied = set().union(*map(self._awaited_by, artifacts))
        return [artifact for artifact in artifacts if artifact.path not in implied]

    def _awaited_by(self, artifact: Artifact) -> frozenset[str]:
        """The files that are sure to be there by the time that it is."""
        if artifact.path not in self._awaited:
            # What is finished, or only copied, waits for nothing.
            waits = not (artifact.is_finished or str(artifact.folder) in self._reusable)
            inputs = artifact.inputs() if waits else []
            self._awaited[artifact.path] = frozenset(need.path for need in inputs)
        return self._awaited[artifact.path]
