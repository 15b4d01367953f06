"""Which of a table's named columns hold the source and the target."""

import re
from collections.abc import Sequence

from lengthlab.config.base import unknown
from lengthlab.config.languages import is_language, language_of, mentions_language
from lengthlab.config.parts import CsvPart, TablePart
from lengthlab.corpus.lines import Line

_ROLES = ({"source", "src"}, {"target", "tgt", "trg", "reference", "ref", "translation"})
# Beside one of these, a column titled `source` may only say where the pair was found.
_OTHER_SOURCES = {"text", "sentence", "original", "input"}
# They are the codes of Indonesian and Norwegian too.
_ROW_NUMBERS = ("id", "no")


def _plain(title: str) -> str:
    return title.strip('" ').lower()


def is_header(cells: Sequence[str], languages: Sequence[str]) -> bool:
    """Whether the first row's two chosen cells look like titles."""
    titles = set(map(_plain, cells))
    return len(titles) == 2 and all(_is_title(title, languages) for title in titles)


def _is_title(cell: str, languages: Sequence[str]) -> bool:
    shows = mentions_language if re.fullmatch(r"[a-z]+_[a-z]+", cell) else is_language  # text_de
    return cell in _ROLES[0] | _ROLES[1] or any(shows(cell, each) for each in languages)


def chosen_columns(
    header: Line, titles: Sequence[str], part: TablePart, languages: Sequence[str]
) -> tuple[int, int]:
    """The source's and the target's, from 0: those in `columns`, or else by their titles."""
    if not part.columns:
        advice = "; if this row is a pair, set `header: false`" * isinstance(part, CsvPart)
        return _by_title(header, titles, languages, advice)
    source, target = (
        column - 1 if isinstance(column, int) else _named(header, titles, column)
        for column in part.columns
    )
    if source == target:
        raise header.fault("`columns` names one column twice")
    if max(source, target) >= len(titles):
        raise header.fault(f"column {max(source, target) + 1} is missing; found {len(titles)}")
    return source, target


def _named(header: Line, titles: Sequence[str], name: str) -> int:
    found = [place for place, title in enumerate(titles) if _plain(title) == _plain(name)]
    if len(found) > 1:
        raise header.fault(f"{len(found)} columns are named {name!r}; give its number instead")
    if not found:
        raise header.fault(unknown("column", name, [f"{title:.40}" for title in titles[:20]]))
    return found[0]


def _by_title(
    header: Line, titles: Sequence[str], languages: Sequence[str], advice: str
) -> tuple[int, int]:
    def by_language(title: str, side: int) -> bool:
        is_row_number = title in _ROW_NUMBERS and len(titles) > 2
        code = title.removeprefix("translation.")  # as the Hugging Face hub's corpora have it
        return not is_row_number and is_language(code, languages[side])

    def by_role(title: str, side: int) -> bool:
        return title in _ROLES[side] or (side == 0 and title in _OTHER_SOURCES)

    readings: list[tuple[int, int]] = []
    for fits in (by_language, by_role):
        sources, targets = (
            [place for place, title in enumerate(titles) if fits(_plain(title), side)]
            for side in (0, 1)
        )
        readings += [(source, target) for source in sources for target in targets]
    if len(readings) == 1 and len(set(readings[0])) == 2:
        return readings[0]
    raise header.fault(
        f"cannot tell which of {', '.join(f'{title!r:.40}' for title in titles[:20])} are "
        f"{' and '.join(languages)}; name the source's and target's in `columns`{advice}"
    )


def refuse_swapped(
    header: Line, titles: Sequence[str], part: TablePart, languages: Sequence[str]
) -> None:
    """`titles` are those of the columns that are about to be read as source and target."""
    if part.as_is:
        return
    differ = language_of(languages[0]) != language_of(languages[1])
    for side, (name, title) in enumerate(zip(("source", "target"), titles, strict=True)):
        own, other = (mentions_language(title, languages[each]) for each in (side, 1 - side))
        # With `columns`, reading a table's target as the source is a choice.
        has_other_role = not part.columns and _plain(title) in _ROLES[1 - side]
        if (differ and other and not own) or has_other_role:
            raise header.fault(
                f"the column {title!r} would be read as the {name}, which is {languages[side]}; "
                "list the source's column and then the target's in `columns`, "
                "or set `as_is: true` if the header is wrong"
            )
