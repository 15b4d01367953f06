import json

import pytest
import torch
from support.models import INPUTS, OUTPUTS, random_pairs, tiny_model

from lengthlab import LengthlabError
from lengthlab.config.corpora import Tokenisation
from lengthlab.corpus.views import Prefix
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.models.transformer.stored import StoredModel

CPU = torch.device("cpu")


@pytest.fixture
def saved(tmp_path):
    counts = {"target": [int(2 <= index < OUTPUTS) for index in range(INPUTS)]}
    vocabulary = Vocabulary(list(map(str, range(INPUTS))), counts, {}, False, True)
    languages = Tokenisation(source="de", target="en")
    model = StoredModel(
        tiny_model("fairseq", positions="relative"), vocabulary, languages, Prefix(percent=30)
    )
    model.save(tmp_path, {})
    return model


def test_a_model_comes_back_whole(saved, tmp_path):
    loaded, data = StoredModel.load(tmp_path, CPU), random_pairs(5)
    assert (loaded.view, loaded.vocabulary) == (saved.view, saved.vocabulary)
    assert torch.equal(
        *(each.transformer.score(data.source, data.target) for each in (saved, loaded))
    )


def test_pickled_weights_are_refused(saved, tmp_path):
    torch.save(saved.transformer.state_dict(), tmp_path / "weights.safetensors")
    with pytest.raises(LengthlabError, match=r"weights\.safetensors is damaged"):
        StoredModel.load(tmp_path, CPU)


@pytest.mark.usefixtures("saved")
def test_a_later_format_is_refused(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 2}))
    with pytest.raises(LengthlabError, match="has format 2"):
        StoredModel.load(tmp_path, CPU)
