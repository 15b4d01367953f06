from copy import deepcopy
from itertools import product

import pytest
import yaml
from snakemake.utils import update_config
from support.project import REPOSITORY

from lengthlab import LengthlabError
from lengthlab.config.files import check_config_files
from lengthlab.pipeline.config import load_config
from lengthlab.pipeline.plan import Plan
from lengthlab.studies.kinds import STUDY_KINDS

STUDY = {"kind": "truncation", "corpora": ["generated"], "recipe": "without-tears"}
EDITING = {"kind": "editing", "corpora": ["copy"]}


def config(study=None, **sections):
    return {"name": "x", "studies": {"s": {**STUDY, **(study or {})}}, **sections}


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (config({"percent": [1]}), ["studies.s", "'percent'", "did you mean 'percents'", "seeds"]),
        (config({"percents": [0, 150]}), ["studies.s.percents.1", "100", "150"]),
        (config({"seeds": [1, 1]}), ["studies.s.seeds", "twice"]),
        (config({"beams": []}), ["studies.s.beams", "at least 1"]),
        (config({"kind": "prefix"}), ["studies.s", "truncation, editing, buckets"]),
        (config({"recipe": "big"}), ["studies.s.recipe", "'big'", "fairseq"]),
        (config({"corpora": ["wmt"]}), ["studies.s.corpora", "multi30k-de-en"]),
        (config({"corpora": ["copy"], "baselines": ["truth"]}), ["baselines", "unigram"]),
        (config({"remedies": {"beam-4": {"kind": "beam"}}}), ["remedies", "built-in"]),
        (config({"kind": "editing"}), ["not a string-editing task"]),
        (
            config({"kind": "editing", "corpora": "pop", "task_epochs": {"all": 3}}),
            ["studies.s.task_epochs", "'all'", "allowed: pop"],
        ),
        (
            config({**EDITING, "test_buckets": ["18-25"]}),
            ["test_buckets", "16-20 and 18-25 overlap"],
        ),
        (config({**EDITING, "test_buckets": ["32-28"]}), ["test_buckets", "holds no string"]),
        (config({**EDITING, "test_buckets": [28, 32]}), ["test_buckets.0", "as in 28-32"]),
        (config({**EDITING, "test_buckets": ["28-3000"]}), ["test_buckets.0", "1000"]),
        (config({**EDITING, "test_buckets": "290-299", "max_length": 300}), ["at least 301"]),
        (
            config(
                studies={"a": {**STUDY, **EDITING, "test_buckets": "28-32"}, "b": STUDY | EDITING}
            ),
            ["studies.b", "same test_buckets"],
        ),
        (
            config(corpora={"c": {"base": "copy", "train": {"further_buckets": "28-32"}}}),
            ["corpora.c.train", "for testing"],
        ),
        (config(corpora={"c": {"source": "de", "target": "en", "test": "dev"}}), ["no key 'dev'"]),
        (
            config(
                {"recipe": ["a", "cured"], "plain": "a"}, recipes={"a": {}, "cured": {"base": "a"}}
            ),
            ["studies.s.plain", "cured is the same as a", "base: cured"],
        ),
        (
            config(
                {**EDITING, "test_buckets": "1-10"},
                corpora={"copy": {"base": "copy", "test": "dev"}},
            ),
            ["test_buckets", "0-10 and 1-10 overlap"],
        ),
        (
            config(
                {**EDITING, "test_buckets": "28-32"},
                corpora={"copy": {"base": "copy", "test": {"further_buckets": "40-41"}}},
            ),
            ["test_buckets", "keep only one"],
        ),
        (config({"plain": "fairseq"}), ["studies.s", "plain", "allowed: without-tears"]),
        (config({"plain": "without-tears"}), ["studies.s", "second recipe"]),
        (config({"kind": "buckets", "edges": [5, 9]}), ["join_to", "[9]"]),
        (config({"kind": "buckets", "tuning": {"dim": 8}}), ["tuning", "dim"]),
        (config({"kind": "buckets", "tuning": {"epochs": 8}}), ["studies.s.tuning", "max_epochs"]),
        (config(corpora={"c": {"base": "multi30k-de-en", "target": "cs"}}), ["de to en", "own"]),
        (config(corpora={"c": {"base": "copy", "test": None}}), ["corpora.c", "'tests'"]),
        (config(corpora={"c": {"base": "copy", "test": {}, "tests": {"a": {}}}}), ["not both"]),
        (config(corpora={"c": {"base": "copy", "tests": {"a/b": {}}}}), ["tests.a/b", "letters"]),
        (config({"measures": ["length"]}), ["studies.s.measures", "always measured"]),
        (config({"kind": "probe", "views": ["prefix-101"]}), ["studies.s.views.0.percent", "100"]),
        (config({"kind": "probe", "views": ["ful"]}), ["views", "did you mean 'full'"]),
        (config(run=["t"]), ["run", "'t'", "allowed: s"]),
        (config(name="../up"), ["name", "letters"]),
        (config(name="$(ls)"), ["name", "letters"]),
        (config(recipes={"r": {"dim": 30}}), ["recipes.r", "multiple"]),
        (config(recipes={"r": {"dropout": 1}}), ["recipes.r.dropout", "less than 1"]),
        (config(recipes={"r": {"schedule": "cosine"}}), ["recipes.r.schedule", "'linear'"]),
        (config(recipes={"r": {"schedule": "linear"}}), ["recipes.r", "max_steps"]),
        (config(recipes={"a": {"base": "b"}, "b": {"base": "a"}}), ["own base"]),
        (config(corpora={"c": {"base": "generated", "dev": {"source": "a"}}}), ["dev", "target"]),
        (
            config(corpora={"c": {"base": "copy", "dev": {"tsv": "http://a:b@127.0.0.1/d"}}}),
            ["login"],
        ),
    ],
)
def test_an_error_names_the_key_and_what_is_allowed(raw, words):
    with pytest.raises(LengthlabError) as error:
        load_config(raw)
    assert all(word in str(error.value) for word in words), error.value


def test_values_as_yaml_and_the_command_line_deliver_them():
    typed = yaml.safe_load(
        "{recipes: {r: {learning_rate: 3e-4, dim: '64'}}, corpora: {c: {base: copy, source: no}}}"
    )
    loaded = load_config(config({"seeds": 3}, **typed))
    assert (loaded.recipe("r").learning_rate, loaded.recipe("r").dim) == (0.0003, 64)
    assert loaded.corpus("c").source == "no"
    assert loaded.studies["s"].seeds == (3,)


def test_a_recipe_may_build_on_another():
    recipes = {"a": {"base": "fairseq", "dim": 64}, "b": {"base": "a", "positions": "alibi"}}
    built = load_config(config(recipes=recipes)).recipe("b")
    assert (built.dim, built.positions, built.stop_rule) == (64, "alibi", "set-aside")


def test_a_built_in_split_can_be_amended_or_replaced():
    changes = {"train": {"limit": 5}, "dev": {"tsv": "d.tsv"}, "test": {"sets": ["tst2012"]}}
    corpus = load_config(config(corpora={"c": {"base": "iwslt17-de-en", **changes}})).corpus("c")
    assert (corpus.train.parts[0].limit, corpus.train.parts[0].sets) == (5, ("train",))
    assert corpus.dev.parts[0].tsv == "d.tsv"
    assert corpus.test.parts[0].iwslt.url.endswith("de-en.tgz")


@pytest.mark.parametrize(
    ("name", "models"),
    [("riley-chiang", 132), ("string-editing", 7), ("varis-bojar", 1 + 8 + 3 + 8 + 8 + 1)],
)
def test_the_papers_grids(name, models):
    raw = yaml.safe_load((REPOSITORY / "configs" / f"{name}.yaml").read_text())
    assert len(Plan(raw).models) == models


def test_every_shipped_config_plans_without_any_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").symlink_to(REPOSITORY / "configs")
    paths = [REPOSITORY / "config.yaml", *(REPOSITORY / "configs").glob("*.yaml")]
    configs = {path.stem: yaml.safe_load(path.read_text()) for path in paths}
    update_config(configs["multi30k"], configs.pop("remedies"))
    for name in [name for name in configs if name.endswith(("-controls", "-cpu"))]:
        base = name.rpartition("-")[0]
        amended = deepcopy(configs[base])
        update_config(amended, configs[name])
        configs[name] = amended
    for name, raw in configs.items():
        assert Plan(raw).decodes, name


def test_the_bucket_controls_keep_every_model_of_the_config_that_they_amend():
    raw, controls = (
        yaml.safe_load((REPOSITORY / "configs" / f"multi30k-lengths{suffix}.yaml").read_text())
        for suffix in ("", "-controls")
    )
    before = {model.folder for model in Plan(deepcopy(raw)).models}
    update_config(raw, controls)
    after = {model.folder for model in Plan(raw).models}
    assert before < after
    assert len(after) == 3 * (len(before) + 4)  # seeds, and the four buckets of equal size


def test_the_stop_rule_control_changes_nothing_that_training_uses():
    raw, controls = (
        yaml.safe_load((REPOSITORY / "configs" / f"string-editing{suffix}.yaml").read_text())
        for suffix in ("", "-controls")
    )
    update_config(raw, controls)
    usual, control = (model for model in Plan(raw).models if model.corpus.name == "all")
    changed = {key for key, value in control.recipe if getattr(usual.recipe, key) != value}
    assert changed == {"stop_rule"} <= set(control.recipe.unused_in_training)


def test_studies_share_a_model_that_both_need():
    studies = {"a": {**STUDY, "percents": [100]}, "b": {**STUDY, "kind": "buckets"}}
    designs = Plan({"name": "x", "studies": studies}).designs
    first, second = ({score.folder for score in design.systems.values()} for design in designs)
    assert [folder.name.split("_")[0] for folder in first & second] == ["beam-4"]


def test_multi30k_en_de_is_de_en_with_its_sides_swapped():
    forth, back = map(load_config(config()).corpus, ["multi30k-en-de", "multi30k-de-en"])
    assert (forth.source, forth.target) == ("en", "de")
    for split in "train", "dev", "test":
        (ours,), (theirs,) = getattr(forth, split).parts, getattr(back, split).parts
        assert (ours.source, ours.target) == (theirs.target, theirs.source)


def test_named_test_sets_amend_a_built_in_one_and_a_list_of_parts_stays_one_set():
    tests = {"old": {"sets": ["tst2010"]}, "both": [{"tsv": "a"}, {"tsv": "b"}], "usual": {}}
    corpus = load_config(config(corpora={"c": {"base": "iwslt17-de-en", "tests": tests}})).corpus(
        "c"
    )
    assert list(corpus.test_sets) == ["old", "both", "usual"]
    old, both, usual = (split.parts for split in corpus.test_sets.values())
    assert (old[0].sets, len(both), len(usual[0].sets)) == (("tst2010",), 2, 6)
    assert old[0].iwslt == usual[0].iwslt


def test_a_probe_shares_its_models_with_the_studies_whose_views_it_names():
    views = ["prefix-100", "prefix-30", "target-11-20"]
    studies = {
        "a": {**STUDY, "percents": [30, 100]},
        "b": {**STUDY, "kind": "buckets", "experiments": "target", "edges": [10, 20]},
    }
    probe = {"c": {**STUDY, "kind": "probe", "views": views}}
    without = Plan({"name": "x", "studies": studies})
    with_probe = Plan({"name": "x", "studies": studies | probe})
    assert [model.name for model in with_probe.models] == [model.name for model in without.models]
    assert list(dict.fromkeys(key.view for key in with_probe.designs[-1].systems)) == views


@pytest.mark.parametrize("kind", STUDY_KINDS)
def test_every_kind_of_study_takes_every_decoder(kind):
    remedies = {"reward": {"kind": "beam", "word_reward": 1}, "mbr": "mbr"}
    study = {"kind": kind, "corpora": "copy", "beams": 2, "samples": 3, "exact": True}
    [design] = Plan(config({**study, "remedies": remedies})).designs
    decoders = {"beam-2", "sample", "exact", "reward", "mbr"}
    views = {key.view for key in design.systems}
    assert {(key.view, key.decoder) for key in design.systems} == set(product(views, decoders))


def test_fewer_epochs_for_one_task_leave_the_other_models_alone():
    study = {"kind": "editing", "corpora": ["copy", "all"]}
    before, after = (
        {model.corpus.name: model for model in Plan(config(study | change)).models}
        for change in ({}, {"task_epochs": {"all": 17}})
    )
    assert after["all"].recipe.max_epochs == 17
    assert after["all"].name != before["all"].name
    assert after["copy"].name == before["copy"].name


def test_the_conda_environment_has_the_pinned_requirements():
    environment = yaml.safe_load((REPOSITORY / "envs/environment.yaml").read_text())
    assert (
        environment["dependencies"][-1]["pip"]
        == (REPOSITORY / "envs/requirements.txt").read_text().split()
    )


def test_a_recipe_of_ones_own_may_amend_or_replace_the_built_in_cured():
    def loaded(**recipes):
        return load_config(config(recipes={**recipes, "wide": {"base": "cured"}})).recipe("wide")

    amended, replaced = loaded(cured={"base": "cured", "dim": 64}), loaded(cured={"dim": 64})
    assert amended.departures() == {**loaded().departures(), "dim": 64}
    assert (amended.countdown, replaced.countdown, replaced.dim) == (True, False, 64)


@pytest.mark.parametrize("tests", [{"test": "dev"}, {"tests": {"tuning": "dev", "test": {}}}])
def test_a_test_set_may_be_the_dev_set(tests):
    settings = {"base": "multi30k-de-en", "dev": {"limit": 50}, **tests}
    corpus = load_config(config(corpora={"c": settings})).corpus("c")
    assert next(iter(corpus.test_sets.values())) == corpus.dev


@pytest.mark.parametrize("typed", ["[28-32]", "28-32", "[[28, 32]]", "[28 - 32]", "[28\u201332]"])
def test_further_test_buckets_change_the_decodes_and_no_model(typed, tmp_path):
    (path := tmp_path / "a.yaml").write_text(f"test_buckets: {typed}")
    check_config_files([path])
    usual, further = Plan(config(EDITING)), Plan(config(EDITING | yaml.safe_load(path.read_text())))
    assert further.designs[0].buckets == [(0, 10), (11, 15), (16, 20), (28, 32)]
    assert further.models[0].folder == usual.models[0].folder
    assert further.decodes[0].folder != usual.decodes[0].folder
