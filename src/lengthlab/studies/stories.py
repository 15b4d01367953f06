"""The story of each example sentence, put together from a study's decodes and stops."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from lengthlab.report.story import Examples, Output, SentenceStory, Telling
from lengthlab.report.titles import decoder_title
from lengthlab.results.scores import Key
from lengthlab.stages.story import Stop
from lengthlab.storage import read_json
from lengthlab.studies.design import Design


def sentence_stories(design: Design[Any]) -> Iterator[SentenceStory]:
    """One for each corpus, recipe and example sentence."""
    for (corpus, recipe), keys in groupby(design.stories, lambda key: (key.corpus, key.recipe)):
        test, settings = design.tests[corpus], design.tests[corpus].corpus.settings
        examples = Examples(test, design.examples(test))
        usable = [key for key in keys if not design.gap(design.stories[key].model)]
        followed = {
            key: read_json(Path(design.stories[key].path))["sentences"]
            for key in design.told(usable)
        }
        for number, (source, reference) in examples.pairs.items():
            tellings = [
                _telling(design, key, _outputs(design, key, examples, number), own[str(number)])
                for key, own in followed.items()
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


def _telling(
    design: Design[Any], model: Key, outputs: dict[str, Output], followed: dict[str, Any]
) -> Telling:
    beams = (outputs[name] for name in design.study.beam_decoders())
    return Telling(
        model=design.model_title(model),
        source=followed["source"],
        reference=followed["reference"],
        outputs={decoder_title(name): output for name, output in outputs.items()},
        stops=[Stop(**each) for each in followed["stops"]],
        best_of_beams=max((each.log_prob for each in beams if not each.capped), default=None),
    )


def _outputs(design: Design[Any], model: Key, examples: Examples, number: int) -> dict[str, Output]:
    """Each decoder's first output. One with a limit may not have reached the sentence."""
    return {
        key.decoder: output
        for key, score in design.systems.items()
        if key._replace(decoder=model.decoder) == model and score.decode.decoder.writes_outputs
        for output in examples.outputs(score, number)
    }
