"""How probable a model finds it to stop at each word of a reference."""

from typing import NamedTuple

import numpy as np

from lengthlab.models.interface import Codec, Model


class Stop(NamedTuple):
    """A place where an output could end. The first is before any word, the last after them all."""

    words: int  # how many come before it
    last_words: str  # those since the place before
    log_prob_so_far: float  # of beginning with those words
    log_prob: float  # of writing those words and then ending


def stops_along(model: Model, source: str, reference: str) -> list[Stop]:
    """There are none if the model lacks the positions to write the whole reference."""
    codec = model.codec
    [ids], room = codec.encode_targets([reference]), codec.room(codec.encode_sources([source]))
    if room is not None and len(ids) >= room[0]:
        return []
    tokens = model.score(source, reference)  # a row for each id, and one for the end token
    so_far = np.concatenate([[0.0], tokens["log_prob"].cumsum()])  # before each row
    words = codec.words(ids)
    stops: list[Stop] = []
    for count, place in _word_ends(codec, ids).items():
        last_words = " ".join(words[stops[-1].words if stops else 0 : count])
        ended = so_far[place] + tokens["end_log_prob"][place]
        stops.append(Stop(count, last_words, float(so_far[place]), float(ended)))
    return stops


def as_scored(codec: Codec, reference: str) -> str:
    """The reference, with the unknown token in place of any text that the model cannot write."""
    [ids] = codec.encode_targets([reference])
    return " ".join(codec.words(ids)) if codec.unknown_token in ids else reference


def _word_ends(codec: Codec, ids: list[int]) -> dict[int, int]:
    """For each count of whole words, how many of the ids write just those."""
    words = codec.words(ids)
    ends: dict[int, int] = {}
    for place in range(len(ids)):
        written = codec.words(ids[:place])
        if written == words[: len(written)]:  # Otherwise the last word is only begun.
            ends.setdefault(len(written), place)
    return dict(sorted({**ends, len(words): len(ids)}.items()))
