from types import SimpleNamespace

from support.decoding import best_outputs
from support.tables import Table

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.models.interface import Model
from lengthlab.stages.dev_set import search_for_check


def test_each_dev_source_is_searched_within_its_own_cap():
    rows = [[1] * length for length in (4, 0, 9, 2, 30)]
    # It hardly ever ends, so every output reaches its limit.
    model = Model(SimpleNamespace(room=lambda _: None), Table(eos_weight=1e-30))
    recipe = Recipe(dev_beam=2, dev_length_cap=(1.2, 3), max_length=20)
    found = search_for_check(model, Sequences.of(rows), recipe)
    assert [len(each.tokens) for each in found] == [9, 4, 15, 6, 20]
    for row, output in zip(rows, found, strict=True):
        beam = Beam(size=2, max_length=len(output.tokens))
        assert [output] == best_outputs(model.predictor, Sequences.of([row]), beam)
