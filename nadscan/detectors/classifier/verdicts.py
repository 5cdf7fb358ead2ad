"""Hold the model's verdicts on a chunk's flows in a compact form, for the later passes."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.store import StoredArray
from nadscan.inputs.timeline import Chunk

# A flow's row in its chunk, with a label and a score as in `Findings`.
VERDICT = np.dtype([("row", "i4"), ("label", "i4"), ("score", "f4")])


@dataclass(frozen=True)
class ChunkVerdicts:
    chunk: Chunk
    flagged: StoredArray  # Verdicts, in the order of their rows.
    possible_answers: Array  # The verdicts on flows that may only be answers to an attack.
    marks: dict[int, Array]  # By label: the keys and times of flagged flows, to find related ones.
    sessions: StoredArray  # Unscored verdicts on sessions, which may follow guesses in any chunk.


def make_verdicts(rows: Array, labels: Array | int, scores: Array | int = 0) -> Array:
    verdicts = np.empty(len(rows), VERDICT)
    verdicts["row"], verdicts["label"], verdicts["score"] = rows, labels, scores
    return verdicts
