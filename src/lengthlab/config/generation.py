"""The settings of the decoder `generate`, and the recipe of a served model.

Planning a run does not import Transformers, so the keys of its GenerationConfig are listed here.
"""

from ipaddress import ip_address
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import Count, Positive, Settings
from lengthlab.config.recipes import BeamSize, Prompting, RecipeWithoutTraining

AboveZero = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Strings = Annotated[list[str], BeforeValidator(lambda text: [text] if type(text) is str else text)]
KEY_VARIABLE = "OPENAI_API_KEY"
REQUEST_KEYS = {"frequency_penalty", "presence_penalty", "request"}
# These are passed on unchecked. The keys for what `generate` returns beside its text are left out.
OTHER_GENERATION_KEYS = (
    *("max_time", "token_healing", "watermarking_config", "low_memory", "prefill_chunk_size"),
    *("bos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("use_cache", "cache_implementation", "cache_config", "max_cache_len"),
    *("compile_config", "disable_compile", "continuous_batching_config"),
    *("penalty_alpha", "dola_layers", "diversity_penalty", "num_beam_groups"),
    *("constraints", "force_words_ids", "prompt_lookup_num_tokens", "max_matching_ngram_size"),
    *("use_mtp", "speculation_type", "is_assistant", "target_lookbehind"),
    *("num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold"),
    *("assistant_early_exit", "assistant_lookbehind", "assistant_ensemble_weight"),
)


class GenerationSettings(Settings):
    """What to change in a model's own settings. None leaves one as it was shipped."""

    do_sample: bool | None = None
    temperature: AboveZero | None = None
    top_k: Count | None = None
    top_p: Probability | None = None
    top_h: Probability | None = None
    min_p: Probability | None = None
    typical_p: Probability | None = None
    epsilon_cutoff: Probability | None = None
    eta_cutoff: Probability | None = None

    num_beams: BeamSize | None = None
    length_penalty: float | None = None
    early_stopping: bool | str | None = Field(None, union_mode="left_to_right")

    repetition_penalty: AboveZero | None = None
    encoder_repetition_penalty: AboveZero | None = None
    no_repeat_ngram_size: Count | None = None
    encoder_no_repeat_ngram_size: Count | None = None

    min_length: Count | None = None
    min_new_tokens: Count | None = None
    exponential_decay_length_penalty: tuple[Count, float] | None = None
    stop_strings: Strings | None = None

    bad_words_ids: list[list[Count]] | None = None
    suppress_tokens: list[Count] | None = None
    begin_suppress_tokens: list[Count] | None = None
    sequence_bias: list[tuple[list[Count], float]] | None = None
    forced_bos_token_id: Count | None = None
    forced_eos_token_id: Count | list[Count] | None = None
    eos_token_id: Count | list[Count] | None = None
    guidance_scale: float | None = None
    renormalize_logits: bool | None = None
    remove_invalid_values: bool | None = None

    # Only a server takes these. `request` holds further fields, which are sent as they are.
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    request: dict[str, Any] | None = None


class ServedRecipe(RecipeWithoutTraining, Prompting):
    """A model behind an OpenAI-compatible server."""

    served: str = Field(min_length=1)
    """The model's name at the server."""
    url: str
    """The server's address, such as `http://127.0.0.1:8080/v1`."""
    revision: str | None = None
    """Any label. Change it when the server's weights change, and the model is asked again."""
    concurrency: Positive = Field(4, le=1_000)
    """Requests at once, in each job."""
    plain_http: bool = False
    """Whether `OPENAI_API_KEY` may travel unencrypted to another machine."""

    @field_validator("url")
    @classmethod
    def _is_plain_address(cls, url: str) -> str:
        address = urlsplit(url)
        if address.username or address.password or address.query or address.fragment:
            raise ValueError("a login or query would be stored; put the key in OPENAI_API_KEY")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("allowed: an http or https address, such as http://127.0.0.1:8080/v1")
        return url.rstrip("/").removesuffix("/completions").removesuffix("/chat")

    @model_validator(mode="after")
    def _has_no_idle_settings(self) -> "ServedRecipe":
        local_keys = {"source_tag", "target_tag", *self.search_keys} - {"max_length"}
        if idle := local_keys & self.departures().keys():
            raise ValueError(f"{min(idle)} has no effect on a served model")
        return self

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine."""
        host = urlsplit(self.url).hostname or ""
        try:
            return host == "localhost" or ip_address(host).is_loopback
        except ValueError:
            return False
