"""Tiny random Hugging Face models, each with its family's real kind of tokeniser."""

import io
import json
import string

import sentencepiece
import tokenizers
import torch
import transformers as hf

from lengthlab.config.recipes import PretrainedRecipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.generated import generated_pairs
from lengthlab.corpus.views.registry import Full, describe_view
from lengthlab.models.opening import ModelFiles, recipe_fields

FAMILIES = ["t5", "marian", "m2m100", "bart", "gpt2", "llama"]
PAIRS = list(generated_pairs(6, 5))
SOURCES, TARGETS = (list(side) for side in zip(*PAIRS, strict=True))
WORDS = list(string.ascii_lowercase)
CHAT = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_TEXT = [text for pair in generated_pairs(200, 0) for text in pair]
_TEXT += ["a b c d x user assistant: lengthlab translate, please."]
_POSITIONS = 256


def open_model(folder, device="cpu", languages=("de", "en"), view=None, **recipe):
    files = ModelFiles(
        folder=".",
        vocabulary=None,
        tokenisation=Tokenisation(source=languages[0], target=languages[1]).model_dump(),
        view=describe_view(view or Full()),
        **recipe_fields(PretrainedRecipe(pretrained=str(folder), **recipe)),
    )
    return files.open(folder, str(device), trust_code=True)


def edit_config(folder, name="config.json", **changes):
    path = folder / name
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def word_tokeniser():
    """A token for each of WORDS, after <pad> 0, </s> 1, <unk> 2 and <s> 3."""
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
    ids = {token: index for index, token in enumerate([*special.values(), *WORDS])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token="<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, **special)


def save_architecture(folder, config):
    """A model of any architecture, which reads and writes WORDS."""
    torch.manual_seed(0)
    kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    network = kind.from_config(config)
    if not getattr(config, "scale_decoder_outputs", True):  # Like Flan-T5's, it is not tied.
        network.lm_head.weight = torch.nn.Parameter(network.lm_head.weight.clone())
    for weight in network.parameters():
        if weight.dim() > 1 and weight.requires_grad:
            weight.data.normal_(0, 0.3)
    network.generation_config.forced_eos_token_id = None
    network.save_pretrained(folder)
    word_tokeniser().save_pretrained(folder)
    return folder


def small_config(kind, **changes):
    """The config of a small model for `save_architecture`."""
    ids = {"vocab_size": len(WORDS) + 4, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3}
    if kind in ("bart", "led", "bigbird_pegasus", "nllb-moe"):
        shape = _bart_shape(ids["vocab_size"], {"decoder_start_token_id": 3})
        if kind == "led":
            del shape["max_position_embeddings"]
    elif kind == "t5":
        shape = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
        shape |= {"decoder_start_token_id": 3}
    else:
        shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
        shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": False}
    return hf.AutoConfig.for_model(kind, **shape | ids | changes)


def save_tiny(family, folder, **config):
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    tokeniser, network = globals()[f"_{family}"](folder, config)
    with torch.no_grad():
        # At their usual scale, random weights all but ignore the source and the positions.
        for name, weight in network.named_parameters():
            if weight.dim() > 1 and weight.requires_grad and family != "t5":
                weight.normal_(0, 0.3)
            elif name.endswith("bias"):
                weight.normal_(0, 0.1)
        if hasattr(network, "final_logits_bias"):
            network.final_logits_bias.normal_(0, 0.3)
    tokeniser.save_pretrained(folder)
    network.save_pretrained(folder)
    return folder


def _pieces(folder, name):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_TEXT),
        model_writer=written,
        vocab_size=120,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    (folder / name).write_bytes(written.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    return [(model.id_to_piece(at), model.get_score(at)) for at in range(3, len(model))]


def _vocabulary(folder, tokens):
    (folder / "vocab.json").write_text(json.dumps({token: at for at, token in enumerate(tokens)}))
    return str(folder / "vocab.json")


def _byte_pairs(special):
    learner = tokenizers.ByteLevelBPETokenizer()
    learner.train_from_iterator(_TEXT, vocab_size=330, special_tokens=special, show_progress=False)
    model = json.loads(learner.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


def _bart_shape(size, config):
    sides = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    shape = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sides.items()}
    shape |= {"d_model": 16, "vocab_size": size, "max_position_embeddings": _POSITIONS}
    return shape | config


def _t5(folder, config):
    special = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    tokeniser = hf.T5Tokenizer(vocab=special + _pieces(folder, "spiece.model"), extra_ids=0)
    shape = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    shape |= {"vocab_size": len(tokeniser), "decoder_start_token_id": 0, "initializer_factor": 1.3}
    network = hf.T5ForConditionalGeneration(hf.T5Config(**shape | config))
    network.shared.weight.data[0] = 0  # Or it would only repeat its start token.
    return tokeniser, network


def _marian(folder, config):
    tags = config.pop("tags", [])
    pieces = [piece for piece, _ in _pieces(folder, "source.spm")]
    _pieces(folder, "target.spm")
    vocabulary = _vocabulary(folder, ["</s>", "<unk>", *tags, *pieces, "<pad>"])
    spms = [str(folder / f"{side}.spm") for side in ("source", "target")]
    tokeniser = hf.MarianTokenizer(*spms, vocabulary)
    last = len(tokeniser) - 1
    ids = {"pad_token_id": last, "decoder_start_token_id": last, "eos_token_id": 0}
    shape = _bart_shape(len(tokeniser), {"scale_embedding": True, **config})
    return tokeniser, hf.MarianMTModel(hf.MarianConfig(**shape, **ids))


def _m2m100(folder, config):
    pieces = [piece for piece, _ in _pieces(folder, "sentencepiece.bpe.model")]
    vocabulary = _vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>", *pieces])
    tokeniser = hf.M2M100Tokenizer(vocabulary, str(folder / "sentencepiece.bpe.model"))
    shape = _bart_shape(len(pieces) + 104, {"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0})
    return tokeniser, hf.M2M100ForConditionalGeneration(hf.M2M100Config(**shape | config))


def _bart(folder, config):
    tokeniser = hf.BartTokenizer(**_byte_pairs(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]))
    network = hf.BartForConditionalGeneration(hf.BartConfig(**_bart_shape(len(tokeniser), config)))
    network.generation_config.forced_bos_token_id = 0
    return tokeniser, network


def _fsmt(folder, config):
    pieces = [letter + end for letter in WORDS for end in ("", "</w>")]
    sizes = {}
    for side, listed in (("src", pieces), ("tgt", ["ä", *reversed(pieces)])):
        tokens = ["<s>", "<pad>", "</s>", "<unk>", *listed]
        ids = {token: index for index, token in enumerate(tokens)}
        (folder / f"vocab-{side}.json").write_text(json.dumps(ids))
        sizes[f"{side}_vocab_size"] = len(tokens)
    (folder / "merges.txt").write_text("")
    files = [str(folder / name) for name in ("vocab-src.json", "vocab-tgt.json", "merges.txt")]
    shape = _bart_shape(None, {"langs": ["de", "en"], **sizes, **config})
    del shape["vocab_size"]
    network = hf.FSMTForConditionalGeneration(hf.FSMTConfig(**shape))
    return hf.FSMTTokenizer(["de", "en"], *files), network


def _gpt2(folder, config):
    tokeniser = hf.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>"]))
    shape = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": _POSITIONS}
    shape |= {"vocab_size": len(tokeniser), "bos_token_id": 0, "eos_token_id": 0}
    return tokeniser, hf.GPT2LMHeadModel(hf.GPT2Config(**shape | config))


def _llama(folder, config):
    """A chat model. Its config names only the end of a text, and not that of a turn."""
    tokeniser = hf.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>", "<|start|>", "<|end|>"]))
    tokeniser.add_tokens(["<|start|>", "<|end|>"], special_tokens=True)
    tokeniser.chat_template = CHAT
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": len(tokeniser)}
    shape |= {"bos_token_id": 0, "eos_token_id": 0}
    return tokeniser, hf.LlamaForCausalLM(hf.LlamaConfig(**shape | config))
