import json

import pytest
import torch
from support.models import INPUTS, OUTPUTS, random_pairs, tiny_model

from lengthlab import LengthlabError
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.models.codecs import SubwordCodec
from lengthlab.models.kinds.transformer import save_transformer
from lengthlab.models.opening import open_folder


@pytest.fixture
def saved(tmp_path):
    counts = {
        "source": [int(index >= 2) for index in range(INPUTS)],
        "target": [int(2 <= index < OUTPUTS) for index in range(INPUTS)],
    }
    vocabulary = Vocabulary(list(map(str, range(INPUTS))), counts, {}, False, True)
    languages = Tokenisation(source="de", target="en")
    transformer = tiny_model("fairseq", positions="relative")
    codec = SubwordCodec(vocabulary, languages, Prefix(percent=30))
    save_transformer(tmp_path, transformer, codec, {})
    return transformer, codec


def test_a_model_comes_back_whole(saved, tmp_path):
    loaded, data = open_folder(tmp_path, "cpu"), random_pairs(5)
    transformer, codec = saved
    assert loaded.codec == codec
    both = (transformer, loaded.predictor.model)
    assert torch.equal(*(model.score(data.source, data.target) for model in both))


def test_pickled_weights_are_refused(saved, tmp_path):
    torch.save(saved[0].state_dict(), tmp_path / "weights.safetensors")
    with pytest.raises(LengthlabError, match=r"weights\.safetensors is damaged"):
        open_folder(tmp_path, "cpu")


@pytest.mark.usefixtures("saved")
def test_a_later_format_is_refused(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 2}))
    with pytest.raises(LengthlabError, match="has format 2"):
        open_folder(tmp_path, "cpu")
