"""NetFlow and IPFIX records, in which "in" is what the source sent (RFC 3954, 8)."""

from dataclasses import replace

import numpy as np

from nadscan.flow import NO_PORT, is_icmp
from nadscan.inputs.logs.dialects import generic
from nadscan.inputs.logs.records import FROM_IP, NO_FLAGS, Records
from nadscan.inputs.logs.rows import Rows


def _finish(records: Records, rows: Rows) -> None:
    flows, flags = records.flows, records.notes["src_flags"]
    generic.settle_counts(flows, rows)
    generic.settle_icmp(flows)
    # Few exporters fill the counts for the other way. Those that do merge both sides' flags.
    is_two_way = (flows["dst_packets"] > 0) | (flows["dst_bytes"] > 0)
    flows["dst_packets"][~is_two_way] = flows["dst_bytes"][~is_two_way] = np.nan
    flags[is_two_way | (flags == 0)] = NO_FLAGS


def _packed_icmp(port: str) -> int:
    """From "3.1", for type 3 and code 1. A spreadsheet makes 8 of "8.0"."""
    kind, _, code = port.replace(",", ".").partition(".")
    if not (kind + code).isdecimal() or len(kind + code) > 6 or not kind:
        return NO_PORT
    return int(kind) if int(kind) > 0xFF else int(kind) << 8 | int(code or 0) & 0xFF


def _finish_new_nfdump(records: Records, rows: Rows) -> None:
    flows = records.flows
    np.copyto(flows["dst_port"], rows.mapped("dst_port", _packed_icmp), where=is_icmp(flows))
    _finish(records, rows)


# By RFC 3954, by IANA's list of IPFIX elements, and as SiLK's rwcut has them.
_OWN_NAMES = {
    "start": ("FIRST_SWITCHED", *(f"flowStart{unit}seconds" for unit in ("Milli", "Micro", ""))),
    "end": (
        "LAST_SWITCHED",
        *(f"flowEnd{unit}seconds" for unit in ("Milli", "Micro", "")),
        "eTime",
    ),
    "duration_ms": ("flowDurationMilliseconds",),
    "src_ip": ("IPV4_SRC_ADDR", "IPV6_SRC_ADDR", "sourceIPv4Address", "sourceIPv6Address"),
    "dst_ip": (
        "IPV4_DST_ADDR",
        "IPV6_DST_ADDR",
        "destinationIPv4Address",
        "destinationIPv6Address",
    ),
    "src_port": ("L4_SRC_PORT", "sourceTransportPort"),
    "dst_port": ("L4_DST_PORT", "destinationTransportPort"),
    "protocol": ("protocolIdentifier",),
    "src_packets": ("IN_PKTS", "packetDeltaCount"),
    "dst_packets": ("OUT_PKTS", "reversePacketDeltaCount"),
    "src_bytes": ("IN_BYTES", "octetDeltaCount"),
    "dst_bytes": ("OUT_BYTES", "reverseOctetDeltaCount"),
    "src_flags": ("TCP_FLAGS", "tcpControlBits", "flags"),
}

DIALECT = replace(
    generic.extended(_OWN_NAMES),
    name="NetFlow log",
    marks=("IN_PKTS|packetDeltaCount|eTime", "IN_PKTS|packetDeltaCount|sensor"),
    with_spares=("src_ip", "dst_ip"),
    finish=_finish,
    sizes_from=FROM_IP,
    is_one_way=True,
    may_be_sampled=True,
)

OLD_NFDUMP = replace(
    DIALECT,
    name="nfdump log",
    marks=("sa", "da", "dp"),
    columns={
        "start": ("ts",),
        "end": ("te",),
        "duration": ("td",),
        "src_ip": ("sa",),
        "dst_ip": ("da",),
        "src_port": ("sp",),
        "dst_port": ("dp",),
        "protocol": ("pr",),
        "src_flags": ("flg",),
        "src_packets": ("ipkt",),
        "dst_packets": ("opkt",),
        "src_bytes": ("ibyt",),
        "dst_bytes": ("obyt",),
        **{role: generic.DIALECT.columns[role] for role in ("label", "sampling")},
    },
)

NEW_NFDUMP = replace(
    OLD_NFDUMP,
    marks=("firstSeen", "srcAddr", "flows|flags|inPackets"),
    columns=generic.extended(
        {
            "src_flags": ("flags",),
            "src_packets": ("inPackets", "packets"),
            "dst_packets": ("outPackets",),
            "src_bytes": ("inBytes", "bytes"),
            "dst_bytes": ("outBytes",),
        }
    ).columns,
    with_spares=(),
    finish=_finish_new_nfdump,
)
