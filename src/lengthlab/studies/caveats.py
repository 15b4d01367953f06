"""What a reader must know before trusting a study's numbers.

A caveat is a function of the results that yields a sentence for each thing that is amiss. Those
here apply to any study, and a kind of study lists its own in `CAVEATS`.
"""

from collections import defaultdict
from collections.abc import Iterator

from lengthlab.config.corpora import PLAIN_TEST
from lengthlab.config.parts import ChatsPart
from lengthlab.config.tokenisation import CUT_AT_SPACES
from lengthlab.corpus.letters import lacks_spaces
from lengthlab.results.scores import Key, where
from lengthlab.stages.decode import Decode
from lengthlab.storage import read_json
from lengthlab.studies.kinds import part_of
from lengthlab.studies.results import Results

_CAPPED_SHARE = 0.01
_SEEN_SHARE = 0.01  # A few short sentences recur in any corpus.
_LEAST_BLEU = 3  # A model that sees no source at all gets about this on Multi30k.


def caveats(results: Results) -> Iterator[str]:
    """Each warning about a study on one test set, as a sentence."""
    for caveat in (
        changed_data,
        gaps,
        doubtful_text,
        unspaced_languages,
        mixed_precisions,
        mixed_revisions,
        tested_on_dev,
        seen_in_training,
        unequal_updates,
        unequal_search,
        hardly_trained,
        length_hints,
        missing_prompts,
        unsuited_inputs,
        unsuited_training_pairs,
        *(part_of(results.design, "findings", "CAVEATS") or []),
        empty_metrics,
        capped_outputs,
    ):
        yield from caveat(results)


def _model(key: Key) -> str:
    view = "" if key.view == "full" else f" (view {key.view})"
    return f"{key.recipe} on {key.corpus}{view}"


def changed_data(results: Results) -> Iterator[str]:
    """What each view had to say of the training pairs that it made."""
    views = {model.data.name: model.data for model in results.design.trained.values()}
    for data in views.values():
        yield from read_json(data.folder / "summary.json").get("caveats", [])


def gaps(results: Results) -> Iterator[str]:
    """Models that are left out of the results."""
    reasons = {(key.corpus, key.view): reason for key, reason in results.gaps.items()}
    for (corpus, view), reason in reasons.items():
        yield f"{corpus}, {view} is shown as a gap: {reason}."


def doubtful_text(results: Results) -> Iterator[str]:
    """What looked wrong in a corpus's settings or files, and references that were changed."""
    for test in results.design.tests.values():
        corpus = test.corpus
        for doubt in corpus.settings.doubts():
            yield f"In {corpus.name}, {doubt}."
        for split in ("train", "dev", test.split):
            if split in corpus.text:
                yield from (f"{warning}." for warning in corpus.text[split].warnings())
        if test.has_references and test.text.normalises_references:
            yield (
                f"The references of {test.title} have their punctuation normalised. To compare "
                "with other people's scores, read `bleu_raw`, which is on the published ones."
            )


def unspaced_languages(results: Results) -> Iterator[str]:
    """Where there are no spaces between words, lengths and BLEU need another unit."""
    for test in results.design.tests.values():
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
                    "`bleu_tokeniser: char`."
                )
            if settings.unit(settings.target) == "words" and settings.target != "zh":
                yield (
                    f"The references of {test.title} have few spaces, so their lengths in words "
                    f"say little. Is their language {settings.target}?"
                )


def mixed_precisions(results: Results) -> Iterator[str]:
    """Models trained in different precisions, as their recipes or their machines differed."""
    recipes: dict[str, set[str]] = defaultdict(set)  # for each precision
    for model in results.design.trained.values():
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


def mixed_revisions(results: Results) -> Iterator[str]:
    """Recipes that name one model on the hub with different revisions."""
    commits: dict[str, dict[str, str]] = defaultdict(dict)  # by the model's name, then by recipe
    for recipe, fetched in results.design.fetched.items():
        if not fetched.digest:
            commits[fetched.recipe.pretrained][recipe] = fetched.origin()["revision"]
    for name, by_recipe in commits.items():
        if len(set(by_recipe.values())) > 1:
            uses = "; ".join(f"{recipe} has {commit[:12]}" for recipe, commit in by_recipe.items())
            yield f"The recipes use different revisions of {name}: {uses}."


def tested_on_dev(results: Results) -> Iterator[str]:
    """Scores on dev are for choosing settings, and flatter whatever was chosen."""
    for test in results.design.tests.values():
        split = test.text.definition
        is_dev_strings = any(getattr(part, "split", None) == "dev" for part in split.parts)
        if is_dev_strings or split == test.corpus.settings.dev:
            yield (
                f"{test.title} is scored on its dev set. Use these scores and verdicts to choose "
                "settings, and do not report them as test results."
            )


def seen_in_training(results: Results) -> Iterator[str]:
    """Test sources that are also training sources, so their references may be known by heart."""
    design = results.design
    for corpus in dict.fromkeys(key.corpus for key in design.trained):
        test = design.tests[corpus]
        seen, count = test.seen_in_training(), sum(1 for _ in test.pairs())
        if len(seen) > _SEEN_SHARE * count:
            yield (
                f"The training text of {test.title} also holds {len(seen):,} of its {count:,} "
                f"test sources (the first: number {seen[0]}), which can flatter the scores."
            )


def unequal_search(results: Results) -> Iterator[str]:
    """A beam takes its stop rule and penalty from its recipe, and those change lengths too."""
    design, plain = results.design, results.design.study.compared_with
    for name, recipe in design.recipes.items():
        unequal = [
            setting
            for setting in ("stop_rule", "length_penalty", "allow_empty")
            if getattr(recipe, setting) != getattr(design.recipes[plain], setting)
        ]
        if unequal:
            yield (
                f"The recipes {name} and {plain} differ in {', '.join(unequal)}, so their "
                "beams compare two searches as well as two models."
            )


def unequal_updates(results: Results) -> Iterator[str]:
    """A recipe may owe its lead to a plain one that trained for less."""
    design, plain = results.design, results.design.study.compared_with
    # For each corpus, view and seed, the updates of each recipe's model.
    updates: dict[tuple[str, str, int], dict[str, int]] = defaultdict(dict)
    for key, model in design.trained.items():
        if training := read_json(model.folder / "model.json").get("training"):
            # The least smoothing comes first, and is the one judged.
            updates[key.corpus, key.view, key.seed].setdefault(key.recipe, training["updates"])
    for name in design.recipes:
        pairs = [
            (by_recipe[name], by_recipe[plain])
            for by_recipe in updates.values()
            if name in by_recipe and plain in by_recipe
        ]
        if longer := [pair for pair in pairs if pair[0] > pair[1]]:
            most, fewer = max(longer, key=lambda pair: pair[0] / pair[1])
            yield (
                f"{len(longer)} of {len(pairs)} models of the recipe {name} had more updates than "
                f"those of {plain}, such as {most:,} against {fewer:,}, which may flatter it."
            )


def hardly_trained(results: Results) -> Iterator[str]:
    """A model that writes nonsense still gets findings and verdicts."""
    design = results.design
    bleu = where(results.scores, metric="bleu", slice="all", join=1, view=design.unchanged_view)
    for corpus, recipe in dict.fromkeys((key.corpus, key.recipe) for key in design.trained):
        best = where(bleu, corpus=corpus, recipe=recipe)["value"].max()
        if best < _LEAST_BLEU:  # With no such score it is NaN, and nothing is said.
            yield (
                f"{recipe} on {corpus} gets a BLEU of at most {best:.1f} from whole sources. If it "
                "was meant to translate, it has hardly learned to, and its verdicts say little."
            )


def length_hints(results: Results) -> Iterator[str]:
    """Recipes with a countdown, whose probabilities depend on the length that they are told."""
    if note := results.design.hint_note:
        yield note


def missing_prompts(results: Results) -> Iterator[str]:
    """T5 and language models learn their task from a prompt, unless they are fine-tuned."""
    design = results.design
    for key, score in design.systems.items():
        is_as_it_was = score.decode.model.kind.has_own_tokens and key not in design.trained
        if is_as_it_was and lacks_prompt(score.decode):
            yield (
                f"{_model(key)}: this model takes its task from a prompt, "
                "and was given the source alone. Set `prompt` (--prompt)."
            )


def lacks_prompt(decode: Decode) -> bool:
    """Whether the model needs to be told its task, and was not. A chat tells it."""
    parts = decode.test.text.definition.parts
    is_told = all(isinstance(part, ChatsPart) for part in parts)
    return not is_told and bool(decode.notes().get("lacks_prompt"))


def unsuited_inputs(results: Results) -> Iterator[str]:
    """Test inputs that are too long for a pretrained model, or outside its alphabet."""
    design = results.design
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
        "outputs_past_their_end": "got an end token that its generation config lacks, and ran on",
        "answers_stopped_otherwise": "had their answers ended by a filter or a call to a tool",
    }
    for key, score in design.systems.items():
        model = score.decode.model
        if model.kind.has_own_tokens and key.decoder == design.main_decoder(model):
            notes = score.decode.notes()
            inputs = "inputs" if key.join == 1 else f"inputs of {key.join} sentences"
            for name, outcome in outcomes.items():
                is_repeat = key.join > 1 and name.endswith("_unknown")  # Joins hold the same text.
                if (count := notes.get(name)) and not is_repeat:
                    yield f"{_model(key)}: {count} of {notes['sentences']} {inputs} {outcome}."


def unsuited_training_pairs(results: Results) -> Iterator[str]:
    """The pairs that a model did not train on, or could not read."""
    outcomes = {
        "pairs_over_max_pieces": "were left out, as they pass the recipe's max_pieces",
        "pairs_too_long": "were left out, as they pass the model's positions",
        "pairs_with_unknown": "hold text that its tokeniser cannot encode, which it never learned",
    }
    for key, model in results.design.trained.items():
        training = read_json(model.folder / "model.json").get("training", {})
        for name, outcome in outcomes.items():
            if count := training.get(name):
                yield f"{_model(key)}: {count} training pairs {outcome}."


def empty_metrics(results: Results) -> Iterator[str]:
    """A plug-in's metrics that are missing from the scores."""
    reported = set(results.scores["metric"])
    for measure in results.design.study.measures:
        for metric in measure.metrics():
            if metric + measure.suffix not in reported:
                yield f"The metric {metric}{measure.suffix} has no value for any output."


def capped_outputs(results: Results) -> Iterator[str]:
    """Decodes whose lengths depend on max_length, as it cuts many of their outputs off."""
    capped = where(results.scores, metric="capped", slice="all")
    over = capped[capped["value"] > _CAPPED_SHARE]
    if over.empty:
        return
    worst = over.loc[over["value"].idxmax()]
    key, test_set = Key(*worst[list(Key._fields)]), results.design.test_set
    decodes = "decodes" if test_set == PLAIN_TEST else f"decodes of {test_set}"
    system = f"{_model(key)}, with the decoder {key.decoder}"
    if key.join > 1:
        system += f", {key.join} sentences at a time"
    yield (
        f"{len(over)} of {len(capped)} {decodes} have over {_CAPPED_SHARE:.0%} of their "
        "outputs cut off at max_length, so their lengths depend on that limit. The worst is "
        f"{system}: {worst['value']:.0%}. In scores.csv, `capped_loops` and "
        "`capped_lacking_room` say why, and `length_ratio_ended` leaves such outputs out."
    )
