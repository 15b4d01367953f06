"""Where a model comes from, and each reason why it cannot be had."""

import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.hub import local_hub
from support.pretrained import edit_config, open_model

from lengthlab import LengthlabError
from lengthlab.commands.translate import translate_lines
from lengthlab.corpus.lines import Line
from lengthlab.models.pretrained.files import model_files

FETCH = """
import sys
from lengthlab import LengthlabError
from lengthlab.models.pretrained.hub import fetch_snapshot
for name in sys.argv[1:]:
    name, _, revision = name.partition("@")
    try:
        folder = fetch_snapshot(name, revision or None, False)
        print(folder.name, *sorted(path.name for path in folder.iterdir()))
    except LengthlabError as error:
        print(error)
"""


def fetch(env, *names):
    command = [sys.executable, "-c", FETCH, *names]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny("gpt2"), tmp_path / "model")


def test_each_failure_of_the_hub_names_its_cause(folder, tmp_path):
    for unwanted in ("modeling.py", "pytorch_model.bin"):
        (folder / unwanted).write_text("never needed")
    with local_hub(tmp_path / "cache") as (hub, env):
        commit = hub.publish(folder)
        fetched, unknown, gated, revision = fetch(
            env, "lab/model", "lab/typo", "lab/gated", "lab/model@v9"
        )
    assert fetched.startswith(commit) and "model.safetensors" in fetched
    assert "modeling.py" not in fetched and "pytorch_model.bin" not in fetched
    assert "lab/typo: no such folder, and no such model on the hub" in unknown
    assert "lab/gated: this model is gated" in gated
    assert "no revision 'v9'" in revision

    # The server has stopped.
    cached, unreachable = fetch(env, "lab/model", "lab/other")
    assert cached == fetched
    assert "lab/other: the hub cannot be reached" in unreachable


def test_a_models_own_code_runs_only_when_allowed(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    witness = tmp_path / "ran"
    (folder / "own.py").write_text(
        "import pathlib\nfrom transformers import GPT2Config, GPT2LMHeadModel\n"
        f"pathlib.Path({str(witness)!r}).touch()\n"
        "class Config(GPT2Config):\n    model_type = 'own'\n"
        "class Model(GPT2LMHeadModel):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(folder, auto_map=classes)
    open_model(folder)  # Transformers has a GPT-2 of its own.
    edit_config(folder, model_type="own")
    with pytest.raises(LengthlabError, match="needs code of its own"):
        open_model(folder)
    assert not witness.exists()
    assert type(open_model(folder, trust_remote_code=True).predictor.network).__name__ == "Model"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "BertForMaskedLM"),
        ({"model_type": "vit", "architectures": None}, "vit"),
        ({"architectures": ["GPT2ForSequenceClassification"]}, "GPT2ForSequenceClassification"),
        ({"model_type": "unheard-of"}, "unheard-of: transformers .* does not know it"),
    ],
)
def test_an_unsupported_architecture_is_named(folder, changes, cause):
    edit_config(folder, **changes)
    with pytest.raises(LengthlabError, match=f"unsupported architecture {cause}"):
        open_model(folder)


def test_missing_weights_are_never_made_up(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["transformer.h.1.mlp.c_fc.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(LengthlabError, match=r"lacks 1 of the weights.*h\.1\.mlp\.c_fc"):
        open_model(folder)


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("tokenizer*", "holds no tokeniser"),
        ("model.safetensors", "holds no weights"),
        ("config.json", "is not a model's folder"),
    ],
)
def test_a_folder_says_what_it_lacks(folder, missing, message):
    for path in folder.glob(missing):
        path.unlink()
    with pytest.raises(LengthlabError, match=message):
        list(translate_lines(folder, [], 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantization": {"group_size": 32, "bits": 4}}, "by MLX.*does not know it"),
        ({"quantization_config": {"quant_method": "exl2"}}, "by exl2.*does not know it"),
        ({"quantization_config": {"bits": 4}}, "by an unnamed method"),
        ({"text_config": {"quantization_config": {"quant_method": "exl3"}}}, "by exl3"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "by gptq.*cannot run here"),
        ({"quantization_config": {"load_in_8bit": True}}, "by bitsandbytes.*cannot run here"),
    ],
)
def test_a_quantised_model_that_cannot_run_is_refused_in_one_line(folder, changes, message):
    edit_config(folder, **changes)
    with pytest.raises(LengthlabError, match=f"is quantised {message}") as caught:
        open_model(folder)
    assert "\n" not in str(caught.value)


def test_weights_are_never_read_without_their_scales(folder):
    weights = load_file(folder / "model.safetensors")
    weights["transformer.h.1.mlp.c_fc.weight_scale"] = torch.ones(1)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(LengthlabError, match=r"is quantised.*c_fc\.weight_scale"):
        open_model(folder)


def test_weights_cut_short_are_named(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(LengthlabError, match=r"the weights in .*model do not load"):
        open_model(folder)


def test_without_the_extra_it_says_how_to_install_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(LengthlabError, match=r"pip install 'lengthlab\[pretrained\]'"):
        list(translate_lines(folder, [], 1))


def test_notes_and_scores_beside_a_model_are_no_part_of_it(folder):
    saved = sorted(folder.iterdir())
    for name in ("notes.txt", "eval_results.json", "README.md"):
        (folder / name).write_text("{}")
    assert sorted(model_files(folder, with_code=False)) == saved


def test_translating_warns_of_text_that_the_tokeniser_cannot_encode(tiny, caplog):
    lines = [Line(text, "input", number) for number, text in enumerate(["a", "ř"], 1)]
    list(translate_lines(tiny("t5"), lines, 1, settings={"max_length": 2}))
    assert [text[:6] for text in caplog.messages if "<unk>" in text] == ["line 2"]
