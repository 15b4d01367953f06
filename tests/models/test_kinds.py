"""A new kind of model is one class, and the rest of the library asks it only what it can do."""

from dataclasses import replace

import pytest
import torch
from support.probing import make
from support.project import Project

from lengthlab import LengthlabError, measure
from lengthlab.config.recipes import RecipeWithoutTraining
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.corpus.views.registry import describe_view
from lengthlab.decoders.beam import Beam
from lengthlab.measures.interface import Measure
from lengthlab.models.opening import ModelKind, model_kinds
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.score import Score


class Copier:
    """Writes each source's bytes, `times` over, and then ends."""

    device, vocabulary_size, end_token, capacity = torch.device("cpu"), 257, 256, 2**20

    def __init__(self, times):
        self.times = times

    def start(self, sources):
        self.left = [[*source] * self.times + [self.end_token] for source in sources]
        return self

    def log_probs(self, rows):
        wanted = torch.tensor([(left or [self.end_token])[0] for left in self.left[rows]])
        return (30.0 * torch.nn.functional.one_hot(wanted, 257)).log_softmax(1)

    def extend(self, parents, tokens):
        self.left = [self.left[parent][1:] for parent in parents.tolist()]


@pytest.fixture
def echo():
    class EchoRecipe(RecipeWithoutTraining):
        echo: int

    class Echo(ModelKind):
        name, recipe_class, uses_gpu = "echo", EchoRecipe, False

        def predictor(self, codec, device, precision):
            return Copier(self.files.settings["echo"])

    model_kinds()["echo"] = Echo
    yield Echo
    del model_kinds()["echo"]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Project.with_own_files(tmp_path).config
    config["recipes"] = {"toy": {"echo": 1}}
    config["studies"] = {"s": {"kind": "probe", "corpora": "talks", "recipe": "toy", "beams": 2}}
    return config


@pytest.mark.usefixtures("echo")
def test_a_new_kind_is_planned_decoded_and_scored(config, tmp_path):
    [score] = Plan(config).scores
    make(score)
    sources = (tmp_path / "my data/test.source").read_text()
    assert (score.folder / "outputs.txt").read_text() == sources
    config["recipes"]["toy"]["echo"] = 2
    assert Plan(config).scores[0].folder != score.folder


def test_a_model_that_gives_only_text_refuses_at_planning_what_needs_more(echo, config):
    class Surprise(Measure):
        needs_log_probs = True

    [decode] = Plan(config).decodes
    echo.gives_log_probs = False
    with pytest.raises(LengthlabError, match=r"beam-2 needs log-prob.* toy gives only text"):
        _ = Plan(config).decodes
    with pytest.raises(LengthlabError, match=r"the measure surprise.* needs log-probabilities"):
        Score(decode, (Surprise(kind="surprise"),))


@pytest.mark.usefixtures("echo")
def test_a_kind_that_never_trains_refuses_a_budget(config):
    config["recipes"]["toy"]["max_steps"] = 5
    with pytest.raises(LengthlabError, match="max_steps has no effect"):
        Plan(config)


@pytest.mark.usefixtures("echo")
def test_the_default_codec_reads_sources_through_the_view(config):
    [decode] = Plan(config).decodes
    files = replace(decode.model.files(), view=describe_view(Prefix(percent=50)))
    [ids] = files.open(decode.root).codec.encode_sources(["one two three four"])
    assert bytes(ids) == b"one two"


@pytest.mark.parametrize("changed", ["kind", "decoder", "measure"])
def test_a_raised_code_version_renames_only_what_it_made(changed, echo, config, monkeypatch):
    [before] = Plan(config).scores
    names = before.decode.name, before.name
    classes = {"kind": echo, "decoder": Beam, "measure": measure.built_in["length"]}
    monkeypatch.setattr(classes[changed], "code_version", 2)
    [after] = Plan(config).scores
    assert (after.decode.name == names[0]) == (changed == "measure")
    assert after.name != names[1]
