"""Parse ports, flags and ICMP types from the Protocol and Info columns of Wireshark's list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.inputs.logs.fields.rows import matches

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


def read(names: pa.Array, infos: pa.Array) -> dict[str, pa.Array]:
    """Return a text column for each role, with nulls where a row does not show the value."""
    infos = pc.replace_substring(infos, "\N{NO-BREAK SPACE}", " ")
    found = pc.extract_regex(infos, _TRANSPORT)
    columns = dict(zip(found.type.names, found.flatten(), strict=True))
    has_ports = np.asarray(found.is_valid())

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
    columns["icmp_type"] = _icmp_types(names, infos)
    columns["icmp_code"] = _icmp_codes(names, infos)
    return columns


def _icmp_types(names: pa.Array, infos: pa.Array) -> pa.Array:
    is_v6 = matches(names, "(?i)^icmpv6")
    types = pa.nulls(len(names), pa.string())
    for pattern, numbers in _ICMP_TYPES.items():
        v4, v6 = (pa.scalar(None if n is None else str(n), pa.string()) for n in numbers)
        types = pc.if_else(matches(infos, f"(?i)^({pattern})"), pc.if_else(is_v6, v6, v4), types)
    return types


def _icmp_codes(names: pa.Array, infos: pa.Array) -> pa.Array:
    closed_port = pc.if_else(matches(names, "(?i)^icmpv6"), "4", "3")
    return pc.if_else(matches(infos, r"(?i)\(Port unreachable\)"), closed_port, None)
