import os
import time
from pathlib import Path

import pytest
from support.iwslt import iwslt_files
from support.project import Project

from lengthlab import LengthlabError
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.run import RUN_VARIABLE, Run
from lengthlab.store import digests
from lengthlab.store.artifact import Job


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(RUN_VARIABLE, "")
    return Project.with_own_files(tmp_path)


def test_jobs_keep_the_plan_that_the_run_began_with(project):
    begun = Run.new(project.config, gpus=None)
    folders = set(begun.plan.artifacts)
    project.config["recipes"]["tiny"]["dim"] = 32
    Path("my data/train.source").write_text("other\n" * 200)
    run = Run.current()
    assert set(run.plan.artifacts) == folders
    with pytest.raises(LengthlabError, match=r"train\.source changed during the run"):
        run.plan.corpora["talks"].text["train"].write(Job(project.folder))


def test_jobs_run_the_plug_in_as_it_was_when_the_run_began(project):
    Path("ideas.py").write_text("import lengthlab\n@lengthlab.measure\ndef mine(): return 1\n")
    project.config["plugins"] = ["ideas.py"]
    project.config["studies"]["s"]["measures"] = ["mine"]
    begun = Run.new(project.config, gpus=None)
    Path("ideas.py").write_text("half of an edit (")
    plan = Run.current().plan
    assert plan.artifacts.keys() == begun.plan.artifacts.keys()
    assert plan.config.studies["s"].measures[0].call() == 1


def test_a_long_test_sentence_is_refused_by_line_number(project):
    Path("my data/test.source").write_text("a\nb\n" + "c " * 6_000 + "\nd" * 9)
    run = Run.new(project.config, gpus=None)
    with pytest.raises(LengthlabError, match=r"test\.source, line 3: 11,999 characters"):
        run.plan.corpora["talks"].text["test"].write(Job(project.folder))


def test_a_missing_file_is_named_with_its_key(project):
    Path("my data/dev.target").unlink()
    with pytest.raises(LengthlabError, match=r"corpora\.talks\.dev: my data/dev\.target: no such"):
        Run.new(project.config, gpus=None)


def test_the_hash_cache_sees_through_a_restored_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_CACHE_FROM_BYTES", 0)
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1)
    found, path = [], tmp_path / "corpus"
    for text in ("one", "two"):
        path.write_text(text)
        os.utime(path, (1, 1))
        found.append(digests.content_digest(path, tmp_path / "cache"))
        time.sleep(0.02)
    assert len(list((tmp_path / "cache").iterdir())) == 1
    assert found[0] != found[1]


def folders(config, stage):
    return {each.folder for each in Plan(config).results if each.stage == stage}


def test_another_test_file_in_an_iwslt_folder_needs_no_training(project):
    corpus, found = project.config["corpora"]["talks"], []
    for split, name in {"train": "train", "dev": "dev2010", "test": "tst2010"}.items():
        corpus[split] = {"iwslt": "de-en", "sets": name}
    Path("de-en").mkdir()
    for test in ("one", "two"):
        sets = {"train": [("a", "b")], "dev2010": [("c", "d")], "tst2010": [("e", test)]}
        for name, text in iwslt_files(sets, "de", "en").items():
            Path(name).write_text(text)
        found.append([folders(project.config, stage) for stage in ("models", "decodes")])
    assert [before == after for before, after in zip(*found, strict=True)] == [True, False]


def test_the_edits_that_messages_invite_need_no_training(project):
    config = project.config
    config["studies"] = {"s": {"kind": "buckets", "corpora": "talks", "recipe": "tiny"}}
    models, decodes = folders(config, "models"), folders(config, "decodes")
    config["studies"]["s"] |= {"min_pairs": 3, "max_length": 99}
    config["corpora"]["talks"]["max_held_out_characters"] = 20_000
    assert folders(config, "models") == models
    assert not folders(config, "decodes") & decodes
