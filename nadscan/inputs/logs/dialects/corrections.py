"""Apply the corrections that several dialects share."""

import re

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, NO_PORT, Flows, State, is_icmp, swap_sides
from nadscan.core.icmp import set_icmp_ports
from nadscan.inputs.logs.dialects.base import normalise_name
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records

_IN_OR_OUT = re.compile(r"^(in|out|rx)|(in|rx)$")


def finish(records: Records, rows: Rows) -> None:
    _orient_counts(records.flows, rows)
    correct_counts(records.flows, rows)
    correct_icmp_ports(records.flows)


def _orient_counts(flows: Flows, rows: Rows) -> None:
    stateless = flows["state"] == State.UNKNOWN
    # "In" and "out" may be relative to either end, but the source must have sent something.
    name = rows.names.get("dst_bytes", rows.names.get("dst_packets", ""))
    if _IN_OR_OUT.search(normalise_name(name)):
        sent = np.fmax(flows["src_packets"], flows["src_bytes"])
        received = np.fmax(flows["dst_packets"], flows["dst_bytes"])
        swap_sides(flows, stateless & (sent == 0) & (received > 0), ("packets", "bytes"))


def correct_counts(flows: Flows, rows: Rows) -> None:
    # A firewall logs zeros for a connection that it has only just allowed, or has denied.
    unanswered = (flows["state"] == State.UNKNOWN) & ~(flows["dst_packets"] > 0)
    uncounted = unanswered & (flows["src_packets"] == 0)
    has_no_sizes = uncounted & ~(flows["src_bytes"] > 0)
    for column in COUNT_COLUMNS:
        flows[column][uncounted if column.endswith("packets") else has_no_sizes] = np.nan
    denied = unanswered & rows.is_blocked
    flows["src_bytes"][denied & (flows["src_bytes"] == 0)] = np.nan  # It let no byte through.
    flows["src_packets"][denied] = np.fmax(flows["src_packets"][denied], 1)
    flows["dst_packets"][denied] = flows["dst_bytes"][denied] = 0


def correct_icmp_ports(flows: Flows) -> None:
    """Normalise the port fields of ICMP flows, which each exporter fills in its own way."""
    source, target = flows["src_port"], flows["dst_port"]
    packed = (source <= 0) & (target > 0xFF)  # NetFlow: 256 times the type, plus the code.
    types = np.select([packed, (source > 0) & (source <= 0xFF)], [target >> 8, source], NO_PORT)
    set_icmp_ports(flows, is_icmp(flows) & (flows["state"] == State.UNKNOWN), types, target & 0xFF)


def read_icmp(flows: Flows, rows: Rows) -> None:
    """Set the ports of ICMP flows from the roles icmp_type and icmp_code."""
    types, codes = (np.nan_to_num(rows.counts(r), nan=NO_PORT) for r in ("icmp_type", "icmp_code"))
    set_icmp_ports(flows, is_icmp(flows), types.clip(max=0xFF), codes.clip(0, 0xFF))
