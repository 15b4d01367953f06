"""Decoders run on a bare predictor."""


def decode(predictor, sources, decoder):
    """Each source's outputs, in order. No source may be left out, so a loop over them has work."""
    decoded = sorted(decoder.search(predictor, sources))
    assert [index for index, outputs in decoded if outputs] == list(range(len(sources)))
    return [list(outputs) for _, outputs in decoded]


def best_outputs(predictor, sources, decoder):
    return [outputs[0] for outputs in decode(predictor, sources, decoder)]
