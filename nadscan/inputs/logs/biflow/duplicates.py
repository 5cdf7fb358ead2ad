"""Drop log rows that describe the same connection as another row or a capture."""

from collections.abc import Callable

import numpy as np

from nadscan.core.flow import KEY_COLUMNS, NO_PORT, SECOND_US, Array, Flows, Mask, is_icmp
from nadscan.core.hashes import combine_hashes, connection_hashes, flow_hashes
from nadscan.core.protocols import TCP
from nadscan.inputs.accounting import REPEATED, InputReport, ReportsByLog
from nadscan.inputs.logs.biflow.sessions import join_sessions
from nadscan.inputs.logs.records import Records, same_as_previous, telling_tenants

_SAME_INTERVAL_US = 60 * SECOND_US
_MAX_SKEWS_US = (5 * SECOND_US, SECOND_US // 4)  # For answered connections, and for the others.


def drop_duplicates(
    records: Records, captured: Array, reports: ReportsByLog | list[InputReport]
) -> Records:
    """Drop duplicates and report them. `captured` holds the `flow_hashes` of captured flows."""
    finders: list[tuple[str, Callable[[Records], Mask]]] = [
        (REPEATED, lambda records: in_capture(records, captured)),
        (REPEATED, in_earlier_log),
        ("outdated by a later row", join_sessions),
        (REPEATED, seen_by_other_sensor),
        ("also seen at another interface", seen_elsewhere),
    ]
    for reason, find in finders:
        is_duplicate = find(records)
        origins, counts = np.unique(records.metadata["origin"][is_duplicate], return_counts=True)
        for origin, count in zip(origins.tolist(), counts.tolist(), strict=True):
            reports[origin].withdraw(reason, count)
        records = records.filter(~is_duplicate)
    return records


def in_earlier_log(records: Records) -> Mask:
    """Select rows that are also in an earlier log, as when two exports overlap.

    A match is certain only if the start has sub-second precision or there is a session id. Packets
    count once too, as syslog copies the kernel's lines to several files.
    """
    flows, origins = records.flows, records.metadata["origin"]
    repeated = np.zeros(len(flows), np.bool_)
    if not len(flows) or origins.min() == origins.max():
        return repeated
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


def seen_by_other_sensor(records: Records) -> Mask:
    """Select connections that another log has at nearly the same time.

    One sensor would have made a single row of both. Unanswered attempts may be quick retries,
    so they must be as close as a mirror port's copies. Rows that repeat in one log are all kept.
    """
    flows, metadata, origins = records.flows, records.metadata, records.metadata["origin"]
    repeated = np.zeros(len(flows), np.bool_)
    if not len(flows) or origins.min() == origins.max():
        return repeated
    is_refused = (flows["protocol"] == TCP) & (flows["dst_packets"] == 1)
    is_answered, keys = (flows["dst_bytes"] > 0) & ~is_refused, _connection_keys(flows)
    keys = combine_hashes(keys, is_answered)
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


def seen_elsewhere(records: Records) -> Mask:
    """Select records of packets that another interface, router or firewall also logged."""
    repeated, vantages = np.zeros(len(records), np.bool_), records.metadata["vantage"]
    rows = np.flatnonzero(vantages)
    if not len(rows) or np.ptp(vantages[rows]) == 0:
        return repeated
    flows, columns = records.flows.take(rows), (*KEY_COLUMNS, "tenant", "src_packets", "src_bytes")
    # Choosing by the tenant first keeps the flows of a host in the same one.
    ranks = flows["tenant"].astype(np.uint64) << np.uint64(32) | vantages[rows]
    flows["tenant"] = telling_tenants(flows)
    for column in columns[-2:]:
        flows[column] = np.nan_to_num(flows[column], nan=-1)
    order = np.lexsort([flows[column] for column in ("start_us", *columns)])
    rows, flows, ranks = rows[order], flows.take(order), ranks[order]
    begins = ~same_as_previous(flows, columns)
    begins[1:] |= np.diff(flows["start_us"]) > _SAME_INTERVAL_US
    kept = np.minimum.reduceat(ranks, np.flatnonzero(begins))
    repeated[rows] = ranks != kept[np.cumsum(begins) - 1]
    return repeated


def _connection_keys(flows: Flows) -> Array:
    keys = combine_hashes(connection_hashes(flows), flows["protocol"])
    return combine_hashes(keys, telling_tenants(flows))


def in_capture(records: Records, captured: Array) -> Mask:
    """Select rows that are also in a capture, as when it is beside its export or its Zeek log."""
    if not len(captured):
        return np.zeros(len(records), np.bool_)
    return np.isin(flow_hashes(records.flows), captured)
