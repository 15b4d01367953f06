"""How often `looping` takes human text for a loop, and how many real loops it finds.

    python benchmarks/loop_calibration.py dev NTREX_FOLDER [--show]
    python benchmarks/loop_calibration.py held-out FOLDER... [--show]

NTREX's folder holds newstest2019.* and DOCUMENT_IDS.tsv. The dev set's lists, tables and code come
from this Python's library and packages, and the held-out set's from the folders that are given.
Rules may be set on the dev set only.
"""

import argparse
import csv
import gzip
import json
import random
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lengthlab.corpus.lines import normalise
from lengthlab.measures.repeats import find_loop

FOLDER = Path(__file__).parent / "loops"
PIECE = 800  # characters: about as long as the models' outputs
PIECES_OF_A_FILE = 8  # so that no large file decides a figure
LEAST_ROWS = 5
LANGUAGES = {".py": "Python", ".h": "C"}
ROWS = {
    "lists": re.compile(r"\s*(?:[-*+]|\d+[.)]) +\S"),
    "tables": re.compile(r"\s*(?:\|.*\||\+[-=+]+\+)\s*$"),
}


class Case(NamedTuple):
    group: str
    text: str


def lines_of(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode(errors="replace").removesuffix("\n").split("\n")


def files_in(*folders: Path | str) -> list[Path]:
    return sorted(path for folder in folders for path in Path(folder).rglob("*") if path.is_file())


def news(folder: Path) -> Iterator[Case]:
    documents = lines_of(folder / "DOCUMENT_IDS.tsv")
    for path in sorted(folder.glob("newstest2019*")):
        sentences = defaultdict(list)
        for document, line in zip(documents, lines_of(path), strict=True):
            sentences[document].append(line)
            yield Case(f"{path.suffix[1:]} sentences", line)
        for lines in sentences.values():
            yield Case(f"{path.suffix[1:]} documents", " ".join(lines))


def in_pieces(lines: Iterable[str]) -> Iterator[str]:
    piece = ""
    for line in lines:
        piece = normalise(f"{piece} {line}")
        if len(piece) >= PIECE:
            yield piece
            piece = ""
    if piece:
        yield piece


def name_of(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def some_of(pieces: Iterable[str], group: str, path: Path) -> Iterator[Case]:
    name, pieces = name_of(path), list(pieces)
    for piece in random.Random(name).sample(pieces, min(len(pieces), PIECES_OF_A_FILE)):
        yield Case(group, piece)


def code(files: Iterable[Path]) -> Iterator[Case]:
    for path in files:
        if path.suffix in LANGUAGES:
            yield from some_of(in_pieces(lines_of(path)), f"{LANGUAGES[path.suffix]} code", path)


def lists_and_tables(files: Iterable[Path]) -> Iterator[Case]:
    """Runs of rows in documents, and in docstrings."""
    for path in files:
        if path.name.removesuffix(".gz").endswith((".md", ".rst", ".py", "METADATA")):
            lines = lines_of(path)
            for group, row in ROWS.items():
                runs = [list(run) for is_row, run in groupby(map(row.match, lines), bool) if is_row]
                blocks = [[match.string for match in run] for run in runs if len(run) >= LEAST_ROWS]
                pieces = [piece for block in blocks for piece in in_pieces(block)]
                yield from some_of(pieces, group, path)


def model_outputs(folder: Path) -> Iterator[Case]:
    """The outputs, grouped by their labels."""
    with (folder / "labels.csv").open() as file:
        labels = {(row["model"], int(row["prompt"])): row for row in csv.DictReader(file)}
    for output in map(json.loads, lines_of(folder / "outputs.jsonl")):
        label = labels[output["model"], output["prompt"]][output["decoder"]]
        yield Case(f"{output['model']}, model-labelled {label}", output["text"])


def human_text(is_dev: bool, folders: list[Path]) -> list[Case]:
    library, headers, packages = map(sysconfig.get_path, ("stdlib", "include", "purelib"))
    sources = [path for path in files_in(library, headers) if "site-packages" not in path.parts]
    documents = files_in(packages)
    # Packages copy from one another, and a text counts once.
    dev = {*code(sources), *lists_and_tables(documents)}
    if is_dev:
        return [*news(folders[0]), *dev]
    used = set(map(name_of, [*sources, *documents]))  # in any version
    files = [path for path in files_in(*folders) if name_of(path) not in used]
    return list({*code(files), *lists_and_tables(files)} - dev)


def report(cases: Iterable[Case], shows_errors: bool) -> None:
    verdicts = defaultdict(list)
    for group, text in sorted(cases):
        loop = find_loop(normalise(text))
        verdicts[group].append(bool(loop))
        if shows_errors and bool(loop) != group.endswith("labelled loop"):
            print(f"{group}: {text[loop.start : loop.end][:200] if loop else text}")
    print("Called a loop:")
    for group, found in verdicts.items():
        print(f"{group:50} {sum(found)} of {len(found)} ({sum(found) / len(found):.2%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=("dev", "held-out"))
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print each false alarm and miss")
    options = parser.parse_args()
    written = human_text(options.set == "dev", options.folders)
    report([*written, *model_outputs(FOLDER / options.set)], options.show)


if __name__ == "__main__":
    main()
