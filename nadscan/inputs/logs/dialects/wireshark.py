"""Read Wireshark's packet list saved as CSV, and the output of `tshark -T fields -E header=y`."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.errors import InputError
from nadscan.core.flow import Mask
from nadscan.core.protocols import MAX_OPTION_BYTES, NO_PROTOCOL, TCP, TCP_BYTES, USUAL_OPTION_BYTES
from nadscan.core.table import Table
from nadscan.inputs.accounting import NOT_IP
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect, Row
from nadscan.inputs.logs.fields.rows import Rows, matches, named_groups
from nadscan.inputs.logs.fields.tcp_flags import flags_from_columns
from nadscan.inputs.logs.records import FROM_ETHERNET, NO_FLAGS, Records, header_bytes

_PORT_ROLES = ("src_port", "dst_port", "udp_src_port", "udp_dst_port")
_MIN_STEPS_BACK = 5
# As in "[TCP Retransmission] 55199 → https(443) [PSH, ACK] Seq=1 Ack=1 Win=509 Len=117".
# Versions of Wireshark write the arrow in different ways, so any sign between the ports will do.
_TRANSPORT = (
    r"(?i)^(?:\[[^\]]*\] *)*(?:[\w-]+\()?(?P<src_port>[\w-]+)\)? +[^\w\s]\S{0,11} +"
    r"(?:[\w-]+\()?(?P<dst_port>[\w-]+)\)? +(?:\[BAD UDP[^\]]*\] *)?"
    r"(?:\[(?P<src_flags>[^\]]*)\] *(?:Seq=(?P<sequence>\d+))?.*?)?\bLen=(?P<src_bytes>\d+)"
)

# Wireshark shows no ports for a protocol that it knows.
_UDP_SERVICES = {
    "DNS": 53,
    "DHCP": 67,
    "BOOTP": 67,
    "NTP": 123,
    "NBNS": 137,
    "BROWSER": 138,
    "SNMP": 161,
    "DHCPV6": 547,
    "SYSLOG": 514,
    "SSDP": 1900,
    "MDNS": 5353,
    "LLMNR": 5355,
}
_OTHER_UDP = r"(?i)^(UDP|G?QUIC|DTLS|STUN|CLASSIC-STUN|RTC?P|SRTC?P|ISAKMP|WireGuard|BT-DHT|TFTP)"
_REPLY = r"(?i)response|, server|^HTTP/|DHCP (Offer|ACK|NAK)|^(Advertise|Reply) XID"
_IP_PROTOCOL = r"(?i)^(TCP|SCTP|ICMP|IGMP|OSPF|VRRP|PIM|EIGRP|RSVP|GRE|ESP|AH)(?:v\d)?$"

# Each message's type in ICMP and in ICMPv6.
_ICMP_TYPES = {
    r"Echo \(ping\) request": (8, 128),
    r"Echo \(ping\) reply": (0, 129),
    "Destination unreachable": (3, 1),
    "Time-to-live exceeded|Time exceeded": (11, 3),
    "Redirect": (5, 137),
    "Timestamp request": (13, None),
    "Timestamp reply": (14, None),
    "Information request": (15, None),
    "Information reply": (16, None),
    "Address mask request": (17, None),
    "Address mask reply": (18, None),
    "Router solicitation": (10, 133),
    "Router advertisement": (9, 134),
    "Neighbor solicitation": (None, 135),
    "Neighbor advertisement": (None, 136),
    "Multicast listener report message v2": (None, 143),
}


def _check(rows: Rows) -> None:
    for source, target in (("src_port", "dst_port"), ("udp_src_port", "udp_dst_port")):
        if target in rows.columns and rows.columns.keys().isdisjoint((source, "info")):
            raise InputError("it has no source ports, so its packets cannot be joined into flows")
    times, numbers = rows.plain_numbers("start"), rows.plain_numbers("number")
    if times is not None and numbers is not None:
        steps = np.diff(times) * np.sign(np.nan_to_num(np.diff(numbers), nan=1))
        if np.sum(steps < 0) > _MIN_STEPS_BACK + len(steps) / 5:
            raise InputError(
                "its times seem to count from the previous packet. "
                "Export them with another Time Display Format, or with tshark -t e"
            )


def _choose_layer(rows: Rows) -> None:
    """Keep each field's innermost layer, ignoring the packet that an ICMP error quotes."""
    protocols, types = rows.text("protocol"), rows.text("icmp_type")
    is_icmp = rows.is_set("icmp_type") | matches(protocols, r"\b(1|58)\b")
    is_icmp |= matches(rows.text("name"), "(?i)^icmp")
    is_error = matches(protocols, r"\b(1|58),") | matches(types, r"^([1-5]|1[12])\b")
    for role in rows.columns.keys() & ("src_ip", "dst_ip", "protocol", *_PORT_ROLES):
        unquoted = pc.replace_substring_regex(rows.text(role), ",[^,]*$", "")
        rows.rewrite(role, unquoted, where=is_error)
        rows.substitute(role, ".*,")
    rows.substitute("icmp_type", ",.*")
    rows.substitute("icmp_code", ",.*")
    rows.rewrite("protocol", "icmp", where=is_icmp)


def _prepare(rows: Rows) -> None:
    _check(rows)
    exported = set(rows.columns)
    _choose_layer(rows)
    is_tcp = rows.is_set("dst_port") & bool(re.match("(?i)tcp", rows.names.get("dst_port", "")))
    rows.fill("protocol", "tcp", where=is_tcp)
    rows.fill("protocol", "udp", where=rows.is_set("udp_dst_port"))
    for side in ("src", "dst"):
        rows.fill(f"{side}_port", rows.text(f"udp_{side}_port"))
    for role, column in _read_info(rows.text("name"), rows.text("info")).items():
        rows.fill(role, column)
    # A row that has ports and is not known to be UDP is TCP, shown by its application protocol.
    rows.fill("protocol", "tcp", where=rows.is_set("dst_port"))
    has_port = rows.is_set("dst_port")
    is_fragment = matches(rows.text("info"), "(?i)^(Fragmented IP|IPv6 fragment)")
    for role, number in (("dst_port", "6"), ("udp_dst_port", "17")):
        if role in exported:
            is_fragment |= matches(rows.text("protocol"), f"^{number}$") & ~has_port
    rows.skip("IP fragment", is_fragment)
    rows.lose("no address. Add the fields ipv6.src and ipv6.dst", rows.has_no_hosts() & has_port)
    rows.skip(NOT_IP, rows.has_no_hosts() & ~has_port)


def _finish(records: Records, rows: Rows) -> None:
    flows, flags = records.flows, records.metadata["src_flags"]
    np.copyto(flags, flags_from_columns(rows, "src"), where=flags == NO_FLAGS)
    corrections.read_icmp(flows, rows)

    # If the payload size is not stated, guess low. Sequence numbers correct it later.
    rest = rows.counts("frame_bytes") - FROM_ETHERNET - header_bytes(flows)
    is_unknown, is_tcp = flows["protocol"] == NO_PROTOCOL, flows["protocol"] == TCP
    if_unknown = (rest - TCP_BYTES - USUAL_OPTION_BYTES).clip(1)
    if_tcp = (rest - USUAL_OPTION_BYTES) * (rest > MAX_OPTION_BYTES)
    estimate = np.select([is_unknown, is_tcp], [if_unknown, if_tcp], rest.clip(0))
    np.copyto(flows["src_bytes"], estimate, where=np.isnan(flows["src_bytes"]))


PACKET_LIST = Dialect(
    name="Wireshark packet list",
    signature=("No.", "Source", "Protocol", "Info|Length"),
    columns={
        "number": "No.|frame.number",
        "start": (
            "frame.time_epoch|frame.time_utc|frame.time|UTC Time|Time|_ws.col.Time|"
            "_ws.col.cls_time|frame.time_relative"
        ),
        "src_ip": "ipv6.src|ip.src|Source|_ws.col.Source|_ws.col.def_src",
        "dst_ip": "ipv6.dst|ip.dst|Destination|_ws.col.Destination|_ws.col.def_dst",
        "src_port": "tcp.srcport|Source Port|Src Port|SPort",
        "dst_port": "tcp.dstport|Destination Port|Dest Port|Dst Port|DPort",
        "udp_src_port": "udp.srcport",
        "udp_dst_port": "udp.dstport",
        "protocol": "ip.proto",
        "name": "Protocol|_ws.col.Protocol",
        "info": "Info|_ws.col.Info",
        "icmp_type": "icmp.type|icmpv6.type",
        "icmp_code": "icmp.code|icmpv6.code",
        "src_flags": "tcp.flags|tcp.flags.str",
        **{f"src_{flag}": f"tcp.flags.{flag}" for flag in ("syn", "ack", "fin")},
        "src_rst": "tcp.flags.reset",
        "sequence": "tcp.seq_raw|tcp.seq",
        "src_bytes": "tcp.len",
        "frame_bytes": "Length|frame.len",
    },
    required=("src_ip", "dst_ip", "dst_port|udp_dst_port|info"),
    with_fallbacks="src_ip dst_ip icmp_type icmp_code",
    prepare=_prepare,
    finish=_finish,
    features=lambda rows: Table({role: rows.counts(role) for role in ("number", "sequence")}),
    row=Row.PACKET,
    any_epoch=True,
)

FIELDS = replace(
    PACKET_LIST,
    name="TShark packet list",
    signature=(
        "frame.time_epoch|frame.time|frame.time_utc|frame.time_relative|frame.number|frame.len",
    ),
)


def _read_info(names: pa.Array, infos: pa.Array) -> dict[str, pa.Array]:
    """Parse ports, flags and ICMP types from the Protocol and Info columns, by role."""
    infos = pc.replace_substring(infos, "\N{NO-BREAK SPACE}", " ")
    columns = named_groups(infos, _TRANSPORT)
    has_ports = np.asarray(columns["dst_port"].is_valid())

    known = pc.index_in(pc.utf8_upper(names), pa.array(list(_UDP_SERVICES)))
    service = pa.array(map(str, _UDP_SERVICES.values())).take(known)
    is_reply = matches(infos, _REPLY)
    for role, is_server_port in (("src_port", is_reply), ("dst_port", ~is_reply)):
        columns[role] = pc.coalesce(columns[role], pc.if_else(is_server_port, service, None))

    ip_protocol = pc.if_else(matches(names, _IP_PROTOCOL), names, None)
    is_udp = has_ports | np.asarray(service.is_valid()) | matches(names, _OTHER_UDP)
    columns["protocol"] = pc.coalesce(
        pc.if_else(matches(columns["src_flags"], "."), "tcp", None),
        pc.replace_substring_regex(ip_protocol, _IP_PROTOCOL, r"\1"),
        pc.if_else(is_udp, "udp", None),
    )
    return columns | _read_icmp(matches(names, "(?i)^icmpv6"), infos)


def _read_icmp(is_v6: Mask, infos: pa.Array) -> dict[str, pa.Array]:
    types = pa.nulls(len(infos), pa.string())
    for pattern, numbers in _ICMP_TYPES.items():
        v4, v6 = (pa.scalar(None if n is None else str(n), pa.string()) for n in numbers)
        types = pc.if_else(matches(infos, f"(?i)^({pattern})"), pc.if_else(is_v6, v6, v4), types)
    is_closed_port = matches(infos, r"(?i)\(Port unreachable\)")
    codes = pc.if_else(is_closed_port, pc.if_else(is_v6, "4", "3"), None)
    return {"icmp_type": types, "icmp_code": codes}
