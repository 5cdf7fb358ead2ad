"""Where to look next: an incident's packets in Wireshark."""

from nadscan.flow import ICMP, ICMPV6, SCTP, SECOND_US, TCP, UDP, is_dated
from nadscan.incidents.classes import incident_class
from nadscan.incidents.incident import Incident
from nadscan.incidents.parties import location

_LAYERS = {TCP: "tcp", UDP: "udp", SCTP: "sctp", ICMP: "icmp", ICMPV6: "icmpv6"}


def wireshark_filter(incident: Incident) -> str:
    """A display filter that shows all of the incident's packets, and little else."""
    activity, kind, terms = incident.activity, incident_class(incident.class_name), []
    for side in ("sources", "targets"):
        hosts = activity.tallies[side]
        if where := location(hosts):
            terms.append(f"{'ipv6' if ':' in where else 'ip'}.addr == {where}")
    protocols = activity.tallies["protocols"].values.tolist()
    if len(protocols) == 1 and protocols[0] in _LAYERS:
        layer, ports = _LAYERS[protocols[0]], activity.ports(kind.port_side)
        terms.append(f"{layer}.port == {ports[0]}" if len(ports) == 1 else layer)
    # A victim has real clients on the same port, so only the time sets the attack apart.
    if kind.by_victim and is_dated(activity.first_us):
        terms.append(f"frame.time_epoch >= {activity.first_us // SECOND_US}")
        terms.append(f"frame.time_epoch <= {activity.last_us // SECOND_US + 1}")
    return " && ".join(terms)
