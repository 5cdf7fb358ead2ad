"""Say what single flows show of a scan: which may be probes, and which failures are telling."""

from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import is_within, parse_network
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, State, Zone, is_among, is_icmp
from nadscan.core.icmp import is_icmp_request
from nadscan.core.ports import EVERYDAY_PORTS, FTP_DATA_PORT, is_service_port
from nadscan.core.protocols import TCP
from nadscan.detectors.groups import Sample
from nadscan.detectors.summaries import scrambled
from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.features.predicates import (
    FAILED_STATES,
    exceeds_login_size,
    is_large,
    is_late_packets,
    is_unsolicited,
    source_only_replies,
)
from nadscan.features.window import NO, UNKNOWN, YES

MIN_FAN_OUT = 10  # Fewer ports or hosts make no incident.
_DRAWN_ONE_IN = 16
_MAX_PROBE_PACKETS, _MAX_OPEN_PORT_PACKETS, _MAX_RETRY_S = 10, 6, 40
_LAST_SERVER_PORT = 10_000  # Peers, calls and data connections mostly use higher ones.
_LOOPBACK = (parse_network("127.0.0.0/8"), parse_network("::1"))
_MID_STREAM_STATES = (State.OTH, State.SH, State.SHR, State.RSTRH)


def _is_plentiful(flows: Flows, columns: Flows | Sample) -> Mask:
    """Everyday traffic that works, and floods, count only as a share of what a host does."""
    is_tcp, outcome = flows["protocol"] == TCP, columns["outcome"]
    may_have_failed = (outcome == YES) | (outcome == UNKNOWN) & is_tcp & ~is_large(flows, "src")
    is_everyday = is_among(flows["dst_port"], EVERYDAY_PORTS) & ~is_icmp(flows) & ~may_have_failed
    return np.asarray(
        (is_everyday & (columns["scan_score"] == 0))
        | (columns["flood_score"] > 0) & ~is_icmp(flows)
    )


def is_drawn(flows: Flows) -> Mask:
    """Take every flow that a host began, but of the plentiful ones only some conversations."""
    found = ~_is_plentiful(flows, flows) | (
        scrambled(key_hashes(flows, CONVERSATION)) >> 20 & _DRAWN_ONE_IN - 1 == 0
    )
    return np.asarray(found & ~is_unsolicited(flows) & (~is_icmp(flows) | is_icmp_request(flows)))


def is_taken_for_reply(flows: Flows) -> Mask:
    """The readers take a probe from a server's port, as of `nmap -sA -g 80`, for its reply."""
    found = (flows["protocol"] == TCP) & (np.fmax(flows["src_packets"], flows["dst_packets"]) <= 2)
    found &= is_among(flows["state"], (State.UNKNOWN, State.RSTR, *_MID_STREAM_STATES))
    found[found] = source_only_replies(flows.compress(found))
    return np.asarray(
        found
        & is_service_port(flows["dst_port"])
        & (is_unsolicited(flows) | ~is_service_port(flows["src_port"]))
    )


class Probes(NamedTuple):
    """A column for each flow of a sample."""

    weights: Array  # How many flows it stands for.
    is_probe: Mask  # It belongs to a scan, if there is one.
    is_up: Mask  # Something listens there.
    is_stray: Mask  # It may be a server's packet to a client that has gone.
    is_telling: Mask  # A failure that clients seldom have.
    is_crafted: Mask
    visits: Array  # Zero for a retry. A sensor may also log many rounds of pings as one flow.

    @classmethod
    def of(cls, sample: Sample) -> "Probes":
        flows, outcome, is_turned = sample.flows, sample["outcome"], sample["is_turned"]
        is_plentiful = _is_plentiful(flows, sample) & ~is_turned
        is_brief = (flows["src_packets"] <= _MAX_OPEN_PORT_PACKETS) & ~exceeds_login_size(flows)
        is_probe = np.where(outcome == NO, is_brief, ~(flows["src_packets"] > _MAX_PROBE_PACKETS))
        is_probe = (is_probe | (sample["scan_score"] > 0)) & ~is_plentiful
        is_probe &= is_turned | ~source_only_replies(flows) | _may_be_half_open(flows)
        is_tcp, is_outside = flows["protocol"] == TCP, flows["src_zone"] == Zone.OUTSIDE
        is_crafted, is_stray = _is_crafted(sample, is_probe), _is_stray(flows)
        # Backscatter hits a server's port now and then, but does not go through a host's ports.
        is_reply = is_turned | is_tcp & is_service_port(flows["src_port"]) & is_among(
            flows["state"], _MID_STREAM_STATES
        )
        is_stray |= is_reply & (sample.by("src", "dst").distinct("service") < MIN_FAN_OUT)

        # A refusal is one packet. Where replies are not logged, own hosts get the benefit of the doubt.
        is_up = (outcome == NO) | (flows["dst_packets"] > is_tcp)
        is_doubtful = (outcome == UNKNOWN) & ~is_turned & ~is_crafted
        is_up |= is_doubtful & (~is_outside | is_tcp & np.isnan(flows["src_packets"]))
        ports = flows["dst_port"]
        is_at_server = (
            is_service_port(ports)
            | is_tcp & is_outside
            | (ports <= _LAST_SERVER_PORT) & (is_tcp | is_outside)
        )
        is_telling = np.where(
            is_icmp(flows), is_outside | ~is_up, is_at_server & ~is_up & ~is_stray
        )

        gaps_s = sample.by(*CONVERSATION, "src_port").gaps(flows["start_us"]) / SECOND_US
        rounds = np.fmax(
            np.fmin(flows["duration_s"] / 10, flows["src_packets"]) * (flows["duration_s"] > 0), 1
        )
        visits = np.where(is_tcp, ~(gaps_s < _MAX_RETRY_S), rounds)
        weights = np.where(is_plentiful, _DRAWN_ONE_IN, 1)
        return cls(weights, is_probe, is_up, is_stray, is_telling & is_probe, is_crafted, visits)


def _may_be_half_open(flows: Flows) -> Mask:
    """A probe that sends a SYN and a reset looks like two resets if the SYN-ACK came twice."""
    return np.asarray((flows["state"] == State.RSTO) & (flows["src_packets"] == 2))


def _is_syn(flows: Flows) -> Mask:
    """A firewall logged only that the connection was opened. Any reply was turned round."""
    is_uncounted = (flows["state"] == State.UNKNOWN) & np.isnan(flows["src_packets"])
    return np.asarray((flows["protocol"] == TCP) & is_uncounted)


def _is_crafted(sample: Sample, is_probe: Mask) -> Mask:
    """TCP stacks take a new port for each connection. Scanners that craft their SYNs keep one."""
    flows = sample.flows
    is_client = (flows["protocol"] == TCP) & (~is_service_port(flows["src_port"]) | _is_syn(flows))
    is_client &= is_probe & (flows["src_port"] > 0) & ~is_within(flows, "src", _LOOPBACK)
    return np.asarray(
        is_client
        & (sample.by("src", "src_port").where(is_client).distinct("service") >= MIN_FAN_OUT)
    )


def _is_stray(flows: Flows) -> Mask:
    is_tcp, to_client = flows["protocol"] == TCP, ~is_service_port(flows["dst_port"])
    is_attempt = is_tcp & is_among(flows["state"], FAILED_STATES) | _is_syn(flows)
    is_reply = is_service_port(flows["src_port"]) & (
        ~is_attempt | (flows["src_port"] == FTP_DATA_PORT)
    )
    is_mid_stream = is_among(flows["state"], _MID_STREAM_STATES)
    is_mid_stream |= (flows["state"] == State.RSTR) & (
        flows["dst_packets"] == 1
    )  # A SYN leaves REJ.
    return np.asarray(
        to_client & (is_reply | is_tcp & is_mid_stream) & ~is_icmp(flows) | is_late_packets(flows)
    )
