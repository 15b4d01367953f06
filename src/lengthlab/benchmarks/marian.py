"""Transformers' Marian at our sizes, as a peer."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from transformers import MarianConfig, MarianMTModel

from lengthlab.benchmarks.generating import Generate
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.sample import Sample
from lengthlab.models.transformer.network import EOS, Padded, Transformer


def marian_like(like: Transformer, attention: str) -> MarianMTModel:
    """With new weights, on the same device."""
    recipe = like.recipe
    sizes = {"layers": recipe.layers, "attention_heads": recipe.heads, "ffn_dim": recipe.ff_dim}
    settings: dict[str, Any] = {"attn_implementation": attention}
    for stack in ("encoder", "decoder"):
        settings |= {f"{stack}_{key}": value for key, value in sizes.items()}
    config = MarianConfig(
        vocab_size=len(like.embedding),
        decoder_vocab_size=like.target_size,
        share_encoder_decoder_embeddings=False,
        d_model=recipe.dim,
        activation_function="relu",
        dropout=recipe.dropout,
        attention_dropout=recipe.attention_dropout,
        activation_dropout=recipe.ff_dropout,
        scale_embedding=True,
        pad_token_id=1,
        decoder_start_token_id=0,
        **settings,
    )
    return MarianMTModel(config).to(like.device)


class EndlessMarian(Generate):
    """`generate` on random weights that never end a sentence."""

    def __init__(self, like: Transformer) -> None:
        network = marian_like(like, "sdpa").eval()
        network.final_logits_bias[0, EOS] = -100
        # Beam search takes this for the size of the output vocabulary.
        network.config.vocab_size = like.target_size
        super().__init__(network, [EOS], start_token=EOS, is_decoder_only=False)

    def decode(
        self, sources: Sequences, decoder: Beam | Sample, batch_size: int
    ) -> Iterable[Sequence[int]]:
        closed = Sequences.of([[*source, EOS] for source in sources])  # as our model reads them
        return super().decode(closed, decoder, batch_size)


class MarianTrainer:
    """A new Marian, with fused Adam."""

    def __init__(self, like: Transformer, attention: str, dtype: torch.dtype) -> None:
        self.name = f"Marian ({attention}, {str(dtype).removeprefix('torch.')})"
        self.device, self.dtype = like.device, dtype
        self.model = marian_like(like, attention).train()
        self.optimiser = torch.optim.Adam(self.model.parameters(), 1e-4, fused=True)

    def update(self, batch: Encoded) -> None:
        source, target = Padded.of(batch.source, self.device), Padded.of(batch.target, self.device)
        labels = target.tokens.masked_fill(~target.real, -100)
        self.optimiser.zero_grad()
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            loss = self.model(source.tokens, source.real, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimiser.step()
