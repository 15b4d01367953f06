"""The story of each example sentence, put together from a study's decodes and stops."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from lengthlab.models.stopping import Stop
from lengthlab.report.examples import Examples, Output
from lengthlab.report.story import SentenceStory, Telling
from lengthlab.report.titles import decoder_title
from lengthlab.results.scores import Key
from lengthlab.storage import read_json
from lengthlab.studies.design import Design


def sentence_stories(design: Design[Any]) -> Iterator[SentenceStory]:
    """One for each corpus, recipe and example sentence."""
    for (corpus, recipe), keys in groupby(design.stories, lambda key: (key.corpus, key.recipe)):
        test, settings = design.tests[corpus], design.tests[corpus].corpus.settings
        examples = Examples(test, design.examples(test))
        followed = {key: read_json(Path(design.stories[key].path))["sentences"] for key in keys}
        for number, (source, reference) in examples.pairs.items():
            tellings = [
                Telling(
                    model=design.model_title(key),
                    source=own["source"],
                    outputs=_outputs(design, key, examples, number),
                    stops=[Stop(**each) for each in own["stops"]],
                )
                for key, sentences in followed.items()
                if (own := sentences.get(str(number)))  # A gap has none.
            ]
            if tellings:
                yield SentenceStory(
                    # `publish` leaves out what is named examples-, as it holds corpus text.
                    name=f"examples-story-{corpus}-{recipe}-{number}",
                    title=f"Test sentence {number} of {test.title}, recipe {recipe}",
                    source=source,
                    reference=reference if test.has_references else None,
                    unit=settings.unit(settings.target),
                    tellings=tellings,
                )


def _outputs(design: Design[Any], model: Key, examples: Examples, number: int) -> dict[str, Output]:
    """Each decoder's first output. One with a limit may not have reached the sentence."""
    return {
        decoder_title(key.decoder): output
        for key, score in design.systems.items()
        if key._replace(decoder=model.decoder) == model and score.decode.decoder.writes_outputs
        for output in examples.outputs(score, number)
    }
