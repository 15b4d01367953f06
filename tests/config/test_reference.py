import re

import pytest
import yaml
from support.project import REPOSITORY

from lengthlab.config import corpora, parts, plots, pretrained, recipes, resources
from lengthlab.corpus.views.registry import view
from lengthlab.decoders.registry import decoder
from lengthlab.measures.metrics import METRICS
from lengthlab.pipeline import config as schema
from lengthlab.studies.kinds import STUDY_KINDS

SECTIONS = [
    *(schema.Config, plots.Plots, resources.Resources, resources.Demand, recipes.Recipe),
    pretrained.PretrainedRecipe,
    *(corpora.Corpus, corpora.Split, parts.Remote, *parts.PART_FORMATS.values()),
    *(design.settings_class for design in STUDY_KINDS.values()),
    *view.built_in.values(),
    *decoder.built_in.values(),
]
REFERENCE = (REPOSITORY / "docs/config.md").read_text()


def words_in_code(text):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", text))))


def test_the_config_reference_has_every_key_and_no_other():
    keys = {key for section in SECTIONS for key in section.model_fields}
    assert keys <= words_in_code(REFERENCE)
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", REFERENCE, re.M))
    assert words_in_code(first_cells) <= keys | {*decoder.built_in, *view.built_in}


def test_the_method_names_every_metric():
    named = words_in_code((REPOSITORY / "docs/method.md").read_text())
    assert set(METRICS) - named == {f"unique_{n}" for n in range(2, 6)}


def test_the_probes_config_is_valid():
    [text] = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/probing.md").read_text(), re.S)
    assert schema.load_config(yaml.safe_load(text)).studies["check"].joins == (1, 2, 4, 8)


def test_the_readmes_config_is_valid():
    [text] = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)
    assert schema.load_config(yaml.safe_load(text)).corpus("talks").merges == 4000


def test_the_readmes_two_edits_set_a_cured_model_beside_the_plain_one():
    readme = (REPOSITORY / "README.md").read_text()
    [text] = re.findall(r"```yaml\n(.*?)```", readme, re.S)
    steps = re.findall(r"^\d\. .*", readme, re.M)
    [recipe], study = (re.findall(r"`(\w+: .+?)`", step) for step in steps)
    text = text.replace("studies:", f"  {recipe}\nstudies:").replace("    recipe: tiny\n", "")
    config = schema.load_config(yaml.safe_load(text + "".join(f"    {key}\n" for key in study)))
    plain, cured = (config.recipe(name).departures() for name in config.studies["continuum"].recipe)
    assert cured == plain | recipes.BASE_RECIPES["cured"]
    assert config.studies["continuum"].plain == "tiny"


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{path.name}" for path in REPOSITORY.glob("docs/*.md"))]
)
def test_links_lead_somewhere(page):
    path = REPOSITORY / page
    links = re.findall(r"\]\((?!http)([^)#]+)", path.read_text())
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_cures_config_differs_from_its_plain_recipe_by_the_built_in_ingredients():
    [text] = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/cures.md").read_text(), re.S)
    config = schema.load_config(yaml.safe_load(text))
    plain, cured = (config.recipe(name).departures() for name in ("plain", "cured"))
    assert cured == plain | recipes.BASE_RECIPES["cured"] != plain
