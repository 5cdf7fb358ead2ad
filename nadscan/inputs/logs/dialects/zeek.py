"""Zeek's conn log, as TSV, as JSON, or with its columns saved as CSV."""

import numpy as np

from nadscan.flow import NO_PORT, NO_PROTOCOL, TCP, Flows
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.rows import Rows

_IP_AND_TRANSPORT_HEADER_BYTES = 28  # IPv4, and UDP or ICMP.


def is_other_log(plain_names: set[str]) -> bool:
    """dns.log and its kin name a connection by uid, but say nothing of how it went."""
    return "uid" in plain_names and plain_names.isdisjoint(("connstate", "origpkts", "origbytes"))


def _finish(flows: Flows, rows: Rows) -> None:
    number = rows.counts("protocol_number")
    other_protocol = (flows["protocol"] == NO_PROTOCOL) & (number < NO_PROTOCOL)
    flows["protocol"][other_protocol] = number[other_protocol]
    flows["src_port"][other_protocol] = flows["dst_port"][other_protocol] = NO_PORT

    # Zeek leaves the duration and the sizes unset when no time passed between first and last.
    instant = np.isnan(flows["duration_s"]) & (flows["src_packets"] + flows["dst_packets"] <= 1)
    flows["duration_s"][instant] = 0
    for side in ("src", "dst"):
        packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
        payload = rows.counts(f"{side}_ip_bytes") - _IP_AND_TRANSPORT_HEADER_BYTES * packets
        estimate = np.where((flows["protocol"] == TCP) | (packets == 0), 0, payload.clip(0))
        np.copyto(size, estimate, where=instant & np.isnan(size))

    # With checksum offload, Zeek discards the packets that the capturing host itself sent.
    for side, letter in (("src", "C"), ("dst", "c")):
        discarded = rows.mapped("history", lambda history: letter in history)  # noqa: B023
        unseen = discarded & (flows[f"{side}_packets"] == 0)
        flows[f"{side}_packets"][unseen] = flows[f"{side}_bytes"][unseen] = np.nan


DIALECT = Dialect(
    name="Zeek conn log",
    marks=("id.orig_h",),
    columns={
        "start": ("ts", "@timestamp"),
        "duration": ("duration",),
        "src_ip": ("id.orig_h",),
        "src_port": ("id.orig_p",),
        "dst_ip": ("id.resp_h",),
        "dst_port": ("id.resp_p",),
        "protocol": ("proto",),
        "protocol_number": ("ip_proto",),
        "state": ("conn_state",),
        "history": ("history",),
        "src_packets": ("orig_pkts",),
        "dst_packets": ("resp_pkts",),
        "src_bytes": ("orig_bytes",),
        "dst_bytes": ("resp_bytes",),
        "src_ip_bytes": ("orig_ip_bytes",),
        "dst_ip_bytes": ("resp_ip_bytes",),
        "uid": ("uid",),
        "log": ("_path", "@stream"),
        "label": ("label",),
    },
    finish=_finish,
    any_epoch=True,
)
