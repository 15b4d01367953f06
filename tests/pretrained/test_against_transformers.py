"""Transformers is the oracle: on tiny random models, and in a slow test on real ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from support.decoding import best_outputs
from support.oracle import Oracle
from support.pretrained import FAMILIES, SOURCES, TARGETS, open_model

from lengthlab import LengthlabError
from lengthlab.decoders.beam import Beam
from lengthlab.models.pretrained.hub import fetch_snapshot
from lengthlab.stages.story import stops_along

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL = {
    "google-t5/t5-small": "translate English to German: {source}",
    "openai-community/gpt2": "English: {source}\nGerman:",
    "google/flan-t5-small": "Translate into German: {source}",
    CHAT_MODEL: "Translate into German: {source}",
}
# A mirror of the hub may resolve `main` to a commit whose files it cannot list.
REVISIONS = {"google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"}
ENGLISH = [
    "Thank you.",
    "The river rose by two metres overnight, and the bridge was closed.",
    "Where did you leave the keys?",
    "Nobody expected that a model this small would drop half of what it was given.",
]
GERMAN = [
    "Danke.",
    "Der Fluss stieg über Nacht um zwei Meter, und die Brücke wurde gesperrt.",
    "Wo hast du die Schlüssel gelassen?",
    "Niemand erwartete, dass ein so kleines Modell die Hälfte weglassen würde.",
]


@dataclass
class Case:
    model: Any
    oracle: Oracle
    sources: list
    targets: list


def fetched(name):
    try:
        return fetch_snapshot(name, REVISIONS.get(name), False)
    except LengthlabError as error:
        if name == CHAT_MODEL and "the hub refused this name" in str(error):
            pytest.skip(str(error))  # Not every mirror of the hub has it.
        raise


@pytest.fixture(
    scope="module",
    params=[
        *((family, "cpu") for family in FAMILIES),
        *(pytest.param((family, "cuda"), marks=pytest.mark.gpu) for family in FAMILIES),
        *(pytest.param((name, "cpu"), marks=pytest.mark.slow) for name in REAL),
    ],
    ids="-".join,
)
def case(request, tiny):
    name, device = request.param
    if name in REAL:
        folder, prompt, texts = fetched(name), REAL[name], (ENGLISH, GERMAN)
    else:
        folder, prompt, texts = tiny(name), "translate: {source} please:", (SOURCES, TARGETS)
    oracle = Oracle(folder, prompt, "<|end|>" if name == "llama" else None)
    return Case(open_model(folder, device, prompt=prompt), oracle, *texts)


def test_teacher_forced_log_probabilities_agree(case):
    scores = case.model.score(case.sources, case.targets)
    # GPT-2's logits lie near -100, where float32 sums differ by 1e-4 with their order.
    tolerance = 5e-4 if case.sources is ENGLISH else 1e-4
    for sentence, pair in enumerate(zip(case.sources, case.targets, strict=True)):
        ours = scores[scores["sentence"] == sentence]["log_prob"]
        np.testing.assert_allclose(ours, case.oracle.log_probs(*pair), atol=tolerance, rtol=0)


def test_each_stop_has_the_probability_of_that_shortened_target(case):
    source, target = case.sources[0], case.targets[0].rstrip(" .") + " x"
    stops, words = stops_along(case.model, source, target), target.split()
    assert [stop.last_words for stop in stops] == ["", *words]
    expected = [case.oracle.log_probs(source, " ".join(words[: stop.words])) for stop in stops[1:]]
    assert [stop.log_prob for stop in stops[1:]] == pytest.approx(
        list(map(sum, expected)), abs=1e-3
    )
    assert source.split()[0] in case.model.codec.as_read(source)


def test_a_target_past_the_models_positions_has_no_stops(tiny):
    assert not stops_along(open_model(tiny("gpt2")), "a", "b " * 300)


def test_greedy_search_writes_what_generate_does(case):
    sources = case.model.codec.encode_sources(case.sources)
    outputs = best_outputs(case.model.predictor, sources, Beam(size=1, max_length=25))
    expected = [case.oracle.greedy(source, 25) for source in case.sources]
    assert [list(output.tokens) for output in outputs] == expected
    assert len(set(map(tuple, expected))) > 1, "a model that ignores its source shows nothing"


def test_a_sentence_decodes_alike_alone_and_in_a_padded_batch(case):
    model, beam = case.model, Beam(size=3, max_length=15, allow_empty=False)
    sources = model.codec.encode_sources(case.sources)
    assert len(set(sources.lengths)) > 1
    together = best_outputs(model.predictor, sources, beam)
    for index, in_batch in enumerate(together):
        [alone] = best_outputs(model.predictor, sources.take(np.array([index])), beam)
        assert alone.tokens == in_batch.tokens
        assert alone.log_prob == pytest.approx(in_batch.log_prob, abs=1e-3)


def test_a_target_reads_back_as_its_text(case):
    ids = case.model.codec.encode_targets(case.targets)
    assert list(map(case.model.text, ids)) == case.targets
