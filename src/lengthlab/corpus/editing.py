"""The string-editing tasks of Variš & Bojar."""

import random
from collections.abc import Callable, Iterator

from lengthlab.config.base import Span
from lengthlab.config.parts import LONGER, EditingPart

# The task, its argument and the bar come before the string.
HEADER_WORDS = 3
# Each split's place in a bucket's shuffle is fixed, so that no sizes make the splits overlap.
_FIRST_PLACES = {"test": 0, "dev": 1_500, "train": 3_000}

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
    first = _FIRST_PLACES[part.split]
    totals = (2 ** (high + 1) - 2 ** max(low, 1) for low, high in part.buckets)
    return [min(part.test_size, total - first) for total in totals]


def _strings(part: EditingPart) -> list[str]:
    first = _FIRST_PLACES[part.split]
    places = slice(first, first + (part.train_size if part.split == "train" else part.test_size))
    return [string for bucket in part.buckets for string in _shuffled(bucket, part.seed)[places]]


def _shuffled(bucket: Span, seed: int) -> list[str]:
    # A number's binary digits after its leading 1 are a string; the empty one is left out.
    numbers = range(2 ** max(bucket[0], 1), 2 ** (bucket[1] + 1))
    generator = random.Random(f"{seed} {bucket}")
    if bucket[1] <= LONGER[1]:
        chosen = generator.sample(numbers, min(len(numbers), 63_000))
    else:
        # `sample` cannot take so large a range. Repeats are rare here, and are dropped.
        draws = (generator.randrange(numbers.start, numbers.stop) for _ in range(4_000))
        chosen = list(dict.fromkeys(draws))
    return [bin(number)[3:] for number in chosen]
