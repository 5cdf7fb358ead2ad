"""Write the one line of evidence that says what an incident's flows show."""

from nadscan.core.addresses import address_text
from nadscan.core.flow import SECOND_US
from nadscan.core.formatting import (
    format_bytes,
    format_duration,
    list_briefly,
    list_in_words,
    pluralise,
    to_datetime,
)
from nadscan.core.ports import LOGIN_SERVICES
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, protocol_name
from nadscan.incidents.activity import Activity
from nadscan.incidents.endpoints import Role, are_replies, describe_hosts, location, own_senders
from nadscan.incidents.steps import in_order

_MAX_PORTS_NAMED, _MAX_HOSTS_NAMED, _MAX_SENDERS_NAMED = 6, 3, 10


def of_port_scan(activity: Activity) -> str:
    ports = activity.count("ports")
    tried = pluralise(ports, f"{_protocols(activity, without=(ICMP, ICMPV6))} port".strip())
    clauses = [f"{tried}{_on_hosts(activity)} {_within(activity)}", *_outcomes(activity, ports)]
    if activity.count("open_ports"):
        clauses.append(f"open: {_listed(activity, 'open_ports')}")
    return "; ".join(clauses)


def of_host_sweep(activity: Activity) -> str:
    targets = activity.tallies["targets"]
    clauses = [f"{targets.size} hosts {_services(activity)} {_within(activity)}"]
    if activity.count("responders") or activity.count("ignored") == activity.count("flows"):
        responders = activity.tallies["responders"]
        clauses.append(f"{responders.size} answered" if responders else "none answered")
    return "; ".join(clauses)


def of_flood(activity: Activity) -> str:
    unit = "flows" if activity.is_mostly_connections else "packets"
    amount = pluralise(activity.count(unit), "connection" if unit == "flows" else "packet")
    sent = f"{amount} {_services(activity)} {_within(activity)}{_rate(activity, unit)}"
    return "; ".join([sent, *_outcomes(activity, None)])


def of_reflection(activity: Activity) -> str:
    ports, protocol = activity.count("source_ports"), _protocols(activity)
    what = "ping replies" if protocol == "ICMP" else f"{protocol} replies".strip()
    if 0 < ports <= _MAX_PORTS_NAMED:
        what += f" from port{'s' * (ports > 1)} {_listed(activity, 'source_ports')}"
    sent, asked = activity.count("sent"), activity.count("received")
    clauses = [f"{activity.count('packets'):,} {what} {_within(activity)}{_rate(activity)}"]
    reflectors = describe_hosts(activity.tallies["sources"], Role.REFLECTOR) + _located(activity)
    clauses.append(f"{format_bytes(sent)} from {reflectors}" if sent else reflectors)
    if sent > asked > 0:
        clauses.append(f"{sent / asked:,.0f} times the size of the requests")
    return "; ".join(clauses)


def of_password_guessing(activity: Activity) -> str:
    sessions = activity.count("sessions")
    ports = activity.tallies["ports"].values[:_MAX_PORTS_NAMED].tolist()
    names = ", ".join(f"{LOGIN_SERVICES.get(port, 'port')} {port}" for port in ports)
    logins = pluralise(activity.count("flows") - sessions, "short login")
    taken = format_duration((activity.last_flagged_us - activity.first_us) / SECOND_US)
    tried = f"{logins} ({names or 'port unknown'}){_on_hosts(activity)} in {taken}"
    return f"{tried}; {_sessions(activity)}, so a guess may have worked" if sessions else tried


def of_sip_guessing(activity: Activity) -> str:
    requests = pluralise(activity.count("packets"), "SIP request")
    return f"{requests}{_on_hosts(activity)} {_within(activity)}{_rate(activity)}"


def of_beacon(activity: Activity) -> str:
    if activity.count("look_ups") >= activity.count("flows"):
        return f"{pluralise(activity.count('flows'), 'look-up')} {_within(activity)}"
    flows, servers = pluralise(activity.count("flows"), "flow"), activity.tallies["targets"]
    spread = f" to {servers.size} addresses" if len(servers) > 1 else ""
    return f"{flows}{spread} {_services(activity)} {_within(activity)}"


def of_dns_tunnel(activity: Activity) -> str:
    asked = pluralise(activity.count("packets"), "question")
    if names := activity.count("questions"):
        size = activity.count("question_bytes") / names
        asked = f"{pluralise(names, 'subdomain')} of {size:.0f} characters on average"
    return f"{asked} {_within(activity)}{_carried(activity)}"


def of_icmp_tunnel(activity: Activity) -> str:
    return f"{pluralise(activity.count('packets'), 'ping')} {_within(activity)}{_carried(activity)}"


def of_spam(activity: Activity) -> str:
    flows, servers = activity.count("flows"), activity.tallies["targets"].size
    tried = f"{pluralise(flows, 'connection')} to {servers} mail servers {_services(activity)}"
    outcomes = _outcomes(activity, flows)
    return "; ".join([f"{tried} {_within(activity)}{_carried(activity)}", *outcomes])


def of_intrusion(activity: Activity) -> str:
    steps = ", then ".join(in_order(activity.steps))
    return "; ".join(filter(None, [steps, of_beacon(activity) + _carried(activity)]))


def of_bind_shell(activity: Activity) -> str:
    flows, ports = pluralise(activity.count("flows"), "flow"), _listed(activity, "source_ports")
    return f"served a shell at its port {ports}; {flows} {_within(activity)}{_carried(activity)}"


def of_generated_domains(activity: Activity) -> str:
    which = "do not exist" if activity.count("failed_look_ups") else "look random"
    return f"asked for {activity.tallies['names'].size} domains that {which} {_within(activity)}"


def of_listed_contact(activity: Activity) -> str:
    flows, is_remembered = activity.count("flows"), bool(activity.count("remembered"))
    text = "; ".join([of_beacon(activity) + _carried(activity), *_outcomes(activity, flows)])
    if activity.count("borrowed_names") >= flows:
        text += "; only another host was seen to use the name"
    if not is_remembered:
        return text
    first, last = map(to_datetime, (activity.first_us, activity.last_us))
    span = f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
    return f"at least {text}; {span}, as the state file remembers"


def _carried(activity: Activity) -> str:
    sizes = {way: activity.count(way) for way in ("sent", "received")}
    text = ", ".join(f"{format_bytes(size)} {way}" for way, size in sizes.items() if size)
    return text and f"; {text}"


def _sessions(activity: Activity) -> str:
    text = pluralise(activity.count("sessions"), "longer session")
    if activity.count("targets") > 1:
        hosts = activity.tallies["session_targets"].values.tolist()
        text += f" with {list_briefly(list(map(address_text, hosts)), _MAX_HOSTS_NAMED)}"
    starts_us = activity.tallies["session_starts"].values[[0, -1]]
    times = dict.fromkeys(f"{to_datetime(start_us):%b %d %H:%M:%S}" for start_us in starts_us)
    return f"{text} from {' to '.join(times)}"


def of_anything(activity: Activity) -> str:
    flows = activity.count("flows")
    tried = f"{pluralise(flows, 'flow')} {_services(activity)} {_within(activity)}"
    return "; ".join([tried + _carried(activity), *_outcomes(activity, flows)])


def why_unverified(activity: Activity) -> str:
    """Return a clause to append to the evidence."""
    if are_replies(activity):
        return f"; these are replies, so whoever sent them{_located(activity)} may be a bystander"
    if senders := own_senders(activity):
        return f"; sent by {list_in_words(senders, _MAX_SENDERS_NAMED)}, unless those are forged"
    plural = "s" * (activity.count("sources") > 1)
    return f"; the source{plural}{_located(activity)} may be forged"


def _located(activity: Activity) -> str:
    where = location(activity.tallies["sources"])
    return f" ({where})" if where else ""


def _rate(activity: Activity, unit: str = "packets") -> str:
    count, seconds = activity.count(unit), activity.duration_s
    return f" ({count / seconds:,.0f} a second)" if count >= seconds >= 1 else ""


def _on_hosts(activity: Activity) -> str:
    targets = activity.tallies["targets"]
    return f" on {targets.size} hosts" if len(targets) > 1 else ""


def _within(activity: Activity) -> str:
    # Flows that all begin and end at once are from a log that gives only its intervals.
    seconds = activity.duration_s
    return f"in {format_duration(seconds)}" if seconds else "at that time"


def _protocols(activity: Activity, without: tuple[int, ...] = ()) -> str:
    numbers = activity.tallies["protocols"].values.tolist()
    names = (protocol_name(n).upper() for n in numbers if n not in (NO_PROTOCOL, *without))
    distinct = list(dict.fromkeys(names))
    return "/".join(distinct) if len(distinct) <= _MAX_PORTS_NAMED else f"{len(distinct)} protocols"


def _services(activity: Activity) -> str:
    ports, protocols = activity.count("ports"), _protocols(activity)
    if not ports:
        return f"by {protocols or 'an unknown protocol'}"
    by = f"by {protocols} " if protocols else ""
    if ports > _MAX_PORTS_NAMED:
        return f"{by}on {ports:,} ports"
    return f"{by}on port{'s' * (ports > 1)} {_listed(activity, 'ports')}"


def _listed(activity: Activity, tally: str) -> str:
    ports = activity.tallies[tally].values
    more = len(ports) - _MAX_PORTS_NAMED
    return ", ".join(map(str, ports[:_MAX_PORTS_NAMED])) + (f" and {more:,} more" * (more > 0))


def _outcomes(activity: Activity, named_count: int | None) -> list[str]:
    """Give counts if there is one flow for each item named, and otherwise shares of the flows."""
    flows, clauses = activity.count("flows"), []
    # A closed UDP port answers by ICMP, which is a flow of its own.
    no_reply = "without a UDP reply" if _protocols(activity) == "UDP" else "unanswered"
    no_reply = "blocked or unanswered" if activity.count("look_ups") >= flows else no_reply
    for total, word in (("refused", "refused"), ("ignored", no_reply)):
        count = activity.count(total)
        if not count:
            continue
        if count == flows:
            clauses.append(f"all {word}")
        elif named_count == flows:
            clauses.append(f"{count:,} {word}")
        elif percent := 100 * count // flows:
            clauses.append(f"{percent}% {word}")
    return clauses
