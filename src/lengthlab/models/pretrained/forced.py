"""A pretrained model's pass over whole targets at once, with no cache."""

from typing import Any

import torch
from torch import Tensor

from lengthlab.corpus.sequences import Sequences
from lengthlab.models.pretrained.framing import Framing
from lengthlab.models.pretrained.inputs import padded


def forced_inputs(
    framing: Framing, sources: Sequences, targets: Sequences, device: torch.device
) -> tuple[dict[str, Any], Tensor]:
    """The arguments of `forward`, and the place whose output predicts each target token.

    The places are [rows, longest target + 1], as the last predicts the end token.
    """
    leads = list(sources) if framing.is_decoder_only else [framing.forced_tokens] * len(sources)
    texts = Sequences.of([lead + target for lead, target in zip(leads, targets, strict=True)])
    ids, mask = padded(texts, device)
    if framing.is_decoder_only:
        arguments = {"input_ids": ids, "attention_mask": mask}
    else:
        source_ids, source_mask = padded(sources, device)
        arguments = {
            "input_ids": source_ids,
            "attention_mask": source_mask,
            "decoder_input_ids": ids,
        }
    firsts = torch.tensor([len(lead) - 1 for lead in leads], device=device)
    places = firsts[:, None] + torch.arange(int(targets.lengths.max()) + 1, device=device)
    return {**arguments, "use_cache": False}, places.clamp(max=ids.size(1) - 1)


def at_places(outputs: Tensor, places: Tensor) -> Tensor:
    """From [rows, length, features] to [rows, places, features]."""
    return outputs.gather(1, places[..., None].expand(-1, -1, outputs.size(2)))
