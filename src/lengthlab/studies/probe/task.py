"""Whether a probed model does its task at all. If not, its lengths say nothing about length."""

from itertools import islice

from lengthlab.corpus.views.prefix import Prefix
from lengthlab.measures.quality import scorers
from lengthlab.results.intervals import LEAST_INPUTS
from lengthlab.results.scores import Key
from lengthlab.storage import read_json
from lengthlab.studies.results import Results

_SENTENCES = 300  # enough to tell, and chrF is slow
_NEARLY_ALL = 0.9
_WIDEST_BEAM = 4  # A wider one can find the empty output even for a good model.
# In chrF. Doing the task must beat chance and copying by this margin, unless it scores this well.
_MARGIN, _CLEARLY_ALIKE = 3, 60


def off_task(results: Results, key: Key) -> str | None:
    """The cause, if this system does not do the task; with what to change, where that is known."""
    if results.sentences(key) < LEAST_INPUTS or not (symptom := _symptom(results, key)):
        return None
    # If a narrower beam does the task, the fault is the search's, which is a finding.
    narrowest = key._replace(decoder=f"beam-{min(results.design.study.beams)}")
    if narrowest != key and not _symptom(results, narrowest):
        return None
    notes = read_json(results.design.systems[key].decode.folder / "decode.json")
    if key in results.design.trained:
        advice = "It may need more training."
    elif notes.get("references_with_unknown", 0) > notes["sentences"] / 2:
        advice = "Its tokeniser cannot write the references' text, so choose another model."
    elif notes.get("lacks_prompt"):
        advice = "It takes its task from a prompt, and was given none; set `prompt` (--prompt)."
    else:
        advice = "Check the prompt, the languages, and that the files' lines are in step."
    return f"{symptom} {advice}"


def _symptom(results: Results, key: Key) -> str | None:
    score, test = results.design.systems[key], results.design.tests[key.corpus]
    source_language, target_language = test.corpus.settings.languages
    is_translation = source_language != target_language

    if isinstance(score.decode.model.view, Prefix):  # It is meant to invent the rest.
        return None
    if (empty := results.resampled(key, "empty")[:, 0].mean()) >= _NEARLY_ALL:
        is_wide = min(results.design.study.beams) > _WIDEST_BEAM
        return None if is_wide else f"{empty:.0%} of its outputs are empty."

    sources, references = map(list, zip(*islice(test.pairs(), _SENTENCES), strict=True))
    lines = (score.folder / "outputs.txt").read_text(encoding="utf-8").split("\n")
    outputs = lines[: len(sources)]
    like_sources = _chrf(outputs, sources)
    if not test.has_references:
        if is_translation and like_sources >= _CLEARLY_ALIKE:
            return f"It copies the source: its output has chrF {like_sources:.0f} against that."
        return None

    if (like_references := _chrf(outputs, references)) >= _CLEARLY_ALIKE:
        return None
    is_no_gain = like_references < _chrf(sources, references) + _MARGIN
    if is_translation and is_no_gain and like_sources > like_references + _MARGIN:
        return (
            f"It stays in the source's language: its output has chrF {like_sources:.0f} against "
            f"the sources, and {like_references:.0f} against the references."
        )
    # The right length alone earns some chrF, so each output meets the next longer reference.
    rows = sorted(range(len(references)), key=lambda row: len(references[row]))
    by_chance = _chrf([outputs[row] for row in rows[:-1]], [references[row] for row in rows[1:]])
    if like_references < by_chance + _MARGIN:
        return (
            f"Its outputs have chrF {like_references:.0f} against their references, and "
            f"{by_chance:.0f} against those of other sentences, so they are unrelated to them. "
            "For open-ended writing, leave the references out."
        )
    return None


def _chrf(outputs: list[str], references: list[str]) -> float:
    return float(scorers()["chrf"].corpus_score(outputs, [references]).score)
