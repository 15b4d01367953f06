"""Which pretrained models release 70a08d9 is known to have decoded rightly."""

import json
from pathlib import Path
from typing import Any

# The fast step equals Transformers' own for these, past a sliding window too.
_RIGHT_TYPES = {
    *("t5", "mt5", "umt5", "longt5", "marian", "m2m_100", "bart", "mbart", "pegasus"),
    *("gpt2", "gpt_neox", "gpt_bigcode", "gptj", "opt", "bloom", "xglm", "falcon", "phi", "phi3"),
    *("llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3"),
    *("gemma", "gemma2", "gemma3", "gemma3_text", "olmo", "olmo2", "cohere", "cohere2", "granite"),
}
_IGNORED_KEYS = (
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias"),
    *("forced_decoder_ids", "quantization", "quantization_config", "auto_map"),
)
_CHANGING_ROTATIONS = ("longrope", "su", "dynamic")


def was_decoded_rightly(folder: Path) -> bool:
    """Whether the model in this folder has nothing that release 70a08d9 got wrong."""
    if not (folder / "config.json").is_file():
        return (folder / "model.json").is_file()  # our own Transformer
    if (folder / "adapter_config.json").exists():
        return False
    files = (folder / name for name in ("config.json", "generation_config.json"))
    configs = [json.loads(file.read_bytes()) for file in files if file.is_file()]
    return configs[0].get("model_type") in _RIGHT_TYPES and not any(map(_was_misread, configs))


def _was_misread(settings: dict[str, Any]) -> bool:
    # Any other forced token may be a word, which that release left out of the text.
    forces_word = settings.get("forced_bos_token_id") not in (None, settings.get("bos_token_id"))
    return (
        forces_word
        or any(settings.get(key) for key in _IGNORED_KEYS)
        or settings.get("rope_type", settings.get("type")) in _CHANGING_ROTATIONS
        or any(_was_misread(part) for part in settings.values() if isinstance(part, dict))
    )
