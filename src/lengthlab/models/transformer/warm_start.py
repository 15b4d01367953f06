"""A new Transformer's first weights, taken from a stored model."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.models.transformer.network import Transformer

# The weights that have a row for each id.
_TABLES = ("embedding", "source_embedding", "target_embedding", "output_bias")


@torch.no_grad()
def start_from(folder: Path, transformer: Transformer, vocabulary: Vocabulary) -> int:
    """Copy the weights in, and return how many of the vocabulary's pieces the stored model had.

    Rows of the tables are matched by their pieces. A new piece or a view's tag stays random.
    """
    stored = load_file(folder / "weights.safetensors")
    stored_vocabulary = Vocabulary.load(folder / "vocabulary.json")
    stored_ids = {piece: index for index, piece in enumerate(stored_vocabulary.pieces)}
    # Each is (our id, the stored model's id).
    shared = [
        (index, stored_ids[piece])
        for index, piece in enumerate(vocabulary.pieces)
        if piece in stored_ids
    ]
    for name, weight in transformer.state_dict().items():
        if name not in _TABLES:
            weight.copy_(stored[name])
            continue
        # The target's tables hold only the first ids.
        rows = [(our, their) for our, their in shared if our < len(weight)]
        ours, theirs = zip(*(each for each in rows if each[1] < len(stored[name])), strict=True)
        weight[list(ours)] = stored[name][list(theirs)]
        if name == "embedding":  # Its last row starts the target.
            weight[-1] = stored[name][-1]
    return len(shared)
