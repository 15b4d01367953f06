"""Signs that a file which is given as plain sentences holds something else."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lengthlab.corpus.lines import Line
from lengthlab.errors import LengthlabError


class Sign(NamedTuple):
    """A pattern that gives such a file away, and the shares of its lines that may match it.

    Blank lines do not count. No share is over 1, so a threshold that is left out is never passed.
    """

    kind: str
    pattern: str
    fix: str
    refuse_over: float = 1
    warn_over: float = 1


TOKENISED, ESCAPED = "tokenised", "escaped text"
_MARKUP = r"seg|doc|srcset|refset|tstset|mteval|dataset|tmx|tuv|html|url|talkid|\?xml|!doctype"
_TITLE = r'"?(?:id|source|src|target|tgt|trg|reference|ref|hypothesis|hyp|text|[a-z]{2})"?'
_SPECIAL = r"/?s|/?think|pad|eos|bos|extra_id_\d+|(?:start|end)_of_turn|\|\w+\|"
_KEEP = "keep just the sentences"
_SPLIT = "give each column a file, or read a corpus with"
_JOIN = "join the pieces into words first"
# fmt: off
SIGNS = [
    Sign("markup", rf"(?i)^\s*<(?:{_MARKUP})\b",
         f"{_KEEP}, or read a corpus with `sgml` or `iwslt`", refuse_over=0.02),
    Sign("JSON", r'^\s*(?:[\[\]{}],?\s*$|\[?\s*\{\s*"|\["|"\w+"\s*:\s*["\d\[{])|^\s+".*",$',
         f"{_KEEP}, or read it with `jsonl` or `chats` (--chats)", refuse_over=0.5),
    Sign("printed from Python", r"^\s*(?:\[?\{'\w+': |\['.*'\],?$)",
         "print just the sentences", refuse_over=0.5),
    Sign("fairseq's log", r"^[STHDPW]-\d+\t|^[HD]-\d+ +-?\d+\.\d",
         "keep its outputs, in order: grep ^D- | sort -V | cut -f3", refuse_over=0.3),
    Sign("OpenNMT's log", r"^(?:SENT|PRED) (?:\d+|SCORE):",
         "use the file of outputs that it wrote", refuse_over=0.3),
    Sign("a score", r"^-\d+\.\d\d+ +\S", _KEEP, refuse_over=0.8),
    Sign("an n-best list or a list of pairs", r" \|\|\| ", _KEEP, refuse_over=0.8),
    Sign("a table", r"^(?=.*\S +\S).*\S *\t *\S|^-?\d+(?:\.\d+)?\t\S",
         f"{_SPLIT} `tsv`", refuse_over=0.4),
    Sign("a table", r"\S *\t *\S", f"{_SPLIT} `tsv`", warn_over=0.8),
    Sign("CSV", r'^\d+[,;][^\d\s]|^".*"[,;]"', f"{_SPLIT} `csv`", refuse_over=0.8),
    Sign("CSV", r'[^\W\d][.!?][,;]"?[^\W\d]', f"{_SPLIT} `csv`", warn_over=0.5),
    Sign("quoted by the program that wrote it", r'^".*"$', _KEEP, warn_over=0.9),
    Sign("markup", r"^<(?!s>)(\w+)[^>]*>.*</\1>$", _KEEP, warn_over=0.5),
    Sign("a table's header", rf"(?i)^{_TITLE}(?:[,;\t]{_TITLE})+$",
         f"{_SPLIT} `csv` or `tsv`", warn_over=0),
    Sign("a model's special token", rf"<(?:{_SPECIAL})>|\[(?:PAD|SEP|CLS|/?INST)\]",
         "decode without those", refuse_over=0.5, warn_over=0),
    Sign("a model's tag for a language",
         r"^(?:[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}|__[a-z]{2,3}__)\b",
         "decode without special tokens", refuse_over=0.5),
    # A stray mark is a model's own slip, and changes the scores little.
    Sign("BPE", r"(?<=\S)@@(?: |$)",
         f"{_JOIN}: sed -E 's/@@( |$)//g'", refuse_over=0.02, warn_over=0),
    Sign("SentencePiece", "▁", f"{_JOIN}: sed 's/ //g; s/▁/ /g'", refuse_over=0.02, warn_over=0),
    Sign("OpenNMT's joiner", "￭", _JOIN, refuse_over=0.02),
    Sign("WordPiece", r"(?<= )##(?=\w)", _JOIN, refuse_over=0.05),
    # Maltese starts some words with this letter, but not a quarter of them.
    Sign("a tokeniser's pieces", r"(?<!\S)Ġ[a-z]\S* Ġ[a-z]\S*|\w</w>", _JOIN, refuse_over=0.3),
    Sign(ESCAPED, r"&(?:apos|quot|#\d+);| @-@ |\\u[0-9a-f]{4}",
         "unescape it first", refuse_over=0.05, warn_over=0.01),
    Sign(TOKENISED, r" [.,。、，](?= |$)|(?:[ぁ-ヿ一-鿿]{1,4} ){4}",
         "detokenise it, or the scores are not comparable with anyone else's", warn_over=0.5),
]
# fmt: on


def inspect(
    lines: Sequence[Line], insist: str, as_is: bool = False, allowed: Collection[str] = ()
) -> list[str]:
    """The warnings about these lines. Unless `as_is`, what cannot be sentences is refused.

    `insist` says how the user sets `as_is`. `allowed` are kinds that are no fault here.
    """
    lines = [line for line in lines if line.text.strip()]
    warnings = []
    for sign in SIGNS:
        if sign.kind in allowed:
            continue
        search = re.compile(sign.pattern).search
        matches = [(line, match[0]) for line in lines if (match := search(line.text[:1_000]))]
        is_refused = len(matches) > sign.refuse_over * len(lines)
        if is_refused or len(matches) > sign.warn_over * len(lines):
            line, seen = matches[0]
            message = (
                f"{line.file} holds {seen[-40:]!r} on line {line.number}: if that is {sign.kind}, "
                f"{sign.fix}. If it is meant as text, {insist}"
            )
            if is_refused and not as_is:
                raise LengthlabError(message)
            if message not in warnings:
                warnings.append(message)
    return warnings
