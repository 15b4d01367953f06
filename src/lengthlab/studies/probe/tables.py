"""The tables of a probe."""

from collections.abc import Iterator

import pandas as pd

from lengthlab.report.examples import Examples
from lengthlab.report.exhibits import Table
from lengthlab.studies.results import Results


def tables(results: Results) -> Iterator[Table]:
    """The example sentences, as each view's model and each decoder write them."""
    design = results.design
    for setup in results.setups():
        test = design.tests[setup.corpus]
        examples = Examples(test, design.study.examples)
        systems = {
            key: score
            for key, score in design.systems.items()
            if key._replace(view=setup.view, decoder=setup.decoder) == setup
            and key not in results.gaps
        }
        rows = []
        for number, (source, reference) in examples.pairs.items():
            rows += [(number, "", "source", source), (number, "", "reference", reference)]
            for key, score in systems.items():
                texts = examples.outputs(score, number)
                rows += [(number, key.view, key.decoder, text) for text in texts]
        yield Table(
            f"examples-{setup.corpus}-{setup.recipe}",
            f"Each decoder's first output: {test.title}, {setup.recipe}, seed {setup.seed}",
            pd.DataFrame(rows, columns=["sentence", "view", "decoder", "text"]),
        )
