"""The built-in `cured` recipe beside a plain one, through the workflow."""

import numpy as np
import pandas as pd
import pytest
from support.project import TINY, Project, jobs_in

import lengthlab
from lengthlab.report.findings import answers_text

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    decoders = {"beams": [4], "samples": 3, "exact": {"budget": 50}}
    study = {"recipe": ["tiny", "cured"], "plain": "tiny", "percents": [100], "examples": [1]}
    remedies = {"mbr": {"kind": "mbr", "count": 3}}
    folder = tmp_path_factory.mktemp("cured")
    project = Project.with_own_files(folder, **study, **decoders, remedies=remedies)
    project.config["recipes"]["cured"] = {**TINY, "base": "cured", "max_length": 30}
    project.config["plots"] = {"dpi": 50}
    project.run()
    return project


def test_the_cure_is_judged_and_the_hint_is_stated(project):
    claims = lengthlab.load(project.results).claims
    # Twelve sentences are too few for a verdict on the mode.
    assert claims.query("claim == 'C3'")[["recipe", "verdict"]].values.tolist() == [
        ["cured", "inconclusive"]
    ]
    text = " ".join(answers_text(project.results).split())
    assert "The verdict is inconclusive, but tentative, as it rests on one seed." in text
    assert 'The claim was: "The mode is a good translation."' in text
    unmet = text.index("sentences searched is 12. It must be at least 300 for every seed.")
    assert unmet < text.index("BLEU at k = 4 minus the plain model's is")
    parts = pd.read_csv(project.results / "tables/_run/claim-parts.csv").set_index("part")
    bleu = parts.loc["BLEU at k = 4 minus the plain model's"]
    assert f"plain model's is {bleu.effect:.4g} ({bleu.low:.4g} to {bleu.high:.4g})." in text
    page = (project.results / "report.html").read_text()
    assert "whatever its parts say, as the number of sentences searched must be at least" in page
    assert "Cures, tested with recipe cured" in page
    assert "Recipe cured is told a length" in page
    assert "Recipe tiny is told a length" not in page


def test_dev_checks_use_the_predicted_length(project):
    """The stored model scores token by token, and so cannot know how long a reference is."""
    sources, targets = (
        (project.folder / f"my data/dev.{side}").read_text().splitlines()
        for side in ("source", "target")
    )
    scored = lengthlab.load(project.results).model(recipe="cured").score(sources, targets)
    [curve] = project.results.glob("models/*_cured_*/curve.csv")
    checked = pd.read_csv(curve)["dev_perplexity"].iloc[-1]
    assert checked == pytest.approx(np.exp(-scored["log_prob"].mean()), rel=1e-5)


def test_replacing_the_test_references_changes_no_output(project, tmp_path):
    changed = project.copied_to(tmp_path / "changed")
    references = changed.folder / "my data/test.target"
    lines = references.read_text().splitlines()
    references.write_text("".join(f"{line} {line} {line}\n" for line in reversed(lines)))
    assert jobs_in(changed.run("tabulate"))["decode"] == 8
    before = lengthlab.load(project.results).outputs(recipe="cured")
    after = lengthlab.load(changed.results).outputs(recipe="cured")
    assert set(after["decoder"]) == {"beam-4", "sample", "exact", "mbr"}
    assert (before["reference"] != after["reference"]).all()
    pd.testing.assert_frame_equal(before.drop(columns="reference"), after.drop(columns="reference"))


def test_a_stored_cured_model_is_probed_with_the_same_outputs_and_the_hint(project, tmp_path):
    probed = project.copied_to(tmp_path / "probed")
    [folder] = probed.results.glob("models/*_cured_*")
    probed.config["recipes"] = {"kept": {"pretrained": str(folder), "max_length": 30}}
    study = {"kind": "probe", "corpora": "talks", "recipe": "kept", "beams": [4], "examples": []}
    probed.config["studies"] = {"s": study}
    probed.tabulate()
    trained = lengthlab.load(project.results).outputs(recipe="cured", decoder="beam-4")
    kept = lengthlab.load(probed.results).outputs(recipe="kept", decoder="beam-4")
    assert list(kept["text"]) == list(trained["text"])
    assert "Recipe kept is told" in (probed.results / "tables/_run/caveats.csv").read_text()
