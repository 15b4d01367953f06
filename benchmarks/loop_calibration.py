"""How often `looping` takes human text for a loop, and how many real loops it finds.

    python benchmarks/loop_calibration.py NTREX_FOLDER [--half dev] [--show]

The folder holds NTREX's newstest2019.* and DOCUMENT_IDS.tsv. Lists, tables and code come from this
Python's library and packages. Thresholds may be set on the half `dev` only.
"""

import argparse
import csv
import json
import random
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from lengthlab.corpus.lines import normalise
from lengthlab.measures.repeats import find_loop

FOLDER = Path(__file__).parent / "loops"
HALVES = ("dev", "held-out")
PIECE = 800  # characters: about as long as the models' outputs
PIECES_OF_A_FILE = 8  # so that no large file decides a figure
LEAST_ROWS = 5
ROWS = {
    "lists": re.compile(r"\s*(?:[-*+]|\d+[.)]) +\S"),
    "tables": re.compile(r"\s*(?:\|.*\||\+[-=+]+\+)\s*$"),
}


class Case(NamedTuple):
    group: str
    half: str
    text: str


def half_of(name: str) -> str:
    return HALVES[crc32(name.encode()) % 2]


def lines_of(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8", errors="replace").removesuffix("\n").split("\n")


def news(folder: Path) -> Iterator[Case]:
    documents = lines_of(folder / "DOCUMENT_IDS.tsv")
    for path in sorted(folder.glob("newstest2019*")):
        sentences = defaultdict(list)
        for document, line in zip(documents, lines_of(path), strict=True):
            sentences[document].append(line)
            yield Case(f"{path.suffix[1:]} sentences", half_of(document), line)
        for document, lines in sentences.items():
            yield Case(f"{path.suffix[1:]} documents", half_of(document), " ".join(lines))


def in_pieces(lines: Iterable[str]) -> Iterator[str]:
    piece = ""
    for line in lines:
        piece = normalise(f"{piece} {line}")
        if len(piece) >= PIECE:
            yield piece
            piece = ""
    if piece:
        yield piece


def some_of(pieces: Iterable[str], group: str, path: Path) -> Iterator[Case]:
    name, pieces = f"{path.parent.name}/{path.name}", list(pieces)
    for piece in random.Random(name).sample(pieces, min(len(pieces), PIECES_OF_A_FILE)):
        yield Case(group, half_of(name), piece)


def code() -> Iterator[Case]:
    for group, place, pattern in (("Python", "stdlib", "*.py"), ("C", "include", "*.h")):
        root = Path(sysconfig.get_path(place))
        for path in sorted(root.rglob(pattern)):
            if "site-packages" not in path.relative_to(root).parts:
                yield from some_of(in_pieces(lines_of(path)), f"{group} code", path)


def lists_and_tables() -> Iterator[Case]:
    """Runs of rows in the packages' documents, and in their docstrings."""
    for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*")):
        if path.is_file() and (path.suffix in (".md", ".rst", ".py") or path.name == "METADATA"):
            lines = lines_of(path)
            for group, row in ROWS.items():
                runs = [list(run) for is_row, run in groupby(map(row.match, lines), bool) if is_row]
                blocks = [[match.string for match in run] for run in runs if len(run) >= LEAST_ROWS]
                pieces = [piece for block in blocks for piece in in_pieces(block)]
                if pieces:
                    yield from some_of(pieces, group, path)


def model_outputs() -> Iterator[Case]:
    """The outputs, grouped by their labels. A prompt's outputs are in the same half."""
    with (FOLDER / "labels.csv").open() as file:
        labels = {(row["model"], int(row["prompt"])): row for row in csv.DictReader(file)}
    for output in map(json.loads, lines_of(FOLDER / "outputs.jsonl")):
        label = labels[output["model"], output["prompt"]][output["decoder"]]
        half = HALVES[output["prompt"] % 2]
        yield Case(f"{output['model']}, model-labelled {label}", half, output["text"])


def report(cases: Iterable[Case], halves: list[str], shows_errors: bool) -> None:
    verdicts: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for group, half, text in cases:
        if half in halves:
            loop = find_loop(normalise(text))
            verdicts[group][half].append(bool(loop))
            if shows_errors and bool(loop) != group.endswith("labelled loop"):
                print(f"{group}: {text[loop.start : loop.end][:200] if loop else text}")
    print(f"{'called a loop':50}", *(f"{half:>24}" for half in halves))
    for group, by_half in sorted(verdicts.items()):
        counts = [(sum(by_half[half]), len(by_half[half])) for half in halves]
        cells = [f"{loops} of {count} ({loops / max(count, 1):.2%})" for loops, count in counts]
        print(f"{group:50}", *(f"{cell:>24}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ntrex", type=Path)
    parser.add_argument("--half", choices=HALVES, help="only this half")
    parser.add_argument("--show", action="store_true", help="print each false alarm and miss")
    options = parser.parse_args()
    # Packages copy from one another, and a text counts once.
    written = {case.text: case for case in (*code(), *lists_and_tables())}
    cases = [*news(options.ntrex), *written.values(), *model_outputs()]
    report(cases, [options.half] if options.half else list(HALVES), options.show)


if __name__ == "__main__":
    main()
