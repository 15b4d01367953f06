"""Defaults that are right, that give way to what the user wrote, and that can be corrected."""

from itertools import product

import numpy as np
import pytest

from lengthlab import LengthlabError
from lengthlab.config.corpora import Corpus
from lengthlab.config.parts import EditingPart
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.pairs import read_pairs
from lengthlab.decoders.beam import Beam
from lengthlab.pipeline.plan import Plan
from lengthlab.store.artifact import Job
from lengthlab.training.schedule import Progress, stop_reason


def planned(corpus=(), recipe=(), **study):
    return Plan(
        {
            "name": "x",
            "corpora": {"c": {"base": "copy", **dict(corpus)}},
            "recipes": {"r": dict(recipe)},
            "studies": {"s": {"kind": "probe", "corpora": "c", "recipe": "r", **study}},
        }
    )


def decodes(**sections):
    remedies = {"mine": {"kind": "beam", **sections.pop("beam", {})}}
    plan = planned(**sections, remedies=remedies)
    return {decode.fingerprint for decode in plan.decodes if decode.decoder_name == "mine"}


def in_each_split(**keys):
    return dict.fromkeys(("train", "dev", "test"), keys)


@pytest.mark.parametrize(
    ("section", "key", "corrected", "old_value_written"),
    [
        (Recipe, "dropout", 0.1, {"recipe": {"dropout": 0.3}}),
        (Corpus, "drop_repeats", True, {"corpus": {"drop_repeats": False}}),
        (EditingPart, "seed", 7, {"corpus": in_each_split(seed=0)}),
        (Beam, "block_ngrams", 3, {"beam": {"block_ngrams": 0}}),
    ],
)
def test_a_corrected_default_gives_other_folders_and_the_old_value_brings_the_old_ones_back(
    section, key, corrected, old_value_written, monkeypatch
):
    before = decodes()
    # The config's schema holds copies of those of its sections.
    config_class = type(planned().config)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(section.model_fields[key], "default", corrected)
            for model in (section, config_class):
                model.model_rebuild(force=True)
            assert decodes() != before == decodes(**old_value_written)
    finally:
        for model in (section, config_class):
            model.model_rebuild(force=True)


def updates_made(recipe, steps_in_epoch=7):
    """If every dev check is worse than the one before."""
    progress = Progress()
    while not stop_reason(recipe, progress):
        progress.step += 1
        progress.epoch = progress.step // steps_in_epoch
        if progress.step % (recipe.check_every or steps_in_epoch) == 0:
            progress.dev_scores.append(-progress.step)
    return progress.step


@pytest.mark.parametrize("base", ["without-tears", "fairseq"])
def test_a_budget_is_trained_in_full(base):
    for every, budget in product((None, 1, 3), (*range(1, 45), 230)):
        in_steps = Recipe(base=base, check_every=every, max_steps=budget)
        in_epochs = Recipe(base=base, check_every=every).amended({"max_epochs": budget})
        assert (updates_made(in_steps), updates_made(in_epochs)) == (budget, 7 * budget)


@pytest.mark.parametrize(
    ("stop", "updates"), [({"max_checks": 200}, 200), ({"patience": 4}, 5), ({"min_rate": 2e-4}, 5)]
)
def test_a_stop_that_the_user_wrote_still_holds(stop, updates):
    recipe = Recipe(check_every=1, max_steps=230, **stop)
    assert updates_made(recipe) == updates_made(recipe.amended({"label_smoothing": 0.1})) == updates


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ({"base": "cured", "dev_metric": "perplexity"}, "last"),
        ({"base": "cured", "dev_metric": "perplexity", "keep": "best"}, "best"),
        ({"base": "cured"}, "best"),
        ({"dev_metric": "perplexity"}, "best"),
    ],
)
def test_perplexity_does_not_choose_a_countdown_models_weights(written, kept):
    [model] = planned(recipe=written).models
    assert model.recipe.keep == kept


def test_turning_off_a_cure_turns_off_what_builds_on_it_unless_that_is_written():
    assert Recipe(base="cured", countdown=False).end_gate == 0
    assert not Recipe(base="cured", positions="sinusoid", source_bias="none").far_keys_as_one
    with pytest.raises(ValueError, match="end_gate needs the countdown"):
        Recipe(end_gate=2)
    with pytest.raises(ValueError, match="far_keys_as_one needs positions: distance"):
        Recipe(far_keys_as_one=True)


def test_the_generated_splits_share_no_source_and_have_the_same_lengths(tmp_path):
    corpus = {"base": "generated", "test": {"generated": 1_000}}
    sources = {}
    for split, text in planned(corpus).corpora["c"].text.items():
        text.write(Job(tmp_path))
        sources[split] = [source for source, _ in read_pairs(tmp_path / "pairs.tsv")]
    train, dev, test = map(set, sources.values())
    assert not train & dev and not train & test and not dev & test
    # Short sources recur the most, so a test set that only dropped the seen ones would lack them.
    short = [np.mean([len(s.split()) <= 4 for s in sources[split]]) for split in ("train", "test")]
    assert short[1] == pytest.approx(short[0], rel=0.4)


def test_a_test_set_given_as_dev_is_the_generated_dev_set():
    texts = planned({"base": "generated", "test": "dev"}).corpora["c"].text
    assert texts["test"].fingerprint == texts["dev"].fingerprint


def test_spans_that_no_pairs_can_be_joined_to_are_refused():
    with pytest.raises(LengthlabError, match=r"join_from: no targets of 31 to 40 .* 51 and 60"):
        planned(kind="buckets", join_from=[20, 40])
