"""The remedies that the advice tries for each fault, from the mildest to the strongest."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lengthlab.decoders.interface import LONGEST_OUTPUT
from lengthlab.studies.probe.faults import CUT_OFF, FAULTS, LONG, REPEATS, SHORT

_GREEDY = {"do_sample": False}
_COOL = {"do_sample": True, "temperature": 0.7, "top_p": 0.9}
_WARM = {"do_sample": True, "temperature": 1.0, "top_p": 0.95}
_ONE_BEAM = {"num_beams": 1}

# A ban on long n-grams changes only an output that repeats. A penalty changes any, and sampling
# gives up the same answer each time.
_LOCAL: dict[str, list[dict[str, Any]]] = {
    REPEATS: [
        {"no_repeat_ngram_size": 8},
        {"repetition_penalty": 1.05},
        {"repetition_penalty": 1.1},
        {"repetition_penalty": 1.2},
        {"no_repeat_ngram_size": 4},
        _COOL | _ONE_BEAM,
        _WARM | _ONE_BEAM,
        {"repetition_penalty": 1.3, "no_repeat_ngram_size": 3},
    ],
    SHORT: [_GREEDY | _ONE_BEAM, _GREEDY | {"num_beams": 4, "length_penalty": 2.0}],
    LONG: [_GREEDY | _ONE_BEAM, _GREEDY | {"num_beams": 4, "length_penalty": 0.0}],
}
# Only the fields that every server takes.
_SERVED: dict[str, list[dict[str, Any]]] = {
    REPEATS: [
        {"frequency_penalty": 0.1},
        {"frequency_penalty": 0.3},
        {"frequency_penalty": 0.6},
        _COOL,
        _WARM,
        {"frequency_penalty": 1.0},
    ],
    SHORT: [_GREEDY],
    LONG: [_GREEDY],
}
_CAP_FACTORS = (2, 4, 8)
# What Transformers does where a model's own settings are silent.
_NO_BANS = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "encoder_no_repeat_ngram_size": 0}
_NO_LEAST_LENGTH = {"min_length": 0, "min_new_tokens": 0}
_UNSET = _GREEDY | _ONE_BEAM | _NO_BANS | _NO_LEAST_LENGTH


class Remedy(NamedTuple):
    """A change to how a model is run. The default changes nothing."""

    settings: dict[str, Any] = {}  # by the names of GenerationConfig
    cap: int | None = None
    split: bool = False

    @property
    def title(self) -> str:
        parts = [f"{key}={value}" for key, value in self.settings.items()]
        if self.cap:
            parts.append(f"a cap of {self.cap:,} tokens")
        if self.split:
            parts.append("splitting the input into sentences")
        return ", ".join(parts) or "no change"


def remedies(
    fault: str, so_far: Remedy, shipped: Mapping[str, Any], cap: int, is_served: bool
) -> Iterator[Remedy]:
    """`so_far` with each further change that may end the fault. `cap` is the one as shipped."""
    if fault == CUT_OFF:
        higher = (min(factor * (so_far.cap or cap), LONGEST_OUTPUT) for factor in _CAP_FACTORS)
        yield from (so_far._replace(cap=cap) for cap in dict.fromkeys(higher))
    else:
        # A server's own settings are unknown, so nothing can be left out as one of them.
        in_force = ({} if is_served else _UNSET | dict(shipped)) | so_far.settings
        changes = (_SERVED if is_served else _LOCAL)[fault]
        if fault != REPEATS and not is_served:  # The model's own settings may be the cause.
            changes = [_NO_BANS if fault == SHORT else _NO_LEAST_LENGTH, *changes]
        for change in changes:
            if new := {key: value for key, value in change.items() if in_force.get(key) != value}:
                yield so_far._replace(settings=_in_effect(so_far.settings | new, new))
    if fault != LONG and not so_far.split:
        yield so_far._replace(split=True)


def _in_effect(settings: dict[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, less the earlier ones that the new ones make idle."""
    idle = []
    if new.get("do_sample") is False:
        idle += ["temperature", "top_p"]
    if new.get("num_beams") == 1:
        idle.append("length_penalty")
    return {key: value for key, value in settings.items() if key not in idle}


def bans_repeats(remedy: Remedy) -> bool:
    """Whether it forbids or penalises text for having been written before."""
    neutral = _NO_BANS | {"frequency_penalty": 0}
    return any(remedy.settings.get(key, value) != value for key, value in neutral.items())


def most_remedies(is_served: bool) -> int:
    """The most that are tried on one set of inputs, and one for what was chosen on another."""
    return 1 + sum(len(list(remedies(fault, Remedy(), {}, 1, is_served))) for fault in FAULTS)
