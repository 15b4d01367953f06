"""The `lengthlab` command. It gathers the files of commands/, and imports only the one it runs."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from io import TextIOWrapper
from typing import Any, cast

import typer
from typer.core import TyperGroup

from lengthlab.commands.options import FilesCommand
from lengthlab.errors import LengthlabError, printable

# Each is the function `command` in the file of its name. The text is for `lengthlab --help`.
COMMANDS = {
    "init": "Start a project.",
    "status": "Show a run's jobs, and the time left.",
    "clean": "List or remove the folders that a run no longer needs.",
    "translate": "Translate standard input with a model.",
    "probe": "Find where a model's output gets too short, too long or repetitive, and why.",
    "analyze": "Measure the output of any toolkit.",
    "gpu-check": "Check a GPU against the CPU, time it, and write a record to send us.",
}
_PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}


class _LazyCommands(Mapping[str, Any]):
    """The commands by name. Looking one up imports its file."""

    def __getitem__(self, name: str) -> Any:
        if name not in COMMANDS:
            raise KeyError(name)
        module = import_module(f"lengthlab.commands.{name.replace('-', '_')}")
        alone = typer.Typer(**_PLAIN)
        alone.command(name, cls=FilesCommand)(module.command)
        return typer.main.get_command(alone)

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = cast(Any, _LazyCommands())

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, pretty_exceptions_enable=False, **_PLAIN)


@app.callback()
def _group() -> None:
    """Measure why sequence models write output of the wrong length. Snakemake runs the studies."""


def main() -> None:
    """Run a command. A fault in the input is one line, with no traceback."""
    # Sentences are printed as they are read, whatever the locale.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        app()
    except (LengthlabError, OSError) as error:
        sys.exit(printable(f"lengthlab: {error}"))
