"""Transformers' `generate` as a peer, with a copy of the network as Transformers loads it."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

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
    name, is_quantised = "generate", False

    def __init__(self, folder: Path, framing: Framing, device: str) -> None:
        self.framing = framing
        self.network = load_network(folder, load_config(folder, False), torch.float32, False)
        # The model's own settings could hold penalties, which lengthlab never applies.
        self.network.to(device).generation_config = GenerationConfig(
            eos_token_id=framing.end_tokens,
            pad_token_id=framing.end_tokens[0],
            decoder_start_token_id=next(iter(framing.forced_tokens), None),
        )

    @torch.inference_mode()
    def decode(
        self, sources: Sequences, decoder: Beam | Sample, batch_size: int
    ) -> list[Sequence[int]]:
        if isinstance(decoder, Beam):
            options = {"num_beams": decoder.size, "length_penalty": 0.0}
        else:
            options = {"do_sample": True, "top_k": 0, "num_return_sequences": decoder.count}
        framing, outputs = self.framing, {}
        order = np.argsort(sources.lengths, kind="stable")  # as the other sides do, to pad less
        for batch in np.split(order, range(batch_size, len(order), batch_size)):
            ids, mask = padded(sources.take(batch), self.network.device, framing.is_decoder_only)
            rows = self.network.generate(
                input_ids=ids, attention_mask=mask, max_new_tokens=decoder.max_length, **options
            )
            written = rows[:, ids.size(1) if framing.is_decoder_only else 1 :]
            by_source = written.unflatten(0, (len(batch), -1)).tolist()
            outputs.update(zip(batch.tolist(), by_source, strict=True))
        return [
            list(takewhile(lambda token: token not in framing.end_tokens, row))
            for index in range(len(sources))
            for row in outputs[index]
        ]
