"""Join the rows that a firewall writes about one session, from its start to its end."""

import numpy as np

from nadscan.core.flow import (
    COUNT_COLUMNS,
    KEY_COLUMNS,
    SECOND_US,
    Array,
    Mask,
    ends_us,
    has_reply,
    swap_sides,
)
from nadscan.core.hashes import combine_hashes, connection_hashes, host_hashes
from nadscan.engine.grouping import group_ids
from nadscan.inputs.logs.records import Records, same_as_previous

_SAME_START_US = SECOND_US


def join_sessions(records: Records) -> Mask:
    """Complete each session's last row from its earlier ones, in place, and select those."""
    outdated, metadata = np.zeros(len(records), np.bool_), records.metadata
    if not (is_interim := metadata["is_interim"].copy()).any():
        return outdated
    connections = connection_hashes(records.flows)
    if len(rows := _rows_beside(is_interim, group_ids(connections, metadata["session"]))):
        part = records.take(rows)
        sessions = _session_ids(part, connections[rows])
        outdated[rows] = _superseded(part, sessions)
        _complete(part, sessions, ~outdated[rows])
        records.flows[rows] = part.flows
    has_no_id = is_interim & (metadata["session"] == 0)
    if has_no_id.any() and len(rows := _rows_beside(has_no_id, group_ids(connections))):
        kept = rows[~outdated[rows]]
        outdated[kept] = _repeats_opening(records.take(kept), connections[kept])
    return outdated


def _rows_beside(which: Mask, groups: Array) -> Array:
    """Return the rows of the groups that have one of these rows, and at least one more."""
    return np.flatnonzero(((np.bincount(groups, which) > 0) & (np.bincount(groups) > 1))[groups])


def _session_ids(records: Records, connections: Array) -> Array:
    """Where a log has no ids, a session runs from an opening row to the next final one."""
    metadata = records.metadata
    keys = combine_hashes(combine_hashes(connections, metadata["vantage"]), metadata["session"])
    is_opening = metadata["is_interim"] & ~metadata["is_increment"] & ~has_reply(records.flows)
    order = np.lexsort([~metadata["is_interim"], ~is_opening, ends_us(records.flows), keys])
    begins = is_opening[order] & ~metadata["is_partial"][order]
    begins[1:] |= (np.diff(keys[order]) != 0) | ~metadata["is_interim"][order[:-1]]
    counted = np.empty(len(order), np.int64)
    counted[order] = begins.cumsum()
    has_id = (metadata["session"] > 0) | metadata["is_partial"]
    ids = combine_hashes(connections, np.where(has_id, metadata["session"], -1 - counted))
    return np.unique(ids, return_inverse=True)[1]


def _superseded(records: Records, sessions: Array) -> Mask:
    """Select interim rows for which there is a later row, or a final row on the same session."""
    flows, is_interim = records.flows, records.metadata["is_interim"]
    progress = (flows["start_us"], *(np.nan_to_num(flows[c]) for c in ("src_bytes", "duration_s")))
    if records.metadata["is_increment"].any():
        progress = (*progress, ends_us(flows) * records.metadata["is_increment"])
    order = np.lexsort([*progress, sessions, *(flows[c] for c in KEY_COLUMNS)])
    has_later = np.zeros(len(flows), np.bool_)
    is_same = same_as_previous(flows.take(order), KEY_COLUMNS)[1:]
    has_later[order[:-1]] = is_same & (np.diff(sessions[order]) == 0)
    has_final = np.bincount(sessions, ~is_interim)[sessions] > 0
    return np.asarray(is_interim & (has_later | has_final))


def _repeats_opening(records: Records, connections: Array) -> Mask:
    """Select opening rows without an id, such as an access list's, if another starts with them."""
    metadata, starts_us = records.metadata, records.flows["start_us"]
    is_loose = metadata["is_interim"] & (metadata["session"] == 0) & ~metadata["is_increment"]
    order = np.lexsort([starts_us, connections])
    is_near = (np.diff(connections[order]) == 0) & (np.diff(starts_us[order]) <= _SAME_START_US)
    is_loose, found = (is_loose & ~metadata["is_partial"])[order], np.zeros(len(order), np.bool_)
    found[order] = is_loose & (
        np.append(False, is_near) | np.append(is_near & ~is_loose[1:], False)
    )
    return found


def _complete(records: Records, sessions: Array, is_kept: Mask) -> None:
    flows, metadata = records.flows, records.metadata
    order = np.lexsort([flows["start_us"], is_kept, sessions])
    first = flows.take(order[np.diff(sessions[order], prepend=-1) > 0][sessions])
    is_joined = is_kept & (np.bincount(sessions, ~is_kept)[sessions] > 0)

    is_turned = host_hashes(flows, "src") != host_hashes(first, "src")
    swap_sides(flows, is_joined & metadata["is_undirected"] & is_turned)
    is_summed = is_joined & metadata["is_increment"]
    for column in COUNT_COLUMNS if is_summed.any() else ():
        totals = np.bincount(sessions, np.nan_to_num(flows[column]))[sessions]
        np.copyto(flows[column], totals, where=is_summed & (totals > 0))
    spans_s = (ends_us(flows) - first["start_us"]) / SECOND_US
    np.copyto(flows["duration_s"], spans_s, where=is_summed)
    is_late = is_summed | is_joined & np.isnan(flows["duration_s"])
    np.copyto(flows["start_us"], first["start_us"], where=is_late)
