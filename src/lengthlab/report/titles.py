"""What a reader is shown in place of the names in scores.csv."""

from collections.abc import Iterable

from langcodes import Language

from lengthlab.stages.corpus import TestSet

METRIC_TITLES = {
    "bleu": "BLEU",
    "bleu_raw": "BLEU on raw references",
    "chrf": "chrF",
    "accuracy": "Exact match (%)",
    "length_ratio": "Length ratio",
    "length_ratio_searched": "Length ratio",
    "entropy": "Entropy (nats)",
    "mass": "Mass of the samples",
    "distinct": "Distinct samples",
    "empty": "Share empty",
    "capped": "Share cut off",
    "proven": "Share proven",
    "search_errors": "Share of search errors",
    "kl": "KL divergence (nats)",
    **{f"unique_{n}": f"Unique {n}-grams" for n in range(1, 7)},
}


def decoder_title(name: str) -> str:
    """`beam size 4` for `beam-4`. A remedy keeps the name that its user gave it."""
    kind, _, size = name.partition("-")
    if kind == "beam" and size.isdigit():
        return f"beam size {size}"
    return {"sample": "sampling", "exact": "exact search"}.get(name, name)


def language_pair(test: TestSet) -> str:
    """A test set's languages, such as `German to English`. Generated data has no real ones."""
    settings = test.corpus.settings
    if settings.is_generated:
        return "generated data"
    source, target = (Language.make(code).display_name() for code in settings.languages)
    return source if source == target else f"{source} to {target}"


def corpus_title(test: TestSet) -> str:
    """A test set's title, and its languages in brackets."""
    is_generated = test.corpus.settings.is_generated
    return test.title if is_generated else f"{test.title} ({language_pair(test)})"


def listed(items: Iterable[object]) -> str:
    """`a`, `a and b`, or `a, b and c`, with no item twice."""
    *first, last = dict.fromkeys(map(str, items))
    return f"{', '.join(first)} and {last}" if first else last
