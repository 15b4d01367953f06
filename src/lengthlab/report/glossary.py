"""The words that a reader is shown: titles for the names in scores.csv, and the report's terms."""

import re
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
    "looping": "Share looping",
    "loop_start": "Mean start of a loop",
    "reasoning_length": "Length of reasoning",
    "reasoning_looping": "Share looping in reasoning",
    "proven": "Share proven",
    "search_errors": "Share of search errors",
    "mode_ratio_spread": "Foretold mode over samples",
    "mode_ratio_found": "Mode's length over samples'",
    "sample_spread": "Spread of lengths (pieces)",
    "token_cost": "Cost of a token (nats)",
    "kl": "KL divergence (nats)",
    **{f"unique_{n}": f"Unique {n}-grams" for n in range(1, 7)},
}
_DECODER_TITLES = {
    "sample": "sampling",
    "exact": "exact search",
    "by-length": "best of all lengths",
    "shipped": "as shipped",
}


def decoder_title(name: str) -> str:
    """`beam size 4` for `beam-4`. A remedy keeps the name that its user gave it."""
    kind, _, size = name.partition("-")
    if kind == "beam" and size.isdigit():
        return f"beam size {size}"
    return _DECODER_TITLES.get(name, name)


def settings_title(name: str) -> str:
    """A decoder's title in a sentence, after "at" or "with"."""
    return "the shipped settings" if name == "shipped" else decoder_title(name)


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


# Each term, a pattern that finds it, and what it means.
_TERMS = [
    ("source", r"sources?", "the text that a model is given"),
    ("reference", r"references?", "the correct output for a source, from the test set"),
    ("s", r"(?<!['’])s", "the percentage of each source's words that is kept, from its start"),
    (
        "beam search",
        r"beams?|k =",
        "looking for a probable output by keeping the most probable beginnings at each step. "
        "The beam's size, k, is how many; a wider beam searches harder",
    ),
    (
        "length penalty",
        r"length penalty",
        "beam search then ranks outputs by their log-probability over a power of their length, "
        "which favours longer ones than plain search does",
    ),
    (
        "generated language",
        r"generated language",
        "a made-up pair of languages that a program writes, so its true probabilities are known",
    ),
    ("greedy search", r"greedy", "a beam of size 1, which always takes the most probable word"),
    (
        "sampling",
        r"sampl(?:e|es|ing)",
        "drawing each word at random, by the model's own probabilities. Each output is a sample",
    ),
    (
        "exact search",
        r"exact(?! match|-match)|mode|proven",
        "looking for the mode, the one output that the model finds most probable. Its result is "
        "proven if it ruled out all others in the steps that it was allowed",
    ),
    (
        "the account",
        r"account|foret(?:old|ells?)|spread",
        "why even a perfect model's mode is short. Each token costs some log-probability, so the "
        "mode falls short of the samples' mean length by that cost times the square of the spread, "
        "which is the standard deviation of their lengths",
    ),
    (
        "search error",
        r"search errors?",
        "a beam's output that is less probable than exact search's",
    ),
    (
        "length ratio",
        r"length[ _]ratios?",
        "the outputs' total length over the references'. Under 1 is too short, over 1 too long",
    ),
    ("BLEU", r"BLEU", "how much wording outputs share with their references, from 0 to 100"),
    ("chrF", r"chrF", "like BLEU, but counted in characters"),
    ("exact match", r"exact[ -]match|accuracy", "the percentage of outputs that are wholly right"),
    (
        "n-gram",
        r"[\dn]-grams?",
        "n words in a row. Unique n-grams is the share of an output's n-grams that are not repeats",
    ),
    (
        "loop",
        r"loop(?:s|ing)?",
        "a stretch that an output says again and again, exactly or with small changes. It starts "
        "where the output first repeats itself",
    ),
    (
        "reasoning",
        r"reasoning",
        "what a model marks as its thinking. Every other measure is of the answer alone",
    ),
    ("entropy", r"entropy", "how unsure the model is: minus the mean log-probability of samples"),
    (
        "mass",
        r"mass",
        "the total probability of a source's distinct samples. Near 1, a few outputs hold it all",
    ),
    (
        "log-probability",
        r"log-probabilit(?:y|ies)|nats",
        "the natural logarithm of a probability, in nats. 0 is certain, and each 2.3 lower is "
        "ten times less probable",
    ),
    (
        "label smoothing",
        r"smoothing",
        "training a model to keep a little probability for every word, the end of the output too",
    ),
    ("KL divergence", r"divergence", "how far a model's probabilities are from the true ones"),
    (
        "truth",
        r"truth",
        "the true probabilities of the generated language, decoded as if they were a model",
    ),
    ("unigram", r"unigram", "a baseline that draws each word by its frequency alone"),
    ("bucket", r"buckets?", "the sentences or strings whose length lies in one range"),
    ("target", r"targets?", "the output side of a pair of sentences"),
    ("piece", r"pieces?", "a word or a part of one; the unit that a model reads and writes"),
    ("all-data model", r"all-data", "the model trained on all pairs, named full in tables"),
    ("join", r"joins?|joined", "several sentences put together as one"),
    ("fine-tuning", r"tun(?:ed|ing)", "further training of a model that is already trained"),
    ("routing", r"rout(?:ed|ing)", "giving each source to the model for its length"),
    ("tagging", r"tagg(?:ed|ing)", "training one model with a length tag before each source"),
    (
        "safe length",
        r"safe length",
        "the longest input up to which the length ratio stays within 10% of single sentences'",
    ),
    ("remedy", r"remed(?:y|ies)", "a further way to decode, which the config names"),
    ("decoder", r"decoders?", "a way to get outputs from a model, such as search or sampling"),
    ("recipe", r"recipes?", "a model's shape and how it is trained, as the config names them"),
    ("view", r"views?", "the change that was made to a model's data; full and prefix-100 are none"),
    ("slice", r"slices?", "a part of the test set"),
    ("seed", r"seeds?", "the number that fixes a training run's random choices"),
    ("gap", r"(?:a|is) gap", "a model that is left out, as it had too few pairs to train on"),
    ("merges", r"merges", "the rules, learned from the corpus, that build pieces from letters"),
    ("dev set", r"dev", "pairs held out of training, on which its progress is checked"),
    ("perplexity", r"perplexity", "about how many pieces a model hesitates among; lower is better"),
]


class Glossary:
    """The terms that a page has not explained so far."""

    def __init__(self) -> None:
        self._unexplained = list(_TERMS)

    def new_terms(self, *texts: str) -> list[tuple[str, str]]:
        """The terms that these texts are the first to use, with their meanings."""
        text, first_uses = "\n".join(texts), []
        for term in list(self._unexplained):
            name, pattern, meaning = term
            if match := re.search(rf"\b(?:{pattern})(?!\w)", text, re.IGNORECASE):
                self._unexplained.remove(term)
                first_uses.append((match.start(), name, meaning))
        return [(name, meaning) for _, name, meaning in sorted(first_uses)]
