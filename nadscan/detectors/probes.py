"""Work out which flows may be probes, and which failed in a way that suggests a scan."""

from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import is_within, parse_network
from nadscan.core.flow import (
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    Zone,
    if_unknown,
    is_among,
    is_icmp,
)
from nadscan.core.icmp import is_untyped_icmp
from nadscan.core.ports import FTP_DATA_PORT, is_service_port
from nadscan.core.protocols import TCP
from nadscan.features import predicates
from nadscan.features.groups import Sample
from nadscan.features.keys import CONVERSATION
from nadscan.features.predicates import FAILED_STATES, is_unsolicited, source_only_replies
from nadscan.features.window import NO, UNKNOWN

MIN_FAN_OUT = 10  # Fewer ports or hosts make no incident.
_MAX_PROBE_PACKETS, _MAX_OPEN_PORT_PACKETS, _MAX_BANNER_BYTES, _MAX_RETRY_S = 10, 6, 2000, 40
_LAST_SERVER_PORT = 10_000  # Peers, calls and data connections mostly use higher ones.
LOOPBACK = (parse_network("127.0.0.0/8"), parse_network("::1"))
_MID_STREAM_STATES = (State.OTH, State.SH, State.SHR, State.RSTRH)


def is_taken_for_reply(flows: Flows) -> Mask:
    """The readers take a probe from a server's port, as of `nmap -sA -g 80`, for its reply."""
    found = (flows["protocol"] == TCP) & (np.fmax(flows["src_packets"], flows["dst_packets"]) <= 2)
    found &= is_among(flows["state"], (State.UNKNOWN, State.RSTR, *_MID_STREAM_STATES))
    found &= is_unsolicited(flows) | ~is_service_port(flows["src_port"])
    return np.asarray(found & is_service_port(flows["dst_port"]) & source_only_replies(flows))


class Probes(NamedTuple):
    """A column for each flow of a sample."""

    is_probe: Mask  # It belongs to a scan, if there is one.
    is_up: Mask  # Something listens there.
    is_stray: Mask  # It may be a server's packet to a client that has gone.
    is_telling: Mask  # A failure that clients seldom have.
    is_crafted: Mask
    visits: Array  # Zero for a retry. A sensor may also log many rounds of pings as one flow.

    @classmethod
    def of(cls, sample: Sample) -> "Probes":
        flows, outcome, is_turned = sample.flows, sample["outcome"], sample["is_turned"]
        packets, ports = flows["src_packets"], flows["dst_port"]
        is_tcp, is_outside = flows["protocol"] == TCP, flows["src_zone"] == Zone.OUTSIDE
        size = np.fmax(flows["src_bytes"], flows["dst_bytes"])
        is_brief = ~((packets > _MAX_OPEN_PORT_PACKETS) | (size > _MAX_BANNER_BYTES))
        is_probe = np.where(outcome == NO, is_brief, ~(packets > _MAX_PROBE_PACKETS))
        # ICMP of an unknown type may be an error, unless it is answered or amid flagged pings.
        if (may_be_error := is_untyped_icmp(flows) & (outcome != NO)).any():
            flagged = sample.by("src", "protocol", "subnet").sum(sample["scan_score"])
            is_probe &= ~may_be_error | (flagged > 0)
        is_probe = (is_probe | (sample["scan_score"] > 0)) & (sample["weight"] == 1)
        if (is_flood := sample["flood_score"] > 0).any():  # A scanner may flood what it finds.
            is_probe &= ~(is_flood & (sample.by(*CONVERSATION).size() > MIN_FAN_OUT))
        # A half-open probe looks like two resets if the SYN-ACK came twice.
        may_be_half_open = (flows["state"] == State.RSTO) & (packets == 2)
        is_probe &= is_turned | ~source_only_replies(flows) | may_be_half_open
        is_crafted, is_stray = _is_crafted(sample, is_probe), _is_stray(sample)

        # A refusal is one packet. Without logged replies, own hosts get the benefit of the doubt.
        is_doubtful = (outcome == UNKNOWN) & ~is_turned & ~is_crafted
        is_up = is_doubtful & (~is_outside | _is_syn(flows))
        is_up |= (outcome == NO) | (flows["dst_packets"] > is_tcp)
        is_at_server = is_service_port(ports) | is_tcp & is_outside
        is_at_server |= (ports <= _LAST_SERVER_PORT) & (is_tcp | is_outside)
        is_closed = is_at_server & ~is_up & ~is_stray
        is_telling = np.where(is_icmp(flows), is_outside | ~is_up, is_closed)

        gaps_s = sample.by(*CONVERSATION, "src_port").gaps(flows["start_us"]) / SECOND_US
        rounds = np.fmin(if_unknown(flows["duration_s"]) / 10, packets).clip(1)
        visits = np.where(is_tcp, ~((gaps_s < _MAX_RETRY_S) & (flows["src_port"] > 0)), rounds)
        return cls(is_probe, is_up, is_stray, is_telling & is_probe, is_crafted, visits)


def _is_syn(flows: Flows) -> Mask:
    """A firewall logged only that the connection was opened. Any reply was turned round."""
    is_uncounted = (flows["state"] == State.UNKNOWN) & np.isnan(flows["src_packets"])
    return np.asarray((flows["protocol"] == TCP) & is_uncounted)


def _is_crafted(sample: Sample, is_probe: Mask) -> Mask:
    """TCP stacks take a new port for each connection. Scanners that craft their SYNs keep one."""
    flows = sample.flows
    is_client = (flows["protocol"] == TCP) & (~is_service_port(flows["src_port"]) | _is_syn(flows))
    is_client &= is_probe & (flows["src_port"] > 0) & ~is_within(flows, "src", LOOPBACK)
    services = sample.by("src", "src_port").where(is_client).distinct("service")
    return np.asarray(is_client & (services >= MIN_FAN_OUT))


def _is_stray(sample: Sample) -> Mask:
    flows = sample.flows
    is_tcp, from_server = flows["protocol"] == TCP, is_service_port(flows["src_port"])
    is_attempt = is_tcp & is_among(flows["state"], FAILED_STATES) | _is_syn(flows)
    is_mid_stream = is_tcp & is_among(flows["state"], _MID_STREAM_STATES)
    found = from_server & (~is_attempt | (flows["src_port"] == FTP_DATA_PORT)) | is_mid_stream
    found |= (flows["state"] == State.RSTR) & (flows["dst_packets"] == 1)  # A SYN leaves REJ.
    found &= ~is_service_port(flows["dst_port"]) & ~is_icmp(flows)
    # Backscatter hits a server's port now and then, but does not go through a host's ports.
    if (is_reply := sample["is_turned"] | from_server & is_mid_stream).any():
        found |= is_reply & (sample.by("src", "dst").distinct("service") < MIN_FAN_OUT)
    return np.asarray(found | predicates.is_late_packets(flows))
