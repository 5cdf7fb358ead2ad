"""Write the narrowest simple allowlist entry that covers an incident."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from nadscan.core.addresses import address_text
from nadscan.core.formatting import printable
from nadscan.core.ports import FIRST_DYNAMIC_PORT
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, protocol_name
from nadscan.incidents.allowlist_file import TABLE, parse_domain
from nadscan.incidents.endpoints import common_network
from nadscan.incidents.incident import Incident, find_by_id
from nadscan.incidents.tally import Tally

_MAX_LISTED = 8


def render_entries(
    incidents: Sequence[Incident], ids: Sequence[str], warn: Callable[[str], None]
) -> str:
    """Return the entries as TOML. An id may be given as a prefix."""
    return "".join(_entry(find_by_id(incidents, prefix), warn) for prefix in ids)


def _entry(incident: Incident, warn: Callable[[str], None]) -> str:
    tallies, kind = incident.activity.tallies, incident.kind
    protocols = tallies["protocols"].values.tolist()
    ports = incident.activity.ports(kind.port_side).tolist()
    has_ports = {ICMP, ICMPV6}.isdisjoint(protocols) and len(ports) <= _MAX_LISTED
    has_ports &= not (kind.gives_leads and max(ports, default=0) >= FIRST_DYNAMIC_PORT)
    are_named = kind.gives_leads and tallies["names"].counts.sum() >= incident.flows
    has_all_names = len(incident.names) == len(tallies["names"])
    has_all_names &= (kind.is_about_a_server or are_named) and all(map(_is_domain, incident.names))
    domain = list(incident.names) if has_all_names else []
    lists_all = kind.is_about_a_server or kind.gives_leads
    fields = {
        "source": _hosts(tallies["sources"]),
        "destination": [] if domain else _hosts(tallies["targets"], lists_all),
        "domain": domain,
        "protocol": [] if NO_PROTOCOL in protocols else sorted(set(map(protocol_name, protocols))),
        "port": ports if has_ports else [],
        "class": [printable(incident.class_name)],
        "sessions": [True] if kind.tracks_sessions and incident.activity.count("sessions") else [],
        "reason": [f"Expected: {incident.evidence}"],
    }
    lines = [
        f"{key} = {json.dumps(values if values[1:] else values[0], ensure_ascii=False)}\n"
        for key, values in fields.items()
        if values
    ]
    cautions = []
    sides = ("source",) if domain else ("source", "destination")
    if side := next((key for key in sides if not fields[key]), None):
        cautions.append(f"this entry allows any {side}, so it hides later attacks of this kind too")
    if fields["sessions"]:
        cautions.append("this entry also hides break-ins, unless you delete its sessions line")
    for number, caution in enumerate(cautions):
        lines.insert(number, f"# Caution: {caution}.\n")
        warn(caution)
    # The leading newline separates the entry from a file that does not end with one.
    return f"\n[[{TABLE}]]\n{''.join(lines)}"


def _is_domain(name: str) -> bool:
    """A name is the sender's text. The allowlist must read it back as just that name."""
    with suppress(ValueError):
        return parse_domain(name) == name
    return False


def _hosts(addresses: Tally, lists_all: bool = False) -> list[object]:
    if len(addresses) <= _MAX_LISTED or lists_all:
        return [address_text(address.tobytes()) for address in addresses.values]
    return list(filter(None, [common_network(addresses)]))
