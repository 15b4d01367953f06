"""The string-editing tasks of Variš & Bojar."""

import random
from collections.abc import Callable, Iterator

from lengthlab.config.base import Span
from lengthlab.config.parts import LONGER, EditingPart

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


def bucket_sizes(part: EditingPart) -> list[int]:
    """How many strings each bucket of a held-out split has. A short one may run out of them."""
    return [min(part.test_size, part.strings_left(bucket)) for bucket in part.buckets]


def _strings(part: EditingPart) -> list[str]:
    first = part.first_place
    places = slice(first, first + (part.train_size if part.split == "train" else part.test_size))
    return [string for bucket in part.buckets for string in _shuffled(part, bucket)[places]]


def _shuffled(part: EditingPart, bucket: Span) -> list[str]:
    numbers = part.numbers(bucket)
    generator = random.Random(f"{part.seed} {bucket}")
    if bucket[1] <= LONGER[1]:
        chosen = generator.sample(numbers, min(len(numbers), 63_000))
    else:
        # `sample` cannot take so large a range. Repeats are rare here, and are dropped.
        draws = (generator.randrange(numbers.start, numbers.stop) for _ in range(4_000))
        chosen = list(dict.fromkeys(draws))
    strings = [f"{number:b}" for number in chosen]
    return strings if part.leading_one else [string[1:] for string in strings]
