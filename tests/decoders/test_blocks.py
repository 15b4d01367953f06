from types import SimpleNamespace

import numpy as np
import pytest
from support.models import INPUTS, random_sequences, tiny_model

from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.interface import DecodeTask, blocks_of
from lengthlab.decoders.sample import Sample
from lengthlab.models.interface import Model
from lengthlab.models.transformer.predictor import TransformerPredictor


@pytest.mark.parametrize("decoder", [Beam(size=900), Sample(count=1_000), Exact()])
def test_each_sentence_is_in_one_block(decoder):
    blocks = blocks_of(decoder, random_sequences(500, INPUTS, seed=0))
    assert len(blocks) > 5
    assert sorted(np.concatenate(blocks)) == list(range(500))


def test_equal_sources_are_still_searched_once_and_sampled_apart():
    empty = Sequences.of([[]] * 500)
    assert len(blocks_of(Exact(), empty)) == 1
    assert max(map(len, blocks_of(Sample(count=1_000), empty))) == 32


@pytest.mark.parametrize("room", [lambda sources: None, lambda sources: 9 - sources.lengths])
def test_a_sentence_draws_the_same_samples_in_any_company(room):
    model = Model(SimpleNamespace(room=room), TransformerPredictor(tiny_model()))
    task = DecodeTask(model, random_sequences(12, INPUTS, seed=3), seed=5)

    def drawn(part):
        decoded = Sample(count=9, max_length=7).decode_block(part)
        return {
            part.place(index): [sample.tokens for sample in samples] for index, samples in decoded
        }

    parts = [task.take(np.array(rows)) for rows in ([11, 2, 7], [0, 1, 3, 4], [5, 6, 8, 9, 10])]
    whole = drawn(task)
    assert len(whole) == 12
    assert whole == drawn(parts[0]) | drawn(parts[1]) | drawn(parts[2])
