"""The stage `make_tables`: scores.csv, claims.csv, tables/ and manifest.json."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lengthlab import __version__
from lengthlab.lazy import pd
from lengthlab.results.manifest import Manifest, StoredDecode, StoredTest, System
from lengthlab.results.scores import Key, write_csv
from lengthlab.storage import read_record, write_json, write_text
from lengthlab.store.artifact import Artifact, Job
from lengthlab.store.versions import UNRECORDED
from lengthlab.studies.design import Design
from lengthlab.studies.experiments import Experiments
from lengthlab.summaries.summary import Summary

if TYPE_CHECKING:
    from lengthlab.report.tables import Table
    from lengthlab.studies.results import Results

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Tables(Summary):
    """Every number, finding, caveat and verdict of a run."""

    fixed_names = ("scores.csv", "claims.csv", "tables", "manifest.json")

    @property
    def label(self) -> str:
        return "tables"

    def settings(self) -> dict[str, Any]:
        designs, corpora = self.experiments.designs, self.experiments.corpora.values()
        return {
            **super().settings(),
            "lengthlab": __version__,
            "studies": {design.name: design.study.resolved() for design in designs},
            # Which study holds which system matters too, as two studies may share their results.
            "systems": {
                design.section: [score.fingerprint for score in design.systems.values()]
                for design in designs
            },
            "as_is": {  # It silences warnings.
                text.name: [text.is_as_is(part) for part in range(len(text.definition.parts))]
                for corpus in corpora
                for text in corpus.text.values()
            },
        }

    def needs(self) -> list[Artifact]:
        return self.experiments.results

    def write(self, job: Job) -> None:
        from lengthlab.report import overview
        from lengthlab.report.findings import OVERVIEW
        from lengthlab.report.latex import latex_table
        from lengthlab.report.tables import Table, for_readers
        from lengthlab.studies.caveats import caveats
        from lengthlab.studies.ceilings import ceiling_caveats, ceiling_table, ceilings
        from lengthlab.studies.claims import judge_study
        from lengthlab.studies.exhibits import study_answers, study_findings, study_tables
        from lengthlab.studies.results import Results

        run, folder = self.experiments, job.output / "tables"
        ceilings_of = {design.section: ceilings(design) for design in run.designs}
        shared_tables = [
            ceiling_table(chain.from_iterable(ceilings_of.values())),
            *overview.tables(list(run.corpora.values()), run.models, run.fetched, signatures(run)),
        ]
        index = {OVERVIEW: _save_tables(shared_tables, folder / OVERVIEW)}

        scores, verdicts, parts = [], [], []
        notes: list[tuple[str, str]] = []
        answers: list[tuple[str, ...]] = []
        findings: list[tuple[str, ...]] = []
        tests: list[StoredTest] = []
        for design in run.designs:
            results = Results(design)
            scores.append(results.scores)
            low_ceilings = ceiling_caveats(ceilings_of[design.section])
            for note in (*low_ceilings, *caveats(results), *_lost_weights_caveats(design)):
                if (design.name, note) not in notes:  # Test sets share their models' caveats.
                    notes.append((design.name, note))
                    logger.warning("warning: %s: %s", design.name, note)
            answers += [(design.name, design.test_set, text) for text in study_answers(results)]
            for model, (headline, evidence) in study_findings(results):
                findings.append((design.name, design.test_set, model, evidence, headline))
            study_verdicts, study_parts = judge_study(results)
            verdicts.append(study_verdicts)
            parts.append(study_parts)
            index[design.section] = _save_tables(study_tables(results), folder / design.section)
            tests += _stored_tests(results)

        write_csv(_stacked(scores), job.output / "scores.csv")
        write_csv(_stacked(verdicts), job.output / "claims.csv")
        columns = ["study", "test_set", "model", "finding", "headline"]
        answered = pd.DataFrame(answers, columns=["study", "test_set", "answer"])
        for table in (
            Table("answers", "The sentences that open each study", answered),
            Table("claim-parts", "Each part of each claim, over its 95% interval", _stacked(parts)),
            Table(
                "caveats", "Each study's caveats", pd.DataFrame(notes, columns=["study", "caveat"])
            ),
            Table("findings", "Each study's findings", pd.DataFrame(findings, columns=columns)),
        ):
            # The report reads these back, so they are written as they are, and even if empty.
            write_csv(table.frame, folder / OVERVIEW / f"{table.name}.csv")
            if len(table.frame):
                write_text(folder / OVERVIEW / f"{table.name}.tex", latex_table(for_readers(table)))
        write_json(folder / "index.json", {"studies": index}, indent=None)
        models = {decode.model.name: decode.model for decode in run.decodes}
        manifest = Manifest(tests, {name: model.files() for name, model in models.items()})
        manifest.save(job.output / "manifest.json")


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    # An empty frame turns the others' numbers into objects, which would be written unrounded.
    return pd.concat(frames).infer_objects()


def _save_tables(tables: Iterable[Table], folder: Path) -> list[dict[str, Any]]:
    """Write each table that has rows as CSV and LaTeX, and return their entries for index.json."""
    from lengthlab.report.latex import latex_table
    from lengthlab.report.tables import for_readers

    entries = []
    for table in tables:
        if len(table.frame):
            shown = for_readers(table)
            write_csv(table.frame, folder / f"{table.name}.csv", from_corpus=True)
            write_text(folder / f"{table.name}.tex", latex_table(shown))
            entries.append(asdict(shown))
    return entries


def _lost_weights_caveats(design: Design[Any]) -> Iterator[str]:
    """A decode outlives its model. If that is trained again, the two may no longer agree."""
    for key, model in design.trained.items():
        decode = design.systems[key].decode
        recorded = read_record(decode.folder).get("weights")
        # A decode with no record is older than a model with one.
        is_known = recorded or read_record(model.folder)
        if is_known and recorded != model.made_from()["weights"]:
            yield (
                f"{model.name} was trained again after some of its decodes were made, so they "
                f"may come from other weights. To decode anew, delete {decode.folder.parent}."
            )


def _stored_tests(results: Results) -> Iterator[StoredTest]:
    """The manifest's entry for each of a study's test sets: the systems that scores.csv shows."""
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
            System({"study": design.name, **key._asdict(), **shared}, decodes[key])
            for key in decodes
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


def signatures(experiments: Experiments) -> dict[str, dict[str, str]]:
    """For each corpus, sacreBLEU's signatures, with the versions that counted its scores."""
    by_corpus = {}
    for name, corpus in experiments.corpora.items():
        versions = set()
        for score in experiments.scores:
            if score.decode.model.corpus is corpus:
                recorded = read_record(score.folder).get("versions")
                versions.add(recorded["packages"].get("sacrebleu") if recorded else UNRECORDED)
        listed = "version:" + (",".join(sorted(filter(None, versions))) or UNRECORDED)
        by_corpus[name] = {
            metric: re.sub(r"version:[^|]*", listed, signature)
            for metric, signature in corpus.signatures().items()
        }
    return by_corpus
