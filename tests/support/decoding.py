"""Decoders run on a bare predictor."""

from lengthlab.decoders.beam import Beam
from lengthlab.decoders.by_length import ByLength
from lengthlab.decoders.outputs import in_output_chunks
from lengthlab.decoders.sample import Sample
from lengthlab.measures.metrics import Measures
from lengthlab.measures.mode import Pieces, foretold_statistics, found_statistics


def decode(predictor, sources, decoder):
    """Each source's outputs, in order. No source may be left out, so a loop over them has work."""
    decoded = sorted(decoder.search(predictor, sources))
    assert [index for index, outputs in decoded if outputs] == list(range(len(sources)))
    return [list(outputs) for _, outputs in decoded]


def best_outputs(predictor, sources, decoder):
    return [outputs[0] for outputs in decode(predictor, sources, decoder)]


def mode_ratios(predictor, sources, samples):
    """The mode's length over the samples', as foretold and as found."""
    sampled, beam, best = (
        Pieces.of(in_output_chunks(decoder.search(predictor, sources)), len(sources))
        for decoder in (Sample(count=samples), Beam(), ByLength())
    )
    statistics = foretold_statistics(sampled, beam) | found_statistics(sampled, best)
    scores = Measures().scores(statistics)
    return scores["mode_ratio_spread"], scores["mode_ratio_found"]
