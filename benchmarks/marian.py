"""Transformers' Marian at our sizes, as the peer in training."""

import torch
from transformers import MarianConfig, MarianMTModel

from lengthlab.corpus.encoded import Encoded
from lengthlab.models.transformer.network import Padded, Transformer


class MarianTrainer:
    def __init__(self, like: Transformer, attention: str, dtype: torch.dtype) -> None:
        recipe, self.device, self.dtype = like.recipe, like.device, dtype
        sizes = {"layers": recipe.layers, "attention_heads": recipe.heads, "ffn_dim": recipe.ff_dim}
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
            use_cache=False,
            attn_implementation=attention,
            **{
                f"{stack}_{key}": value
                for stack in ("encoder", "decoder")
                for key, value in sizes.items()
            },
        )
        self.model = MarianMTModel(config).to(self.device).train()
        self.optimiser = torch.optim.Adam(self.model.parameters(), 1e-4, fused=True)

    def update(self, batch: Encoded) -> None:
        source, target = Padded.of(batch.source, self.device), Padded.of(batch.target, self.device)
        labels = target.tokens.masked_fill(~target.real, -100)
        self.optimiser.zero_grad()
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            loss = self.model(source.tokens, source.real, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimiser.step()
