"""Define the ways in which one flow can go, such as a refused SYN, and build flows from them."""

from dataclasses import dataclass, replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, State, blank_flows, is_icmp
from nadscan.core.icmp import set_icmp_ports
from nadscan.core.protocols import ICMP, TCP, UDP
from nadscan.learning.simulate.distributions import Distributions

Range = tuple[float, float]
_NONE, _ONE = (0, 0), (1, 1)

ECHO, ECHO_REPLY, TIMESTAMP, UNREACHABLE, TIME_EXCEEDED = 8, 0, 13, 3, 11
SOLICITATION = 10  # IPv4 router solicitation. The features treat IPv6 neighbour solicitation alike.


@dataclass(frozen=True)
class Exchange:
    protocol: int
    state: State
    src_packets: Range = _ONE
    dst_packets: Range = _NONE
    src_size: Range = _NONE  # Payload bytes per packet.
    dst_size: Range = _NONE
    duration_s: Range = (0.0001, 0.3)


SYN_IGNORED = Exchange(TCP, State.S0)
SYN_RETRIED = Exchange(TCP, State.S0, (2, 7), duration_s=(1, 30))
SYN_REFUSED = Exchange(TCP, State.REJ, _ONE, _ONE)
SYN_ABANDONED = Exchange(TCP, State.S1, _ONE, (1, 6), duration_s=(0.0001, 30))
HALF_OPEN = Exchange(TCP, State.RSTO, (2, 3), _ONE)
EMPTY_SESSION = Exchange(TCP, State.SF, (3, 4), (2, 3))
BANNER = Exchange(TCP, State.SF, (4, 6), (3, 5), (1, 30), (5, 100), (0.001, 6))
FIN_IGNORED = Exchange(TCP, State.SH)
FIN_RESET = Exchange(TCP, State.RSTR, _ONE, _ONE)
ACK_IGNORED = Exchange(TCP, State.OTH)
ACK_RESET = Exchange(TCP, State.RSTRH, _ONE, _ONE)
KEEPALIVE = Exchange(TCP, State.OTH, (1, 4), (1, 4), _ONE, duration_s=(0.01, 100))
SESSION = Exchange(TCP, State.SF, (5, 80), (4, 120), (15, 600), (40, 1400), (0.002, 120))
SHORT_SESSION = Exchange(TCP, State.SF, (4, 7), (3, 6), (5, 150), (10, 600), (0.001, 1))
UPLOAD = Exchange(TCP, State.SF, (4, 500), (3, 250), (100, 1400), _NONE, (0.01, 20))
DOWNLOAD = Exchange(TCP, State.SF, (3, 250), (4, 500), _NONE, (50, 1400), (0.01, 20))

UDP_EMPTY = Exchange(UDP, State.S0)
UDP_IGNORED = Exchange(UDP, State.S0, src_size=(8, 300))
UDP_RETRIED = Exchange(UDP, State.S0, (1, 5), src_size=(20, 300), duration_s=(0.5, 20))
UDP_BURST = Exchange(UDP, State.S0, (2, 4), src_size=(8, 300), duration_s=(0.00001, 0.01))
UDP_ANSWERED = Exchange(UDP, State.SF, _ONE, _ONE, (25, 120), (40, 900))
UDP_SESSION = Exchange(UDP, State.SF, (3, 200), (3, 400), (40, 1200), (40, 1300), (0.05, 120))

PING_IGNORED = Exchange(ICMP, State.OTH, (1, 2), src_size=(1, 64))
PING_ANSWERED = replace(PING_IGNORED, dst_packets=_ONE, dst_size=(1, 64))
ICMP_ERROR = Exchange(ICMP, State.OTH, (1, 300), src_size=(28, 520), duration_s=(0.01, 60))


def build(
    rng: Distributions,
    times_s: Array,
    source: Array | int,
    target: Array | int,
    service: Array | int,
    mix: dict[Exchange, float],
    src_ports: Array | int | None = None,
) -> Flows:
    """Build a flow at each time, drawing its exchange by the weights in `mix`.

    For ICMP the service is the message type.
    """
    count = len(times_s)
    flows = blank_flows(count)
    flows["start_us"] = times_s * SECOND_US
    flows["src_low"], flows["dst_low"], flows["dst_port"] = source, target, service
    flows["src_port"] = rng.client_ports(count) if src_ports is None else src_ports
    weights = np.array(list(mix.values()))
    picks = rng.numpy.choice(len(mix), count, p=weights / weights.sum())
    for index, exchange in enumerate(mix):
        _fill(flows, np.flatnonzero(picks == index), exchange, rng)
    set_icmp_ports(flows, is_icmp(flows), flows["dst_port"].copy(), np.zeros(count, np.int32))
    return flows


def _fill(flows: Flows, rows: Array, exchange: Exchange, rng: Distributions) -> None:
    def draw(bounds: Range, step: int = 1) -> Array:
        low, high = bounds
        return rng.scales(low, high + step, len(rows)) if low else np.zeros(len(rows))

    flows["protocol"][rows], flows["state"][rows] = exchange.protocol, exchange.state
    for side in ("src", "dst"):
        packets = np.floor(draw(getattr(exchange, f"{side}_packets")))
        flows[f"{side}_packets"][rows] = packets
        flows[f"{side}_bytes"][rows] = np.floor(packets * draw(getattr(exchange, f"{side}_size")))
    several = flows["src_packets"][rows] + flows["dst_packets"][rows] > 1
    flows["duration_s"][rows] = draw(exchange.duration_s, step=0) * several


def stream(rng: Distributions, flows: Flows, packets: Array, per_s: Array) -> Flows:
    """Lengthen the flows, in place, to this many packets from the source at these rates."""
    growth = packets / flows["src_packets"]
    reply_share = rng.scales(0.05, 1, len(flows))
    for column in ("src_packets", "src_bytes"):
        flows[column] = np.rint(flows[column] * growth)
    for column in ("dst_packets", "dst_bytes"):
        flows[column] = np.ceil(flows[column] * growth * reply_share)
    flows["duration_s"] = packets / per_s
    return flows
