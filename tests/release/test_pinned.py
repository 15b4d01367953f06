"""The defaults of release 4907db4, which its folders imply, and the folders that it planned."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
import yaml
from snakemake.utils import update_config
from support.project import REPOSITORY

import lengthlab
from lengthlab.config.base import Settings
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.migration.implied import implied_values
from lengthlab.pipeline.plan import Plan

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())


OTHER_LANGUAGES = {
    "tr-fa": ("tr", "fa", "moses"),
    "deu-eng": ("deu", "eng", "moses"),
    "jpn-tha": ("jpn", "tha", "spaces"),
}
# A built-in kind's file is imported only when something asks for it.
BUILT_IN = [lengthlab.decoder.built_in, lengthlab.view.built_in]


def as_json(value):
    return json.loads(json.dumps(value, default=lambda settings: settings.model_dump()))


def subclasses(base):
    return [each for child in base.__subclasses__() for each in (child, *subclasses(child))]


def test_every_implied_value_is_the_released_default():
    compared = 0
    for today in subclasses(Settings):
        released = PINNED["defaults"].get(today.__name__, {})
        implied = implied_values(today)
        shared = released.keys() & implied.keys()
        assert {key: implied[key] for key in shared} == {key: released[key] for key in shared}
        compared += len(shared)
    assert compared > 100


def test_the_built_in_recipes_are_as_released():
    assert as_json({name: BASE_RECIPES[name] for name in PINNED["recipes"]}) == PINNED["recipes"]


def in_other_languages(source, target, tokeniser):
    corpus = {"base": "generated", "source": source, "target": target, "tokeniser": tokeniser}
    corpus["disjoint_splits"] = False
    study = {"kind": "truncation", "corpora": ["c"], "recipe": "without-tears", "percents": [50]}
    return {
        "name": "other",
        "corpora": {"c": corpus},
        "studies": {"s": study | {"max_length": 300}},
    }


def folders(config):
    """Without the newer stages, which change no model, and the scores that follow spacing."""
    newer = {"scores", "spacing", "stories"}
    kept = (each for each in Plan(config).artifacts if not newer & set(each.parts))
    return sha256("\n".join(sorted(map(str, kept))).encode()).hexdigest()


@pytest.mark.parametrize(("name", "settings"), OTHER_LANGUAGES.items())
def test_the_first_word_rules_plan_the_released_folders_in_any_language(name, settings):
    config = in_other_languages(*settings)
    assert (folders(config) == PINNED["folders"][name]) == (settings[2] == "spaces")
    config["corpora"]["c"]["word_rules"] = 1
    assert folders(config) == PINNED["folders"][name]


@pytest.mark.parametrize("name", sorted(PINNED["folders"].keys() - OTHER_LANGUAGES.keys()))
def test_a_shipped_config_that_no_default_touched_plans_the_folders_that_it_did(name):
    config = yaml.safe_load((REPOSITORY / f"configs/{name}.yaml").read_text())
    if name == "multi30k":
        update_config(config, yaml.safe_load((REPOSITORY / "configs/remedies.yaml").read_text()))
    assert folders(config) == PINNED["folders"][name]
