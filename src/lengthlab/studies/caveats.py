"""What a reader must know before trusting a study's numbers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.config.tokenisation import CUT_AT_SPACES
from lengthlab.corpus.letters import lacks_spaces
from lengthlab.results.scores import Key, where
from lengthlab.storage import read_json
from lengthlab.studies.design import Design
from lengthlab.studies.results import Results

_CAPPED_SHARE = 0.01
_SEEN_SHARE = 0.01  # A few short sentences recur in any corpus.
_LEAST_BLEU = 3  # A model that sees no source at all gets about this on Multi30k.


def caveats(results: Results) -> Iterator[str]:
    """Each warning about a study on one test set, as a sentence."""
    design = results.design
    for data in {model.data.name: model.data for model in design.trained.values()}.values():
        yield from read_json(data.folder / "summary.json").get("caveats", [])
    gaps = {(key.corpus, key.view): gap for key, gap in results.gaps.items()}
    for (corpus, view), gap in gaps.items():
        yield f"{corpus}, {view} is shown as a gap: {gap}."
    for test in design.tests.values():
        yield from (f"In {test.corpus.name}, {each}." for each in test.corpus.settings.doubts())
        for split in ("train", "dev", test.split):
            if split in test.corpus.text:
                yield from (f"{each}." for each in test.corpus.text[split].warnings())
        if test.has_references and test.text.normalises_references:
            yield (
                f"The references of {test.title} have their punctuation normalised. To compare "
                "with other people's scores, read `bleu_raw`, which is on the published ones."
            )
    yield from unspaced_languages(design)
    yield from mixed_precisions(design)
    yield from mixed_revisions(design)
    yield from tested_on_dev(design)
    yield from seen_in_training(design)
    yield from unequal_updates(design)
    yield from unequal_search(design)
    yield from hardly_trained(design, results.scores)
    if design.hint_note:
        yield design.hint_note
    yield from missing_prompts(design)
    yield from unsuited_inputs(design)
    yield from unsuited_training_pairs(design)
    yield from design.caveats()
    reported = set(results.scores["metric"])
    for measure in design.study.measures:
        for metric in measure.metrics():
            if metric + measure.suffix not in reported:
                yield f"The metric {metric}{measure.suffix} has no value for any output."
    capped = where(results.scores, metric="capped", slice="all")
    if len(over := capped[capped["value"] > _CAPPED_SHARE]):
        worst = over.loc[over["value"].idxmax()]
        decodes = "decodes" if design.test_set == PLAIN_TEST else f"decodes of {design.test_set}"
        system = f"{_model(Key(*worst[list(Key._fields)]))}, with the decoder {worst['decoder']}"
        system += f", {worst['join']} sentences at a time" * int(worst["join"] > 1)
        yield (
            f"{len(over)} of {len(capped)} {decodes} have over {_CAPPED_SHARE:.0%} of their "
            "outputs cut off at max_length, so their lengths depend on that limit. The worst is "
            f"{system}: {worst['value']:.0%}. In scores.csv, `capped_loops` and "
            "`capped_lacking_room` say why, and `length_ratio_ended` leaves such outputs out."
        )


def _model(key: Key) -> str:
    view = "" if key.view == "full" else f" (view {key.view})"
    return f"{key.recipe} on {key.corpus}{view}"


def unspaced_languages(design: Design[Any]) -> Iterator[str]:
    """Where there are no spaces between words, lengths and BLEU need another unit."""
    for test in design.tests.values():
        corpus, settings = test.corpus, test.corpus.settings
        for language in dict.fromkeys((settings.source, settings.target)):
            if settings.marks_spaces(language):
                yield (
                    f"In {corpus.name}, {language} is counted in characters: each letter with its "
                    "marks is one word, in lengths, ratios and n-grams."
                )
        if test.has_references and lacks_spaces([target for _, target in test.pairs()]):
            if corpus.bleu_tokeniser in CUT_AT_SPACES:
                yield (
                    f"The references of {test.title} have few spaces, where BLEU's tokeniser "
                    f"{corpus.bleu_tokeniser} cuts, so BLEU says little. Read chrF, or set "
                    "`bleu_tokeniser: char`, which trains nothing."
                )
            if settings.unit(settings.target) == "words" and settings.target != "zh":
                yield (
                    f"The references of {test.title} have few spaces, so their lengths in words "
                    f"say little. Is their language {settings.target}?"
                )


def mixed_precisions(design: Design[Any]) -> Iterator[str]:
    """Recipes may state different ones, and models from two machines may be put together."""
    recipes: dict[str, set[str]] = defaultdict(set)  # for each precision
    for model in design.trained.values():
        training = read_json(model.folder / "model.json").get("training", {})
        for platform in training.get("platforms") or [training]:
            if "precision" in platform:
                recipes[platform["precision"]].add(model.recipe_name)
    if len(recipes) > 1:
        uses = (f"{name} ({', '.join(sorted(recipes[name]))})" for name in sorted(recipes))
        yield (
            f"These models were trained partly in {' and partly in '.join(uses)}, which may blur "
            "comparisons. See models.csv, and give every recipe one `precision`."
        )


def mixed_revisions(design: Design[Any]) -> Iterator[str]:
    """Two recipes may name one model on the hub with different revisions."""
    commits: dict[str, dict[str, str]] = defaultdict(dict)  # for each name, each recipe's
    for recipe, fetched in design.fetched.items():
        if not fetched.digest:
            commits[fetched.recipe.pretrained][recipe] = fetched.origin()["revision"]
    for name, own in commits.items():
        if len(set(own.values())) > 1:
            uses = "; ".join(f"{recipe} has {commit[:12]}" for recipe, commit in own.items())
            yield f"The recipes use different revisions of {name}: {uses}."


def tested_on_dev(design: Design[Any]) -> Iterator[str]:
    """Scores on dev are for choosing settings, and flatter whatever was chosen."""
    for test in design.tests.values():
        split = test.text.definition
        is_dev_strings = any(getattr(part, "split", None) == "dev" for part in split.parts)
        if is_dev_strings or split == test.corpus.settings.dev:
            yield (
                f"{test.title} is scored on its dev set. Use these scores and verdicts to choose "
                "settings, and do not report them as test results."
            )


def seen_in_training(design: Design[Any]) -> Iterator[str]:
    """A model may have learned the references of these sources by heart."""
    for corpus in dict.fromkeys(key.corpus for key in design.trained):
        test = design.tests[corpus]
        seen = test.seen_in_training()
        if len(seen) > _SEEN_SHARE * (count := sum(1 for _ in test.pairs())):
            yield (
                f"The training text of {test.title} also holds {len(seen):,} of its {count:,} "
                f"test sources (the first: number {seen[0]}), which can flatter the scores."
            )


def unequal_search(design: Design[Any]) -> Iterator[str]:
    """A beam takes its stop rule and penalty from its recipe, and those change lengths too."""
    if plain := design.study.plain:
        for name, recipe in design.recipes.items():
            keys = ("stop_rule", "length_penalty", "allow_empty")
            other = design.recipes[plain]
            if unequal := [key for key in keys if getattr(recipe, key) != getattr(other, key)]:
                yield (
                    f"The recipes {name} and {plain} differ in {', '.join(unequal)}, so their "
                    "beams compare two searches as well as two models."
                )


def unequal_updates(design: Design[Any]) -> Iterator[str]:
    """A cure may owe its lead to a plain recipe that trained for less."""
    updates: dict[tuple[str, str, int], dict[str, int]] = defaultdict(dict)
    for key, model in design.trained.items() if design.study.plain else ():
        if training := read_json(model.folder / "model.json").get("training"):
            # The least smoothing comes first, and is the one judged.
            updates[key.corpus, key.view, key.seed].setdefault(key.recipe, training["updates"])
    plain = design.study.plain
    for name in design.recipes:
        pairs = [(own[name], own[plain]) for own in updates.values() if {name, plain} <= set(own)]
        if longer := [pair for pair in pairs if pair[0] > pair[1]]:
            most, fewer = max(longer, key=lambda pair: pair[0] / pair[1])
            yield (
                f"{len(longer)} of {len(pairs)} models of the recipe {name} had more updates than "
                f"those of {plain}, such as {most:,} against {fewer:,}, which may flatter it."
            )


def hardly_trained(design: Design[Any], scores: pd.DataFrame) -> Iterator[str]:
    """A model that writes nonsense still gets findings and verdicts."""
    bleu = where(scores, metric="bleu", slice="all", join=1, view=design.unchanged_view)
    for corpus, recipe in dict.fromkeys((key.corpus, key.recipe) for key in design.trained):
        # With no such score, the best is NaN, and nothing is said.
        if (best := where(bleu, corpus=corpus, recipe=recipe)["value"].max()) < _LEAST_BLEU:
            yield (
                f"{recipe} on {corpus} gets a BLEU of at most {best:.1f} from whole sources. If it "
                "was meant to translate, it has hardly learned to, and its verdicts say little."
            )


def missing_prompts(design: Design[Any]) -> Iterator[str]:
    """T5 and language models learn their task from a prompt, unless they are fine-tuned."""
    for key, score in design.systems.items():
        is_as_it_was = key.recipe in design.fetched and key not in design.trained
        if is_as_it_was and read_json(score.decode.folder / "decode.json").get("lacks_prompt"):
            yield (
                f"{_model(key)}: this model takes its task from a prompt, "
                "and was given the source alone. Set `prompt`."
            )


def unsuited_inputs(design: Design[Any]) -> Iterator[str]:
    """Test inputs that are too long for a pretrained model, or outside its alphabet."""
    outcomes = {
        "sources_cut": "were cut to fit its positions, so it never saw their ends",
        "sources_over_stated_length": "are longer than its makers' limit, and were read whole",
        "sources_with_little_room": (
            "fill over half of its positions, so their outputs may be cut off at any max_length"
        ),
        "sources_with_unknown": "hold text that its tokeniser cannot encode, which it never saw",
        "references_with_unknown": (
            "have references with text that it cannot write, which lowers its scores"
        ),
    }
    for key, score in design.systems.items():
        if key.recipe in design.fetched and key.decoder == design.study.main_beam:
            notes = read_json(score.decode.folder / "decode.json")
            inputs = "inputs" if key.join == 1 else f"inputs of {key.join} sentences"
            for name, outcome in outcomes.items():
                is_repeat = key.join > 1 and name.endswith("_unknown")  # Joins hold the same text.
                if (count := notes.get(name)) and not is_repeat:
                    yield (f"{_model(key)}: {count} of {notes['sentences']} {inputs} {outcome}.")


def unsuited_training_pairs(design: Design[Any]) -> Iterator[str]:
    """The pairs that a model did not train on, or could not read."""
    outcomes = {
        "pairs_over_max_pieces": "were left out, as they pass the recipe's max_pieces",
        "pairs_too_long": "were left out, as they pass the model's positions",
        "pairs_with_unknown": "hold text that its tokeniser cannot encode, which it never learned",
    }
    for key, model in design.trained.items():
        training = read_json(model.folder / "model.json").get("training", {})
        for name, outcome in outcomes.items():
            if count := training.get(name):
                yield f"{_model(key)}: {count} training pairs {outcome}."
