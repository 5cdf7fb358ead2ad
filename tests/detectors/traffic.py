"""Build attacks and their lookalikes by hand, and view them as different logs would."""

import io
import ipaddress

import numpy as np

from nadscan.core.addresses import parse_network
from nadscan.core.flow import State, concat_flows, ends_us, has_reply
from nadscan.core.protocols import UDP
from nadscan.incidents.endpoints import location
from nadscan.incidents.findings import Site
from nadscan.inputs.direction import orient
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.outputs.flows import flow_table, write_csv
from nadscan.pipeline.batch import find_incidents
from tests.helpers import make_flows

HOME = "192.0.2.0/23"
VICTIM, DESKTOP, ATTACKER = "192.0.2.10", "192.0.3.77", "203.0.113.9"
IGNORED = {"state": State.S0, "dst_packets": 0}
DATAGRAMS = IGNORED | {"protocol": UDP}


def exchange(sent, received, packets, duration_s):
    counts = {"src_bytes": sent, "dst_bytes": received, "src_packets": packets}
    return {"state": State.SF, "dst_packets": packets, "duration_s": duration_s, **counts}


def hosts(first, count, step=1):
    return [str(ipaddress.ip_address(first) + step * number) for number in range(count)]


def scattered(count):
    """Return hosts in as many different networks as possible."""
    return hosts("10.0.0.1", count, 2**24 // count | 1)


def spread(count, start_s, span_s, src=ATTACKER, dst=VICTIM, *, jitter=True, **fields):
    """Spread flows over a period. Lists of addresses are used in turn."""
    rng = np.random.default_rng(count)
    offsets = np.sort(rng.random(count)) if jitter else np.arange(count) / count
    ends = (one if isinstance(one, str) else np.resize(one, count) for one in (src, dst))
    ports = {"src_port": 32768 + rng.permutation(max(count, 28000))[:count] % 28000}
    return make_flows(start_s + span_s * offsets, *ends, **ports | fields)


def varied(count, typical):
    return np.rint(typical * np.random.default_rng(0).lognormal(0, 1, count))


def visitors(span_s):
    """A visitor fetches a page from the victim every two seconds."""
    count = span_s // 2
    page = exchange(700, varied(count, 20_000), 20, 0.5)
    return spread(count, 0, span_s, hosts("198.18.0.1", count // 3, 7), dst_port=443, **page)


def inbound_only(flows):
    """Keep what an exporter sees that counts only packets from outside, and has no flags."""
    is_inside = flows["src_low"] >> 9 == make_flows([0], VICTIM)["src_low"] >> 9
    flows = flows.copy()
    for column in ("packets", "bytes"):
        flows[f"src_{column}"][is_inside] = flows[f"dst_{column}"][~is_inside] = np.nan
    flows["state"] = State.UNKNOWN
    return flows.compress(~is_inside | has_reply(flows))


def blocked_only(flows):
    """Keep what a firewall logs that drops every attempt that would fail: one packet each."""
    flows = flows.compress(np.isin(flows["state"], (State.S0, State.REJ)))
    flows["src_packets"], flows["dst_packets"], flows["dst_bytes"] = 1, 0, 0
    flows["state"], flows["duration_s"], flows["src_bytes"] = State.UNKNOWN, np.nan, np.nan
    flows["start_us"] -= flows["start_us"] % 10**6
    return flows


def logged(batches, view=None):
    flows = concat_flows(batches)
    orient(flows)
    return sort_flows(view(flows) if view else flows)


def log_text(flows):
    """Write the flows in order of their ends, as a sensor does."""
    file = io.BytesIO()
    write_csv([flow_table(flows.take(np.argsort(ends_us(flows), kind="stable")))], file)
    return file.getvalue()


def incidents_in(flows, model):
    return find_incidents(Timeline.of(flows), model, Site([parse_network(HOME)])).incidents


def named(incidents):
    """Name each incident by its class and its victim, or else its source."""
    sides = ("targets" if i.class_name in ("flood", "reflection") else "sources" for i in incidents)
    places = (location(i.activity.tallies[side]) for i, side in zip(incidents, sides, strict=True))
    return [f"{i.class_name} {at or 'many'}" for i, at in zip(incidents, places, strict=True)]
