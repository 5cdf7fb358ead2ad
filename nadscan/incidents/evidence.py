"""One line, in an operator's words, on what an incident's flows show."""

from nadscan.flow import NO_PROTOCOL, protocol_name
from nadscan.incidents.activity import Activity
from nadscan.words import counted, length_of_time

_MOST_PORTS_NAMED = 6


def of_port_scan(activity: Activity) -> str:
    ports, hosts = activity.count("ports"), activity.count("targets")
    tried = counted(ports, f"{_protocols(activity)} port".strip())
    where = f" on {hosts:,} hosts" if hosts > 1 else ""
    clauses = [f"{tried}{where} {_within(activity)}", *_outcomes(activity, ports)]
    if activity.count("open_ports"):
        clauses.append(f"open: {_listed(activity, 'open_ports')}")
    return "; ".join(clauses)


def of_host_sweep(activity: Activity) -> str:
    clauses = [f"{activity.count('targets'):,} hosts {_services(activity)} {_within(activity)}"]
    if activity.count("responders") or activity.count("ignored") == activity.count("flows"):
        responders = activity.count("responders")
        clauses.append(f"{responders:,} answered" if responders else "none answered")
    return "; ".join(clauses)


def of_flood(activity: Activity) -> str:
    packets = activity.count("packets")
    rate = f" ({packets / activity.duration_s:,.0f} a second)" if activity.duration_s >= 1 else ""
    sent = f"{counted(packets, 'packet')} {_services(activity)} {_within(activity)}{rate}"
    return "; ".join([sent, *_outcomes(activity, None)])


def of_anything(activity: Activity) -> str:
    sent = f"{counted(activity.count('flows'), 'flow')} {_services(activity)} {_within(activity)}"
    return "; ".join([sent, *_outcomes(activity, activity.count("flows"))])


def _within(activity: Activity) -> str:
    return f"in {length_of_time(activity.duration_s)}"


def _protocols(activity: Activity) -> str:
    numbers = activity.tallies["protocols"].values.tolist()
    names = (protocol_name(number).upper() for number in numbers if number != NO_PROTOCOL)
    return "/".join(dict.fromkeys(names))


def _services(activity: Activity) -> str:
    ports, protocols = activity.count("ports"), _protocols(activity)
    if not ports:
        return f"by {protocols or 'an unknown protocol'}"
    by = f"by {protocols} " if protocols else ""
    if ports > _MOST_PORTS_NAMED:
        return f"{by}on {ports:,} ports"
    return f"{by}on port{'s' * (ports > 1)} {_listed(activity, 'ports')}"


def _listed(activity: Activity, tally: str) -> str:
    ports = activity.tallies[tally].values
    more = len(ports) - _MOST_PORTS_NAMED
    return ", ".join(map(str, ports[:_MOST_PORTS_NAMED])) + (f" and {more:,} more" * (more > 0))


def _outcomes(activity: Activity, named_count: int | None) -> list[str]:
    """As counts where each thing named had one flow, and otherwise as shares of the flows."""
    flows, clauses = activity.count("flows"), []
    for total, word in (("refused", "refused"), ("ignored", "unanswered")):
        count = activity.count(total)
        if count == flows:
            clauses.append(f"all {word}")
        elif count and named_count == flows:
            clauses.append(f"{count:,} {word}")
        elif percent := 100 * count // flows:
            clauses.append(f"{percent}% {word}")
    return clauses
