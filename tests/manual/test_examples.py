"""The manual's offline commands and Python examples, run as they are printed, in a new project."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import manual
from support.project import FRESH, REPOSITORY, write_pairs
from support.warm import warm_python

from lengthlab.installed import init_project

pytestmark = pytest.mark.slow


def typed(command, folder, python=FRESH):
    """Run a line in a shell whose `snakemake` and `lengthlab` start on that Python."""
    functions = ""
    for program in ("snakemake", "lengthlab"):
        script = Path(sys.executable).with_name(program)
        functions += f'{program}() {{ {shlex.join([python, str(script)])} "$@"; }}\n'
    shell = ["bash", "-o", "pipefail", "-c", functions + command]
    done = subprocess.run(shell, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def folder(tmp_path, monkeypatch):
    init_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", manual.commands_that("take long"))
def test_a_long_run_plans_its_training(command, folder):
    for config in re.findall(r"results/published/\S+", command):
        (folder / config).parent.mkdir(parents=True)
        shutil.copyfile(REPOSITORY / config, folder / config)
    done = typed(f"{command} --dry-run --quiet rules", folder)
    assert re.search(r"^train +\d+$", done.stdout + done.stderr, re.M)


def test_the_commands_of_the_quick_run(folder):
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["run"] = ["editing"]
    config["corpora"] = {"copy": {"base": "copy", "train": {"limit": 200}, "pad_outputs": 1}}
    config["recipes"]["fast-editor"] |= {"dim": 16, "ff_dim": 16, "heads": 2, "max_length": 5}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    commands = manual.commands_that("use the quick run")
    printed = [typed(command, folder, warm_python()).stdout for command in commands]
    assert (folder / "results/quick/report.html").exists()
    assert any(re.fullmatch(r"[01 ]*\n", text) for text in printed)


def test_analyze_at_the_command_line_and_in_python(folder, capsys):
    write_pairs([folder / "test.de", folder / "test.en"], 20, seed=0)
    shutil.copyfile("test.en", "greedy.en")
    references = [line.split() for line in (folder / "test.en").read_text().splitlines()]
    (folder / "beam.en").write_text("".join(" ".join(words[1:]) + "\n" for words in references))
    ratio = 1 - len(references) / sum(map(len, references))

    [command] = manual.commands_that("analyze")
    assert re.search(rf"beam.* {ratio:.3f} ", typed(command, folder).stdout)
    [script] = manual.on_page("docs/command-line.md", "python")
    exec(script, {})
    assert float(capsys.readouterr().out.split()[0]) == pytest.approx(ratio)


def test_the_readmes_corpus_with_its_cure_and_the_manuals_plug_ins(folder):
    for seed, (split, count) in enumerate({"train": 60, "dev": 8, "test": 8}.items()):
        write_pairs([folder / f"data/{split}.de", folder / f"data/{split}.en"], count, seed)
    plugin, notebook = manual.on_page("README.md", "python")
    measure, decoder, view = manual.on_page("docs/plugins.md", "python")
    assert measure in plugin
    (folder / "ideas.py").write_text("\n\n".join([plugin, decoder, view]))

    config = yaml.safe_load(manual.readme_config(with_cure=True))
    for recipe in config["recipes"].values():
        recipe |= {"max_steps": 3, "max_length": 6}
    config["plugins"], config["plots"] = ["ideas.py"], {"dpi": 50}
    config["studies"]["continuum"] |= {"measures": ["digits"], "percents": [50, 100], "beams": [4]}
    config["studies"]["ideas"] = {
        "kind": "probe",
        "corpora": ["talks"],
        "recipe": "tiny",
        "beams": [4],
        "views": ["similar_lengths"],
        "remedies": {"longest": {"kind": "longest"}},
    }
    (folder / "mine.yaml").write_text(yaml.safe_dump(config))
    typed("snakemake --cores 8 --configfile mine.yaml", folder, warm_python())

    names = {}
    exec(notebook, names)
    run = names["run"]
    assert "digits" in set(run.scores["metric"])
    assert "C3" in set(run.claims["claim"])
    assert len(run.outputs(view="similar_lengths", decoder="longest")) == 8


def test_no_python_example_is_left_out():
    """Those of python.md run in workflow/test_ideas.py, on its finished run."""
    pages = {"README.md", "docs/command-line.md", "docs/plugins.md", "docs/python.md"}
    assert {example.page for example in manual.examples("python")} == pages
