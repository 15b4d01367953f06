"""A fingerprint leaves out defaults, so a changed default would reuse old models in silence."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
import yaml
from release.make_project import OTHER_LANGUAGES, in_other_languages
from snakemake.utils import update_config
from support.project import REPOSITORY

import lengthlab
from lengthlab.config.base import Settings
from lengthlab.config.builtin import BUILTIN_CORPORA
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.pipeline.plan import Plan

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())


RENAMED = {"View": "Full"}
# A built-in kind's file is imported only when something asks for it.
BUILT_IN = [lengthlab.decoder.built_in, lengthlab.view.built_in]


def as_json(value):
    return json.loads(json.dumps(value, default=lambda settings: settings.model_dump()))


def subclasses(base):
    return [each for child in base.__subclasses__() for each in (child, *subclasses(child))]


@pytest.mark.parametrize(("name", "released"), PINNED["defaults"].items())
def test_every_default_is_as_released(name, released):
    name = RENAMED.get(name, name)
    [today] = {
        each
        for each in subclasses(Settings)
        if each.__name__ == name and each.__module__.startswith("lengthlab.")
    }
    defaults = as_json({key: today.model_fields[key].default for key in released})
    if "plots" in defaults:  # A section may gain keys.
        defaults["plots"] = {key: defaults["plots"][key] for key in released["plots"]}
    assert defaults == released


def test_the_built_in_recipes_and_corpora_are_as_released():
    for today, released in (BASE_RECIPES, PINNED["recipes"]), (BUILTIN_CORPORA, PINNED["corpora"]):
        assert as_json({name: today[name] for name in released}) == released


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
def test_each_shipped_config_plans_the_folders_that_it_did(name):
    path = "config.yaml" if name == "config" else f"configs/{name}.yaml"
    config = yaml.safe_load((REPOSITORY / path).read_text())
    if name == "multi30k":
        update_config(config, yaml.safe_load((REPOSITORY / "configs/remedies.yaml").read_text()))
    assert folders(config) == PINNED["folders"][name]
