"""The flow events of Suricata's eve.json."""

import re

import numpy as np

from nadscan.flow import NO_PORT, is_icmp
from nadscan.icmp import set_icmp_ports
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.flags import tcp_flags
from nadscan.inputs.logs.records import FROM_ETHERNET, Records
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.report import OTHER_RECORD


def is_other_log(plain_names: set[str]) -> bool:
    is_eve = "eventtype" in plain_names and not plain_names.isdisjoint(("flowid", "statsuptime"))
    return is_eve and "flowpktstoserver" not in plain_names


def _finish(records: Records, rows: Rows) -> None:
    rows.set_aside(OTHER_RECORD, rows.mapped("event", lambda event: event.lower() != "flow"))
    for side in ("src", "dst"):
        records.notes[f"{side}_flags"] = rows.mapped(
            f"{side}_hex", lambda text: tcp_flags(re.sub("^(?=.)", "0x", text))
        )
    flows = records.flows
    types, codes = (np.nan_to_num(rows.counts(r), nan=NO_PORT) for r in ("icmp_type", "icmp_code"))
    set_icmp_ports(flows, is_icmp(flows), types.clip(max=0xFF), codes.clip(max=0xFF))


DIALECT = Dialect(
    name="Suricata log",
    marks=("event_type", "flow.pkts_toserver"),
    columns={
        "start": ("flow.start",),  # The event's own timestamp is that of its writing.
        "end": ("flow.end",),
        "src_ip": ("src_ip",),
        "dst_ip": ("dest_ip",),
        "src_port": ("src_port",),
        "dst_port": ("dest_port",),
        "protocol": ("proto",),
        "icmp_type": ("icmp_type",),
        "icmp_code": ("icmp_code",),
        "src_packets": ("flow.pkts_toserver",),
        "dst_packets": ("flow.pkts_toclient",),
        "src_bytes": ("flow.bytes_toserver",),
        "dst_bytes": ("flow.bytes_toclient",),
        "src_hex": ("tcp.tcp_flags_ts",),
        "dst_hex": ("tcp.tcp_flags_tc",),
        "event": ("event_type",),
    },
    required=("src_ip", "dst_ip"),  # Events on ICMP have no ports.
    finish=_finish,
    sizes_from=FROM_ETHERNET,
)
