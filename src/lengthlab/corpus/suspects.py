"""Files that are given as plain sentences, and hold something else."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lengthlab.corpus.lines import Line
from lengthlab.errors import LengthlabError


class Sign(NamedTuple):
    """What gives such a file away."""

    pattern: str
    share: float  # It counts when over this share of the lines that are not blank have it.
    refuses: bool  # Otherwise it only warns.
    kind: str
    fix: str


_MARKUP = r"seg|doc|srcset|refset|tstset|mteval|dataset|tmx|tuv|html|url|talkid|\?xml|!doctype"
_TITLE = r'"?(?:id|source|src|target|tgt|trg|reference|ref|hypothesis|hyp|text|[a-z]{2})"?'
_SPECIAL = r"/?s|/?think|pad|eos|bos|extra_id_\d+|(?:start|end)_of_turn|\|\w+\|"
TOKENISED, ESCAPED = "tokenised", "escaped text"
_BPE = r"(?<=\S)@@(?: |$)"
_SPECIAL_TOKEN = rf"<(?:{_SPECIAL})>|\[(?:PAD|SEP|CLS|/?INST)\]"
_ESCAPE = r"&(?:apos|quot|#\d+);| @-@ |\\u[0-9a-f]{4}"
_UNDO = "join the pieces into words first"
# fmt: off
SIGNS = [
    Sign(rf"(?i)^\s*<(?:{_MARKUP})\b", 0.02, True,
         "markup", "keep just the sentences, or read a corpus with `sgml` or `iwslt`"),
    Sign(r'^\s*(?:[\[\]{}],?\s*$|\[?\s*\{\s*"|\["|"\w+"\s*:\s*["\d\[{])|^\s+".*",$', 0.5, True,
         "JSON", "keep just the sentences, or read a corpus with `jsonl`"),
    Sign(r"^\s*(?:\[?\{'\w+': |\['.*'\],?$)", 0.5, True,
         "printed from Python", "print just the sentences"),
    Sign(r"^[STHDPW]-\d+\t|^[HD]-\d+ +-?\d+\.\d", 0.3, True,
         "fairseq's log", "keep its outputs, in order: grep ^D- | sort -V | cut -f3"),
    Sign(r"^(?:SENT|PRED) (?:\d+|SCORE):", 0.3, True,
         "OpenNMT's log", "use the file of outputs that it wrote"),
    Sign(r"^-\d+\.\d\d+ +\S", 0.8, True,
         "a score", "keep just the sentences"),
    Sign(r" \|\|\| ", 0.8, True,
         "an n-best list or a list of pairs", "keep just the sentences"),
    Sign(r"^(?=.*\S +\S).*\S *\t *\S|^-?\d+(?:\.\d+)?\t\S", 0.4, True,
         "a table", "give each column a file, or read a corpus with `tsv`"),
    Sign(r"\S *\t *\S", 0.8, False,
         "a table", "give each column a file, or read a corpus with `tsv`"),
    Sign(r'^\d+[,;][^\d\s]|^".*"[,;]"', 0.8, True,
         "CSV", "give each column a file, or read a corpus with `csv`"),
    Sign(r'[^\W\d][.!?][,;]"?[^\W\d]', 0.5, False,
         "CSV", "give each column a file, or read a corpus with `csv`"),
    Sign(r'^".*"$', 0.9, False,
         "quoted by the program that wrote it", "keep just the sentences"),
    Sign(r"^<(?!s>)(\w+)[^>]*>.*</\1>$", 0.5, False,
         "markup", "keep just the sentences"),
    Sign(rf"(?i)^{_TITLE}(?:[,;\t]{_TITLE})+$", 0, False,
         "a table's header", "give each column a file, or read a corpus with `csv` or `tsv`"),
    Sign(_SPECIAL_TOKEN, 0.5, True, "a model's special token", "decode without those"),
    Sign(_SPECIAL_TOKEN, 0, False, "a model's special token", "decode without those"),
    Sign(r"^(?:[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}|__[a-z]{2,3}__)\b", 0.5, True,
         "a model's tag for a language", "decode without special tokens"),
    # A stray mark is a model's own slip, and changes the scores little.
    Sign(_BPE, 0.02, True, "BPE", f"{_UNDO}: sed -E 's/@@( |$)//g'"),
    Sign(_BPE, 0, False, "BPE", _UNDO),
    Sign("▁", 0.02, True, "SentencePiece", f"{_UNDO}: sed 's/ //g; s/▁/ /g'"),
    Sign("▁", 0, False, "SentencePiece", _UNDO),
    Sign("￭", 0.02, True, "OpenNMT's joiner", _UNDO),
    Sign(r"(?<= )##(?=\w)", 0.05, True, "WordPiece", _UNDO),
    # Maltese starts some words with this letter, but not a quarter of them.
    Sign(r"(?<!\S)Ġ[a-z]\S* Ġ[a-z]\S*|\w</w>", 0.3, True, "a tokeniser's pieces", _UNDO),
    Sign(_ESCAPE, 0.05, True, ESCAPED, "unescape it first"),
    Sign(_ESCAPE, 0.01, False, ESCAPED, "unescape it first"),
    Sign(r" [.,。、，](?= |$)|(?:[ぁ-ヿ一-鿿]{1,4} ){4}", 0.5, False,
         TOKENISED, "detokenise it, or the scores are not comparable with anyone else's"),
]
# fmt: on


def inspect(
    lines: Sequence[Line], insist: str, as_is: bool = False, allowed: Iterable[str] = ()
) -> list[str]:
    """The warnings about these lines. Unless `as_is`, what cannot be sentences is refused.

    `insist` says how the user sets `as_is`. `allowed` are kinds that are no fault here.
    """
    warnings = []
    for sign, line, seen in _shown([line for line in lines if line.text.strip()]):
        message = (
            f"{line.file} holds {seen!r} on line {line.number}: if that is {sign.kind}, "
            f"{sign.fix}. If it is meant as text, {insist}"
        )
        if sign.kind in allowed:
            continue
        if sign.refuses and not as_is:
            raise LengthlabError(message)
        if message not in warnings:
            warnings.append(message)
    return warnings


def _shown(lines: list[Line]) -> Iterator[tuple[Sign, Line, str]]:
    """Each sign that the lines show, with the first line that does, and the text that matches."""
    for sign in SIGNS:
        search = re.compile(sign.pattern).search
        found = [(line, match[0]) for line in lines if (match := search(line.text[:1_000]))]
        if len(found) > sign.share * len(lines):
            yield sign, found[0][0], found[0][1][-40:]
