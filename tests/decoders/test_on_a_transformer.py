import numpy as np
import pytest
import torch
from support.decoding import decode
from support.models import BASES, INPUTS, random_sequences, tiny_model

from lengthlab import LengthlabError
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.outputs import in_output_chunks, read_outputs, write_outputs
from lengthlab.decoders.sample import Sample
from lengthlab.models.transformer.predictor import TransformerPredictor

SOURCES = random_sequences(9, INPUTS, seed=3)
DECODERS = [
    Beam(size=3, max_length=7, allow_empty=False),
    Beam(size=3, max_length=7, stop_rule="set-aside", length_penalty=1.5, allow_empty=False),
    Sample(count=12, max_length=7),
    Sample(count=12, max_length=7, top_p=0.7),
    Sample(count=12, max_length=7, temperature=0.6, top_k=5),
    Exact(max_length=7, budget=200),
]


def draws(decoded):
    return [[(output.tokens, output.draws) for output in outputs] for outputs in decoded]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("base", [*BASES, "cured"])
@torch.no_grad()
def test_outputs_equal_their_rescore_and_those_decoded_alone(base, decoder, device, tmp_path):
    model = tiny_model(base).to(device)
    predictor = TransformerPredictor(model)
    together = decode(predictor, SOURCES, decoder)
    write_outputs(tmp_path / "outputs.npz", in_output_chunks(enumerate(together)))
    [chunk] = read_outputs(tmp_path / "outputs.npz")
    steps = model.score(SOURCES.take(chunk.sentence), chunk.sequences).cpu().numpy()
    endings = steps[np.arange(len(steps)), chunk.length]
    np.testing.assert_allclose(chunk.log_prob, steps.sum(1) - chunk.capped * endings, atol=1e-4)

    # With no room, each sentence and each sample is a batch. The pretend card is slow, and has the
    # CPU's arithmetic, so the first two sources are enough there.
    count = 2 if device.type == "cuda" and not torch.cuda.is_available() else len(SOURCES)
    predictor.capacity = 1
    alone = decode(predictor, SOURCES.take(np.arange(count)), decoder)
    assert draws(alone) == draws(together[:count])


def test_equal_sources_get_samples_of_their_own():
    twins = Sequences.of([[], []])
    first, second = draws(decode(TransformerPredictor(tiny_model()), twins, DECODERS[2]))
    assert first != second


class ShortOfMemory(TransformerPredictor):
    most_sentences = 2

    def start(self, sources):
        if len(sources) > self.most_sentences:
            raise torch.OutOfMemoryError
        return super().start(sources)


@pytest.mark.parametrize("decoder", DECODERS)
def test_running_out_of_memory_splits_the_batch(decoder):
    model = tiny_model()
    short = ShortOfMemory(model)
    assert draws(decode(short, SOURCES, decoder)) == draws(
        decode(TransformerPredictor(model), SOURCES, decoder)
    )
    short.most_sentences = 0
    with pytest.raises(LengthlabError, match="single sentence"):
        decode(short, SOURCES, decoder)
