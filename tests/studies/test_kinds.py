"""A new kind of study is one file, which is found by its name."""

import subprocess
import sys

import pytest
from support.planted import planted_results

from lengthlab import studies
from lengthlab.errors import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.studies.claims import judge_study
from lengthlab.studies.exhibits import (
    study_description,
    study_figures,
    study_findings,
    study_tables,
)
from lengthlab.studies.kinds import part_of

DESIGN = """
from dataclasses import replace

from lengthlab.corpus.views.prefix import Prefix
from lengthlab.studies.design import Design
from lengthlab.studies.settings import Study


class ToyStudy(Study):
    percent: int = 50


class ToyDesign(Design[ToyStudy]):
    settings_class = ToyStudy

    def models(self):
        for full in self.full_models():
            yield "full", full
            yield "cut", replace(full, view=Prefix(percent=self.study.percent))
"""
FINDINGS = """
from lengthlab.results.verdicts import Claim, Part
from lengthlab.studies.evidence import Evidence
from lengthlab.studies.findings import Statement, length_fault, length_verdict, state


def description(design):
    return f"Sources were cut to {design.study.percent}%."


def _length(study):
    ratio = study.length_ratio(view="cut")
    return Statement(f"It is {length_verdict(ratio)}.", f"It is {length_fault(ratio)}.", [ratio])


def findings(results):
    for setup in results.design.setups:
        for finding in state(Evidence(results, setup), [_length]):
            yield setup.recipe, finding


def _t1(study):
    yield Part("fall in length", study.score("length") - study.score("length", view="cut"))


def _only_a_toy(results):
    yield "It is a toy."


CLAIMS = [Claim("T1", "Cut sources give shorter output", "", "", _t1)]
CAVEATS = [_only_a_toy]
"""
EXHIBITS = """
from lengthlab.report.figures import Figure
from lengthlab.report.tables import Table


def tables(results):
    yield Table("toy-table", "The scores", results.scores)


def figures(design, scores):
    yield Figure("toy-figure", "Nothing", [])
"""


@pytest.fixture
def add_toy(tmp_path, monkeypatch):
    """A function that puts toy.py among the studies, and gives made-up results of that kind."""
    monkeypatch.setattr(studies, "__path__", [*studies.__path__, str(tmp_path)])

    def add(text, **settings):
        (tmp_path / "toy.py").write_text(text)
        study = {"kind": "toy", "percent": 30, **settings}
        return planted_results(study, lambda key, _: {"ratio": 0.8 if key.view == "cut" else 1})

    yield add
    sys.modules.pop("lengthlab.studies.toy", None)


def test_one_file_holds_every_part_of_a_kind(add_toy):
    results = add_toy(DESIGN + FINDINGS + EXHIBITS)
    design = results.design
    assert study_description(design) == "Sources were cut to 30%."
    assert [finding.headline for _, finding in study_findings(results)] == ["It is too short."]
    verdicts, _ = judge_study(results)
    assert verdicts[["claim", "verdict"]].to_numpy().tolist() == [["T1", "supported"]]
    [caveat] = part_of(design, "findings", "CAVEATS")
    assert list(caveat(results)) == ["It is a toy."]
    assert [table.name for table in study_tables(results)] == ["toy-table", "summary"]
    assert [figure.name for figure in study_figures(design, results.scores)] == ["toy-figure"]


def test_a_kind_needs_only_its_settings_and_its_design(add_toy):
    results = add_toy(DESIGN)
    assert [key.view for key in results.design.systems] == ["full", "cut"]
    assert not study_description(results.design)
    assert not study_findings(results)
    assert [table.name for table in study_tables(results)] == ["summary"]
    assert judge_study(results)[0].empty


@pytest.mark.parametrize("kind", ["tyo", "design", "findings", "probe.design"])
def test_an_unknown_kind_is_refused_with_every_real_one(kind, add_toy):
    add_toy(DESIGN)
    study = {"kind": kind, "corpora": "generated", "recipe": "fairseq"}
    with pytest.raises(LengthlabError, match="allowed: truncation, editing, buckets, probe, toy"):
        Plan({"name": "x", "studies": {"s": study}})


def test_a_file_with_findings_and_claims_does_not_slow_the_planning():
    check = "import sys; assert not {'pandas', 'matplotlib', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", DESIGN + FINDINGS + check], check=True)


def test_a_design_with_no_model_is_refused(add_toy):
    with pytest.raises(LengthlabError, match="no model to decode"):
        add_toy(DESIGN.replace("self.full_models()", "self.untrained_models()"))


def test_the_opening_table_leaves_remedies_to_the_table_of_decoders(add_toy):
    results = add_toy(DESIGN, remedies={"longer": {"kind": "beam", "word_reward": 1}})
    tables = {table.name: table.frame for table in study_tables(results)}
    assert set(tables["summary"]["decoder"]) == {"beam-4"}
    assert "longer" in set(tables["decoders"]["decoder"])
