"""A mirror's file never stands for another, and correcting it reruns what it should."""

import json
import shutil
from pathlib import Path

import pytest
from support.project import Project

from lengthlab import LengthlabError
from lengthlab.commands.clean import clean
from lengthlab.config.parts import Remote
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.run import RUN_VARIABLE, Run
from lengthlab.stages.download import Download
from lengthlab.store.artifact import Job

ADDRESS = "http://127.0.0.1:9/corpus"  # Nothing here fetches it.


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(RUN_VARIABLE, "")
    config = Project.with_own_files(tmp_path).config
    for split in ("dev", "test"):
        Path("mirror", split).mkdir(parents=True)
        shutil.copyfile(f"my data/{split}.source", f"mirror/{split}/text.de")
        config["corpora"]["talks"][split]["source"] = f"{ADDRESS}/{split}/text.de"
    return {**config, "mirror": "mirror"}


def model_of(config):
    return Plan(config).models[0].folder


def read(config, split, folder):
    Run.new(config, gpus=None)
    run = Run.current()
    text = run.plan.corpora["talks"].text[split]
    assert text.needs() == []  # Nothing enters the downloads that all runs share.
    text.write(Job(folder))
    return [line.split("\t")[0] for line in (folder / "pairs.tsv").read_text().splitlines()]


def store_download(content):
    download = Download(Remote(url=f"{ADDRESS}/dev/text.de"))
    download.folder.mkdir(parents=True)
    (download.folder / "text.de").write_bytes(content)


def test_files_of_one_name_are_told_apart_by_their_folders(config, tmp_path):
    for split in ("dev", "test"):
        assert (
            read(config, split, tmp_path)
            == Path(f"my data/{split}.source").read_text().split("\n")[:-1]
        )


def test_a_file_that_could_be_either_is_refused(config):
    Path("mirror/dev/text.de").rename("mirror/text.de")
    Path("mirror/test/text.de").unlink()
    with pytest.raises(LengthlabError, match=r"text\.de could be \S+/dev/text\.de or \S+/test/"):
        Plan(config)


def test_correcting_a_file_trains_anew(config):
    before = model_of(config)
    Path("mirror/dev/text.de").write_text("corrected\n" * 8)
    assert model_of(config) != before


def test_a_model_made_from_an_equal_download_is_kept_even_when_that_is_lost(config):
    released = model_of({**config, "mirror": None})
    store_download(Path("mirror/dev/text.de").read_bytes())
    assert model_of(config) == released
    shutil.rmtree("results/downloads")
    assert model_of(config) == released


def test_a_model_made_from_another_download_is_not(config):
    store_download(b"the wrong file\n")
    assert model_of(config) != model_of({**config, "mirror": None})


def test_a_later_download_does_not_retrain_what_the_mirror_made(config, tmp_path):
    before = model_of(config)
    read(config, "dev", tmp_path)
    store_download(Path("mirror/dev/text.de").read_bytes())
    assert model_of(config) == before


def test_a_mirror_that_is_not_mounted_retrains_and_cleans_nothing(config, tmp_path):
    read(config, "dev", tmp_path)
    Path("mirror").rename("elsewhere")
    with pytest.raises(LengthlabError, match=r"copy of \S+/dev/text\.de, and none is found now"):
        Plan(config)
    Path("mine.json").write_text(json.dumps({**config, "mirror": None}))
    with pytest.raises(LengthlabError, match="none is found now"):
        list(clean([Path("mine.json")], with_models=True, remove=True))
