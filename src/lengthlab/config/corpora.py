"""Where a corpus comes from, and how its text is prepared."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import Count, Name, Positive, Settings, SomeOf, unknown
from lengthlab.config.builtin import BUILTIN_CORPORA


class Remote(Settings):
    url: str
    checksum: str | None = Field(None, pattern=r"^(sha256:[0-9a-f]{64}|md5:[0-9a-f]{32})$")
    # The prefix of two environment variables, <login>_USER and <login>_PASSWORD.
    login: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")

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
    limit: Positive | None = None

    def locations(self) -> dict[str, str | Remote]:
        """The keys that name a file or folder, with their values."""
        keys = ("source", "target", "tsv", "iwslt", "czeng")
        return {key: getattr(self, key) for key in keys if hasattr(self, key)}


class TextPart(Part):
    source: Location
    target: Location


class TsvPart(Part):
    tsv: Location
    columns: Annotated[SomeOf[Positive], Field(min_length=2, max_length=2)] | None = None
    header: bool | None = None
    quoted: bool | None = None


class IwsltPart(Part):
    iwslt: Location
    sets: SomeOf[Name]


class CzengPart(Part):
    czeng: Location


class SacrebleuPart(Part):
    sacrebleu: SomeOf[str]


class GeneratedPart(Part):
    generated: Positive
    seed: Count


class EditingPart(Part):
    editing: SomeOf[EditingTask]
    split: Literal["train", "dev", "test"]
    train_size: int = Field(28_000, ge=1, le=60_000)
    test_size: int = Field(1_000, ge=1, le=1_500)
    seed: Count = 0


PART_FORMATS: dict[str, type[Part]] = {
    "source": TextPart,
    "target": TextPart,
    "tsv": TsvPart,
    "iwslt": IwsltPart,
    "czeng": CzengPart,
    "sacrebleu": SacrebleuPart,
    "generated": GeneratedPart,
    "editing": EditingPart,
}


def _part(data: Any) -> Any:
    if isinstance(data, Mapping):
        for key, part_class in PART_FORMATS.items():
            if key in data:
                return part_class.model_validate(data)
    raise ValueError(f"names no data; allowed: a mapping with one of {', '.join(PART_FORMATS)}")


class Split(Settings):
    parts: tuple[Annotated[Part, BeforeValidator(_part)], ...] = Field(min_length=1)
    limit: Positive | None = None


def _names_data(split: Any) -> bool:
    keys = {*PART_FORMATS, "parts"}
    return isinstance(split, list) or (isinstance(split, Mapping) and bool(keys & set(split)))


def _split(data: Any) -> Any:
    if isinstance(data, Mapping) and "parts" in data:
        return data
    return {"parts": data if isinstance(data, list) else [data]}


# YAML reads Norwegian's code, `no`, as false.
Language = Annotated[
    str,
    BeforeValidator(lambda code: "no" if code is False else code),
    Field(pattern=r"^[a-z]{2,3}$"),
]


class Tokenisation(Settings):
    source: Language
    target: Language
    tokeniser: Literal["moses", "spaces"] = "moses"
    normalise_punctuation: bool = False
    split_hyphens: bool = False
    chinese: Literal["words", "characters"] = "words"


class Corpus(Tokenisation):
    base: str | None = None
    train: Annotated[Split, BeforeValidator(_split)]
    dev: Annotated[Split, BeforeValidator(_split)]
    test: Annotated[Split, BeforeValidator(_split)]
    drop_copies: bool = True
    drop_repeats: bool = False
    max_characters: int = Field(10_000, ge=1, le=100_000)
    max_held_out_characters: int = Field(10_000, ge=1, le=100_000)
    merges: Count = 10_000
    joint_bpe: bool = True
    bpe_words: Positive = 300_000
    restrict_pieces: bool = True
    shards: int = Field(1, ge=1, le=1_000)

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or data.get("base") is None:
            return data
        if str(data["base"]) not in BUILTIN_CORPORA:
            raise ValueError(unknown("base", str(data["base"]), list(BUILTIN_CORPORA)))
        base = BUILTIN_CORPORA[data["base"]]
        merged = {**base, **data}
        for name in ("train", "dev", "test"):
            other_languages = any(merged[side] != base[side] for side in ("source", "target"))
            if other_languages and "source" in base[name] and not _names_data(data.get(name)):
                raise ValueError(
                    f"the {name} files of {data['base']} are {base['source']} to {base['target']}; "
                    f"other languages need a {name} of their own"
                )
            if isinstance(given := data.get(name), Mapping):
                formats = {PART_FORMATS[key] for key in given if key in PART_FORMATS}
                same_format = formats <= {PART_FORMATS.get(key) for key in base[name]}
                # Two texts are replaced together, so that half a pair is never inherited.
                if same_format and "parts" not in given and TextPart not in formats:
                    merged[name] = {**base[name], **given}
        return merged

    @property
    def tokenisation(self) -> Tokenisation:
        return Tokenisation(**{key: getattr(self, key) for key in Tokenisation.model_fields})

    @property
    def is_generated(self) -> bool:
        parts = self.train.parts + self.dev.parts + self.test.parts
        return any(isinstance(part, GeneratedPart | EditingPart) for part in parts)
