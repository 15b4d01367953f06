"""What can be known of a GPU without one."""

import pytest
import torch
from support.decoding import decode
from support.models import INPUTS, random_sequences, tiny_model
from support.pretend_cuda import CARD

from lengthlab import LengthlabError
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.sequences import Sequences
from lengthlab.decoders import search
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.exact import Exact
from lengthlab.decoders.sample import Sample
from lengthlab.decoders.search import row_budget
from lengthlab.models import devices
from lengthlab.models.transformer import network
from lengthlab.models.transformer.predictor import CachedPrefixes, TransformerPredictor

SOURCES = random_sequences(9, INPUTS, seed=3)
DECODERS = [
    Beam(size=3, max_length=9, allow_empty=False, block_ngrams=2),
    Beam(size=3, max_length=9, stop_rule="set-aside", length_penalty=1.5),
    Sample(count=12, max_length=9, top_k=5, top_p=0.9, epsilon=0.01),
    Exact(max_length=9, budget=200),
]


def outputs(decoder, device, base="without-tears"):
    predictor = TransformerPredictor(tiny_model(base).to(device))
    decoded = decode(predictor, SOURCES, decoder)
    return [[output.tokens for output in outputs] for outputs in decoded]


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("base", ["without-tears", "cured"])
def test_a_card_gives_the_outputs_of_the_cpu(base, decoder, device):
    assert outputs(decoder, device, base) == outputs(decoder, "cpu", base)


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("base", ["without-tears", "cured"])
def test_the_host_waits_at_most_twice_a_step(base, decoder, pretend_cuda, monkeypatch):
    predictor, waits_so_far = TransformerPredictor(tiny_model(base).to(CARD)), []

    def counted(prefixes, tokens, step=CachedPrefixes._step):
        waits_so_far.append(pretend_cuda.waits)
        return step(prefixes, tokens)

    monkeypatch.setattr(CachedPrefixes, "_step", counted)
    list(decoder.search(predictor, SOURCES))
    waits_per_step = torch.tensor([*waits_so_far, pretend_cuda.waits]).diff()
    assert len(waits_per_step) > 2
    assert 1 <= waits_per_step.max() <= 2


@pytest.mark.usefixtures("pretend_cuda")
@pytest.mark.parametrize("module", [search, network])
def test_the_pretence_catches_a_tensor_left_on_the_host(module, monkeypatch):
    monkeypatch.setattr(module, "sent_to", lambda device, tensor: tensor)
    with pytest.raises(RuntimeError, match="the host"):
        outputs(DECODERS[0], CARD)


@pytest.mark.usefixtures("pretend_cuda")
def test_batches_follow_the_real_lengths_and_the_jobs_share(monkeypatch):
    model = tiny_model().to(CARD)
    model.recipe = Recipe()  # The cache is sized by the paper's shape.

    def rows(source_length):
        return row_budget(TransformerPredictor(model), Sequences.of([[1] * source_length]), 300)

    nodes = 16 * 2**30 // 4 // (2 * 4 * 6 * 512)
    assert (rows(0), rows(25), rows(1_000)) == (nodes // 40, nodes // 50, nodes // 300)
    monkeypatch.setattr(devices, "_jobs_on_card", 3)
    assert rows(25) == nodes // 3 // 50


@pytest.mark.parametrize(("jobs", "pauses"), [(1, [0]), (2, [5, 30, 120])])
def test_a_model_that_never_fits_gets_a_message(monkeypatch, jobs, pauses):
    def load():
        raise torch.OutOfMemoryError

    slept = []
    monkeypatch.setattr(devices, "_jobs_on_card", jobs)
    monkeypatch.setattr("time.sleep", slept.append)
    with pytest.raises(LengthlabError, match="out of GPU memory for the model; lower jobs_per_gpu"):
        devices.once_it_fits(load, "the model")
    assert slept == pauses
