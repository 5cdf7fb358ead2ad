"""Find scans that are too slow, too small or too widely shared for the model's windows.

As in the threshold random walk (Jung, Paxson, Berger and Balakrishnan, 2004), the evidence is first
contacts that fail. Clients fail too, so two things are added: a client returns to the same few
targets, and the peers of a file sharer are scattered over many networks.
"""

from dataclasses import replace

import numpy as np

from nadscan.core.addresses import is_group_address, is_within, parse_network
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, State, Zone, is_icmp
from nadscan.core.icmp import is_icmp_request
from nadscan.core.ports import FTP_DATA_PORT, is_service_port
from nadscan.core.protocols import TCP
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.classes import HOST_SWEEP, PORT_SCAN
from nadscan.detectors.entities.base import (
    NO_LABEL,
    SCORE,
    Candidates,
    EntityDetector,
    Rule,
    paced_reason,
)
from nadscan.detectors.entities.groups import Groups, is_from
from nadscan.features import window
from nadscan.features.predicates import FAILED_STATES, is_unsolicited, unanswered
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.zones import is_from_own_host

_SUBNET_PORT_SCAN, _SUBNET_HOST_SWEEP, _SHARED_PORT_SCAN, _PORT_SCAN, _HOST_SWEEP = range(5)

_MIN_FAILED_SHARE = 0.7  # Of the source's flows to that service in the last hour.
_MAX_RATE = 2000  # Flows an hour, or failing sources a minute. The model sees anything faster.
_MAX_RETRIES = 10  # Flows in 15 minutes, or packets in one. More is a client whose server is down.

# Distinct pairs of host and port. Own hosts have more reasons to look around their network.
_MIN_TARGETS, _MIN_TARGETS_FROM_INSIDE, _MIN_TARGETS_OF_SUBNET = 15, 30, 50
_MIN_PORTS_OR_HOSTS, _MAX_SOURCE_SHARE = 10, 0.4
# Flows for each target. Retries are logged apart, and the Internet's scanners return daily.
_MAX_VISITS, _MAX_VISITS_FROM_OUTSIDE = 3, 10
_MAX_NETWORKS = 10  # A source that fails in more of them is judged only by its main one.
_LAST_SERVER_PORT = 10_000  # Peers, calls and data connections mostly use higher ones.
_LOOPBACK = (parse_network("127.0.0.0/8"), parse_network("::1"))
_MID_STREAM_STATES = (State.OTH, State.SH, State.SHR, State.RSTRH)

# The Internet's background keeps trying the same few dozen system ports.
_MIN_SYSTEM_PORTS, _SHARED_SPAN_US = 100, 2 * 3600 * SECOND_US


def _by_source(candidates: Candidates) -> Array:
    flows = candidates.flows
    source, network = candidates.by("src"), candidates.by("src", "network")
    is_scattered = source.distinct("network") > _MAX_NETWORKS
    is_scattered &= 2 * network.count() < source.count()
    has_excuse = is_from_own_host(flows) & ~_is_crafted(candidates)
    limit = np.where(has_excuse, _MIN_TARGETS_FROM_INSIDE, _MIN_TARGETS)
    labels = _label(candidates, network, limit, _PORT_SCAN, _HOST_SWEEP)
    return np.where(is_scattered | ~candidates.is_missed(network), NO_LABEL, labels)


def _is_crafted(candidates: Candidates) -> Mask:
    """TCP stacks take a new port for each connection. Scanners that craft their SYNs keep one."""
    flows = candidates.flows
    is_client = (flows["protocol"] == TCP) & (~is_service_port(flows["src_port"]) | _is_syn(flows))
    is_client &= ~is_within(flows, "src", _LOOPBACK)  # A host that probes itself learns nothing.
    from_port = candidates.by("src", "src_port").where(is_client & (flows["src_port"] > 0))
    return np.asarray(is_client & (from_port.distinct("service") >= _MIN_PORTS_OR_HOSTS))


def _by_subnet(candidates: Candidates) -> Array:
    """Own hosts share a subnet, and between them fail at many things, so they are left out."""
    subnet = candidates.by("src_subnet", "network")
    classes = _SUBNET_PORT_SCAN, _SUBNET_HOST_SWEEP
    labels = _label(candidates, subnet, _MIN_TARGETS_OF_SUBNET, *classes)
    found = _is_shared(subnet, candidates.by("src", "network"))
    found &= 2 * subnet.count() >= candidates.by("src_subnet").count()
    return np.where(found & ~is_from_own_host(candidates.flows), labels, NO_LABEL)


def _is_shared(whole: Groups, part: Groups) -> Mask:
    """No source does more than a share of the work."""
    return np.asarray(whole.max(part.count()) <= _MAX_SOURCE_SHARE * whole.count())


def _label(
    candidates: Candidates, entity: Groups, min_targets: Array | int, scan: int, sweep: int
) -> Array:
    flows, target = candidates.flows, ("dst", "protocol", "service")
    max_visits = np.where(is_from(flows, Zone.OUTSIDE), _MAX_VISITS_FROM_OUTSIDE, _MAX_VISITS)
    is_attack = entity.where(_is_telling(candidates)).distinct(*target) >= min_targets
    is_attack &= entity.count() <= max_visits * entity.distinct(*target)
    ports, hosts = entity.where(~is_icmp(flows)).distinct("service"), entity.distinct("dst")
    is_scan, is_sweep = (is_attack & (count >= _MIN_PORTS_OR_HOSTS) for count in (ports, hosts))
    return np.select([is_scan, is_sweep], [scan, sweep], NO_LABEL)


def _is_telling(candidates: Candidates) -> Mask:
    """Mark the failures that clients seldom have. Outsiders have the fewest excuses."""
    flows = candidates.flows
    ports, is_tcp = flows["dst_port"], flows["protocol"] == TCP
    is_outside = is_from(flows, Zone.OUTSIDE)
    is_at_server = is_service_port(ports) | is_tcp & is_outside
    is_at_server |= (ports <= _LAST_SERVER_PORT) & (is_tcp | is_outside)
    # A refusal is one packet. Where replies are not logged, own hosts get the benefit of the doubt.
    is_unknown = unanswered(flows) == window.UNKNOWN
    is_up = (flows["dst_packets"] > is_tcp) | is_unknown & ~is_outside
    if (is_uncounted := is_unknown & is_tcp & np.isnan(flows["src_packets"])).any():
        is_up |= is_uncounted & ~_is_crafted(candidates)
    return np.asarray(np.where(is_icmp(flows), is_outside | ~is_up, is_at_server & ~is_up))


def _by_target(candidates: Candidates) -> Array:
    """Find many sources that between them go through one host's system ports, each port once."""
    flows, keys = candidates.flows, candidates.keys
    is_system = candidates.is_free & ~is_icmp(flows) & (flows["dst_port"] < 1024)
    pair = candidates.by("dst", "src")
    is_system &= pair.where(is_system).distinct("service") < _MIN_SYSTEM_PORTS
    clock, targets = np.ascontiguousarray(flows["start_us"]), keys["dst",]
    ports, marks = keys["dst", "protocol", "service"], is_system.astype(np.int8)
    found = window.slide(clock, _SHARED_SPAN_US, targets, ports, marks)
    distinct, tries = found[window.FLAGGED_DISTINCT], found[window.FLAGGED_FLOWS]
    is_hit = is_system & (distinct >= _MIN_SYSTEM_PORTS) & (tries <= 1.5 * distinct)
    # The scan's sources are those that tried a system port in the windows that found it.
    target = candidates.by("dst")
    hits = target.where(is_hit)
    is_during = np.abs(clock - clock.clip(hits.min(clock), hits.max(clock))) <= _SHARED_SPAN_US
    whole, part = target.where(is_system & is_during), pair.where(is_system & is_during)
    found = is_during & (part.count() > 0) & _is_shared(whole, part)
    return np.where(found, _SHARED_PORT_SCAN, NO_LABEL)


class SlowScans(EntityDetector):
    # A shared scan takes over the flows of its sources, also those that the model flagged.
    classes = (
        replace(PORT_SCAN, group_by=("src_subnet",), precedence=2),
        replace(HOST_SWEEP, group_by=("src_subnet",), precedence=2, part_of=None),
        replace(PORT_SCAN, group_by=("dst",), precedence=2),
        *(PORT_SCAN, HOST_SWEEP),
    )
    rules = (
        Rule(("src_subnet",), _by_subnet),
        Rule(("dst",), _by_target),
        Rule(("src",), _by_source),
    )
    overrules_model = True

    def is_candidate(self, batch: FlowBatch) -> Mask:
        flows, column = batch.flows, batch.column
        is_failed = (column("unanswered") == 1) & (column("hosts_3600s_share") >= _MIN_FAILED_SHARE)
        is_unknown = np.isnan(column("unanswered")) & (column("src_packets") <= 2)
        is_failed |= is_unknown & (column("to_service_port") > column("to_everyday_port"))
        is_uncounted = np.isnan(column("unanswered")) & np.isnan(column("src_packets"))
        is_failed |= is_uncounted & (column("is_tcp") == 1) & (column("ports_3600s_distinct") > 3)
        rates = ("ports_3600s_flows", "hosts_3600s_flows", "visitors_60s_marked")
        is_slow = ~np.any([column(name) > _MAX_RATE for name in rates], axis=0)
        chosen = (is_failed | (column("is_icmp_question") == 1)) & is_slow
        chosen &= column("repeats_900s_flows") <= _MAX_RETRIES
        chosen &= ~(column("src_packets") > _MAX_RETRIES)
        chosen[chosen] = _may_be_probe(flows.compress(chosen))
        return np.asarray(chosen)

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        if (sources := incident.activity.count("sources")) > 1:
            text = f"{sources:,} sources share the work, and seldom try a target twice"
            return (Reason("sources", sources, SCORE, text),)
        return paced_reason("probes", "keeps trying new targets in one network", incident)


def _is_syn(flows: Flows) -> Mask:
    """A firewall logged only that the connection was opened. Any reply was turned round."""
    is_uncounted = (flows["state"] == State.UNKNOWN) & np.isnan(flows["src_packets"])
    return np.asarray((flows["protocol"] == TCP) & is_uncounted)


def _may_be_probe(flows: Flows) -> Mask:
    """Leave out a server's packets to clients that have gone, and ICMP that asks nothing."""
    is_attempt = (flows["protocol"] == TCP) & np.isin(flows["state"], FAILED_STATES) | _is_syn(
        flows
    )
    to_client = is_service_port(flows["src_port"]) & ~is_service_port(flows["dst_port"])
    to_client &= ~is_attempt | (flows["src_port"] == FTP_DATA_PORT)
    is_stray = np.isin(flows["state"], _MID_STREAM_STATES)
    is_stray |= (flows["state"] == State.RSTR) & (flows["dst_packets"] == 1)  # A SYN leaves REJ.
    is_stray &= (flows["protocol"] == TCP) & ~is_service_port(flows["dst_port"])
    is_probe = np.where(is_icmp(flows), is_icmp_request(flows), ~to_client & ~is_stray)
    return np.asarray(is_probe & ~is_unsolicited(flows) & ~is_group_address(flows, "dst"))
