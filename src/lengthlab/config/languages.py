"""Language codes and names, as people write them."""

import re
from functools import cache
from typing import Any

SHORT_CODE = re.compile(r"[a-z]{2,3}")


def no_is_norwegian(code: Any) -> Any:
    """The code as it was typed. YAML reads Norwegian's, `no`, as false."""
    return "no" if code is False else code


@cache
def language_of(tag: str) -> str | None:
    """The language alone: de for DE, deu, de-AT and deu_Latn. None if this is no language tag."""
    from langcodes import Language, LanguageTagError

    try:
        code = Language.get(tag).prefer_macrolanguage().language or "und"
    except LanguageTagError:
        return None
    return code if SHORT_CODE.fullmatch(code) else None


def language_code(tag: str) -> str:
    """The code that lengthlab knows a language by. A ValueError if this is no language tag."""
    # Corpora and models still use some two-letter codes that the standard has replaced, like tl.
    if len(tag) == 2 and SHORT_CODE.fullmatch(tag.lower()):
        return tag.lower()
    if _is_a_pair(tag):
        raise ValueError(f"{tag!r} looks like a pair of languages; give one, such as {tag[-2:]}")
    if code := language_of(tag):
        return code
    named = _language_named(tag)
    guess = f" (did you mean {named!r}?)" if named else ""
    raise ValueError(f"{tag!r} is not a language code{guess}; allowed: such as en, deu or pt-BR")


def _is_a_pair(tag: str) -> bool:
    """Whether a tag is like en-de or ja-en. In pt-br and en-DE, the second part is a region."""
    from langcodes import Language, tag_is_valid

    match = re.fullmatch(r"([a-z]{2})[-_]([a-z]{2})", tag)
    if not match or match[1] == match[2] or not tag_is_valid(match[2]):
        return False
    return _spoken_in(match[2]) == match[2] or not Language.get(tag).speaking_population()


def _spoken_in(region: str) -> str | None:
    """The main language of the region with this code."""
    from langcodes import Language

    place = Language.make(territory=region.upper())
    return place.maximize().language if place.is_valid() and region != "zz" else None


def doubt_about(code: str) -> str | None:
    """A warning, if this is no language's code. A country's is the usual slip, as in jp and cz."""
    from langcodes import tag_is_valid

    # Kanuri has the code kr, but Korean needs a BLEU tokeniser of its own.
    if tag_is_valid(code) and code != "kr":
        return None
    usual = _spoken_in(code)
    guess = f"; for that country's, write {usual}" if usual else ""
    return f"{code} is not the usual code of a language, so English rules cut its words{guess}"


def _language_named(name: str) -> str | None:
    from langcodes import find

    try:
        return find(name).prefer_macrolanguage().language
    except LookupError:
        return None


def is_language(title: str, language: str) -> bool:
    """Whether a column's title is this language's code or name, as DE, deu_Latn and German are."""
    named = language_of(title)
    if named is None and len(title) > 3:
        named = _language_named(title)
    return named is not None and named == language_of(language)


def mentions_language(title: str, language: str) -> bool:
    """Whether a title, or a part of it as in text_de, is this language's code or name."""
    # A column titled "translation from German" holds no German.
    parts = re.findall(r"[^\W\d_]+", re.split(r"(?i)[\s_]from[\s_]", title)[0])
    return any(is_language(part, language) for part in (title, *parts))
