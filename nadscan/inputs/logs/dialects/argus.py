"""Argus records as `ra` prints them, including the CTU data sets' binetflow files."""

import numpy as np

from nadscan.flow import NO_PORT, TCP, Flows, State, is_icmp
from nadscan.icmp import set_icmp_ports
from nadscan.inputs.capture.records import SENT_FIN, SENT_OTHER, SENT_RST, SENT_SYN, SENT_SYN_ACK
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.states import connection_states

_ONE_WAY_STATES = ("INT", "REQ")


def _sent(state: str) -> tuple[int, int]:
    """What each side sent, from a state such as FSPA_SRA. Zeros for one such as CON."""
    if "_" not in state:
        return 0, 0
    common = {"F": SENT_FIN, "R": SENT_RST, "P": SENT_OTHER}
    source, target = (
        sum(bit for flag, bit in (common | {"S": syn}).items() if flag in flags)
        or (SENT_OTHER if flags else 0)
        for flags, syn in zip(state.upper().split("_", 1), (SENT_SYN, SENT_SYN_ACK), strict=True)
    )
    return source, target


def _finish(flows: Flows, rows: Rows) -> None:
    src_sent, dst_sent = rows.mapped("state", _sent).T
    is_tcp, has_flags = flows["protocol"] == TCP, src_sent + dst_sent > 0
    # For TCP the arrow tells who began the connection, and not which ways packets went.
    one_way = np.where(
        is_tcp,
        has_flags & (dst_sent == 0) | rows.mapped("state", lambda state: state in _ONE_WAY_STATES),
        rows.mapped("arrow", lambda arrow: arrow == "->"),
    )
    for unit in ("packets", "bytes"):
        total, source = rows.counts(f"total_{unit}"), flows[f"src_{unit}"]
        np.copyto(source, total, where=one_way & np.isnan(source))
        np.copyto(flows[f"dst_{unit}"], (total - source).clip(0), where=~np.isnan(total - source))

    known = ~is_tcp | has_flags
    flows["state"] = np.where(known, connection_states(flows, src_sent, dst_sent), State.UNKNOWN)

    # For ICMP the source port holds the code and the type, and the destination port an id.
    packed = flows["src_port"].copy()
    set_icmp_ports(flows, is_icmp(flows) & (packed != NO_PORT), packed & 0xFF, packed >> 8)


DIALECT = Dialect(
    name="Argus log",
    marks=("SrcAddr", "Sport", "Dir"),
    columns={
        "start": ("StartTime",),
        "end": ("LastTime",),
        "duration": ("Dur",),
        "src_ip": ("SrcAddr",),
        "src_port": ("Sport",),
        "dst_ip": ("DstAddr",),
        "dst_port": ("Dport",),
        "protocol": ("Proto",),
        "state": ("State",),
        "arrow": ("Dir",),
        "src_packets": ("SrcPkts",),
        "dst_packets": ("DstPkts",),
        "src_bytes": ("SrcBytes",),
        "dst_bytes": ("DstBytes",),
        "total_packets": ("TotPkts",),
        "total_bytes": ("TotBytes",),
        "label": ("Label",),
    },
    finish=_finish,
)
