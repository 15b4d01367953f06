"""Adapters, against the unmerged model that peft runs."""

import shutil

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from support.pretrained import (
    edit_config,
    open_model,
    save_architecture,
    small_config,
    word_tokeniser,
)

from lengthlab import LengthlabError
from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.models.pretrained.files import local_files
from lengthlab.models.pretrained.gathering import gather
from lengthlab.models.pretrained.tunable import Tunable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

SOURCE = "a b c new d"
LORA = {"r": 2, "target_modules": ["q_proj", "v_proj", "v"]}


def save_adapter(base, folder, config, added_tokens=()):
    """An adapter with random weights. Returns its log-probabilities after SOURCE."""
    is_seq2seq = hf.AutoConfig.from_pretrained(base).is_encoder_decoder
    kind = hf.AutoModelForSeq2SeqLM if is_seq2seq else hf.AutoModelForCausalLM
    network, tokeniser = kind.from_pretrained(base), word_tokeniser()
    if added_tokens:
        tokeniser.add_tokens(added_tokens)
        tokeniser.save_pretrained(folder)
        network.resize_token_embeddings(len(tokeniser), mean_resizing=False)
    adapted = peft.get_peft_model(network, config).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data.normal_(0, 0.3)
    adapted.save_pretrained(folder)
    start = {"decoder_input_ids": torch.tensor([[3]])} if is_seq2seq else {}
    with torch.no_grad():
        output = adapted(input_ids=torch.tensor([tokeniser.encode(SOURCE)]), **start)
    return output.logits[:, -1].log_softmax(-1)


def one_folder(folder):
    return gather(str(folder), folder, None, False).in_one_folder()


def first_step(folder):
    model = open_model(one_folder(folder))
    return model.predictor.start(model.codec.encode_sources([SOURCE])).log_probs(slice(0, 1))


@pytest.fixture
def base(tmp_path):
    return save_architecture(tmp_path / "base", small_config("llama"))


@pytest.fixture
def adapter(base, tmp_path):
    save_adapter(base, tmp_path / "adapter", peft.LoraConfig(**LORA))
    return tmp_path / "adapter"


@pytest.mark.parametrize(
    ("kind", "is_tied"),
    [("llama", False), ("llama", True), ("bart", True), ("t5", True), ("t5", False)],
)
@pytest.mark.parametrize(
    ("changes", "added_tokens"),
    [
        ({}, []),
        ({"use_dora": True}, []),
        ({"target_modules": ["q_proj", "lm_head"]}, []),
        ({"modules_to_save": ["lm_head"]}, []),
        ({"modules_to_save": ["embed_tokens", "lm_head"]}, ["new"]),
        ({"trainable_token_indices": [30]}, ["new"]),
        ({}, ["new"]),
    ],
)
def test_an_adapter_gives_what_peft_does_and_is_where_tuning_starts(
    tmp_path, kind, is_tied, changes, added_tokens
):
    base = save_architecture(tmp_path / "base", small_config(kind, tie_word_embeddings=is_tied))
    adapter, config = tmp_path / "adapter", peft.LoraConfig(**LORA | changes)
    expected = save_adapter(base, adapter, config, added_tokens)
    assert expected.shape != first_step(base).shape or not expected.allclose(first_step(base))
    torch.testing.assert_close(first_step(adapter), expected, atol=1e-4, rtol=0)

    folder, recipe = one_folder(adapter), PretrainedRecipe(pretrained="any", max_steps=1)
    tunable = Tunable(folder, open_model(folder).codec.framing, recipe)
    assert all(weight.requires_grad for weight in tunable.parameters())
    tunable.save(tmp_path / "tuned")
    torch.testing.assert_close(first_step(tmp_path / "tuned"), expected, atol=1e-4, rtol=0)


def test_an_adapter_beside_its_model_is_merged_once(base, adapter):
    expected = first_step(adapter)
    shutil.copytree(adapter, base, dirs_exist_ok=True)
    torch.testing.assert_close(first_step(base), expected)


def test_a_base_may_be_named_from_the_adapters_side_and_counts_among_its_files(base, adapter):
    edit_config(adapter, "adapter_config.json", base_model_name_or_path="../base")
    files = {file.resolve() for file in local_files(adapter, with_code=False)}
    assert {base / "model.safetensors", adapter / "adapter_model.safetensors"} <= files


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base_model_name_or_path": None}, "names no base model"),
        ({"base_model_name_or_path": "./gone"}, r"names the base model \./gone, which is not here"),
        ({"task_type": "SEQ_CLS"}, "is for the task SEQ_CLS"),
        ({"target_modules": ["q_proj"]}, "4 weights do not match"),
        ({"target_modules": ["c_attn"]}, "cannot be merged.*c_attn"),
        ({"r": 3}, "cannot be merged.*size mismatch"),
        ({"alora_invocation_tokens": [5], "task_type": "CAUSAL_LM"}, "cannot be merged"),
        ({"peft_type": "UNHEARD_OF"}, "cannot be merged"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused_in_one_line(adapter, changes, message):
    edit_config(adapter, "adapter_config.json", **changes)
    with pytest.raises(LengthlabError, match=message) as caught:
        first_step(adapter)
    assert "\n" not in str(caught.value)


def test_an_adapters_missing_weights_are_never_made_up(adapter):
    path = adapter / "adapter_model.safetensors"
    save_file(dict(list(load_file(path).items())[1:]), path)
    with pytest.raises(LengthlabError, match="1 weights do not match"):
        first_step(adapter)
    path.unlink()
    with pytest.raises(LengthlabError, match=r"but no adapter_model\.safetensors"):
        first_step(adapter)


def test_added_tokens_without_output_embeddings_are_refused(base, tmp_path):
    config = peft.LoraConfig(target_modules=["embed_tokens"])
    save_adapter(base, tmp_path / "adapter", config, ["new"])
    with pytest.raises(LengthlabError, match="it adds tokens, but lacks"):
        first_step(tmp_path / "adapter")


def test_a_learned_prompt_is_refused(base, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    save_adapter(base, tmp_path / "adapter", config)
    with pytest.raises(LengthlabError, match="it is a learned prompt"):
        first_step(tmp_path / "adapter")
