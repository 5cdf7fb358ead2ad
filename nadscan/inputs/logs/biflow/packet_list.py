"""Assemble a packet list's rows into flows, with the same flow table as a capture."""

import numpy as np

from nadscan.core.flow import (
    KEY_COLUMNS,
    NO_PORT,
    SECOND_US,
    Flows,
    State,
    concat_flows,
    swap_sides,
)
from nadscan.core.protocols import ACK, NO_PROTOCOL, TCP
from nadscan.core.table import Table
from nadscan.inputs.capture.records import NO_SEQUENCE, PACKET
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.direction import to_canonical_order
from nadscan.inputs.logs.records import NO_FLAGS, Records, same_as_previous

_MAX_IDLE_US = 300 * SECOND_US
_HOSTS = ("src_high", "src_low", "dst_high", "dst_low")


def flows_of_packets(records: Records, extras: Table) -> Flows:
    """Build flows from one record per packet. `extras` has its frame "number" and "sequence"."""
    numbers, sequences = (np.asarray(extras.columns[name]) for name in ("number", "sequence"))
    order = np.lexsort([records.metadata["line"], numbers, records.flows["start_us"]])
    rows, flags = records.flows.take(order), records.metadata["src_flags"][order]
    _guess_connections(rows)

    packets = np.zeros(len(rows), PACKET)
    for column in KEY_COLUMNS:
        packets[column] = rows[column]
    packets["time_us"] = rows["start_us"]
    packets["payload_bytes"] = np.nan_to_num(rows["src_bytes"])
    packets["sequence"] = np.nan_to_num(sequences[order], nan=NO_SEQUENCE)
    packets["tcp_flags"] = np.where(flags == NO_FLAGS, ACK, flags) * (rows["protocol"] == TCP)
    table = FlowTable(1 << len(packets).bit_length())  # So large that it ends no flow early.
    flows = concat_flows([table.add(packets), table.open_flows()])

    flows["urgent_packets"] = flows["wrong_fragments"] = -1
    if np.all(flags == NO_FLAGS):
        flows["state"][flows["protocol"] == TCP] = State.UNKNOWN
    if np.isnan(rows["src_bytes"]).all():
        flows["src_bytes"] = flows["dst_bytes"] = np.nan
    return flows


def _guess_connections(rows: Flows) -> None:
    """Assign each row that shows only TLS or HTTP to its hosts' latest TCP connection."""
    is_unassigned = (rows["protocol"] == NO_PROTOCOL) & (rows["dst_port"] == NO_PORT)
    indices = np.flatnonzero(is_unassigned | (rows["protocol"] == TCP))
    keys = rows.take(indices)
    is_swapped = to_canonical_order(keys, ("low", "high"))
    order = np.lexsort([keys[column] for column in _HOSTS])
    keys, is_swapped, indices = keys.take(order), is_swapped[order], indices[order]

    is_known = keys["protocol"] == TCP
    is_anchor = is_known | ~same_as_previous(keys, _HOSTS)
    latest = keys.take(np.maximum.accumulate(np.where(is_anchor, np.arange(len(keys)), 0)))
    is_recent = keys["start_us"] - latest["start_us"] <= _MAX_IDLE_US
    found = ~is_known & (latest["protocol"] == TCP) & is_recent
    swap_sides(latest, is_swapped)
    for column in ("protocol", "src_port", "dst_port"):
        rows[column][indices[found]] = latest[column][found]
