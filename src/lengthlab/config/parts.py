"""The formats in which a corpus's pairs may come, each with its own keys."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import AnyOf, Count, Name, Positive, Settings, SomeOf, Span
from lengthlab.config.tokenisation import no_is_norwegian


class Remote(Settings):
    """A file to download."""

    url: str
    """An http or https address."""
    checksum: str | None = Field(None, pattern=r"^(sha256:[0-9a-f]{64}|md5:[0-9a-f]{32})$")
    """`sha256:...` or `md5:...`."""
    login: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    """`X` takes the user and the password from `X_USER` and `X_PASSWORD`."""
    plain_http: bool = False
    """Whether that login may travel unencrypted. Otherwise it goes only over https."""

    @field_validator("url")
    @classmethod
    def _plain_web_address(cls, url: str) -> str:
        address = urlsplit(url)
        if address.username or address.password:
            raise ValueError("a login in the address would be logged; use the key 'login'")
        if address.scheme not in ("http", "https") or not address.path.strip("/."):
            raise ValueError("allowed: the http or https address of a file")
        return url


def _location(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Remote.model_validate(value)
    if not isinstance(value, str | Remote):
        raise ValueError("allowed: a path, or a mapping with the key 'url'")
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        return Remote(url=value)
    return value


Location = Annotated[str | Remote, BeforeValidator(_location)]
EditingTask = Literal["copy", "push", "pop", "shift", "unshift", "reverse"]


class Part(Settings):
    """One source of pairs. A subclass for each format adds its keys."""

    limit: Positive | None = None
    """Take only the first so many pairs."""

    def locations(self) -> dict[str, str | Remote]:
        """The keys that name a file or folder, with their values."""
        keys = ("source", "target", "tsv", "csv", "jsonl", "iwslt", "czeng", "europarl", "chats")
        return {key: getattr(self, key) for key in keys if getattr(self, key, None) is not None}

    @property
    def has_targets(self) -> bool:
        return True


class OwnPart(Part):
    """Text that the user brings, which is checked for signs that it is not what it is given as."""

    # It changes no pair, so no fingerprint holds it.
    as_is: bool = Field(False, exclude=True)
    """Read your own file although it does not look like sentences."""


class TextPart(OwnPart):
    """Two aligned files, with a sentence on each line. A probe's test set needs no target."""

    source: Location
    """A file with a sentence on each line."""
    target: Location | None = None
    """The aligned file. A probe's test set may lack it."""
    sgml: bool = False
    """Whether both are WMT's SGML."""

    @property
    def has_targets(self) -> bool:
        return self.target is not None


class ChatsPart(Part):
    """JSON Lines with `messages`. A last message from the assistant is the reference."""

    chats: Location
    """JSON Lines of messages, for a probe's test set."""
    references: bool = True
    """Whether each chat ends with the assistant's answer."""

    @property
    def has_targets(self) -> bool:
        return self.references


class DocumentsPart(Part):
    """A folder with a source in each file, and perhaps another with their references."""

    documents: str
    """A folder with an input in each file, for a probe's test set."""
    references: str | None = None
    """A folder with a file of the same name for each."""

    def locations(self) -> dict[str, str | Remote]:
        folders = {"documents": self.documents, "references": self.references}
        return {key: folder for key, folder in folders.items() if folder is not None}

    @property
    def has_targets(self) -> bool:
        return self.references is not None


def _column(value: Any) -> Any:
    """A column's number or title. `--config` gives a number as text."""
    value = no_is_norwegian(value)
    return int(value) if isinstance(value, str) and value.isdecimal() else value


Column = Annotated[Positive | str, BeforeValidator(_column)]


class TablePart(OwnPart):
    """One file with a row for each pair."""

    columns: Annotated[SomeOf[Column], Field(min_length=2, max_length=2)] | None = None
    """A table's source and target column, by title or by number from 1."""

    @property
    def names_columns(self) -> bool:
        return any(isinstance(column, str) for column in self.columns or ())

    @model_validator(mode="after")
    def _columns_can_be_found(self) -> Self:
        if self.names_columns and getattr(self, "header", None) is False:
            raise ValueError("with no header, `columns` must be numbers")
        return self


class TsvPart(TablePart):
    """One table of tab-separated text."""

    tsv: Location
    """A file of tab-separated text."""
    header: bool | None = None
    """Whether to skip its first row."""
    quoted: bool | None = None
    """Whether it has a spreadsheet's quoting."""

    @property
    def has_header(self) -> bool:
        return self.header or self.names_columns


def _tab_as_typed(delimiter: Any) -> Any:
    """A tab for \\t too, which YAML reads as one only between double quotes."""
    return "\t" if delimiter in ("\\t", "tab") else delimiter


class CsvPart(TablePart):
    """One table of comma-separated text."""

    csv: Location
    """A file of comma-separated text."""
    header: bool | None = None
    """True unless set. It must be set if `columns` are numbers."""
    delimiter: Annotated[Literal[",", ";", "\t", "|"] | None, BeforeValidator(_tab_as_typed)] = None
    """Needed only if the header does not show it."""

    @property
    def has_header(self) -> bool:
        return self.header is not False

    @model_validator(mode="after")
    def _first_row_is_known(self) -> Self:
        if self.columns and not self.names_columns and self.header is None:
            raise ValueError("with numbered `columns`, set `header` to true or false")
        return self


class JsonlPart(TablePart):
    """One file with a JSON object on each line."""

    jsonl: Location
    """A file with a JSON object on each line."""


class IwsltPart(Part):
    """Sets of talks from an IWSLT archive or folder."""

    iwslt: Location
    """An IWSLT archive or folder."""
    sets: SomeOf[Name]
    """Such as `train`, `dev2010` or `tst2010`."""


class CzengPart(Part):
    """A file in CzEng's six columns."""

    czeng: Location
    """A file in CzEng's six columns."""


class EuroparlPart(Part):
    """One split from the end of a Europarl v7 archive or folder, which has none of its own."""

    europarl: Location
    """A Europarl v7 archive or folder."""
    split: Literal["train", "dev", "test"]
    """Test is its last 8,000 pairs, and dev the 900 before."""
    train_size: Positive = 206_000
    """How many pairs before those are for training."""

    @property
    def sizes(self) -> dict[str, int]:
        """The pairs of each split, from the text's end backwards."""
        return {"test": 8_000, "dev": 900, "train": self.train_size}


class SacrebleuPart(Part):
    """Test sets that sacreBLEU fetches by name."""

    sacrebleu: SomeOf[str]
    """Test sets that sacreBLEU fetches, such as `wmt17`."""


class GeneratedPart(Part):
    """So many pairs of the generated language."""

    generated: int = Field(ge=1, le=100_000_000)
    """So many pairs of the generated language."""
    seed: Count
    """Which ones."""


# The lengths of strings in Variš & Bojar's three buckets.
SHORTER, TRAINED, LONGER = (0, 10), (11, 15), (16, 20)
# Each split's place in a bucket's shuffle is fixed, so that no sizes make the splits overlap.
_FIRST_PLACES = {"test": 0, "dev": 1_500, "train": 3_000}
_StringLength = Annotated[int, Field(ge=0, le=1_000)]


def _span_as_typed(span: Any) -> Any:
    """A bucket may be written as tables name it, 28-32, or as [28, 32]."""
    if isinstance(span, str) and (match := re.fullmatch(r"(\d+) *[-\u2013] *(\d+)", span)):
        return match.groups()
    if not isinstance(span, list | tuple):
        raise ValueError(f"{span!r} is no bucket; write its least and greatest length, as in 28-32")
    return span


_StringBucket = Annotated[tuple[_StringLength, _StringLength], BeforeValidator(_span_as_typed)]
StringBuckets = Annotated[AnyOf[_StringBucket], Field(max_length=20)]


class EditingPart(Part):
    """One split of the string-editing tasks."""

    editing: SomeOf[EditingTask]
    """String-editing tasks."""
    split: Literal["train", "dev", "test"]
    """Which of their strings."""
    train_size: int = Field(28_000, ge=1, le=60_000)
    """Strings for training."""
    test_size: int = Field(1_000, ge=1, le=1_500)
    """Strings for dev, and for each test bucket."""
    max_digits: int | None = Field(None, ge=1_000)
    """A test bucket has no more digits than this in all, as long strings decode slowly."""
    seed: Count = 0
    """Of the strings' shuffle; the same in every split."""
    further_buckets: StringBuckets = ()
    """Set by a study's `test_buckets`."""
    leading_one: bool = True
    """Whether each string starts with 1; the same in every split."""

    @property
    def first_place(self) -> int:
        """Where this split's strings start in each bucket's shuffle."""
        return _FIRST_PLACES[self.split]

    def numbers(self, bucket: Span) -> range:
        """A number for each string of the bucket. The empty string is left out.

        In binary, 5 is 101. That is its string with `leading_one`, and otherwise it is 01.
        """
        shortest, longest = max(bucket[0], 1), bucket[1]
        if self.leading_one:
            return range(2 ** (shortest - 1), 2**longest)
        return range(2**shortest, 2 ** (longest + 1))

    def strings_left(self, bucket: Span) -> int:
        """How many of the bucket's strings the earlier splits leave for this one."""
        numbers = self.numbers(bucket)
        return numbers.stop - numbers.start - self.first_place

    def size(self, bucket: Span) -> int:
        """How many strings this split takes from the bucket. A short one may run out of them."""
        if self.split == "train":
            return self.train_size
        fitting = self.max_digits // bucket[1] if self.max_digits else self.test_size
        return min(self.test_size, fitting, self.strings_left(bucket))

    @property
    def buckets(self) -> list[Span]:
        """The least and greatest length of each bucket of its strings, the shortest first."""
        usual = (SHORTER, TRAINED, LONGER) if self.split == "test" else (TRAINED,)
        return sorted([*usual, *self.further_buckets])

    @model_validator(mode="after")
    def _buckets_are_apart(self) -> Self:
        if self.further_buckets and self.split == "train":
            raise ValueError("further_buckets are for testing; training keeps to lengths 11-15")
        if self.max_digits and self.split == "train":
            raise ValueError("max_digits is for testing; the training set has its train_size")
        for low, high in self.further_buckets:
            if high < low:
                raise ValueError(f"the bucket {low}-{high} holds no string")
        # Another cut of the paper's buckets would mix dev strings with test strings.
        apart = sorted([*self.buckets, *({SHORTER, LONGER} - set(self.buckets))])
        for (low, high), (next_low, next_high) in pairwise(apart):
            if next_low <= high:
                raise ValueError(f"the buckets {low}-{high} and {next_low}-{next_high} overlap")
        return self

    @model_validator(mode="after")
    def _strings_suffice(self) -> Self:
        """Strings can run out with `leading_one`, which halves their number."""
        left = self.strings_left(TRAINED)
        if self.split == "train" and self.train_size > left:
            raise ValueError(f"train_size is {self.train_size}; allowed with leading_one: {left}")
        for low, high in self.buckets:
            if self.strings_left((low, high)) <= 0:
                raise ValueError(
                    f"with leading_one, {low}-{high} has strings for the test set only"
                )
        return self


PART_FORMATS: dict[str, type[Part]] = {
    "source": TextPart,
    "target": TextPart,
    "tsv": TsvPart,
    "csv": CsvPart,
    "jsonl": JsonlPart,
    "chats": ChatsPart,
    "documents": DocumentsPart,
    "iwslt": IwsltPart,
    "czeng": CzengPart,
    "europarl": EuroparlPart,
    "sacrebleu": SacrebleuPart,
    "generated": GeneratedPart,
    "editing": EditingPart,
}


def _part(data: Any) -> Any:
    """The part in the format that its keys name."""
    if isinstance(data, Mapping):
        for key, part_class in PART_FORMATS.items():
            if key in data:
                return part_class.model_validate(data)
    raise ValueError(f"names no data; allowed: a mapping with one of {', '.join(PART_FORMATS)}")


AnyPart = Annotated[Part, BeforeValidator(_part)]
