"""Say in a few sentences whether to act, on which host, and what did not happen.

A claim that something did not happen is made only if the input could have shown it.
"""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import address_text, is_group_address, packed_addresses
from nadscan.core.flow import Flows, Mask, Zone, is_sampled
from nadscan.core.formatting import list_in_words, pluralise
from nadscan.core.ports import LOGIN_SERVICES
from nadscan.core.protocols import TCP
from nadscan.detectors.indicators import CLIENT
from nadscan.features.predicates import is_started_by_source
from nadscan.incidents.endpoints import describe_hosts, own_senders
from nadscan.incidents.incident import Incident, union_of
from nadscan.incidents.sessions import Logins, logins_of
from nadscan.incidents.severity import Severity
from nadscan.incidents.steps import in_order
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction
from nadscan.pipeline.result import ScanResult

_MAX_NAMED, _MAX_PORTS, _MAX_STEPS = 3, 6, 8
_SCANS = ("port-scan", "host-sweep")
_DEEDS = {
    "port-scan": "scanned ports",
    "host-sweep": "swept hosts",
    "password-guessing": "guessed passwords",
    "beacon": "is beaconing",
    "dns-tunnel": "has a DNS tunnel",
    "icmp-tunnel": "has an ICMP tunnel",
    "spam": "sent spam",
    "flood": "sent a flood",
    "command-and-control": "has a command channel",
    "exfiltration": "sent data out",
    "generated-domains": "looked up generated domains",
    "mining": "is mining",
    "lateral-movement": "is moving to other hosts",
}
# A story is told in the past tense.
_BEGINNINGS = {
    "beacon": "began beaconing",
    "dns-tunnel": "opened a DNS tunnel",
    "icmp-tunnel": "opened an ICMP tunnel",
    "command-and-control": "opened a command channel",
    "mining": "began mining",
    "lateral-movement": "moved to another host",
}


class Verdict(NamedTuple):
    headline: str
    details: list[str]
    needs_action: bool = False

    def __str__(self) -> str:
        return " ".join([self.headline, *self.details])


def in_reading_order(incidents: Sequence[Incident]) -> list[Incident]:
    """Even an own host's leads come before the background."""
    return sorted(incidents, key=lambda one: one.is_background)


def verdict_on(result: ScanResult) -> Verdict:
    if not result.model or (result.model.model.dataset != "traffic" and result.inputs.reports):
        flagged = f"{result.counts.flagged_flows:,} of {pluralise(result.size, result.unit)}"
        return Verdict(f"The model flagged {flagged}.", [])
    selected = filter(result.selection.covers, result.detected)
    incidents = result.incidents if result.lag else list(selected)
    if result.selection and not (incidents or result.lag or _has_selected_flows(result)):
        return Verdict("The input has no traffic in the selected time and hosts.", [])
    background = [one for one in incidents if one.is_background]
    others = [one for one in incidents if not one.is_background]
    logins = _logins_of_guessers(result, background)
    urgent = [one for one in others if one.severity > Severity.LOW]
    untold = None if logins and len(logins.sessions) and not urgent else logins  # By the headline.
    details = [*_leads(others), *_background(result, background, untold)]
    doubt = _doubt_on_own_hosts(result, incidents)
    details += [doubt] if doubt else _inside(result, incidents)
    if urgent:
        headline = f"Action is needed: {_in_brief(urgent)}."
        return Verdict(headline, [*_story(urgent), *details], needs_action=True)
    if logins and len(logins.sessions):
        clients, servers = (_named(logins.sessions, side) for side in ("src", "dst"))
        advice = f"{clients} guessed passwords, and also had a session on {servers}"
        return Verdict(f"Action may be needed: {advice}.", details, needs_action=True)
    # A live scan does not keep every incident.
    if result.lag and _most_severe(result) > max([Severity.LOW, *(i.severity for i in incidents)]):
        return Verdict("Some incidents are not listed.", details)
    if not result.inputs.reports:
        return Verdict("The state file remembers no contact with anything listed.", [])
    kinds = {"guessing" if one.kind.tracks_sessions else "scans" for one in background}
    minor = f" beyond {' and '.join(sorted(kinds, reverse=True))}" * bool(kinds)
    found = f"No attack was found{minor}{_scope(result)}"
    return Verdict(f"{found}, but {_unchecked(result)}.", details)


def _has_selected_flows(result: ScanResult) -> bool:
    chunks = result.inputs.timeline.chunks
    return not chunks or any(result.selection.matches(chunk.flows.view()).any() for chunk in chunks)


def _logins_of_guessers(result: ScanResult, incidents: Sequence[Incident]) -> Logins | None:
    """Look at all their logins, since an incident follows only those at the service it guessed."""
    guessing = [one for one in incidents if one.kind.tracks_sessions]
    if not guessing or result.lag or (guessers := union_of(guessing, "sources")).is_estimate:
        return None
    sessions, is_unknown = logins_of(guessers, result.inputs.timeline)
    return Logins(sessions, is_unknown or bool(result.inputs.blind_spots or result.inputs.problems))


def _outcome(logins: Logins, guessers: int) -> str:
    if len(logins.sessions):
        return f", and {_named(logins.sessions, 'src')} had a session"
    if logins.is_unknown:
        return "; the input does not show whether that worked"
    return ", and got no session" if guessers == 1 else ", and none got a session"


def _named(flows: Flows, side: str) -> str:
    addresses = np.unique(packed_addresses(flows, side)).tolist()
    return list_in_words(list(map(address_text, addresses)), _MAX_NAMED)


def _most_severe(result: ScanResult) -> Severity:
    return max(result.counts.reported + result.counts.below_minimum, default=Severity.LOW)


def _unchecked(result: ScanResult) -> str:
    traffic = result.traffic
    is_lacking = {
        "names": not result.inputs.names,
        "sizes": traffic.mostly_lacks("size"),
        "replies": traffic.mostly_lacks("reply"),
    }
    names = [name for name, is_absent in is_lacking.items() if is_absent]
    lacking = list_in_words(names, len(is_lacking)).replace(" and ", " or ")
    beyond = "nadscan does not check for exploits, or read encrypted traffic"
    if traffic.counts["logged_names"] == traffic.flows:
        beyond = "a log of names hides most malware, and all scans and floods"
    elif not result.shows_messages:
        beyond = "flows alone hide most malware, stolen data and lateral movement"
    return beyond + (lacking and f", and the input shows no {lacking}")


def _scope(result: ScanResult) -> str:
    if result.inputs.problems:
        return " in the part of the input that could be read"
    return " in the selected time and hosts" if result.selection else ""


def _doubt_on_own_hosts(result: ScanResult, incidents: Sequence[Incident]) -> str | None:
    if any(one.activity.direction is Direction.UNKNOWN for one in incidents):
        return "It is not known which hosts are yours; name them with --home-net."
    zones = (flows[f"{s}_zone"] for flows in result.located_flows() for s in ("src", "dst"))
    if result.site.home and result.inputs.timeline and not any(Zone.INSIDE in one for one in zones):
        return "No address in the input is within --home-net."
    return None


def _in_brief(incidents: Sequence[Incident]) -> str:
    """Own hosts come first."""
    deeds: dict[str, dict[str, None]] = {}
    for one in sorted(incidents, key=lambda one: not one.activity.direction.is_from_inside):
        subject, deed = _clause(one)
        deeds.setdefault(subject, {})[deed] = None
    clauses = [f"{who} {list_in_words(did, len(did))}" for who, did in deeds.items()]
    rest = len(clauses) - _MAX_NAMED
    return "; ".join(clauses[:_MAX_NAMED] + [f"and {rest:,} more below"] * (rest > 0))


def _clause(incident: Incident) -> tuple[str, str]:
    activity, name = incident.activity, incident.class_name
    source = describe_hosts(activity.tallies["sources"], incident.source_role)
    target, is_own = incident.target_label, activity.direction.is_from_inside
    if name == "flood" and (senders := own_senders(activity)):
        return "your hosts " * is_own + list_in_words(senders, _MAX_NAMED), f"flooded {target}"
    if incident.kind.is_flood:
        if name in ("flood", "reflection") and not (is_own and activity.count("sources") == 1):
            kind = " of reflected traffic" * (name == "reflection")
            return target, f"got a flood{kind}{' from inside' * is_own}"
        source = describe_hosts(activity.tallies["sources"])
    deed = "was abused as a reflector" if name == "reflection" else _DEEDS.get(name)
    deed = _listed_deed(incident) if incident.kind.is_listed else deed
    deed = deed or f"caused an incident of class {name}"
    if incident.kind.tracks_sessions and activity.count("sessions"):
        deed += f" and then had a session on {describe_hosts(activity.tallies['session_targets'])}"
    if incident.machine and incident.machine.name:
        source += f" ({incident.machine.name})"
    return "your host " * (is_own and activity.count("sources") == 1) + source, deed


def _listed_deed(incident: Incident) -> str:
    if incident.kind == CLIENT:
        return f"is listed, and exchanged data with {incident.target_label}"
    if incident.activity.count("look_ups") >= incident.flows:
        return "looked up a listed server"
    failures = incident.activity.count("ignored") + incident.activity.count("refused")
    return f"{'tried to reach' if failures >= incident.flows else 'contacted'} a listed server"


def _leads(incidents: Sequence[Incident]) -> Iterator[str]:
    """A host that needs action anyway is not named again."""
    urgent = {one.host_key for one in incidents if one.severity > Severity.LOW} - {None}
    leads = [one for one in incidents if one.is_lead and one.host_key not in urgent]
    if hosts := dict.fromkeys(describe_hosts(one.activity.tallies["sources"]) for one in leads):
        are_beacons = all(one.class_name == "beacon" for one in leads)
        what = "Regular contact with an unusual server" if are_beacons else "Unusual traffic"
        yield f"{what}, by {list_in_words(hosts, _MAX_NAMED)}, may be worth a look."


def _story(incidents: Sequence[Incident]) -> Iterator[str]:
    """Tell in order what the first infected host did."""
    host = next((one.own_host for one in incidents if one.own_host and one.kind.gives_leads), None)
    events: list[tuple[int, str]] = []
    own = [one for one in incidents if host and one.own_host == host and not one.kind.is_listed]
    for one in own:
        steps = one.activity.steps if one.kind.gives_leads else {}
        events += [(steps[step], step.value) for step in in_order(steps)]
        if one.class_name == "beacon" or not steps:
            deed = _BEGINNINGS.get(one.class_name) or _clause(one)[1]
            events.append((one.activity.first_us, deed))
    told = list(dict.fromkeys(deed for _, deed in sorted(events, key=itemgetter(0))))
    if host and len(told) > 1:
        yield f"{address_text(host)} first {', then '.join(told[:_MAX_STEPS])}."


def _background(
    result: ScanResult, incidents: Sequence[Incident], logins: Logins | None
) -> Iterator[str]:
    if guessing := [one for one in incidents if one.kind.tracks_sessions]:
        sources = union_of(guessing, "sources")
        ports = (port for one in guessing for port in one.activity.ports("dst").tolist())
        services = set(map(LOGIN_SERVICES.get, ports))
        service = f"{services.pop()} " if len(services) == 1 and all(services) else ""
        outcome = _outcome(logins, len(sources)) if logins else ""
        yield f"{_addresses(result, sources)} guessed {service}passwords{outcome}."
    if probes := [one for one in incidents if one.kind.is_listed]:
        yield f"{_addresses(result, union_of(probes, 'sources'))} on your lists sent only probes."
    if scans := [one for one in incidents if one.class_name in _SCANS]:
        by_tcp = [one for one in scans if TCP in one.activity.tallies["protocols"].values]
        ports_open = union_of(by_tcp, "open_ports").values.tolist() if by_tcp else []
        noun = "port" + "s" * (len(ports_open) > 1)
        found = f"found {noun} {list_in_words(ports_open, _MAX_PORTS)} open"
        deed = f"ran scans and {found}" if ports_open else "ran scans"
        yield f"{_addresses(result, union_of(scans, 'sources'))} {deed}."


def _addresses(result: ScanResult, sources: Tally) -> str:
    is_partial = result.lag and len(result.incidents) < result.counts.reported.total()
    if len(sources) == 1 and not is_partial:
        return describe_hosts(sources)
    return f"{'At least ' * bool(is_partial)}{sources.size} address{'es' * (len(sources) > 1)}"


def _inside(result: ScanResult, incidents: Sequence[Incident]) -> Iterator[str]:
    has_own = any(one.activity.direction.is_from_inside for one in incidents)
    if has_own or not result.inputs.timeline:
        return
    is_partial = result.counts.suppressed.total() or result.inputs.problems or result.selection
    if any(is_sampled(chunk.flows.view()).any() for chunk in result.inputs.timeline.chunks):
        yield "In sampled traffic, only floods can be found."
    elif result.inputs.has_only_blocked_traffic:
        yield "A log of blocked traffic does not show what got through."
    elif not any(map(np.any, _own_flows(result))):
        yield "The input shows no traffic that is known to come from inside."
    elif incidents and not is_partial:
        yield "No attack was seen from inside."


def _own_flows(result: ScanResult) -> Iterator[Mask]:
    for flows in result.located_flows():
        is_own = (flows["src_zone"] == Zone.INSIDE) & ~is_group_address(flows, "dst")
        yield is_own & is_started_by_source(flows)
