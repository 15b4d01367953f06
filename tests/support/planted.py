"""A study's results from made-up statistics, with no run behind them."""

import numpy as np

from lengthlab.measures.metrics import Measures
from lengthlab.pipeline.plan import Plan
from lengthlab.studies.results import Results

REFERENCE_WORDS = 200


def planted_results(study, world, slices=("all",), sentences=60, noise=0.02):
    """Each system's sentences scatter about `world(key, slice)`.

    That gives some of `ratio` (of length), `quality` and `unique` (shares), and `accuracy`.
    Each of `slices` has so many sentences. The noise sums to 0 in each, so that none is an effect.
    """
    defaults = {"corpora": ["generated"], "recipe": "without-tears"}
    [design] = Plan({"name": "x", "studies": {"s": {**defaults, **study}}}).designs
    generator = np.random.default_rng(0)

    def around(key, name, default):
        half = generator.normal(0, noise, (len(slices), sentences // 2))
        scatter = np.hstack([half, -half, np.zeros((len(slices), sentences % 2))])
        means = np.array([[world(key, tested).get(name, default)] for tested in slices])
        return (means + scatter).ravel()

    def statistics(key):
        words = np.full(len(slices) * sentences, float(REFERENCE_WORDS))
        matches = (words * around(key, "quality", 0.3)).round()
        planted = {
            "length": words * around(key, "ratio", 1.0),
            "reference_words": words,
            "bleu": np.stack([words] * 2 + [matches] * 4 + [words] * 4, axis=1),
            "accuracy": 100 * around(key, "accuracy", 0.5),
            "unique": np.tile(around(key, "unique", 0.9)[:, None], 6),
            "has_ngram": np.ones((len(words), 6)),
            **dict.fromkeys(("empty", "capped", "log_prob"), 0 * words),
            **dict.fromkeys(("entropy", "mass", "distinct", "proven"), np.ones(len(words))),
        }
        limit = design.systems[key].decode.decoder.limit if key in design.systems else None
        return {name: values[:limit] for name, values in planted.items()}

    results = Results.__new__(Results)
    results.design, results.measures, results.gaps = design, Measures(), {}
    owners = np.repeat(slices, sentences)
    masks = {"all": owners == owners, **{name: owners == name for name in slices}}
    results.slices = dict.fromkeys(design.tests, masks)
    references = (key._replace(decoder="reference") for key in design.systems)
    results.statistics = {key: statistics(key) for key in (*design.systems, *references)}
    return results
