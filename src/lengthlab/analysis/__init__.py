"""The workflow's measures, for the output of any toolkit. Never imports torch."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lengthlab.analysis.inputs import MAX_SAMPLED_LINES, Input, Reader, Text, Texts, inputs_of
from lengthlab.analysis.measuring import (
    MEASURES,
    Resampled,
    TestSet,
    listed_lines,
    summary,
    tokeniser_for,
)
from lengthlab.config import tokenisation as bleu
from lengthlab.config.tokenisation import doubt_about, language_code
from lengthlab.corpus.letters import is_unspaced_script, lacks_spaces
from lengthlab.corpus.lines import STANDARD_INPUT
from lengthlab.errors import LengthlabError
from lengthlab.measures.interface import select
from lengthlab.measures.looping import loop_growth
from lengthlab.measures.quality import signatures

EDGES = (10, 20, 30, 40, 50)


def analyze(
    hyp: Texts,
    ref: Texts | None = None,
    lang: str | None = None,
    src: Text | None = None,
    edges: Sequence[int] = EDGES,
    src_lang: str | None = None,
    *,
    samples: int = 1,
    bleu_tokeniser: str | None = None,
    as_is: bool = False,
) -> dict[str, Any]:
    """Score the detokenised output of one or more systems, against any number of references.

    One system gives its metrics as top-level keys. Several give `systems`, by name, and each after
    the first is tested against the first. docs/command-line.md lists all the keys.
    """
    lang = _language(lang)
    src_lang = _language(src_lang) if src_lang else None
    edges = list(map(int, edges))
    if not edges or any(low >= high for low, high in pairwise((0, *edges))):
        raise LengthlabError("bucket edges must be positive and rising")
    if not 1 <= samples <= MAX_SAMPLED_LINES:
        raise LengthlabError(f"samples is {samples}; allowed: 1 to {MAX_SAMPLED_LINES:,}")
    systems = inputs_of(hyp, "hyp", samples)
    references, sources = inputs_of(ref, "ref"), inputs_of(src, "src")
    _check_names(systems, references, sources)
    tokeniser = bleu.bleu_tokeniser(lang, bleu_tokeniser)
    if references:
        bleu.require_bleu_tokeniser(tokeniser)

    reader = Reader(references, sources, systems[0], samples, as_is)
    if reader.sources and not (src_lang or references):
        # A ratio to the source's length needs the source's punctuation counted as the output's is.
        is_alike = is_unspaced_script(reader.sources) or not _needs_no_spaces(lang)
        src_lang = lang if is_alike else "en"
    test = TestSet(reader.count, reader.references, reader.sources, lang, src_lang, tokeniser)
    of_references = test.of_references() if references else None
    slices = {"all": np.arange(reader.count), **test.buckets(edges)}
    results: dict[str, dict[str, Any]] = {}
    first: dict[str, Resampled] = {}  # the first system's, for each slice
    for system in systems:
        measured = test.of_outputs(reader.outputs(system), samples)
        summaries = {}
        for name, rows in slices.items():
            summaries[name], resampled = summary(select(measured.statistics, rows), first.get(name))
            first.setdefault(name, resampled)
        growth = loop_growth(measured.statistics).items()
        results[system.name] = {
            **summaries.pop("all"),
            "buckets": summaries,
            **listed_lines(test, measured),
            "loop_growth": [{"length": length, "looping": share} for length, share in growth],
        }

    ratio_to = None
    if references:
        ratio_to = "reference"
    elif sources:
        ratio_to = "source"
    shared = {
        "reference": MEASURES.scores(of_references) if of_references else {},
        "signatures": signatures(tokeniser, len(references)) if references else {},
        "unit": _unit(lang),
        "source_unit": _unit(src_lang) if sources else None,
        "ratio_to": ratio_to,
        "warnings": [
            *_warnings_about_spaces(reader, test, src_lang),
            *_warnings_about_languages(test, src_lang),
            *reader.warnings,
        ],
    }
    if len(systems) == 1:
        return {**results[systems[0].name], **shared}
    return {"systems": results, **shared}


def _language(tag: str | None) -> str:
    try:
        return language_code(tag or "")
    except ValueError as error:
        raise LengthlabError(f"the language: {error}") from None


def _unit(language: str | None) -> str:
    return tokeniser_for(language).settings.unit(language) if language else "words"


def _check_names(systems: list[Input], references: list[Input], sources: list[Input]) -> None:
    if not systems or len({system.name for system in systems}) < len(systems):
        raise LengthlabError("give at least one hypothesis file, and each only once")
    if len(sources) > 1:
        raise LengthlabError(f"give one source, not {len(sources)}")
    if sum(text.content == STANDARD_INPUT for text in (*systems, *references, *sources)) > 1:
        raise LengthlabError("only one text can come from standard input")


def _warnings_about_spaces(reader: Reader, test: TestSet, src_lang: str | None) -> Iterator[str]:
    """Text with no spaces between its words needs the right language, and the right tokeniser."""
    language = test.tokeniser.language
    name, lines = reader.target_sample
    if lacks_spaces(lines):
        if not _needs_no_spaces(language):
            yield f"{name} has few spaces, so word counts say little; is its language {language}?"
        if test.references and test.bleu_tokeniser in bleu.CUT_AT_SPACES:
            yield (
                f"{name} has few spaces, where BLEU's tokeniser {test.bleu_tokeniser} cuts, so "
                "BLEU says little; read chrF, or pass --bleu-tokeniser char"
            )
    if test.sources and lacks_spaces(test.sources) and not _needs_no_spaces(src_lang):
        yield f"{reader.source_name} has few spaces, so word counts say little; set --src-lang"


def _warnings_about_languages(test: TestSet, src_lang: str | None) -> Iterator[str]:
    language = test.tokeniser.language
    codes = dict.fromkeys((language, src_lang or language))
    yield from filter(None, map(doubt_about, codes))
    if test.sources and not test.references and _unit(language) != _unit(src_lang):
        yield (
            f"length_ratio is the output's {_unit(language)} over the source's {_unit(src_lang)}, "
            "so 1 is not the right length, and the lists of short and long outputs say little"
        )


def _needs_no_spaces(language: str | None) -> bool:
    return language == "zh" or _unit(language) == "characters"
