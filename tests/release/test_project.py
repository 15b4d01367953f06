"""Today's code on a project that the release made."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from support.release import released_project


@pytest.fixture
def project(tmp_path):
    return released_project(tmp_path)


def stored_bytes(project):
    stages = ("models", "decodes", "resume")
    paths = (path for stage in stages for path in (project.results / stage).rglob("*"))
    return {path: path.read_bytes() for path in paths if path.is_file()}


def tables(project):
    paths = [*project.results.glob("*.csv"), *project.results.glob("tables/*/*.csv")]
    return {path.relative_to(project.results): pd.read_csv(path) for path in paths}


def test_it_plans_no_preparation_training_decoding_or_scoring(project):
    stages = {"read", "clean", "tokenise", "learn_bpe", "encode", "gather", "view", "score"}
    assert not set(project.planned()) & {*stages, "train", "decode"}


def test_scoring_its_decodes_anew_gives_its_tables_and_touches_nothing_stored(project):
    stored, released = stored_bytes(project), tables(project)
    figures = {path.relative_to(project.results) for path in project.results.glob("figures/*/*")}
    shutil.rmtree(project.results / "scores")
    project.run()
    assert stored_bytes(project) == stored
    assert all((project.results / figure).exists() for figure in figures)
    today = tables(project)
    for name, frame in released.items():
        if name.name != "signatures.csv":  # It names the installed version of sacreBLEU.
            # New columns may only follow the released ones.
            kept = today[name].iloc[:, : frame.shape[1]]
            pd.testing.assert_frame_equal(kept, frame, rtol=1e-8, obj=str(name))


def test_its_checkpoint_resumes_to_the_model_that_the_release_makes_of_it(project):
    project.config["run"] = ["unfinished"]
    project.run("models")
    [log] = project.results.glob("logs/train/*.log")
    assert "Resumed at update" in log.read_text()
    [ours], theirs = (
        project.results.glob("models/*patient*"),
        project.folder / "resumed-by-the-release",
    )
    # Processors round differently.
    weights = (load_file(folder / "weights.safetensors") for folder in (ours, theirs))
    today, released = (
        # A key's bias changes no output, so its gradient is rounding noise that Adam magnifies.
        {name: value for name, value in each.items() if not name.endswith("key.bias")}
        for each in weights
    )
    torch.testing.assert_close(today, released, atol=2e-3, rtol=0)
    curves = (pd.read_csv(folder / "curve.csv") for folder in (ours, theirs))
    pd.testing.assert_frame_equal(*(each.drop(columns="dev_bleu") for each in curves), rtol=1e-3)
    assert json.loads((ours / "model.json").read_text())["training"]["updates"] == 120


@pytest.mark.slow
def test_its_models_decode_as_they_did(project):
    def decodes():
        found = {}
        for path in project.results.glob("decodes/*/*/outputs.npz"):
            with np.load(path) as archive:
                found[path] = dict(archive)
        return found

    released = decodes()
    shutil.rmtree(project.results / "decodes")
    project.run("scores")
    today = decodes()
    assert today.keys() == released.keys()
    for path, columns in released.items():
        assert today[path].keys() == columns.keys()
        for name, values in columns.items():
            np.testing.assert_allclose(today[path][name], values, atol=1e-3, err_msg=str(path))
