"""Remove from flows, in place, the information that real sensors and logs lose."""

import numpy as np

from nadscan.core.flow import COUNT_COLUMNS, NO_PORT, SECOND_US, Flows, State, is_icmp
from nadscan.core.protocols import NO_PROTOCOL, TCP, UDP
from nadscan.learning.simulate.distributions import Distributions

# The columns that a log lacks, and how common such a log is.
_MISSING_COUNTS: dict[tuple[str, ...], float] = {
    (): 14,
    ("src_packets", "dst_packets"): 2,
    ("dst_packets", "dst_bytes"): 2,
    ("src_bytes", "dst_bytes"): 0.5,
    ("src_packets", "dst_packets", "dst_bytes"): 0.7,
    COUNT_COLUMNS: 1.3,
}


def lose_a_direction(flows: Flows, rng: Distributions) -> None:
    """Imitate a one-way tap, or checksum offload, which makes Zeek discard one direction."""
    is_tcp, is_udp = flows["protocol"] == TCP, flows["protocol"] == UDP
    answered = flows["dst_packets"] > 0
    # A UDP server's requests without its replies cannot be told from a flood.
    if rng.happens(0.4) and (np.mean(is_tcp) > 0.9 or np.ptp(flows["dst_low"])):
        flows["state"][answered & is_tcp] = rng.any_of(State.SH, State.S0, State.OTH)
        flows["state"][is_udp] = State.S0
        flows["dst_packets"] = flows["dst_bytes"] = 0
        return
    flows["state"] = np.where(answered & (is_tcp | is_udp), State.SHR, State.OTH)
    flows["src_packets"] = flows["src_bytes"] = np.where(answered & rng.happens(0.7), 0, np.nan)


def degrade(flows: Flows, rng: Distributions) -> None:
    """Make the flows look as they would in some firewall's or exporter's log."""
    if rng.happens(0.2):  # Only a log of an unknown dialect still counts headers in its sizes.
        headers = np.where(flows["protocol"] == TCP, rng.any_of(40, 52, 66), 28)
        for side in ("src", "dst"):
            flows[f"{side}_bytes"] += headers * np.nan_to_num(flows[f"{side}_packets"], nan=1)
    if rng.happens(0.4):
        flows["start_us"] -= flows["start_us"] % SECOND_US
        flows["duration_s"] = np.rint(flows["duration_s"])
    for column in rng.weighted(_MISSING_COUNTS):
        flows[column] = np.nan
    if rng.happens(0.75):
        flows["state"] = State.UNKNOWN
    if rng.happens(0.15):
        flows["duration_s"] = np.nan
    if rng.happens(0.3):
        flows["src_port"][is_icmp(flows)] = flows["dst_port"][is_icmp(flows)] = NO_PORT
    if rng.happens(0.08):
        flows["src_port"][~is_icmp(flows)] = NO_PORT
    if rng.happens(0.05):
        flows["src_port"][is_icmp(flows)] = flows["dst_port"][is_icmp(flows)] = NO_PORT
        flows["protocol"] = NO_PROTOCOL
