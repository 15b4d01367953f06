"""What a probe's findings read, and the phrases that they share."""

from functools import cached_property

from lengthlab.results.verdicts import require
from lengthlab.studies.evidence import Evidence, LengthRatio
from lengthlab.studies.findings import (
    by_sign,
    length_verdict,
    shown,
)
from lengthlab.studies.probe.design import ProbeDesign
from lengthlab.studies.probe.diagnosis import (
    NOT_JUDGED,
    Join,
    judged_joins,
)


class ProbeEvidence(Evidence[ProbeDesign]):
    """One model, by the key of its main decoder on single sentences."""

    @cached_property
    def joins(self) -> list[Join]:
        """The joins that have enough sentences for one full input."""
        return [join for join in judged_joins(self.results, self.key) if join.inputs]

    @property
    def longest_join(self) -> Join:
        """The longest join that can be judged, or else the longest."""
        require(self.joins)
        judged = [join for join in self.joins if join.status != NOT_JUDGED]
        return (judged or self.joins)[-1]

    @property
    def inputs(self) -> str:
        """What the test set's own inputs are called."""
        return "inputs" if self.test.text.definition.has_whole_inputs else "sentences"

    @property
    def has_yardstick(self) -> bool:
        """Whether a length ratio says anything. An answer need not be as long as its question."""
        return self.test.has_references or self.inputs == "sentences"

    @property
    def yardstick(self) -> str:
        """Whose length the output's is divided by."""
        return "references'" if self.test.has_references else "sources'"

    def verdict(self, ratio: LengthRatio) -> str:
        """Words that follow "the output is". Without references, nothing is too short."""
        if self.test.has_references:
            return length_verdict(ratio)
        words = ("longer", "shorter", "neither clearly longer nor shorter")
        return by_sign(ratio.values - 1, *(f"{word} than the source" for word in words))

    def length(self, ratio: LengthRatio) -> str:
        """Words that follow "the output has"."""
        return f"{shown(ratio.values, '.0%')} of the {self.yardstick} length"

    def and_bleu(self, ratio: LengthRatio) -> str:
        """A clause with the BLEU of the ratio's system, if there are references."""
        if not self.test.has_references:
            return ""
        return f", and BLEU is {shown(self.results.resampled(ratio.key, 'bleu'), '.1f')}"
