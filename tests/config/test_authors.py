"""The settings that follow the authors' code: what each refuses, and what each makes again."""

from functools import cache

import pytest
import yaml
from support.project import REPOSITORY

from lengthlab import LengthlabError
from lengthlab.pipeline.config import load_config
from lengthlab.pipeline.plan import Plan


def buckets(corpus=(), recipe=(), **study):
    return {
        "name": "x",
        "corpora": {"c": {"base": "czeng20-en-cs", "shards": 1, **dict(corpus)}},
        "recipes": {"r": {"base": "fairseq", "keep": "last", **dict(recipe)}},
        "studies": {"s": {"kind": "buckets", "corpora": "c", "recipe": "r", **study}},
    }


def editing(**corpus):
    return {
        "name": "x",
        "corpora": {"c": {"base": "copy", **corpus}},
        "studies": {"s": {"kind": "editing", "corpora": "c", "recipe": "fairseq"}},
    }


def views_trained_again(before, after):
    finished = {model.fingerprint for model in Plan(before).models}
    return {model.view_label for model in Plan(after).models if model.fingerprint not in finished}


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (
            editing(train={"leading_one": False}),
            "leading_one must be the same in train, dev and every test set",
        ),
        (editing(test={"seed": 1}), "seed must be the same in train, dev and every test set"),
        # Lengths 11 to 15 have 2^15 - 2^10 such strings, and 3,000 are held out.
        (editing(train={"train_size": 28_745}), "allowed with leading_one: 28744"),
        (editing(dev={"further_buckets": ["0-10"]}), "0-10 has strings for the test set"),
        (editing(normalise_references=True), "it needs normalise_punctuation"),
        (buckets(recipe={"keep": "best"}, tuning_optimiser="kept"), "recipe r `keep: last`"),
        (buckets(recipe={"dev_length_cap": [1.2, 0]}), "dev_length_cap"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(raw, message):
    with pytest.raises(LengthlabError, match=message):
        load_config(raw)


def test_normalising_the_references_decodes_again_and_trains_nothing():
    before, after = buckets({"normalise_references": False}), buckets()
    assert not views_trained_again(before, after)
    old, new = ({decode.fingerprint for decode in Plan(raw).decodes} for raw in (before, after))
    assert len(new - old) == len(old) > 0


def test_keeping_the_optimiser_trains_only_the_parent_and_its_tuned_models_again():
    again = views_trained_again(buckets(), buckets(tuning_optimiser="kept"))
    assert again == {"full", *(f"tuned-source-{low}-{low + 9}" for low in range(1, 80, 10))}
    untuned = {"experiments": ["target"]}
    assert not views_trained_again(buckets(**untuned), buckets(**untuned, tuning_optimiser="kept"))


@pytest.mark.parametrize(("metric", "retrains"), [("bleu", False), ("sacrebleu", True)])
def test_bleus_tokeniser_decides_a_model_only_if_its_dev_checks_use_it(metric, retrains):
    recipe = {"dev_metric": metric}
    before, after = buckets(recipe=recipe), buckets({"bleu_tokeniser": "char"}, recipe)
    assert bool(views_trained_again(before, after)) == retrains


@cache
def paper(name):
    return Plan(yaml.safe_load((REPOSITORY / f"configs/{name}.yaml").read_text()))


def test_the_paper_configs_follow_the_authors_code_as_they_are():
    assert {model.recipe.sort_by for model in paper("riley-chiang").models} == {"source"}
    tasks = paper("string-editing").corpora.values()
    assert {task.settings.pad_outputs for task in tasks} == {8}
    assert {split.parts[0].leading_one for task in tasks for split in task.splits.values()} == {
        True
    }
    first, *_ = paper("varis-bojar").models
    recipe, corpus = first.recipe, first.corpus.settings
    assert (recipe.dev_metric, recipe.dev_beam, recipe.keep) == ("sacrebleu", 5, "last")
    assert (recipe.dev_length_cap, first.stores_optimiser) == ((1.2, 10), True)
    assert (corpus.pad_outputs, corpus.normalise_references) == (8, True)


@pytest.mark.parametrize(
    ("name", "cap"), [("riley-chiang", 300), ("string-editing", 200), ("varis-bojar", 200)]
)
def test_the_paper_configs_keep_their_papers_caps(name, cap):
    caps = {(decode.decoder.max_length, decode.fits_cap) for decode in paper(name).decodes}
    assert caps == {(cap, False)}


def test_a_kept_optimiser_makes_any_recipe_keep_its_last_weights():
    raw = buckets(tuning_optimiser="kept")
    del raw["recipes"]["r"]["keep"]
    assert {model.recipe.keep for model in Plan(raw).models} == {"last"}
