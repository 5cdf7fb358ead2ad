"""Drop log rows that describe the same connection as another row or a capture."""

import numpy as np

from nadscan.core.flow import (
    COUNT_COLUMNS,
    KEY_COLUMNS,
    NO_PORT,
    SECOND_US,
    Array,
    Mask,
    ends_us,
    has_reply,
    is_icmp,
    swap_sides,
)
from nadscan.core.hashes import combine_hashes, connection_hashes, flow_hashes, host_hashes
from nadscan.core.protocols import TCP
from nadscan.engine.grouping import group_ids
from nadscan.inputs.accounting import REPEATED, InputReport, ReportsByLog
from nadscan.inputs.logs.records import Records, distinguishing_tenants, same_as_previous

_SAME_INTERVAL_US = 60 * SECOND_US
_MAX_SKEWS_US = (5 * SECOND_US, SECOND_US // 4)  # For answered connections, and for the others.
_SAME_START_US = SECOND_US


def drop_duplicates(
    records: Records, captured: Array, reports: ReportsByLog | list[InputReport]
) -> Records:
    """Drop duplicates and report them. `captured` holds the `flow_hashes` of captured flows."""

    def without(is_duplicate: Mask, reason: str) -> Records:
        origins, counts = np.unique(records.metadata["origin"][is_duplicate], return_counts=True)
        for origin, count in zip(origins.tolist(), counts.tolist(), strict=True):
            reports[origin].withdraw(reason, count)
        return records.filter(~is_duplicate)

    if len(captured):
        records = without(np.isin(flow_hashes(records.flows), captured), REPEATED)
    if has_several_logs := len(records) and np.ptp(records.metadata["origin"]):
        records = without(_in_earlier_log(records), REPEATED)
    records = without(_join_sessions(records), "outdated by a later row")
    if has_several_logs:
        records = without(_seen_by_other_sensor(records), REPEATED)
    return without(_seen_elsewhere(records), "also seen at another interface")


def _in_earlier_log(records: Records) -> Mask:
    """Select rows that are also in an earlier log, as when two exports overlap.

    A match is certain only if the start has sub-second precision or there is a session id. Packets
    count once too, as syslog copies the kernel's lines to several files.
    """
    flows, origins = records.flows, records.metadata["origin"]
    repeated = np.zeros(len(flows), np.bool_)

    by_start = np.argsort(flows["start_us"])
    starts_us = flows["start_us"].take(by_start)
    tied = (np.diff(starts_us) == 0) & (starts_us[1:] > 0)
    is_certain = (starts_us % SECOND_US != 0) | (records.metadata["session"].take(by_start) != 0)
    is_certain |= records.metadata["is_packet"].take(by_start)
    rows = by_start[(np.append(tied, False) | np.append(False, tied)) & is_certain]
    rows = rows[flows["src_port"].take(rows) != NO_PORT]

    columns = ("start_us", *KEY_COLUMNS, "tenant", "src_packets", "dst_packets")
    keys = flows.take(rows)
    for column in columns[-2:]:
        keys[column] = np.nan_to_num(keys[column], nan=-1)
    metadata = records.metadata.take(rows)
    order = np.lexsort([metadata["origin"], metadata["session"], *(keys[c] for c in columns)])
    is_same = same_as_previous(keys.take(order), columns)
    rows, is_first = rows[order], ~(is_same & same_as_previous(metadata.take(order), ["session"]))
    repeated[rows] = origins.take(rows) != origins.take(rows[is_first])[np.cumsum(is_first) - 1]
    return repeated


def _seen_by_other_sensor(records: Records) -> Mask:
    """Select connections that another log has at nearly the same time.

    A single sensor would have logged both as one connection. Unanswered attempts may be quick
    retries, so they must be much closer in time. If any one log has two of the rows, all are kept.
    """
    flows, metadata, origins = records.flows, records.metadata, records.metadata["origin"]
    repeated = np.zeros(len(flows), np.bool_)

    is_refused = (flows["protocol"] == TCP) & (flows["dst_packets"] == 1)
    is_answered, keys = (flows["dst_bytes"] > 0) & ~is_refused, connection_hashes(flows)
    for column in (flows["protocol"], distinguishing_tenants(flows), is_answered):
        keys = combine_hashes(keys, column)
    is_certain = (is_answered | (flows["start_us"] % SECOND_US != 0)) & ~metadata["is_one_way"]
    rows = np.flatnonzero(is_certain & (flows["src_port"] > 0) & ~is_icmp(flows))
    rows = rows[np.lexsort([flows["start_us"][rows], keys[rows]])]
    begins = np.diff(keys[rows], prepend=0) != 0
    begins[1:] |= np.diff(flows["start_us"][rows]) > np.where(is_answered[rows[1:]], *_MAX_SKEWS_US)
    shared = np.flatnonzero(~begins | np.append(~begins[1:], False))
    rows, groups = rows[shared], begins[shared].cumsum()
    order = np.lexsort([origins[rows], groups])
    rows, is_later = rows[order], np.diff(groups, prepend=-1) == 0
    is_retry = is_later & (np.diff(origins[rows], prepend=0) == 0)
    repeated[rows] = is_later & ~np.isin(groups, groups[is_retry])
    return repeated


def _seen_elsewhere(records: Records) -> Mask:
    """Select records of packets that another interface, router or firewall also logged."""
    repeated, vantages = np.zeros(len(records), np.bool_), records.metadata["vantage"]
    rows = np.flatnonzero(vantages)
    if not len(rows) or np.ptp(vantages[rows]) == 0:
        return repeated
    flows, columns = records.flows.take(rows), (*KEY_COLUMNS, "tenant", "src_packets", "src_bytes")
    # Ranking by tenant first keeps all of a host's flows in one tenant.
    ranks = flows["tenant"].astype(np.uint64) << np.uint64(32) | vantages[rows]
    flows["tenant"] = distinguishing_tenants(flows)
    for column in columns[-2:]:
        flows[column] = np.nan_to_num(flows[column], nan=-1)
    order = np.lexsort([flows[column] for column in ("start_us", *columns)])
    rows, flows, ranks = rows[order], flows.take(order), ranks[order]
    begins = ~same_as_previous(flows, columns)
    begins[1:] |= np.diff(flows["start_us"]) > _SAME_INTERVAL_US
    kept = np.minimum.reduceat(ranks, np.flatnonzero(begins))
    repeated[rows] = ranks != kept[np.cumsum(begins) - 1]
    return repeated


def _join_sessions(records: Records) -> Mask:
    """Merge a firewall's rows on a session into its last row, in place. Select the other rows."""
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
    """Select opening rows without an id, if another row starts at the same time."""
    metadata, starts_us = records.metadata, records.flows["start_us"]
    is_loose = metadata["is_interim"] & (metadata["session"] == 0) & ~metadata["is_increment"]
    order = np.lexsort([starts_us, connections])
    is_near = (np.diff(connections[order]) == 0) & (np.diff(starts_us[order]) <= _SAME_START_US)
    is_loose, found = (is_loose & ~metadata["is_partial"])[order], np.zeros(len(order), np.bool_)
    has_twin = np.append(False, is_near) | np.append(is_near & ~is_loose[1:], False)
    found[order] = is_loose & has_twin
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
