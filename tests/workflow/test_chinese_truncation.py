"""A zh-en study from an IWSLT archive on a mirror, with every kind of decoder."""

import hashlib
import json
import random
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import sacrebleu
from PIL import Image
from support.iwslt import iwslt_files, write_archive
from support.project import TINY, Project, translate

pytestmark = pytest.mark.slow

WORDS = {
    "我们": "we",
    "喜欢": "like",
    "音乐": "music",
    "今天": "today",
    "学习": "study",
    "科学": "science",
}
HOSTILE = ("我们喜欢", "=1+1 <script>alert(1)</script>")


def pairs(count, seed):
    draws = random.Random(seed)
    rows = [draws.choices(list(WORDS), k=draws.randint(2, 6)) for _ in range(count)]
    return [("".join(row) + "。", " ".join(WORDS[word] for word in row) + ".") for row in rows]


TEST = [HOSTILE, ("", "blank"), *pairs(10, 2)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chinese")
    (folder / "mirror").mkdir()
    sets = {
        "train": [*pairs(200, 0), ("TED", "TED"), HOSTILE],
        "dev2010": pairs(8, 1),
        "tst2010": TEST,
    }
    archive = write_archive(folder / "mirror/zh-en.tgz", iwslt_files(sets, "zh", "en"))
    remote = {
        "url": "http://127.0.0.1:9/zh-en.tgz",
        "checksum": f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}",
    }
    splits = {
        split: {"iwslt": dict(remote), "sets": [name]}
        for split, name in zip(("train", "dev", "test"), sets, strict=True)
    }
    remedies = {
        # So wide a beam always sees an early EOS, which the negative reward then picks.
        "reward": {"kind": "beam", "size": 40, "tune_reward": [-30, 0, 30]},
        "mbr": {"kind": "mbr", "count": 4},
        "clipped": {"kind": "beam", "size": 1, "max_length": 1},
    }
    study = {
        "kind": "truncation",
        "corpora": "talks",
        "recipe": "tiny",
        "percents": 100,
        "beams": 4,
    }
    study |= {"samples": 6, "exact": {"limit": 5, "budget": 50}, "remedies": remedies}
    config = {
        "name": "zh",
        "mirror": "mirror",
        "corpora": {"talks": {"source": "zh", "target": "en", "merges": 40, **splits}},
        "recipes": {"tiny": {**TINY, "max_steps": 100, "dropout": 0, "allow_empty": False}},
        "studies": {"s": study},
    }
    project = Project(folder, config)
    project.console = project.run("--resources", "gpu=4", "--", "all", "publish")
    return project


def outputs(project, decoder):
    [path] = project.results.glob(f"scores/*/{decoder}_*/outputs.txt")
    return path.read_text().split("\n")[:-1]


def test_the_published_bleu_is_sacrebleus_on_the_written_outputs(project):
    scores = project.scores().set_index(["decoder", "metric"]).sort_index()
    for decoder, count in {"beam-4": 12, "mbr": 12, "exact": 5}.items():
        references = [[target for _, target in TEST[:count]]]
        expected = sacrebleu.corpus_bleu(outputs(project, decoder), references).score
        assert scores.loc[(decoder, "bleu"), ["value", "n"]].tolist() == pytest.approx(
            [expected, count]
        )
    assert scores.loc[("beam-4", "chrf"), "value"] > 5
    assert scores.loc[("beam-4", "search_errors"), "n"] == 5
    ratios = scores.loc["exact", "value"][["length_ratio", "length_ratio_searched"]]
    assert ratios.iloc[0] == pytest.approx(ratios.iloc[1])
    assert set(scores["view"]) == {"prefix-100"}


def test_the_word_reward_is_the_better_one_on_dev(project):
    [notes] = project.results.glob("decodes/*/reward_*/decode.json")
    notes = json.loads(notes.read_text())
    too_short, plain, too_long = notes["dev_bleu_by_reward"]
    assert too_short < plain > too_long
    assert notes["word_reward"] == 0


def test_dropped_pairs_are_counted_and_leaked_ones_warned_of(project):
    table = pd.read_csv(project.results / "tables/_run/corpora.csv").iloc[0]
    assert table[["read", "dropped: copy", "kept", "test"]].tolist() == [202, 1, 201, 12]
    assert "test sources are also in the training text (the first: number 1)" in project.console


def test_corpus_text_stays_text_and_is_never_published(project):
    page = (project.results / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)
    assert "'=1+1" in (project.results / "tables/s/examples-search-talks-tiny.csv").read_text()
    published = [
        path for path in (project.folder / "results/published/zh").rglob("*") if path.is_file()
    ]
    assert {"scores.csv", "claims.csv", "config.yaml", "provenance.json"} <= {
        path.name for path in published
    }
    assert not any(b"alert" in path.read_bytes() for path in published)


def test_published_figures_are_smaller_and_look_the_same(project):
    figures = list((project.folder / "results/published/zh").glob("figures/*/*.png"))
    assert figures
    for figure in figures:
        original = project.results / "figures" / figure.parent.name / figure.name
        assert figure.stat().st_size < original.stat().st_size / 2
        with Image.open(figure) as small, Image.open(original) as full:
            assert small.info["dpi"] == full.info["dpi"]
            pixels = (np.asarray(image.convert("RGB"), float) for image in (small, full))
            np.testing.assert_allclose(*pixels, atol=25)


def test_the_report_warns_of_test_sources_that_training_saw(project):
    trained = {source for source, _ in (*pairs(200, 0), HOSTILE)}
    seen = sum(source in trained for source, _ in TEST)
    page = (project.results / "report.html").read_text()
    assert f"also holds {seen} of its {len(TEST)} test sources" in page


def test_outputs_cut_at_the_limit_are_warned_of_in_the_report_and_the_published_folder(project):
    caveats = pd.read_csv(project.folder / "results/published/zh/tables/_run/caveats.csv")
    of_the_data = caveats["caveat"].str.contains("hardly learned|The training text of talks also")
    [(study, caveat)] = caveats[~of_the_data].to_numpy()
    assert study == "s"
    assert "clipped: 100%" in caveat
    assert "clipped: 100%" in (project.results / "report.html").read_text()


def test_provenance_gives_the_length_limit_that_each_decoder_took_from_the_recipe(project):
    record = json.loads((project.results / "provenance.json").read_text())
    limits = sorted(decode["decoder"]["max_length"] for decode in record["decodes"].values())
    assert (limits[0], set(limits[1:])) == (1, {TINY["max_length"]})


def test_translate_repeats_the_workflows_output_from_a_moved_model(project, tmp_path):
    [model] = project.results.glob("models/*")
    moved = shutil.copytree(model, tmp_path / "model")
    done = translate(moved, "\ufeff" + "\r\n".join(source for source, _ in TEST))
    expected = outputs(project, "beam-4")
    assert done.stdout.split("\n") == [expected[0], "", *expected[2:], ""]


def test_translate_names_the_lines_with_text_the_model_never_saw(project):
    [model] = project.results.glob("models/*")
    done = translate(model, "我们喜欢音乐。\n猫喜欢音乐。\n\n今天学习科学。\n")
    assert re.findall(r"line (\d+): text unseen", done.stderr) == ["2"]
    assert (done.returncode, done.stdout.count("\n")) == (0, 4)


def test_snakemakes_own_report_builds(project):
    project.run("--report", "own.html")
    assert "figure-02-bleu" in (project.folder / "own.html").read_text()
