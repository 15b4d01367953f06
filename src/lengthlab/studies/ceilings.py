"""The ceiling: the BLEU of a model that writes exactly the tokens of each reference.

It is under 100 when tokens cannot be turned back into the text that they came from, and then
every score on that test set is too low.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lengthlab.measures.metrics import Measures
from lengthlab.measures.quality import overlap_counts, scorers
from lengthlab.report.tables import Table
from lengthlab.stages.corpus import TestSet
from lengthlab.stages.models import PlannedModel
from lengthlab.studies.design import Design

LEAST_CEILING = 99
_TRAINED_HERE = "trained here"


class Ceiling(NamedTuple):
    """A test set's ceiling, for the models that share one way of writing text."""

    test: TestSet
    models: str  # a pretrained recipe's name, or the words for all the others
    bleu: float
    first_changed: int | None  # the line of the first reference that does not come back


def ceilings(design: Design[Any]) -> list[Ceiling]:
    """The ceilings of a study on one test set."""
    models = {
        (key.corpus, key.recipe if model.kind.has_own_tokens else _TRAINED_HERE): model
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


def ceiling_caveats(ceilings: Iterable[Ceiling]) -> Iterator[str]:
    """A warning for each ceiling that is too low."""
    for test, models, bleu, first_changed in ceilings:
        if bleu >= LEAST_CEILING:
            continue
        settings = test.corpus.settings
        if first_changed is None:
            cause = "no reference has the four tokens that BLEU needs; see chrF, or bleu_tokeniser"
        elif models != _TRAINED_HERE:
            cause = f"the tokeniser of {models} cannot write the references as they are"
        elif settings.normalises(settings.target) and not settings.normalise_references:
            cause = "normalise_punctuation changes the text, and normalise_references is false"
        else:
            cause = "the references are spaced unlike the training text"
        example = f" (the first is sentence {first_changed})" if first_changed else ""
        yield (
            f"On the corpus {test.title}, a perfect model would get BLEU {bleu:.2f}, "
            f"not 100, so scores are too low: {cause}{example}."
        )


def ceiling_table(ceilings: Iterable[Ceiling]) -> Table:
    """A row for each test set and way of writing text."""
    rows = []
    for test, models, bleu, _ in ceilings:
        row = {
            "corpus": test.corpus.name,
            "test set": test.name,
            "models": models,
            "ceiling": bleu,
            "lengths count": test.corpus.settings.unit(test.corpus.settings.target),
        }
        if row not in rows:  # Studies may share a test set.
            rows.append(row)
    caption = (
        "The ceiling: the BLEU of a perfect model, which writes exactly the references' tokens. "
        f"Under {LEAST_CEILING}, it brings a warning"
    )
    return Table("ceilings", caption, rows)
