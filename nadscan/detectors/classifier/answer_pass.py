"""Withdraw verdicts on answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nadscan.core.flow import (
    Array,
    concat_rows,
)
from nadscan.detectors.classifier.answers import (
    VOLUME,
    error_receivers,
    is_answer,
    volumes_of,
)
from nadscan.detectors.classifier.detector import Flagged
from nadscan.engine.workers import Workers
from nadscan.incidents.findings import VERDICT
from nadscan.inputs.timeline import Chunk, Timeline


def without_answers(
    flagged: Sequence[Flagged], names: Sequence[str], workers: Workers
) -> Sequence[Flagged]:
    """It takes a pass over all chunks, but only if the model has flagged ICMP errors."""
    verdicts = concat_rows([one.possible_answers for one in flagged], VERDICT)
    timeline = Timeline([one.chunk for one in flagged])
    flows = timeline.take(verdicts["index"])
    receivers = error_receivers(flows)
    parts = workers.map(
        partial(_chunk_volumes, receivers), timeline.chunks if len(receivers) else ()
    )
    volumes = concat_rows(list(parts), VOLUME)
    indices = verdicts["index"][is_answer(flows, verdicts["label"], names, volumes)]
    return [_without(one, indices, workers) for one in flagged]


def _chunk_volumes(receivers: Array, chunk: Chunk) -> Array:
    return volumes_of(chunk.flows.read(), receivers)


def _without(flagged: Flagged, indices: Array, workers: Workers) -> Flagged:
    if not len(rows := flagged.chunk.rows_at(indices)):
        return flagged
    verdicts = flagged.verdicts.read()
    is_kept = ~np.isin(verdicts["index"] - flagged.chunk.first, rows)
    return replace(flagged, verdicts=workers.store().put(verdicts[is_kept]))
