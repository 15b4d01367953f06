"""Transformers' own `generate`, in batches that give what each source would get alone."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, StoppingCriteriaList

from lengthlab.corpus.sequences import Sequences, in_chunks
from lengthlab.errors import LengthlabError, RefusedError
from lengthlab.models.devices import Splitter
from lengthlab.models.interface import Order, Written
from lengthlab.models.pretrained.inputs import padded
from lengthlab.models.pretrained.predictor import PretrainedPredictor

# A batch runs until its last output ends, so on a CPU a larger one gains nothing.
_MOST_ROWS = {"cpu": 32, "cuda": 256}
_SAMPLING_KEYS = ["temperature", "top_k", "top_p", "top_h", "min_p", "typical_p"]
_SAMPLING_KEYS += ["epsilon_cutoff", "eta_cutoff"]
_BEAM_KEYS = ("length_penalty", "early_stopping")
# With these, `generate` takes one source at a time.
_UNBATCHED_KEYS = ("prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp", "guidance_scale")


class TransformersGenerator:
    """A pretrained predictor's network, with the generation config that it was shipped with."""

    def __init__(self, predictor: PretrainedPredictor) -> None:
        self.predictor, self.network, self.framing = predictor, predictor.network, predictor.framing
        # An encoder-decoder starts with these. `generate` forces one token, and no more.
        has_tag = (
            self.framing.is_multilingual
            or self.network.generation_config.forced_bos_token_id is not None
        )
        self.lead = self.framing.forced_tokens[: 1 + has_tag]

    def shipped(self) -> dict[str, Any]:
        settings: dict[str, Any] = self.network.generation_config.to_diff_dict()
        return {
            key: value
            for key, value in settings.items()
            if not key.startswith("_") and key != "transformers_version"
        }

    def shipped_caps(self, sources: Sequences) -> np.ndarray | None:
        shipped, framing = self.network.generation_config, self.framing
        if shipped.max_new_tokens:
            return np.full(len(sources), shipped.max_new_tokens - self._forced_count)
        if not shipped.max_length:
            return None
        # This one also counts the prompt, or the tokens that a decoder starts with.
        if framing.is_decoder_only:
            return np.asarray(shipped.max_length - sources.lengths)
        return np.full(len(sources), shipped.max_length - len(self.lead))

    @property
    def _forced_count(self) -> int:
        """How many tokens `generate` writes before an output begins."""
        return len(self.lead[1:])

    def _config(self, settings: Mapping[str, Any], cap: int | None) -> dict[str, Any]:
        """The shipped settings with these in their place, less those that then have no effect."""
        config = self.shipped()
        if self.framing.is_multilingual:  # As the users of such a model name the language.
            start, *tags = self.lead
            config["decoder_start_token_id"] = start
            if tags:
                config["forced_bos_token_id"] = tags[0]
        config |= settings
        if cap:
            config.pop("max_length", None)
            config["max_new_tokens"] = cap + self._forced_count
        config.pop("num_return_sequences", None)

        idle: dict[str, str] = {}  # for each key, what it needs
        if not config.get("do_sample"):
            idle |= dict.fromkeys(_SAMPLING_KEYS, "do_sample: true")
        if config.get("num_beams", 1) == 1:
            idle |= dict.fromkeys(_BEAM_KEYS, "num_beams above 1")
        if written := settings.keys() & idle:
            raise LengthlabError(
                f"generate: {min(written)} has no effect without {idle[min(written)]}"
            )
        return {key: value for key, value in config.items() if key not in idle}

    def export(
        self, settings: Mapping[str, Any], cap: int | None, room: int | None, folder: Path
    ) -> dict[str, Any]:
        config = self._config(settings, cap)
        positions = self.framing.positions
        if cap and positions and cap > (room or cap):
            # Past its positions `generate` fails. This cap counts the prompt, and so suits any.
            del config["max_new_tokens"]
            config["max_length"] = positions
        GenerationConfig(**config).save_pretrained(folder)
        changed = {key: value for key, value in config.items() if value != self.shipped().get(key)}
        return {"generate": changed}

    def generate(self, order: Order) -> Iterator[tuple[int, list[Written]]]:
        config = self._config(order.settings, order.max_length)
        order.notes["generation_config"] = dict(config)
        ends = np.ravel(config.get("eos_token_id", self.framing.end_tokens)).tolist()
        # Padded with an end token, a row that has stopped for any reason reads as ended.
        config |= {"eos_token_id": ends, "pad_token_id": ends[0], "max_length": None}
        config |= {"num_return_sequences": order.draws, "return_dict_in_generate": False}

        def in_parts(batch: np.ndarray, parts: int) -> list[list[Written]]:
            written = []
            for part in np.array_split(batch, parts):
                torch.manual_seed(order.seeds[part[0]])
                written += self._generate_batch(order.sources.take(part), config)
            return written

        # A fine-tuned chat model often ships without the token that ends its turn.
        ignored_ends = set(self.framing.own_end_tokens) - set(ends)
        order.notes["all_end_tokens"] = [*ends, *sorted(ignored_ends)]
        order.notes.setdefault("outputs_past_their_end", 0)
        splitter = Splitter()
        for batch in self._batches(order, config):
            written = splitter.run(partial(in_parts, batch), len(batch))
            order.notes["outputs_past_their_end"] += sum(
                not ignored_ends.isdisjoint(tokens) for tokens, _ in chain.from_iterable(written)
            )
            yield from zip(batch.tolist(), written, strict=True)

    def _batches(self, order: Order, config: Mapping[str, Any]) -> Iterator[np.ndarray]:
        lengths = order.sources.lengths
        predictor, longest = self.predictor, int(lengths.max()) + order.max_length
        rows = min(predictor.capacity // longest, predictor.row_limit)
        fitting = rows // config.get("num_beams", 1)
        size = max(1, min(fitting, _MOST_ROWS[predictor.device.type]) // order.draws)
        if any(map(config.get, _UNBATCHED_KEYS)):
            size = 1
        if self._can_pad(config) and predictor.can_pool(longest):
            yield from in_chunks(np.argsort(lengths, kind="stable"), size)
        else:
            for length in np.unique(lengths):
                yield from in_chunks(np.flatnonzero(lengths == length), size)

    def _can_pad(self, config: Mapping[str, Any]) -> bool:
        """Whether padding changes no output. Some settings take it for part of the source."""
        if config.get("encoder_no_repeat_ngram_size"):
            return False
        if not self.framing.is_decoder_only:
            return True
        return not (config.get("min_length") or config.get("no_repeat_ngram_size") in (1, 2))

    def _generate_batch(self, sources: Sequences, config: Mapping[str, Any]) -> list[list[Written]]:
        framing, count = self.framing, config["num_return_sequences"]
        # 1. Pad each row with its own first token, which a repetition penalty counts anyway.
        ids, mask = padded(sources, self.predictor.device, left=framing.is_decoder_only)
        firsts = ids.new_tensor(sources.values[sources.offsets[:-1]])  # [sources]
        ids = ids.where(mask.bool(), firsts[:, None])  # [sources, longest]
        lead = ids.size(1) if framing.is_decoder_only else len(self.lead)

        # 2. Generate, until the recipe's stop string too.
        def have_stopped(so_far: Tensor, *_: Any, **__: Any) -> Tensor:
            return so_far.new_tensor(framing.have_stopped(so_far[:, lead:].tolist())).bool()

        try:
            with torch.inference_mode():
                output = self.network.generate(
                    input_ids=ids,
                    attention_mask=mask,
                    stopping_criteria=StoppingCriteriaList([have_stopped] if framing.stop else []),
                    **({"tokenizer": framing.tokeniser} if config.get("stop_strings") else {}),
                    **config,
                )  # [sources * count, lead + new tokens]
        except ValueError as error:
            raise RefusedError(f"generate refuses these settings: {error}") from error

        # 3. Cut each row at its end.
        cap = config["max_new_tokens"] - self._forced_count
        written = [self._up_to_end(row, cap, config) for row in output[:, lead:].tolist()]
        return [written[start : start + count] for start in range(0, len(written), count)]

    def _up_to_end(self, row: list[int], cap: int, config: Mapping[str, Any]) -> Written:
        ends = (place for place, token in enumerate(row) if token in config["eos_token_id"])
        length = next(ends, len(row))
        # An end token that is forced at the last place would hide that the cap was reached.
        longest = cap - 1 if config.get("forced_eos_token_id") is not None else cap
        has_stopped = self.framing.stop and self.framing.have_stopped([row[:length]])[0]
        return tuple(row[:length]), length >= longest and not has_stopped
