"""The ceiling: the BLEU of a model that writes exactly the tokens of each reference.

It is under 100 when tokens cannot be turned back into the text that they came from, and then
every score on that test set is too low.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from lengthlab.measures.metrics import Measures
from lengthlab.measures.quality import overlap_counts, scorers
from lengthlab.report.tables import Table
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.studies.design import Design

LEAST_CEILING = 99
_OWN_MODELS = "trained here"


class Ceiling(NamedTuple):
    """Of one test set, for the models that share one way of writing text."""

    test: TestSet
    models: str  # a pretrained recipe's name, or the words for all the others
    bleu: float
    first_changed: int | None  # the line of the first reference that does not come back


def ceilings(design: Design[Any]) -> list[Ceiling]:
    """Those of a study on one test set."""
    models = {
        (key.corpus, key.recipe if key.recipe in design.fetched else _OWN_MODELS): model
        for key, score in design.systems.items()
        if not (model := score.decode.model).gap()
    }
    return [
        _ceiling(design.tests[corpus], name, model)
        for (corpus, name), model in models.items()
        if design.tests[corpus].has_references
    ]


def _ceiling(test: TestSet, name: str, model: PlannedModel) -> Ceiling:
    codec = model.files().output_codec(test.corpus.root, trust_code=True)
    references = [reference for _, reference in test.pairs()]
    outputs = list(map(codec.rewritten, references))
    scorer = scorers(tokeniser=test.corpus.bleu_tokeniser)["bleu"]
    counts = overlap_counts(scorer, outputs, references)
    pairs = enumerate(zip(outputs, references, strict=True), 1)
    changed = next((line for line, (output, wanted) in pairs if output != wanted), None)
    return Ceiling(test, name, Measures().scores({"bleu": counts})["bleu"], changed)


def ceiling_caveats(found: Iterable[Ceiling]) -> Iterator[str]:
    """A sentence for each one that is too low."""
    for each in found:
        if each.bleu >= LEAST_CEILING:
            continue
        settings = each.test.corpus.settings
        if each.first_changed is None:
            cause = "no reference has the four tokens that BLEU needs; see chrF, or bleu_tokeniser"
        elif each.models != _OWN_MODELS:
            cause = f"the tokeniser of {each.models} cannot write the references as they are"
        elif settings.normalises(settings.target) and not settings.normalise_references:
            cause = "normalise_punctuation changes the text, and normalise_references is false"
        else:
            cause = "the references are spaced unlike the training text"
        example = f" (the first is sentence {each.first_changed})" if each.first_changed else ""
        yield (
            f"On the corpus {each.test.title}, a perfect model would get BLEU {each.bleu:.2f}, "
            f"not 100, so scores are too low: {cause}{example}."
        )


def ceiling_table(found: Iterable[Ceiling]) -> Table:
    """A row for each test set and way of writing text."""
    rows = [
        {
            "corpus": each.test.corpus.name,
            "test set": each.test.name,
            "models": each.models,
            "ceiling": each.bleu,
            "lengths count": each.test.corpus.settings.unit(each.test.corpus.settings.target),
        }
        for each in found
    ]
    caption = (
        "The ceiling: the BLEU of a perfect model, which writes exactly the references' tokens. "
        f"Under {LEAST_CEILING}, it brings a warning"
    )
    return Table("ceilings", caption, pd.DataFrame(rows).drop_duplicates())
