"""Transformers' `generate` as a peer."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import GenerationConfig

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import padded
from lengthlab.models.pretrained.loading import load_config, load_network


class Generate:
    """A network that decodes through `generate`, with no settings of its own."""

    name, is_quantised = "generate", False

    def __init__(
        self,
        network: Any,
        end_tokens: list[int],
        start_token: int | None,
        is_decoder_only: bool,
    ) -> None:
        self.network, self.end_tokens, self.is_decoder_only = network, end_tokens, is_decoder_only
        # The model's own settings could hold penalties, which lengthlab never applies.
        network.generation_config = GenerationConfig(
            eos_token_id=end_tokens, pad_token_id=end_tokens[0], decoder_start_token_id=start_token
        )

    @classmethod
    def of_pretrained(cls, folder: Path, framing: Framing, device: str) -> Self:
        """With a copy of the network as Transformers loads it."""
        network = load_network(folder, load_config(folder, False), torch.float32, False)
        start_token = next(iter(framing.forced_tokens), None)
        return cls(network.to(device), framing.end_tokens, start_token, framing.is_decoder_only)

    @torch.inference_mode()
    def decode(
        self, sources: Sequences, decoder: Beam | Sample, batch_size: int
    ) -> Iterable[Sequence[int]]:
        options: dict[str, Any]
        if isinstance(decoder, Beam):
            options = {"num_beams": decoder.size, "length_penalty": 0.0}
        else:
            options = {"do_sample": True, "top_k": 0, "num_return_sequences": decoder.count}
        outputs: dict[int, np.ndarray] = {}
        order = np.argsort(sources.lengths, kind="stable")  # as the other sides do, to pad less
        for batch in np.split(order, range(batch_size, len(order), batch_size)):
            ids, mask = padded(sources.take(batch), self.network.device, self.is_decoder_only)
            rows = self.network.generate(
                input_ids=ids, attention_mask=mask, max_new_tokens=decoder.max_length, **options
            )
            written = rows[:, ids.size(1) if self.is_decoder_only else 1 :]
            by_source = written.unflatten(0, (len(batch), -1)).cpu().numpy()
            outputs.update(zip(batch.tolist(), by_source, strict=True))
        return (
            list(takewhile(lambda token: token not in self.end_tokens, row))
            for index in range(len(sources))
            for row in outputs[index].tolist()
        )
