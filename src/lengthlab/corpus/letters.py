"""Keeps whole what Moses and jieba would cut apart: a letter and its marks, or an unknown word.

They are shown a plain stand-in for the text, and their cuts are then made in the text itself:

    L’école <<unk>>.  ->  L'école UNK.  ->  L' école UNK .  ->  L’ école <<unk>> .
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import regex

UNKNOWN = "<unk>"
SPLIT_HYPHEN = "@-@"  # how Moses writes a hyphen that it split off
# The scripts that are written with no spaces between words.
UNSPACED = regex.compile(
    r"(?!\d)[\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)
# As fairseq, BERT, SentencePiece, AllenNLP, ParlAI and Moses' escaping write it.
_UNKNOWN = (
    r"(?i:<<unk>>|<\|?unk(?:nown)?\|?>|\[unk\]|__unk__|&lt;unk&gt;|<oov>)"
    r"|@@UNKNOWN@@|(?<![\p{Latin}\d_])_?UNK(?![\p{Latin}\d_])|UNKNOWNTOKENIN(?:REF|HYP)|⁇"
)
_UNKNOWN_WORD = regex.compile(_UNKNOWN)
# Combining marks, and what cannot be seen: joiners, soft hyphens, marks of direction.
_ATTACHED = r"[\p{M}\p{Cf}\x00-\x08\x0e-\x1b\x7f]"
_LETTER = regex.compile(rf"{_UNKNOWN}| |{_ATTACHED}*[^ ]{_ATTACHED}*")
_LEADING = regex.compile(rf"{_ATTACHED}*")
_INNER_APOSTROPHE = regex.compile(r"(?<=[^\W_])'(?=[^\W_])")
_SYMBOL = "§"  # Any symbol is a word of its own.
_CASELESS_LETTER = "א"  # Moses looks at case to tell an abbreviation from a sentence's end.
_LINES_TO_JUDGE = 1_000
_LONGEST_MEAN_WORD = 7  # in letters of an unspaced script, once it is cut into words
_STRAIGHT = str.maketrans("‘’", "''")


def folded(text: str) -> str:
    """The text with one spelling for the apostrophe, and one for the unknown word."""
    return _UNKNOWN_WORD.sub(UNKNOWN, text.translate(_STRAIGHT))


def is_unspaced_script(texts: Sequence[str]) -> bool:
    """Whether these lines are mostly in a script that needs no spaces between words."""
    sample = "".join(texts[:_LINES_TO_JUDGE]).replace(" ", "")
    return len(UNSPACED.findall(sample)) > len(sample) / 2


def lacks_spaces(texts: Sequence[str]) -> bool:
    """Whether these lines are mostly in an unspaced script, and were not cut into words."""
    sample = " ".join(texts[:_LINES_TO_JUDGE])
    has_long_words = len(UNSPACED.findall(sample)) > _LONGEST_MEAN_WORD * len(sample.split())
    return has_long_words and is_unspaced_script(texts)


@dataclass(frozen=True)
class WholeLetters:
    """Wraps a function that cuts text into words and changes no character."""

    cut: Callable[[str], list[str]]
    known: Collection[str]  # the letters and marks that `cut` keeps in a word
    by_characters: bool  # whether each letter of an unspaced script is a word
    keeps_apostrophes: bool  # whether İzmir'de is one word

    @cached_property
    def _stand_in(self) -> Callable[[str], str]:
        return cache(self._choose_stand_in)

    def words(self, text: str) -> list[str]:
        # 1. Write the text again with a stand-in for each letter.
        letters = _LETTER.findall(" ".join(text.split()))
        stand_ins = list(map(self._stand_in, letters))
        # Two unknown words in a row are two words.
        plain = "".join(
            "UNK " if stand_in == following == "UNK" else stand_in
            for stand_in, following in pairwise([*stand_ins, ""])
        )
        plain = plain.replace("DOTMULTI", "DOTMULTO")  # Moses takes that for a note of its own.
        if self.keeps_apostrophes:
            plain = _INNER_APOSTROPHE.sub(_CASELESS_LETTER, plain)

        # 2. Cut that, and give each of its words the letters that it stands for.
        remaining = (letter for letter in letters if letter != " ")
        words = []
        for plain_word in self.cut(plain):
            if plain_word == SPLIT_HYPHEN:
                next(remaining)
                words.append(SPLIT_HYPHEN)
                continue
            word, missing = "", len(plain_word)
            while missing > 0:
                letter = next(remaining)
                word += letter
                missing -= len(self._stand_in(letter))
            words.append(word)
        return words

    def _choose_stand_in(self, letter: str) -> str:
        """What `cut` sees for a space, an unknown word, or a character with its marks."""
        if _UNKNOWN_WORD.fullmatch(letter):
            return "UNK"
        visible = letter[_LEADING.match(letter).end() :] or _SYMBOL
        base, marks = visible[0], visible[1:]
        if UNSPACED.match(base) and self.by_characters:
            return _SYMBOL
        if not base.isalnum() or not self.known:
            return base.translate(_STRAIGHT)
        if base not in self.known:
            return _CASELESS_LETTER if base.isalpha() else base
        # Moses' lists of abbreviations hold the marks that it knows.
        return base + "".join(mark for mark in marks if mark in self.known)
