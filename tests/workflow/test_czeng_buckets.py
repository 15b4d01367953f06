"""configs/varis-bojar.yaml made tiny: CzEng behind a login, and test sets from sacreBLEU."""

import base64
import gzip
import os

import pandas as pd
import pytest
import sacrebleu
import yaml
from support.project import REPOSITORY, TINY, Project
from support.server import serving
from support.warm import warm_python

import lengthlab
from lengthlab.corpus.generated import generated_pairs

pytestmark = pytest.mark.slow

TEST = list(generated_pairs(40, seed=2))


def cache_test_set(cache, name, pairs):
    (cache / name).mkdir(parents=True)
    columns = dict(zip(("src", "ref"), zip(*pairs, strict=True), strict=True))
    for field in ("src", "ref", "docid", "genre", "origlang"):
        lines = columns.get(field, ["x"] * len(pairs))
        (cache / name / f"{name}.en-cs.{field}").write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("czeng")
    for name, pairs in {"wmt16": list(generated_pairs(8, seed=1)), "wmt17": TEST}.items():
        cache_test_set(folder / "cache", name, pairs)
    rows = (
        f"d\t1\t1\t1\t{czech}\t{english}\n\n" for english, czech in generated_pairs(300, seed=0)
    )
    czeng = gzip.compress("".join(rows).encode())

    def answer(request):
        expected = "Basic " + base64.b64encode(b"someone:opensesame").decode()
        return (200, czeng) if request.headers["Authorization"] == expected else (401, b"")

    config = yaml.safe_load((REPOSITORY / "configs/varis-bojar.yaml").read_text())
    del config["resources"]
    config["plots"] = {"dpi": 50}
    config["recipes"] = {
        "tiny": {"base": "fairseq", **TINY, "warmup_steps": 5, "max_steps": 60, "dropout": 0}
    }
    # No sentence is one piece long, so the first bucket is a gap.
    small = {
        "edges": [1, 9, 22],
        "join_from": [9],
        "join_to": 22,
        "min_pairs": 5,
        "min_sentences": 3,
        "max_length": TINY["max_length"],
        "tuning_optimiser": "fresh",
    }
    config["studies"]["lengths"] |= {"recipe": "tiny", "tuning": {"max_epochs": 1}, **small}
    config["studies"]["lengths"]["remedies"] = {
        "reward": {"kind": "beam", "word_reward": 2, "limit": 25}
    }
    login = {"CZENG_USER": "someone", "CZENG_PASSWORD": "opensesame", "no_proxy": "127.0.0.1"}
    with serving(answer) as address:
        remote = {"url": f"{address}/czeng20-train.gz", "login": "CZENG", "plain_http": True}
        corpus = {"train": {"czeng": remote}}
        corpus |= {"dev": {"sacrebleu": "wmt16"}, "test": {"sacrebleu": "wmt17"}}
        config["corpora"] = {
            "czeng20-en-cs": {"base": "czeng20-en-cs", "shards": 2, "merges": 0, **corpus}
        }
        project = Project(folder, config)
        cache = {"SACREBLEU": str(folder / "cache")}  # sacreBLEU reads it at import.
        project.console = project.run(env=os.environ | login | cache, python=warm_python(**cache))
    return project


def outputs(project, view):
    [path] = project.results.glob(f"scores/czeng20-en-cs_{view}_*/beam-4_*/outputs.txt")
    return path.read_text().split("\n")[:-1]


def test_the_password_is_written_nowhere(project):
    assert "opensesame" not in project.console
    assert not any(
        b"opensesame" in path.read_bytes() for path in project.folder.rglob("*") if path.is_file()
    )


def test_an_empty_bucket_is_a_gap_and_never_a_zero(project):
    scores = project.scores()
    assert "target-1-1 is shown as a gap: 0 training pairs" in project.console
    assert "cut off at max_length" in (project.results / "report.html").read_text()
    assert not (scores["view"].str.endswith("-1-1") | scores["slice"].str.endswith("-1-1")).any()
    assert {"joined-2-9-to-10-22", "tagged", "tuned-source-2-9", "target-10-22"} <= set(
        scores["view"]
    )
    drawn = {
        path.stem.split("-")[1] for path in project.results.glob("figures/lengths/figure-*.pdf")
    }
    assert drawn == {"1", "2", "5", "6", "7"}


@pytest.mark.parametrize(
    ("routed", "specialists"), [("routed-source", "source"), ("routed-tuned", "tuned-source")]
)
def test_routing_equals_scoring_the_specialists_own_lines(project, routed, specialists):
    short, long = (outputs(project, f"{specialists}-{span}") for span in ("2-9", "10-22"))
    covered = [
        (at, len(source.split()))
        for at, (source, _) in enumerate(TEST)
        if len(source.split()) <= 22
    ]
    chosen = [(short if length <= 9 else long)[at] for at, length in covered]
    expected = sacrebleu.corpus_chrf(chosen, [[TEST[at][1] for at, _ in covered]]).score
    scores = project.scores().set_index(["view", "decoder", "slice", "metric"])["value"]
    assert scores[routed, "beam-4", "source-1-22", "chrf"] == pytest.approx(expected)
    table = pd.read_csv(project.results / "tables/lengths/table-4-systems.csv", index_col="system")
    assert table.loc[routed, "BLEU"] == pytest.approx(
        scores[routed, "beam-4", "source-1-22", "bleu"]
    )


def test_a_remedy_with_a_limit_is_routed_and_compared_like_the_beam(project):
    run = lengthlab.load(project.results)
    routed = run.outputs(view="routed-source", decoder="reward", slice="source-10-22")
    specialist = run.outputs(view="source-10-22", decoder="reward", slice="source-10-22")
    assert len(routed) and routed["text"].equals(specialist["text"])
    everything = run.outputs(view="routed-source", decoder="reward")
    assert everything["sentence"].tolist() == list(range(25))
    table = pd.read_csv(
        project.results / "tables/lengths/decoders.csv", index_col=["view", "decoder"]
    )
    expected = sacrebleu.corpus_chrf(
        list(everything["text"]), [list(everything["reference"])]
    ).score
    assert table.loc[("routed-source", "reward"), ["chrf", "n"]].tolist() == pytest.approx(
        [expected, 25]
    )


def test_fine_tuning_starts_from_its_parents_weights_and_a_fresh_schedule(project):
    def curve(view):
        [path] = project.results.glob(f"models/czeng20-en-cs_{view}_*/curve.csv")
        return pd.read_csv(path)

    tuned, scratch = curve("tuned-source-2-9"), curve("source-2-9")
    assert tuned[["step", "rate"]].equals(scratch[["step", "rate"]][:1])
    assert tuned["train_loss"][0] < scratch["train_loss"][0] - 0.5
