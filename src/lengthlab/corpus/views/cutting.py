"""Finding a tokeniser's words again in the text that they came from."""

from difflib import SequenceMatcher

from lengthlab.corpus.spacing import spelling


def first_words(text: str, words: list[str], count: int) -> str:
    """The text as it was typed, up to the end of the first `count` of its words.

    For example, 2 of the words [It, 's, here, .] give "It's".
    """
    if count >= len(words):
        return text
    spellings = list(map(spelling, words))
    places = [place for place, character in enumerate(text) if not character.isspace()]
    typed, tokenised = "".join(text.split()), "".join(spellings)
    kept = sum(map(len, spellings[:count]))  # characters other than spaces
    if kept and typed != tokenised:
        kept = _aligned(kept, tokenised, typed)
    return text[: places[kept - 1] + 1] if kept else ""


def _aligned(place: int, tokenised: str, typed: str) -> int:
    """Where normalising changed some characters, the place in `typed` that matches `place`."""
    spans = SequenceMatcher(None, tokenised, typed, autojunk=False).get_opcodes()
    _, start, stop, typed_start, typed_stop = next(span for span in spans if span[2] >= place)
    return typed_stop if place == stop else min(typed_start + place - start, typed_stop)
