"""A corpus: the parts that make each of its splits, and how its text is prepared."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lengthlab.config.base import Name, Positive, Settings, unknown
from lengthlab.config.bleu import BleuTokeniser
from lengthlab.config.builtin import BUILTIN_CORPORA
from lengthlab.config.languages import language_of
from lengthlab.config.parts import (
    PART_FORMATS,
    AnyPart,
    EditingPart,
    GeneratedPart,
    Part,
    Remote,
    TextPart,
)
from lengthlab.config.tokenisation import Tokenisation


class Split(Settings):
    """The training text, the dev set or one test set: its parts, pooled in order."""

    parts: tuple[AnyPart, ...] = Field(min_length=1)
    limit: Positive | None = None

    @property
    def has_targets(self) -> bool:
        return not any(map(_lacks_target, self.parts))

    @property
    def remotes(self) -> list[Remote]:
        """Each of its files that has an address."""
        places = (at for part in self.parts for at in part.locations().values())
        return [at for at in places if isinstance(at, Remote)]

    @model_validator(mode="after")
    def _targets_for_all_or_none(self) -> Self:
        if len(set(map(_lacks_target, self.parts))) > 1:
            raise ValueError("one part has no `target`; give every part one, or none")
        return self


def _lacks_target(part: Part) -> bool:
    return isinstance(part, TextPart) and part.target is None


def _names_data(split: Any) -> bool:
    keys = {*PART_FORMATS, "parts"}
    if isinstance(split, Mapping):
        return bool(keys & set(split))
    return isinstance(split, list) or split == "dev"


def _with_dev_as_test(corpus: Mapping[str, Any]) -> dict[str, Any]:
    """A test set given as the word `dev` is the dev set, for choosing settings."""

    def resolved(test: Any) -> Any:
        if test == "dev" and not corpus.get("dev"):
            raise ValueError("a test set is given as `dev`, and the corpus has no key 'dev'")
        return corpus["dev"] if test == "dev" else test

    changed = {"test": resolved(corpus.get("test"))}
    if isinstance(tests := corpus.get("tests"), Mapping):
        changed["tests"] = {name: resolved(test) for name, test in tests.items()}
    return {**corpus, **changed}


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
    if isinstance(data, Mapping) and "parts" in data:
        return data
    return {"parts": data if isinstance(data, list) else [data]}


AnySplit = Annotated[Split, BeforeValidator(_split)]
# The name of the one test set that the key `test` gives.
PLAIN_TEST = "test"


class Corpus(Tokenisation):
    """An entry of the `corpora` section."""

    base: str | None = None
    train: AnySplit | None = None
    dev: AnySplit | None = None
    test: AnySplit | None = None
    tests: dict[Name, AnySplit] = {}
    drop_copies: bool = True
    drop_repeats: bool = False
    max_characters: int = Field(10_000, ge=1, le=100_000)
    max_held_out_characters: int = Field(10_000, ge=1, le=100_000)
    merges: int = Field(10_000, ge=0, le=1_000_000)
    joint_bpe: bool = True
    bpe_words: Positive = 300_000
    restrict_pieces: bool = True
    pad_outputs: int = Field(1, ge=1, le=1_024)
    normalise_references: bool = True  # where the training targets are normalised
    disjoint_splits: bool = True  # of the generated language
    shards: int = Field(1, ge=1, le=1_000)
    bleu_tokeniser: BleuTokeniser | None = None

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return _with_dev_as_test(data if data.get("base") is None else cls._with_base(data))

    @staticmethod
    def _with_base(data: Mapping[str, Any]) -> dict[str, Any]:
        if str(data["base"]) not in BUILTIN_CORPORA:
            raise ValueError(unknown("base", str(data["base"]), list(BUILTIN_CORPORA)))
        base = BUILTIN_CORPORA[data["base"]]
        merged = {**base, **data}
        splits = ["train", "dev", "test"]
        if data.get("tests") and "test" not in data:
            # Named test sets take the place of the base's one.
            del merged[splits.pop()]
        other_languages = any(
            language_of(str(merged[side])) != base[side] for side in ("source", "target")
        )

        def inherited(split: str, given: Any) -> Any:
            if other_languages and "source" in base[split] and not _names_data(given):
                raise ValueError(
                    f"the {split} files of {data['base']} are {base['source']} to "
                    f"{base['target']}; other languages need a {split} of their own"
                )
            return _amended(base[split], given)

        for split in splits:
            merged[split] = inherited(split, data.get(split, {}))
        if isinstance(tests := data.get("tests"), Mapping):
            merged["tests"] = {name: inherited("test", given) for name, given in tests.items()}
        return merged

    @field_validator("train", "dev")
    @classmethod
    def _has_both_sides(cls, split: Split | None) -> Split | None:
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
    def _parts(self) -> list[Part]:
        splits = [self.train, self.dev, *self.test_sets.values()]
        return [part for split in splits if split for part in split.parts]

    @property
    def test_sets(self) -> dict[str, Split]:
        """Each test set, by its name."""
        return {PLAIN_TEST: self.test} if self.test else self.tests

    @property
    def remotes(self) -> list[Remote]:
        """Each of its files that has an address."""
        splits = [self.train, self.dev, *self.test_sets.values()]
        return [remote for split in splits if split for remote in split.remotes]

    @property
    def test_formats(self) -> set[type[Part]]:
        """The kinds of part in its test sets."""
        return {type(part) for split in self.test_sets.values() for part in split.parts}

    def with_test_parts(self, **changes: Any) -> Self:
        """The same corpus, with these keys changed in each part of its test sets."""

        def changed(split: Split) -> Split:
            parts = [{**part.model_dump(), **changes} for part in split.parts]
            return Split.model_validate({"parts": parts, "limit": split.limit})

        tests = {name: changed(split) for name, split in self.tests.items()}
        return self.model_copy(update={"test": self.test and changed(self.test), "tests": tests})

    @property
    def tokenisation(self) -> Tokenisation:
        return Tokenisation(**{key: getattr(self, key) for key in Tokenisation.model_fields})

    @property
    def is_generated(self) -> bool:
        """Whether a program wrote any of its text."""
        return any(isinstance(part, GeneratedPart | EditingPart) for part in self._parts)
