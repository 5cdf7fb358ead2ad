"""Keep an input's last flows for the next scan, in which a flood may go on or need a baseline."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from nadscan.core.flow import SECOND_US, Array, concat_rows, ends_us
from nadscan.core.hashes import is_in_sorted
from nadscan.detectors.base import Context
from nadscan.detectors.floods.kind import FloodKind
from nadscan.detectors.floods.passes import select
from nadscan.detectors.summaries import ROW
from nadscan.inputs.timeline import Chunk, ScatteredChunk

MAX_FLOWS, _SPAN_US = 100_000, 1800 * SECOND_US
_ONSET_US = 20 * SECOND_US  # A surge that has just begun has no known victim yet.


class CarriedChunk(ScatteredChunk):
    """The flows that an earlier scan left."""


def latest_rows(
    victims: Mapping[FloodKind, Array], chunks: Sequence[Chunk], context: Context
) -> Array:
    """Return all these victims' flows from some time on, and others that show the sensor was on."""
    end_us = max(one.last_us for one in chunks if not isinstance(one, CarriedChunk))
    recent = [one for one in chunks[::-1] if end_us - _SPAN_US < one.last_us <= end_us]
    rows = np.empty(0, ROW)
    for part in context.workers.map(partial(_rows_of, victims, end_us), recent):
        if len(rows := concat_rows([part, rows], ROW)) > MAX_FLOWS:
            break
    return rows.take(np.argsort(rows["flow"]["start_us"], stable=True)[-MAX_FLOWS:])


def _rows_of(victims: Mapping[FloodKind, Array], end_us: int, chunk: Chunk) -> Array:
    flows = chunk.flows.view()
    chosen = np.unique(ends_us(flows) // (10 * SECOND_US), return_index=True)[1]
    chosen = np.union1d(chosen, np.flatnonzero(flows["start_us"] > end_us - _ONSET_US))
    for kind, own in select(victims, flows).items():
        chosen = np.union1d(chosen, own.rows[is_in_sorted(own.victims, victims[kind])])
    rows = np.zeros(len(chosen := chosen[flows["start_us"][chosen] > end_us - _SPAN_US]), ROW)
    rows["flow"], rows["index"] = flows.take(chosen), chunk.indices_of(chosen)
    return rows
