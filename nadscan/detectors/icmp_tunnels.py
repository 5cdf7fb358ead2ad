"""Find data that is carried in pings."""

from collections.abc import Iterator

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Mask, Zone, ends_us, is_icmp
from nadscan.detectors.classes import Precedence
from nadscan.detectors.groups import Assessment, Sample
from nadscan.detectors.signs import MOSTLY, YES_OR_NO, Sign
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.severity import Severity

ICMP_TUNNEL = IncidentClass(
    name="icmp-tunnel",
    group_by=("src", "dst"),
    max_gap_s=86_400,
    severities=((1, Severity.HIGH),),
    evidence=evidence.of_icmp_tunnel,
    technique=techniques.ICMP_TUNNEL,
    is_exclusive=True,
    precedence=Precedence.COMPROMISE,
)
_USUAL_PING_BYTES, _LARGE_PING_BYTES = 72, 256  # Linux sends 56, Windows 32 and Cisco 72.
_MTU_TEST_BYTES, _MAX_PING_SIZES, _MAX_PACE_ERROR_S = 1200, 3, 0.1
_MIN_FLOOD_PINGS, _MAX_FLOOD_GAP_S = 1000, 0.02  # Only replies tell such pings from a tunnel.


def _sizes(sample: Sample) -> tuple[Array, Array]:
    """Return the mean size of each flow's pings and replies. A fraction shows that they differ."""
    flows = sample.flows
    sent, received = (
        flows[f"{side}_bytes"] / flows[f"{side}_packets"].clip(1) for side in ("src", "dst")
    )
    return sent, received


def by_pair(sample: Sample) -> Iterator[Assessment]:
    """Ping sends one body once a second, and gets it back. A monitor inside may wait longer."""
    sample = sample.where(is_icmp(sample.flows) & (sample.flows["src_zone"] != Zone.OUTSIDE))
    size, reply_size = _sizes(sample)
    may_hold_data = (np.fmax(size, reply_size) > _USUAL_PING_BYTES) | (
        sample.flows["data_messages"] > 0
    )
    may_hold_data |= (size % 1 > 0) & (reply_size % 1 > 0) & (size != reply_size)
    if not (may_hold_data := may_hold_data & (sample.flows["src_packets"] > 0) & (size >= 0)).any():
        return
    sample = sample.where(may_hold_data)
    flows, pair, (size, reply_size) = sample.flows, sample.by("src", "dst"), _sizes(sample)
    pings, sent = pair.sum(flows["src_packets"]), pair.sum(flows["src_bytes"])

    def share(mask: Mask) -> Array:
        return np.asarray(pair.sum(mask * flows["src_packets"]) / pings)

    # Some servers cut every reply to one smaller size.
    no_echoes = share(
        (reply_size != size)
        & ((reply_size > size) | (reply_size % 1 > 0))
        & (flows["dst_packets"] > 0)
    )
    varied = np.maximum(share(size % 1 > 0), pair.distinct("size") > _MAX_PING_SIZES)
    gap_s = (
        (pair.max(ends_us(flows)) - pair.min(flows["start_us"])) / SECOND_US / (pings - 1).clip(1)
    )
    is_inside, changing = flows["dst_zone"] == Zone.INSIDE, pair.sum(flows["data_messages"]) / pings
    is_paced = np.abs(gap_s - np.where(is_inside, np.round(gap_s).clip(1), 1)) < _MAX_PACE_ERROR_S
    is_bulk = (sent >= _LARGE_PING_BYTES * pings) & (sent < _MTU_TEST_BYTES * pings) & ~is_paced
    # A flood gains nothing by filling small pings with fresh data, as a quick upload does.
    is_upload = (
        (flows["src_zone"] == Zone.INSIDE)
        & ~is_inside
        & (sent < _LARGE_PING_BYTES * pings)
        & (changing > 0.5)
    )
    is_flood = (
        (pings >= _MIN_FLOOD_PINGS) & (gap_s < _MAX_FLOOD_GAP_S) & (no_echoes < 0.5) & ~is_upload
    )
    volume = np.maximum(sent, pair.sum(np.nan_to_num(flows["dst_bytes"])))
    signs = [
        Sign(
            "no_echoes", no_echoes, MOSTLY, 6, "{:.0%} of the replies are no echoes of their pings"
        ),
        Sign(
            "changing",
            changing,
            MOSTLY,
            8.5,
            "{:.0%} of the pings differ in content from the one before",
        ),
        Sign(
            "odd_sizes",
            np.maximum(varied, is_bulk),
            MOSTLY,
            5.5,
            "the pings vary in size, or are large and off ping's pace",
        ),
        Sign("volume", volume, (2000, 5000), 3, "they carry {:,.0f} bytes"),
        Sign("few", pings, (30, 10), -16, "there are only {:,.0f} pings"),
        Sign(
            "sparse",
            gap_s * (no_echoes < 0.5),
            (60, 400),
            -12,
            "they are {:,.0f} s apart, as tests of a link are",
        ),
        Sign("flood", is_flood, YES_OR_NO, -20, "they come as fast as a flood"),
    ]
    yield Assessment(ICMP_TUNNEL, pair, -7.5, signs)
