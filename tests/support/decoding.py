"""Decoders run on a bare predictor."""

from lengthlab.decoders.outputs import first_outputs


def decode(predictor, sources, decoder):
    return decoder.search(predictor, sources)


def best_outputs(predictor, sources, decoder):
    return first_outputs(decode(predictor, sources, decoder))
