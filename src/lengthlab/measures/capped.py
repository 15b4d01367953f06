"""Why outputs reached the cap, and the length ratio of those that did not.

These need the model's own tokens, so the job that scores a decode adds them to the measures'.
"""

from collections.abc import Mapping

import numpy as np

from lengthlab.decoders.outputs import OutputChunk
from lengthlab.measures.interface import Metric, Outputs, Statistics, divided
from lengthlab.models.interface import Codec


def cap_statistics(chunk: OutputChunk, outputs: Outputs, codec: Codec) -> Statistics:
    """The statistics behind CAP_METRICS, as means over each sentence's draws."""
    lacks_room, loops = np.zeros((2, len(chunk.capped)), bool)
    rows = np.flatnonzero(chunk.capped)
    if len(rows):
        references = codec.encode_targets([sentence.reference for sentence in outputs.sentences])
        lacks_room[rows] = references.lengths[outputs.sentence_of_row[rows]] >= chunk.length[rows]
        # More room would not help a model that is stuck before its answer.
        lacks_room[list(outputs.reasoning_loops)] = False
        loops[[*outputs.loops, *outputs.reasoning_loops]] = True
        loops &= chunk.capped.astype(bool) & ~lacks_room
    ended = np.logical_not(chunk.capped)
    wanted = np.array([sentence.wanted_length for sentence in outputs.sentences])
    of_rows = {
        "cap/reached": chunk.capped,
        "cap/lacks_room": lacks_room,
        "cap/loops": loops,
        "cap/ended_length": ended * outputs.word_ids.lengths,
        "cap/ended_wanted": ended * wanted[outputs.sentence_of_row],
    }
    return {name: chunk.mean_over_draws(values) for name, values in of_rows.items()}


def _ratio_of_ended(sums: Mapping[str, np.ndarray], sentences: np.ndarray) -> np.ndarray:
    ratios = divided(sums["cap/ended_length"], sums["cap/ended_wanted"])
    # The first set is the sentences themselves. With none capped, this would repeat length_ratio.
    return ratios if sums["cap/reached"][0] else np.full_like(ratios, np.nan)


CAP_METRICS = {
    "capped_lacking_room": Metric.ratio("cap/lacks_room", "cap/reached"),
    "capped_loops": Metric.ratio("cap/loops", "cap/reached"),
    "length_ratio_ended": Metric(
        ("cap/ended_length", "cap/ended_wanted", "cap/reached"), _ratio_of_ended
    ),
}
