"""The options that several commands share, and how an option takes several files."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from lengthlab.errors import LengthlabError

ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL", help="A name on the Hugging Face hub, or a folder that holds a model."
    ),
]
Prompt = Annotated[str | None, Option(help="What the model reads, with {source} in it.")]
Chat = Annotated[bool | None, Option(help="Use the chat template. Default: if the model has one.")]
Stop = Annotated[str | None, Option(help="Text that ends an output, such as \\n.")]
SourceTag = Annotated[str | None, Option(help="The model's tag for the source language.")]
TargetTag = Annotated[str | None, Option(help="The model's tag for the output's language.")]
Revision = Annotated[str | None, Option(help="A branch, tag or commit on the hub.")]
MaxLength = Annotated[
    int | None, Option(min=1, max=10_000, help="The most tokens in a sentence's output.")
]
TrustCode = Annotated[bool, Option("--trust-code", help="Run code that is stored with the model.")]

BleuTokeniser = Annotated[
    str | None,
    Option(
        "--bleu-tokeniser",
        "--tokenize",
        help="One of sacreBLEU's, such as char or intl. Default: its own for the language.",
    ),
]
AsIs = Annotated[
    bool, Option("--as-is", help="Take every line as a sentence, whatever it looks like.")
]
ConfigFiles = Annotated[
    list[Path] | None,
    Option(
        "--configfile", "--configfiles", metavar="FILE...", help="The same as you give Snakemake."
    ),
]

_FILE_OPTIONS = {"--hyp", "--ref", "--src", "--configfile", "--configfiles"}


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None."""
    return {key: value for key, value in options.items() if value is not None}


class FilesCommand(TyperCommand):
    """A command that drops no file: `--hyp a b`, as from `--hyp *`, means `--hyp a --hyp b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {name for param in self.params if param.multiple for name in param.opts}
        names = [word.partition("=")[0] for word in args]
        for option in sorted(_FILE_OPTIONS - repeatable):
            if names.count(option) > 1:  # The parser would keep only the last.
                raise LengthlabError(f"{option} is given twice, and this command takes one")

        spread: list[str] = []
        option = ""
        for word, name in zip(args, names, strict=True):
            if word.startswith("--"):
                option = name
            elif option in _FILE_OPTIONS & repeatable and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)
