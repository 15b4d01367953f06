"""The examples in the README and docs/, read from the pages themselves."""

import re
from typing import NamedTuple

from support.project import REPOSITORY

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in REPOSITORY.glob("docs/*.md"))]


class Example(NamedTuple):
    page: str
    text: str


def examples(language):
    """Every fenced block of that language."""
    blocks = [
        Example(page, text)
        for page in PAGES
        for text in re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.S)
    ]
    assert blocks, f"the manual has no {language} block"
    return blocks


def on_page(page, language):
    return [block.text for block in examples(language) if block.page == page]


def commands():
    """Every distinct shell command, on one line and without its comment."""
    lines = [
        line for block in examples("sh") for line in block.text.replace("\\\n", "").splitlines()
    ]
    return list(dict.fromkeys(" ".join(line.split(" # ")[0].split()) for line in lines))


def readme_config(with_cure=False):
    """The text of mine.yaml, and if asked with the README's two numbered edits."""
    [text] = on_page("README.md", "yaml")
    if not with_cure:
        return text
    steps = re.findall(r"^\d\. .*", (REPOSITORY / "README.md").read_text(), re.M)
    [recipe], study = (re.findall(r"`(\w+: .+?)`", step) for step in steps)
    text = text.replace("studies:", f"  {recipe}\nstudies:").replace("    recipe: tiny\n", "")
    return text + "".join(f"    {key}\n" for key in study)


# A command is of the first kind whose pattern it has.
_KINDS = {
    "install": r"^(make|pip) ",
    "download a model": r"^lengthlab (probe|translate) ([\w-]+/|.* --server )",
    "need a cluster": r"--profile profiles/slurm",
    "take long": r"^snakemake .*--configfile",
    "use the quick run": r"^snakemake |results/quick",
    "analyze": r"^lengthlab analyze ",
}


def kind_of(command):
    """None for a command that no test would run."""
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, command)), None)


def commands_that(kind):
    chosen = [command for command in commands() if kind_of(command) == kind]
    assert chosen, f"the manual has no command of the kind {kind!r}"
    return chosen
