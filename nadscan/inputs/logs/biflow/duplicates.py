"""Drop log rows that describe the same connection as another row or a capture."""

from collections.abc import Callable

import numpy as np

from nadscan.core.flow import KEY_COLUMNS, NO_PORT, SECOND_US, Array, Mask
from nadscan.core.hashes import combine_hashes, connection_hashes, flow_hashes
from nadscan.inputs.accounting import REPEATED, InputReport, ReportsByLog
from nadscan.inputs.logs.records import Records, same_as_previous

_SAME_INTERVAL_US = 60 * SECOND_US


def drop_duplicates(
    records: Records, captured: Array, reports: ReportsByLog | list[InputReport]
) -> Records:
    """Drop duplicates and report them. `captured` holds the `flow_hashes` of captured flows."""
    finders: list[tuple[str, Callable[[Records], Mask]]] = [
        (REPEATED, lambda records: in_capture(records, captured)),
        (REPEATED, in_earlier_log),
        ("also seen at another interface", seen_elsewhere),
        ("outdated by a later row", superseded),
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

    A match is certain only if the start has sub-second precision or there is a session id.
    """
    flows, origins = records.flows, records.metadata["origin"]
    repeated = np.zeros(len(flows), np.bool_)
    if not len(flows) or origins.min() == origins.max():
        return repeated
    by_start = np.argsort(flows["start_us"])
    starts_us = flows["start_us"].take(by_start)
    tied = (np.diff(starts_us) == 0) & (starts_us[1:] > 0)
    is_certain = (starts_us % SECOND_US != 0) | (records.metadata["session"].take(by_start) != 0)
    rows = by_start[(np.append(tied, False) | np.append(False, tied)) & is_certain]
    rows = rows[flows["src_port"].take(rows) != NO_PORT]

    columns = ("start_us", *KEY_COLUMNS, "src_packets", "dst_packets")
    keys = flows.take(rows)
    for column in columns[-2:]:
        keys[column] = np.nan_to_num(keys[column], nan=-1)
    metadata = records.metadata.take(rows)
    order = np.lexsort([metadata["origin"], metadata["session"], *(keys[c] for c in columns)])
    is_same = same_as_previous(keys.take(order), columns)
    rows, is_first = rows[order], ~(is_same & same_as_previous(metadata.take(order), ["session"]))
    repeated[rows] = origins.take(rows) != origins.take(rows[is_first])[np.cumsum(is_first) - 1]
    return repeated


def superseded(records: Records) -> Mask:
    """Select interim rows for which there is a later row, or a final row on the same session."""
    outdated = np.zeros(len(records), np.bool_)
    if not records.metadata["is_interim"].any():
        return outdated
    flows, metadata = records.flows, records.metadata
    progress = (flows["start_us"], *(np.nan_to_num(flows[c]) for c in ("src_bytes", "duration_s")))
    order = np.lexsort([*progress, metadata["session"], *(flows[c] for c in KEY_COLUMNS)])
    ordered = records.take(order)
    same = same_as_previous(ordered.flows, KEY_COLUMNS)
    same &= same_as_previous(ordered.metadata, ["session"])
    outdated[order[:-1]] = same[1:]
    sessions = combine_hashes(connection_hashes(flows), metadata["session"])
    has_final_row = np.isin(sessions, sessions[~metadata["is_interim"]])
    return np.asarray(metadata["is_interim"] & (outdated | has_final_row))


def seen_elsewhere(records: Records) -> Mask:
    """Select one-way records of packets that another interface or router also logged."""
    repeated, vantages = np.zeros(len(records), np.bool_), records.metadata["vantage"]
    rows = np.flatnonzero(vantages)
    if not len(rows) or np.ptp(vantages[rows]) == 0:
        return repeated
    flows, columns = records.flows.take(rows), (*KEY_COLUMNS, "src_packets", "src_bytes")
    order = np.lexsort([flows[column] for column in ("start_us", *columns)])
    rows, flows = rows[order], flows.take(order)
    begins = ~same_as_previous(flows, columns)
    begins[1:] |= np.diff(flows["start_us"]) > _SAME_INTERVAL_US
    kept = np.minimum.reduceat(vantages[rows], np.flatnonzero(begins))
    repeated[rows] = vantages[rows] != kept[np.cumsum(begins) - 1]
    return repeated


def in_capture(records: Records, captured: Array) -> Mask:
    """Select rows that are also in a capture, as when it is beside its export or its Zeek log."""
    if not len(captured):
        return np.zeros(len(records), np.bool_)
    return np.isin(flow_hashes(records.flows), captured)
