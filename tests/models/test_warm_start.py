import pytest
import torch
from safetensors.torch import save_file
from support.models import BASES, INPUTS, OUTPUTS, tiny_model

from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.models.kinds.transformer import start_from


def vocabulary(pieces):
    counts = {"source": [1] * INPUTS, "target": [1] * OUTPUTS + [0] * (INPUTS - OUTPUTS)}
    merges = {"source": [], "target": []}
    return Vocabulary(
        pieces=pieces, counts=counts, merges=merges, uses_bpe=False, restrict_pieces=True
    )


@pytest.mark.parametrize("base", BASES)
@torch.no_grad()
def test_pieces_keep_their_meaning_under_other_ids(tmp_path, base):
    stored, new = tiny_model(base), tiny_model(base, seed=1)
    pieces = ["</s>", "<unk>", *"abcdefghijklm"]
    save_file(stored.state_dict(), tmp_path / "weights.safetensors")
    vocabulary(pieces).save(tmp_path / "vocabulary.json")
    reordered = ["</s>", "<unk>", *"ihgfedcba", *"mlk", "new"]
    assert start_from(tmp_path, new, vocabulary(reordered)) == INPUTS - 1

    def score(model, pieces):
        ids = ([pieces.index(piece) for piece in text] for text in ("kalm", "bead"))
        return model.score(*(Sequences.of([side]) for side in ids))

    torch.testing.assert_close(score(new, reordered), score(stored, pieces))
