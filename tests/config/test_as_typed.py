import pytest
import yaml
from sacrebleu.metrics import BLEU

from lengthlab import LengthlabError
from lengthlab.config import tokenisation as bleu
from lengthlab.pipeline.config import load_config
from lengthlab.pipeline.estimate import describe
from lengthlab.pipeline.plan import Plan
from lengthlab.pipeline.run import Run

CONFIG = """\
name: x
studies:
  s:
    kind: truncation
    corpora: [c]
    recipe: r
    {study}
corpora:
  c: {{base: generated, tokeniser: moses, {corpus}}}
recipes:
  r: {{{recipe}}}
"""
LINES = {"study": 7, "corpus": 9, "recipe": 11}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LENGTHLAB_RUN", "")  # Run.new sets it.


def text(**typed):
    return CONFIG.format(**{**dict.fromkeys(LINES, ""), **typed})


def planned(tmp_path, **typed):
    (tmp_path / "c.yaml").write_text(text(**typed))
    return Run.new(yaml.safe_load(text(**typed)), None, ["c.yaml"]).plan


@pytest.mark.parametrize(
    ("section", "typed", "cause"),
    [
        ("recipe", "max_steps: 010", "base 8"),
        ("recipe", "dim: 010", "base 8"),
        ("recipe", "max_steps: 10.000", "as in 10000"),
        ("recipe", "max_steps: '10.500'", "as in 10500"),
        ("recipe", "max_steps: 10,000", "a comma ends a value"),
        ("recipe", "max_steps: 1:30", "base 60"),
        ("recipe", "max_steps: 1e4", "write digits alone"),
        ("recipe", "learning_rate: '0,001'", "like 0.001"),
        ("recipe", "layers: yes", "yes is no number"),
        ("recipe", "dropout: off", "off is no number"),
        ("corpus", "train: {limit: on}", "on is no number"),
        ("study", "samples: yes", "yes is no number"),
        ("study", "percents: [005, 010]", "base 8"),
        ("study", "remedies: {a: {kind: mbr, count: 1.000}}", "as in 1000"),
    ],
)
def test_a_number_that_yaml_misreads_is_refused_with_its_line(tmp_path, section, typed, cause):
    with pytest.raises(LengthlabError, match=rf"^c\.yaml, line {LINES[section]}: .*{cause}"):
        planned(tmp_path, **{section: typed})


def test_what_has_one_meaning_is_accepted(tmp_path):
    recipe = "max_steps: 10_000, layers: 2.0, clip_norm: 1.000, countdown: no, warmup_steps: 05"
    plan = planned(tmp_path, recipe=recipe, corpus="source: no, drop_copies: yes")
    read = plan.config.recipe("r")
    assert (read.max_steps, read.layers, read.clip_norm, read.warmup_steps) == (10_000, 2, 1, 5)
    assert plan.config.corpus("c").source == "no"


@pytest.mark.parametrize("typed", ["layers: true", "max_steps: '10.000'"])
def test_the_same_is_refused_where_there_is_no_file(typed):
    with pytest.raises(LengthlabError, match=rf"recipes\.r: {typed.partition(':')[0]}: "):
        load_config(yaml.safe_load(text(recipe=typed)))


@pytest.mark.parametrize(
    ("typed", "limit"),
    [
        ({"recipe": "dev_beam: 10000000"}, "1000,"),
        ({"recipe": "dim: 1000000000"}, "16384"),
        ({"recipe": "dim: 16384, layers: 1000"}, "20,000,000,000"),
        ({"recipe": "learning_rate: 3e4"}, "less than 1000"),
        ({"recipe": "length_penalty: 600"}, "equal to 9"),
        ({"study": "remedies: {a: {kind: sample, temperature: 1e-40}}"}, "0.000001"),
        ({"study": "remedies: {a: {kind: beam, word_reward: 1e30}}"}, "1000"),
        ({"corpus": "train: {generated: 10000000000}"}, "100000000,"),
        ({"study": f"seeds: {list(range(1000))}"}, "20,000 decodes"),
    ],
)
def test_an_absurd_value_is_refused_with_the_limit(tmp_path, typed, limit):
    with pytest.raises(LengthlabError, match=limit):
        planned(tmp_path, **typed)


def test_a_million_seeds_are_refused():
    config = yaml.safe_load(text())
    config["studies"]["s"]["seeds"] = list(range(1_000_000))
    with pytest.raises(LengthlabError, match=r"seeds: it lists 1,000,000 values, over .* 1,000$"):
        load_config(config)


def folders(corpus):
    return set(Plan(yaml.safe_load(text(study="percents: 50", corpus=corpus))).artifacts)


@pytest.mark.parametrize(
    ("plain", "spellings"),
    [
        ("de", "DE deu ger deu_Latn de-AT"),
        ("zh", "zh-CN zh-tw zho cmn zho_Hans"),
        ("pt", "pt_BR pt-br por"),
    ],
)
def test_every_spelling_of_a_language_plans_the_same_run(plain, spellings):
    for spelling in spellings.split():
        assert folders(f"target: {spelling}") == folders(f"target: {plain}")


def test_a_languages_name_is_refused_with_its_code():
    with pytest.raises(LengthlabError, match=r"c\.target: 'German' .*did you mean 'de'"):
        folders("target: German")


@pytest.mark.parametrize("pair", ["ja-en", "en-de", "en_cs", "de-fr", "en-zh"])
def test_a_pair_of_languages_is_no_language(pair):
    with pytest.raises(LengthlabError, match="looks like a pair of languages"):
        folders(f"target: {pair}")


@pytest.mark.parametrize(
    ("slip", "meant"), [("jp", "ja"), ("cn", "zh"), ("kr", "ko"), ("cz", "cs")]
)
def test_a_countrys_code_is_pointed_out_before_anything_runs(tmp_path, slip, meant):
    assert f"write {meant}." in describe(planned(tmp_path, corpus=f"source: en, target: {slip}"))
    assert "usual code" not in describe(planned(tmp_path, corpus=f"source: en, target: {meant}"))


def test_another_bleu_tokeniser_only_scores_again():
    new = folders("target: th, bleu_tokeniser: intl") - folders("target: th")
    assert {folder.parts[2] for folder in new} == {"scores"}


@pytest.mark.parametrize("language", ["en", *BLEU._TOKENIZER_MAP])
def test_bleus_tokeniser_is_sacrebleus_own_choice(language):
    expected = BLEU._TOKENIZER_MAP.get(language, BLEU.TOKENIZER_DEFAULT)
    assert bleu.bleu_tokeniser(language) == expected


def test_a_missing_extra_is_named_before_anything_runs(monkeypatch):
    monkeypatch.setattr(bleu, "find_spec", lambda module: None)
    with pytest.raises(LengthlabError, match=r"pip install 'lengthlab\[ja\]'"):
        folders("target: jpn")
    assert folders("target: jpn, bleu_tokeniser: char")
