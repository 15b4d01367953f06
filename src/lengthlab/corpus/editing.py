"""The string-editing tasks of Variš & Bojar."""

import random
from collections.abc import Callable, Iterator

from lengthlab.config.corpora import EditingPart

SHORTER, TRAINED, LONGER = (0, 10), (11, 15), (16, 20)
LENGTH_BUCKETS = (SHORTER, TRAINED, LONGER)
# The task, its argument and the bar come before the string.
HEADER_WORDS = 3

_EDITS: dict[str, Callable[[str, str], str]] = {
    "copy": lambda string, _: string,
    "push": lambda string, bit: string + bit,
    "pop": lambda string, _: string[:-1],
    "shift": lambda string, _: string[1:],
    "unshift": lambda string, bit: bit + string,
    "reverse": lambda string, _: string[::-1],
}


def editing_pairs(part: EditingPart) -> Iterator[tuple[str, str]]:
    """Each task's sources, such as `push 1 | 0 0`, and their edited strings."""
    strings = _strings(part)
    for task in part.editing:
        coins = random.Random(f"{part.seed} {task} {part.split}")
        for string in strings:
            argument = coins.choice("01") if task in ("push", "unshift") else "-"
            yield " ".join([task, argument, "|", *string]), " ".join(_EDITS[task](string, argument))


def _strings(part: EditingPart) -> list[str]:
    """Held-out strings have fixed places in the shuffle, so no sizes make the splits overlap."""
    size = part.test_size
    trained = _shuffled(TRAINED, part.seed)
    if part.split == "train":
        return trained[3_000 : 3_000 + part.train_size]
    if part.split == "dev":
        return trained[1_500 : 1_500 + size]
    return (
        _shuffled(SHORTER, part.seed)[:size] + trained[:size] + _shuffled(LONGER, part.seed)[:size]
    )


def _shuffled(bucket: tuple[int, int], seed: int) -> list[str]:
    # A number's binary digits after its leading 1 are a string; the empty one is left out.
    numbers = range(2 ** max(bucket[0], 1), 2 ** (bucket[1] + 1))
    chosen = random.Random(f"{seed} {bucket}").sample(numbers, min(len(numbers), 63_000))
    return [bin(number)[3:] for number in chosen]
