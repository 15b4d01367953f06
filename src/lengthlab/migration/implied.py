"""The value that a setting had wherever stored work does not name it.

A fingerprint covers every resolved setting, but does not spell out one that has its value below.
These values are not the defaults, and they never change:

- To correct a default, change it in its class alone. What was made under the old one then has
  another fingerprint, and a user who writes the old value gets it back.
- To add a setting, enter here the value that means the behaviour before it. Nothing then reruns.
"""

from typing import Any

# By the name of the class, in JSON's types. A subclass adds to the entries of its parents.
# fmt: off
_IMPLIED: dict[str, dict[str, Any]] = {
    "Part": {"limit": None},
    "TextPart": {"target": None, "sgml": False},
    "TablePart": {"columns": None},
    "TsvPart": {"header": None, "quoted": None},
    "CsvPart": {"header": None, "delimiter": None},
    "EditingPart": {
        "train_size": 28_000, "test_size": 1_000, "seed": 0, "further_buckets": [],
        "leading_one": False, "max_digits": None,
    },
    "Tokenisation": {
        "tokeniser": "moses", "normalise_punctuation": False, "split_hyphens": False,
        "chinese": "words", "word_rules": 1,
    },
    "Corpus": {
        "drop_copies": True, "drop_repeats": False, "max_characters": 10_000, "merges": 10_000,
        "joint_bpe": True, "bpe_words": 300_000, "restrict_pieces": True, "pad_outputs": 1,
        "normalise_references": False, "disjoint_splits": False,
    },
    "Bucket": {"equal_among": [], "min_pairs": 1},
    "Joined": {"equal_among": [], "min_pairs": 1},
    "Architecture": {
        "dim": 512, "ff_dim": 2048, "layers": 6, "heads": 4, "norm": "pre-scale",
        "embeddings": "shared-unit", "init": "small", "positions": "sinusoid",
        "sinusoid_layout": "interleaved", "first_position": 0, "relative_distance": 16,
        "source_bias": "none", "bias_distance": 6, "countdown": False, "window": None,
        "far_keys_as_one": False, "first_keys_apart": 0, "end_gate": 0.0,
    },
    "CommonRecipe": {
        "label_smoothing": 0.0, "loss": {"kind": "cross_entropy"}, "batch_tokens": 4096,
        "sort_by": "longer-side", "max_pieces": None, "adam_betas": [0.9, 0.999],
        "weight_decay": 0.0, "clip_norm": 1.0, "precision": "auto", "learning_rate": 3e-4,
        "schedule": "plateau", "warmup_steps": 0, "decay_from": 0.5, "plateau_factor": 0.8,
        "plateau_checks": 3, "min_rate": 5e-5, "max_steps": None, "max_epochs": None,
        "max_checks": 200, "patience": None, "check_every": 1000, "dev_metric": "bleu",
        "dev_beam": 4, "dev_length_cap": None, "keep": "best", "stop_rule": "compete",
        "length_penalty": 0.0, "allow_empty": True, "max_length": 300,
    },
    "Recipe": {
        "dropout": 0.3, "attention_dropout": 0.3, "ff_dropout": 0.3, "word_dropout": 0.1,
        "countdown_noise": 2, "start_from": None,
    },
    "Prompting": {
        "prompt": None, "chat": None, "stop": None, "source_tag": None, "target_tag": None,
    },
    "PretrainedRecipe": {
        "revision": None, "trust_remote_code": False, "batch_tokens": 1024, "learning_rate": 1e-4,
        "min_rate": 0.0, "max_checks": None, "dev_metric": "perplexity",
    },
    "ServedRecipe": {"revision": None},
    "EarlyEnd": {"weight": 0.2},
    "Decoder": {"limit": None, "max_length": 300},
    "Beam": {
        "size": 4, "stop_rule": "compete", "length_penalty": 0.0, "penalty_form": "fairseq",
        "word_reward": 0.0, "tune_reward": [], "block_ngrams": 0, "allow_empty": True,
        "split": False,
    },
    "Sample": {"count": 1, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "epsilon": 0.0},
    "Mbr": {"count": 32},
    "Exact": {"start_beam": 4, "budget": 20_000},
}
# fmt: on
# What stored recipes may hold, though it is gone, and why. None changed more than the rounding.
RETIRED_RECIPE_KEYS = {"compile": "the trainer now compiles where that pays"}
# The built-in measures that every score holds, though its fingerprint does not name them.
IMPLIED_MEASURES = ("length", "quality", "repetition")


def implied_values(settings_class: type) -> dict[str, Any]:
    """The implied values of a class and its parents. A plug-in's class adds none of its own."""
    values: dict[str, Any] = {}
    for ancestor in reversed(settings_class.__mro__):
        if ancestor.__module__.startswith("lengthlab."):
            values |= _IMPLIED.get(ancestor.__name__, {})
    return values
