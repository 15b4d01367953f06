"""The settings of configs/varis-bojar.yaml, on a tiny corpus with typographic punctuation."""

import pandas as pd
import pytest
import sacrebleu
import yaml
from support.project import REPOSITORY, TINY, Project

import lengthlab
from lengthlab.config.corpora import BUILTIN_CORPORA
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.outputs import first_outputs

pytestmark = pytest.mark.slow
STEPS, WARMUP = 80, 5
CZENG_KEYS = ("pad_outputs", "normalise_punctuation")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project.with_own_files(tmp_path_factory.mktemp("authors"))
    for path in project.folder.glob("my data/*.target"):
        # Even a tiny model learns this opening, so its BLEU is above 0.
        lines = (f"Text „zní takto“ a dál: {line}\n" for line in path.read_text().splitlines())
        path.write_text("".join(lines))
    authors = yaml.safe_load((REPOSITORY / "configs/varis-bojar.yaml").read_text())
    corpus = {key: BUILTIN_CORPORA["czeng20-en-cs"][key] for key in CZENG_KEYS}
    project.config["corpora"]["talks"] |= {**corpus, "target": "cs", "merges": 0}
    [(name, recipe)] = authors["recipes"].items()
    training = {"max_steps": STEPS, "warmup_steps": WARMUP, "check_every": STEPS, "dropout": 0}
    project.config["recipes"] = {name: {**recipe, **TINY, **training}}
    study = {"kind": "buckets", "corpora": "talks", "experiments": "tuned", "examples": []}
    study |= {"edges": [30], "tuning": {"max_steps": 1}, "recipe": name}
    study["tuning_optimiser"] = authors["studies"]["lengths"]["tuning_optimiser"]
    project.config["studies"] = {"s": study}
    project.tabulate()
    return project


def curve(project, view):
    [path] = project.results.glob(f"models/talks_{view}_*/curve.csv")
    return pd.read_csv(path)


def straight_references(project, split):
    text = (project.folder / f"my data/{split}.target").read_text()
    return text.replace("„", '"').replace("“", '"').splitlines()


def test_outputs_are_scored_against_normalised_references(project):
    run = lengthlab.load(project.results)
    outputs, references = run.outputs(view="full"), straight_references(project, "test")
    assert list(outputs["reference"]) == references
    scores = run.scores.set_index(["view", "decoder", "slice", "metric"])["value"]
    expected = sacrebleu.corpus_bleu(list(outputs["text"]), [references]).score
    assert scores["full", "beam-4", "all", "bleu"] == pytest.approx(expected)
    published = (project.folder / "my data/test.target").read_text().splitlines()
    on_raw = sacrebleu.corpus_bleu(list(outputs["text"]), [published]).score
    assert scores["full", "beam-4", "all", "bleu_raw"] == pytest.approx(on_raw) != expected
    assert list(project.results.glob("tables/s/results-bleu-raw-by-source-*.csv"))
    caveats = (project.results / "tables/_run/caveats.csv").read_text()
    assert "have their punctuation normalised" in caveats
    assert "a perfect model would get" not in caveats


def test_the_dev_score_is_sacrebleu_of_a_beam_of_five(project):
    model = lengthlab.load(project.results).model(view="full")
    assert model.predictor.vocabulary_size % 8 == 0
    sources = (project.folder / "my data/dev.source").read_text().splitlines()
    search = {"stop_rule": "set-aside", "length_penalty": 0.6, "allow_empty": False}
    beam = Beam(size=5, max_length=TINY["max_length"], **search)
    outputs = first_outputs(beam.search(model.predictor, model.codec.encode_sources(sources)))
    texts = [model.text(output.tokens) for output in outputs]
    expected = sacrebleu.corpus_bleu(texts, [straight_references(project, "dev")]).score
    assert curve(project, "full")["dev_bleu"].iloc[-1] == pytest.approx(expected)
    assert expected > 0


def test_fine_tuning_goes_on_with_its_parents_schedule(project):
    rate = TINY["learning_rate"] * (WARMUP / (STEPS + 1)) ** 0.5
    assert curve(project, "tuned-source-1-30")["rate"].tolist() == pytest.approx([rate])
    [stored] = project.results.glob("models/*/optimiser.safetensors")
    assert "_full_" in stored.parent.name
