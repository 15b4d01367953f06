"""The manual's links and configs, and the commands that need a network. None starts a job."""

import pkgutil
import re
import shlex

import pytest
import typer
import yaml
from support import manual
from support.project import REPOSITORY

import lengthlab
from lengthlab import cli
from lengthlab.config.recipes import BASE_RECIPES
from lengthlab.pipeline.config import load_config


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", [*manual.PAGES, "CHANGELOG.md"])
def test_links_lead_to_a_file_and_to_its_heading(name):
    page = REPOSITORY / name
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert links
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("example", manual.examples("yaml"), ids=lambda example: example.page)
def test_every_config_is_valid_alone_or_added_to_the_readmes(example):
    config, shown = yaml.safe_load(manual.readme_config()), yaml.safe_load(example.text)
    if "name" in shown:
        config = shown
    elif "train" in shown:
        config["corpora"]["talks"] |= shown
    elif "plugins" in shown:
        config["plugins"] = [str(REPOSITORY / "configs" / name) for name in shown["plugins"]]
        config["studies"]["continuum"] |= shown["studies"]["check"]
    else:
        config |= {key: config.get(key, {}) | section for key, section in shown.items()}
    loaded = load_config(config)
    assert all(loaded.corpus(name) for name in config["corpora"])
    assert all(loaded.recipe(name) for name in config["recipes"])


def test_the_readmes_and_the_probes_configs_load_with_their_values():
    assert load_config(yaml.safe_load(manual.readme_config())).corpus("talks").merges == 4000
    [text] = manual.on_page("docs/probing.md", "yaml")
    assert load_config(yaml.safe_load(text)).studies["check"].joins == (1, 2, 4, 8)


@pytest.mark.parametrize(
    "text",
    [manual.readme_config(with_cure=True), *manual.on_page("docs/cures.md", "yaml")],
    ids=["README.md", "docs/cures.md"],
)
def test_a_cured_recipe_differs_from_its_plain_one_by_the_built_in_ingredients(text):
    config = load_config(yaml.safe_load(text))
    [study] = config.studies.values()
    plain, cured = (config.recipe(name).departures() for name in study.recipe)
    assert cured == plain | BASE_RECIPES["cured"] != plain
    assert study.plain == study.recipe[0]


@pytest.mark.parametrize("command", manual.commands_that("download a model"))
def test_a_command_that_downloads_a_model_has_real_options(command):
    _, name, *arguments = shlex.split(command.split(" < ")[0])
    parsed = typer.main.get_command(cli.app).commands[name].make_context(name, list(arguments))
    assert parsed.params["model"] == arguments[0]


def test_every_command_is_run_or_known_to_need_a_network():
    assert [command for command in manual.commands() if manual.kind_of(command) is None] == []


def test_the_readmes_verdicts_are_those_of_the_published_runs():
    text = (REPOSITORY / "README.md").read_text()
    rows = re.findall(r"^\| ([RVC]\d) \|[^|]+\| ([^|]+) \| (?:`([\w-]+)`)?", text, re.M)
    assert len(rows) == 19
    folder = ""
    for claim, stated, named in rows:
        folder = named or folder
        judged = lengthlab.load(REPOSITORY / "results/published" / folder).claims
        verdicts = set(judged.loc[judged["claim"] == claim, "verdict"]) - {"not run"}
        assert set(re.findall("supported|contradicted|inconclusive", stated)) == verdicts, claim


def test_every_public_name_exists():
    table = (REPOSITORY / "docs/python.md").read_text().partition("## The public surface")[2]
    cells = re.findall(r"^\| (`.+?) \|", table, re.M)
    names = re.findall(r"`([\w.]+)", " ".join(cells))
    assert "load" in names and "corpus.reasoning.split_reasoning" in names
    for name in names:
        assert callable(pkgutil.resolve_name(f"lengthlab.{name}")), name
