"""A corpus: the parts that make each of its splits, and how its text is prepared."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import Name, Positive, Settings, unknown
from lengthlab.config.parts import (
    PART_FORMATS,
    AnyPart,
    ChatsPart,
    DocumentsPart,
    EditingPart,
    GeneratedPart,
    Part,
    Remote,
    TextPart,
)
from lengthlab.config.tokenisation import BleuTokeniser, Tokenisation, language_of

_MULTI30K = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
_MULTI30K_SHA256 = {
    "train.cs": "a65adb8b32e3bc664f21ecba7a6e7f6950fd1f405e135f7c312faabdb6255077",
    "train.de": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.cs": "b63226e05c4bd5dd6a42897d74b86a1b9d2c31498252c572b1ea7f7996927fcc",
    "val.de": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.cs": "200a4a74cc9560f051924abb9803be008d1908d77f747e9141aeb86dfd2797f1",
    "test_2016_flickr.de": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
}
_WIT3 = (
    "https://raw.githubusercontent.com/hlt-mt/WIT3/"
    "e43615b79232e9cc0fccc76d90fd1c658146d29d/archive/2017-01-trnted/texts"
)
_IWSLT_MD5 = {"de": "ca2b94d694150d4d6c5dc64c200fa589", "zh": "1c0ae40171d52593df8a6963d3828116"}
_CZENG = "http://ufallab.ms.mff.cuni.cz/~bojar/czeng20-data/czeng20-train.gz"
_EUROPARL = "https://www.statmt.org/europarl/v7/fr-en.tgz"
_EDITING_TASKS = ["copy", "push", "pop", "shift", "unshift", "reverse"]
_FAIRSEQ_PADDING = 8
# Text made by a program is already cut into words.
_WHOLE_WORDS = {"source": "xx", "target": "yy", "tokeniser": "spaces", "merges": 0}


def _multi30k(source: str, target: str) -> dict[str, Any]:
    def remote(name: str) -> dict[str, str]:
        return {"url": f"{_MULTI30K}/{name}.gz", "checksum": f"sha256:{_MULTI30K_SHA256[name]}"}

    stems = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
    splits = {
        split: {"source": remote(f"{stem}.{source}"), "target": remote(f"{stem}.{target}")}
        for split, stem in stems.items()
    }
    return {"source": source, "target": target, "merges": 4_000, **splits}


def _iwslt(source: str) -> dict[str, Any]:
    archive = {
        "url": f"{_WIT3}/{source}/en/{source}-en.tgz",
        "checksum": f"md5:{_IWSLT_MD5[source]}",
    }
    return {
        "source": source,
        "target": "en",
        "train": {"iwslt": archive, "sets": ["train"]},
        "dev": {"iwslt": archive, "sets": ["dev2010"]},
        "test": {"iwslt": archive, "sets": [f"tst{year}" for year in range(2010, 2016)]},
    }


def _editing(tasks: list[str]) -> dict[str, Any]:
    splits = {split: {"editing": tasks, "split": split} for split in ("train", "dev", "test")}
    return {**_WHOLE_WORDS, "pad_outputs": _FAIRSEQ_PADDING, **splits}


BUILTIN_CORPORA: dict[str, dict[str, Any]] = {
    "generated": {
        **_WHOLE_WORDS,
        "train": {"generated": 20_000, "seed": 1},
        "dev": {"generated": 300, "seed": 2},
        "test": {"generated": 300, "seed": 3},
    },
    "multi30k-de-en": _multi30k("de", "en"),
    "multi30k-en-de": _multi30k("en", "de"),
    "multi30k-en-cs": _multi30k("en", "cs"),
    "iwslt17-de-en": _iwslt("de"),
    "iwslt17-zh-en": _iwslt("zh"),
    "europarl-fr-en": {
        "source": "fr",
        "target": "en",
        "merges": 12_000,
        "shards": 12,
        **{split: {"europarl": _EUROPARL, "split": split} for split in ("train", "dev", "test")},
    },
    "czeng20-en-cs": {
        "source": "en",
        "target": "cs",
        "merges": 30_000,
        "normalise_punctuation": True,
        "split_hyphens": True,
        "drop_copies": False,
        "pad_outputs": _FAIRSEQ_PADDING,
        "shards": 128,
        "train": {"czeng": {"url": _CZENG, "login": "CZENG"}},
        "dev": {"sacrebleu": ["wmt13", "wmt14", "wmt15", "wmt16"]},
        "test": {"sacrebleu": ["wmt17", "wmt18", "wmt19", "wmt20"]},
    },
    **{task: _editing([task]) for task in _EDITING_TASKS},
    "all": _editing(_EDITING_TASKS),
}


class Split(Settings):
    """The training text, the dev set or one test set: its parts, pooled in order."""

    parts: tuple[AnyPart, ...] = Field(min_length=1)
    limit: Positive | None = None

    @property
    def has_targets(self) -> bool:
        return all(part.has_targets for part in self.parts)

    @property
    def has_whole_inputs(self) -> bool:
        """Whether it holds chats or documents, which are not sentences."""
        return any(isinstance(part, ChatsPart | DocumentsPart) for part in self.parts)

    @property
    def remotes(self) -> list[Remote]:
        """Each of its files that has an address."""
        places = (place for part in self.parts for place in part.locations().values())
        return [place for place in places if isinstance(place, Remote)]

    @model_validator(mode="after")
    def _targets_for_all_or_none(self) -> Self:
        if len({part.has_targets for part in self.parts}) > 1:
            raise ValueError("one part has no `target`; give every part one, or none")
        return self


def _names_data(split: Any) -> bool:
    """Whether a split, as the user wrote it, brings text of its own."""
    if isinstance(split, Mapping):
        return any(key in PART_FORMATS or key == "parts" for key in split)
    return isinstance(split, list) or split == "dev"


def _with_dev_as_test(corpus: Mapping[str, Any]) -> dict[str, Any]:
    """The corpus with its dev set in place of any test set that is given as the word `dev`."""

    def resolved(test: Any) -> Any:
        if test == "dev" and not corpus.get("dev"):
            raise ValueError("a test set is given as `dev`, and the corpus has no key 'dev'")
        return corpus["dev"] if test == "dev" else test

    changed = {"test": resolved(corpus.get("test"))}
    if isinstance(tests := corpus.get("tests"), Mapping):
        changed["tests"] = {name: resolved(test) for name, test in tests.items()}
    return {**corpus, **changed}


def _with_base(corpus: Mapping[str, Any]) -> dict[str, Any]:
    """The corpus with what it leaves out taken from the built-in one that is its `base`."""
    name = str(corpus["base"])
    if name not in BUILTIN_CORPORA:
        raise ValueError(unknown("base", name, list(BUILTIN_CORPORA)))
    base = BUILTIN_CORPORA[name]
    merged = {**base, **corpus}
    has_other_languages = any(
        # The first test spares most jobs the import of langcodes.
        merged[side] != base[side] and language_of(str(merged[side])) != base[side]
        for side in ("source", "target")
    )

    def inherited(split: str, given: Any) -> Any:
        if has_other_languages and "source" in base[split] and not _names_data(given):
            raise ValueError(
                f"the {split} files of {name} are {base['source']} to {base['target']}; "
                f"other languages need a {split} of their own"
            )
        return _amended(base[split], given)

    for split in ("train", "dev"):
        merged[split] = inherited(split, corpus.get(split, {}))
    tests = corpus.get("tests")
    if tests and "test" not in corpus:
        del merged["test"]  # Named test sets take the place of the base's one.
    else:
        merged["test"] = inherited("test", corpus.get("test", {}))
    if isinstance(tests, Mapping):
        merged["tests"] = {key: inherited("test", given) for key, given in tests.items()}
    return merged


def _amended(base: Mapping[str, Any], given: Any) -> Any:
    """A built-in split with the given keys changed, or the given split if it is another."""
    if not isinstance(given, Mapping):
        return given
    formats = {PART_FORMATS[key] for key in given if key in PART_FORMATS}
    same_format = formats <= {PART_FORMATS.get(key) for key in base}
    # Two texts are replaced together, so that half a pair is never inherited.
    amends = same_format and "parts" not in given and TextPart not in formats
    return {**base, **given} if amends else given


def _split(data: Any) -> Any:
    """A split in its full form. One part, or a list of parts, may stand for it."""
    if isinstance(data, Mapping) and "parts" in data:
        return data
    return {"parts": data if isinstance(data, list) else [data]}


AnySplit = Annotated[Split, BeforeValidator(_split)]
# The name of the one test set that the key `test` gives.
PLAIN_TEST = "test"


class Corpus(Tokenisation):
    """An entry of the `corpora` section."""

    base: str | None = None
    """A built-in corpus whose settings are the defaults."""
    train: AnySplit | None = None
    """A part, a list of parts, or `{parts: [...], limit: N}`. Needed only if something trains."""
    dev: AnySplit | None = None
    """Likewise."""
    test: AnySplit | None = None
    """Likewise, or `dev` to test on the dev set while you choose settings."""
    tests: dict[Name, AnySplit] = {}
    """In place of `test`: several test sets, by name."""
    drop_copies: bool = True
    """Drop training pairs whose two sides are the same."""
    drop_repeats: bool = False
    """Keep only the first of equal training pairs."""
    max_characters: int = Field(10_000, ge=1, le=100_000)
    """A longer training line is dropped."""
    max_held_out_characters: int = Field(10_000, ge=1, le=100_000)
    """A longer dev or test line is refused."""
    merges: int = Field(10_000, ge=0, le=1_000_000)
    """Of BPE; 0 keeps words whole."""
    joint_bpe: bool = True
    """With false, each language learns that many merges of its own."""
    bpe_words: Positive = 300_000
    """Merges are learned from this many of the commonest words, which bounds memory."""
    restrict_pieces: bool = True
    """Split further any piece that its language's training text lacks."""
    pad_outputs: int = Field(1, ge=1, le=1_024)
    """Unused pieces are added until the outputs are a multiple of this."""
    normalise_references: bool = True
    """Under `normalise_punctuation`, normalise the test references too."""
    disjoint_splits: bool = True
    """The generated language's train, dev and test sets share no source."""
    shards: int = Field(1, ge=1, le=1_000)
    """Parallel jobs to tokenise and encode in. It changes no result."""
    bleu_tokeniser: BleuTokeniser | None = None
    """One of sacreBLEU's; the language's own unless set."""

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        if data.get("base") is not None:
            data = _with_base(data)
        return _with_dev_as_test(data)

    @field_validator("train", "dev")
    @classmethod
    def _has_both_sides(cls, split: Split | None) -> Split | None:
        if split and split.has_whole_inputs:
            raise ValueError("chats and documents are only for a probe's test set")
        if split and not split.has_targets:
            raise ValueError("needs the key 'target'; only a test set may do without")
        return split

    @model_validator(mode="after")
    def _one_way_to_test(self) -> Self:
        if self.test and self.tests:
            raise ValueError("allowed: test or tests, not both; list every test set under tests")
        if not (self.test or self.tests):
            raise ValueError("needs the key 'test', or 'tests' with a name for each test set")
        return self

    @model_validator(mode="after")
    def _references_follow_the_training_text(self) -> Self:
        if self.normalise_references and not self.normalises(self.target):
            if "normalise_references" in self.model_fields_set:
                raise ValueError(
                    "normalise_references would have no effect; it needs normalise_punctuation: "
                    "true, the moses tokeniser, and a target other than zh"
                )
            vars(self)["normalise_references"] = False
        return self

    @model_validator(mode="after")
    def _splits_share_their_strings(self) -> Self:
        """Only splits of one shuffle of one set of strings are sure not to overlap."""
        parts = [part for part in self._parts if isinstance(part, EditingPart)]
        for key in ("leading_one", "seed"):
            if len({getattr(part, key) for part in parts}) > 1:
                raise ValueError(f"{key} must be the same in train, dev and every test set")
        return self

    @property
    def _splits(self) -> list[Split]:
        return [split for split in (self.train, self.dev, *self.test_sets.values()) if split]

    @property
    def _parts(self) -> list[Part]:
        return [part for split in self._splits for part in split.parts]

    @property
    def test_sets(self) -> dict[str, Split]:
        """Each test set, by its name."""
        return {PLAIN_TEST: self.test} if self.test else self.tests

    @property
    def remotes(self) -> list[Remote]:
        """Each of its files that has an address."""
        return [remote for split in self._splits for remote in split.remotes]

    @property
    def test_formats(self) -> set[type[Part]]:
        """The kinds of part in its test sets."""
        return {type(part) for split in self.test_sets.values() for part in split.parts}

    def with_test_parts(self, **changes: Any) -> Self:
        """The same corpus, with these keys changed in each part of its test sets."""

        def changed(split: Split) -> Split:
            parts = [{**part.model_dump(), **changes} for part in split.parts]
            return Split.model_validate({"parts": parts, "limit": split.limit})

        if self.test:
            return self.model_copy(update={"test": changed(self.test)})
        tests = {name: changed(split) for name, split in self.tests.items()}
        return self.model_copy(update={"tests": tests})

    @property
    def tokenisation(self) -> Tokenisation:
        return Tokenisation(**{key: getattr(self, key) for key in Tokenisation.model_fields})

    @property
    def is_generated(self) -> bool:
        """Whether a program wrote any of its text."""
        return any(isinstance(part, GeneratedPart | EditingPart) for part in self._parts)
