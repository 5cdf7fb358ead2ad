"""Make a Wireshark filter and Community IDs, to find an incident in other tools."""

import base64
import hashlib
import struct

from nadscan.core.addresses import address_text, is_packed_ipv4
from nadscan.core.flow import NO_PORT, SECOND_US, is_dated
from nadscan.core.icmp import COUNTERPART, NO_COUNTERPART
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, SCTP, TCP, UDP
from nadscan.incidents.endpoints import location
from nadscan.incidents.incident import Incident

_LAYERS = {TCP: "tcp", UDP: "udp", SCTP: "sctp", ICMP: "icmp", ICMPV6: "icmpv6"}
_WITH_PORTS = (ICMP, ICMPV6, SCTP, TCP, UDP)
_MAX_LISTED = 8


def wireshark_filter(incident: Incident) -> str:
    """Return a display filter that shows all of the incident's packets, and little else."""
    activity, kind, terms = incident.activity, incident.kind, []
    for side in ("sources", "targets"):
        hosts = activity.tallies[side] if side == "sources" else incident.known_targets
        # A look-up that gave a listed address did not go there.
        if not hosts or (side == "targets" and kind.is_listed and activity.count("look_ups")):
            continue
        if address := location(hosts):
            terms.append(_is_host(address))
        elif kind.gives_leads and len(hosts) <= _MAX_LISTED:
            each = map(_is_host, map(address_text, hosts.values.tolist()))
            terms.append(f"({' || '.join(each)})")
    protocols = activity.tallies["protocols"].values.tolist()
    if len(protocols) == 1 and protocols[0] in _LAYERS:
        layer, ports = _LAYERS[protocols[0]], activity.ports(kind.port_side)
        terms.append(f"{layer}.port == {ports[0]}" if len(ports) == 1 else layer)
    # A victim has real clients on the same port, so only the time sets the attack apart.
    if kind.by_victim and is_dated(activity.first_us):
        terms.append(f"frame.time_epoch >= {activity.first_us // SECOND_US}")
        terms.append(f"frame.time_epoch <= {activity.last_us // SECOND_US + 1}")
    return " && ".join(terms)


def _is_host(address: str) -> str:
    return f"{'ipv6' if ':' in address else 'ip'}.addr == {address}"


def community_id(protocol: int, source: tuple[bytes, int], target: tuple[bytes, int]) -> str | None:
    """Each end is a packed address and a port. It is None if the protocol or a port is unknown."""
    has_ports = protocol in _WITH_PORTS
    if protocol == NO_PROTOCOL or (has_ports and NO_PORT in (source[1], target[1])):
        return None
    # An ICMP message that has no reply keeps its direction.
    reply = COUNTERPART[int(protocol == ICMPV6), source[1] & 0xFF]
    is_one_way = protocol in (ICMP, ICMPV6) and reply == NO_COUNTERPART
    first, second = (source, target) if is_one_way else sorted((source, target))
    ports = struct.pack(">HH", first[1], second[1]) if has_ports else b""
    skipped = 12 * (is_packed_ipv4(first[0]) and is_packed_ipv4(second[0]))
    hashed = bytes(2) + first[0][skipped:] + second[0][skipped:] + bytes([protocol, 0]) + ports
    return "1:" + base64.b64encode(hashlib.sha1(hashed, usedforsecurity=False).digest()).decode()
