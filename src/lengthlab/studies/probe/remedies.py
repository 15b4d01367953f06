"""The remedies that the advice tries for each fault, from the mildest to the strongest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lengthlab.decoders.interface import LONGEST_OUTPUT
from lengthlab.studies.probe.faults import CUT_OFF, FAULTS, LONG, REPEATS, SHORT

_GREEDY = {"do_sample": False}
_COOL = {"do_sample": True, "temperature": 0.7, "top_p": 0.9}
_WARM = {"do_sample": True, "temperature": 1.0, "top_p": 0.95}
_ONE_BEAM = {"num_beams": 1}
_NO_BANS = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "encoder_no_repeat_ngram_size": 0}
_NO_LEAST_LENGTH = {"min_length": 0, "min_new_tokens": 0}
# What Transformers does where a model's own settings are silent.
_UNSET = _GREEDY | _ONE_BEAM | _NO_BANS | _NO_LEAST_LENGTH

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
    SHORT: [_NO_BANS, _GREEDY | _ONE_BEAM, _GREEDY | {"num_beams": 4, "length_penalty": 2.0}],
    LONG: [
        _NO_LEAST_LENGTH,
        _GREEDY | _ONE_BEAM,
        _GREEDY | {"num_beams": 4, "length_penalty": 0.0},
    ],
}
# Only some servers take a repetition penalty. Any other refuses it, or shows no change.
_SERVED: dict[str, list[dict[str, Any]]] = {
    REPEATS: [
        {"frequency_penalty": 0.1},
        {"frequency_penalty": 0.3},
        {"repetition_penalty": 1.1},
        {"frequency_penalty": 0.6},
        {"repetition_penalty": 1.2},
        _COOL,
        _WARM,
        {"frequency_penalty": 1.0},
    ],
    SHORT: [_GREEDY],
    LONG: [_GREEDY],
}
_CAP_FACTORS, _REASONING_CAP_FACTOR = [2, 4, 8], 32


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


@dataclass(frozen=True)
class Remedies:
    """Those that suit one model and task."""

    is_served: bool
    shipped: Mapping[str, Any] = field(default_factory=dict)
    cap: int = 1  # as shipped
    reasons: bool = True  # Reasoning can need far more room than an answer.
    may_ban: bool = True
    may_split: bool = True

    def for_fault(self, fault: str, so_far: Remedy) -> Iterator[Remedy]:
        """`so_far` with each further change that may end the fault."""
        if fault == CUT_OFF:
            factors = [*_CAP_FACTORS, _REASONING_CAP_FACTOR] if self.reasons else _CAP_FACTORS
            higher = (min(factor * (so_far.cap or self.cap), LONGEST_OUTPUT) for factor in factors)
            yield from (so_far._replace(cap=cap) for cap in dict.fromkeys(higher))
        else:
            yield from self._with_settings(fault, so_far)
        if self.may_split and fault != LONG and not so_far.split:
            yield so_far._replace(split=True)

    def _with_settings(self, fault: str, so_far: Remedy) -> Iterator[Remedy]:
        if self.is_served:  # Its own settings are unknown.
            changes, in_force = _SERVED[fault], so_far.settings
        else:
            changes, in_force = _LOCAL[fault], _UNSET | dict(self.shipped) | so_far.settings
        for change in changes:
            new = {key: value for key, value in change.items() if in_force.get(key) != value}
            if new and (self.may_ban or not _bans_repeats(new)):
                yield so_far._replace(settings=_in_effect(so_far.settings | new, new))

    def most(self) -> int:
        """The most that are tried on one set of inputs, and one for what was chosen on another."""
        return 1 + sum(len(list(self.for_fault(fault, Remedy()))) for fault in FAULTS)


def _in_effect(settings: dict[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, less the earlier ones that the new ones make idle."""
    idle = []
    if new.get("do_sample") is False:
        idle += ["temperature", "top_p"]
    if new.get("num_beams") == 1:
        idle.append("length_penalty")
    return {key: value for key, value in settings.items() if key not in idle}


def _bans_repeats(settings: Mapping[str, Any]) -> bool:
    """Whether they forbid or penalise text for having been written before."""
    neutral = _NO_BANS | {"frequency_penalty": 0}
    return any(settings.get(key, value) != value for key, value in neutral.items())
