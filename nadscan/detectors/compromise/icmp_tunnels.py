"""Find data that is carried in pings."""

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone, ends_us, is_icmp
from nadscan.core.icmp import is_icmp_request
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.entities.base import NO_LABEL, SCORE, Candidates, EntityDetector, Rule
from nadscan.detectors.entities.groups import Groups, is_from
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.severity import Severity

ICMP_TUNNEL = IncidentClass(
    name="icmp-tunnel",
    group_by=("src", "dst"),
    max_gap_s=86_400,
    severities=((1, Severity.HIGH),),
    evidence=evidence.of_icmp_tunnel,
    technique=techniques.ICMP_TUNNEL,
    is_exclusive=True,
    precedence=3,  # Its flows may look like a flood, or like reflection.
)

_MIN_PINGS, _MIN_PING_DATA = 30, 5000
_USUAL_PING_BYTES, _LARGE_PING_BYTES = 72, 256  # Linux sends 56, Windows 32 and Cisco 72.
_MTU_TEST_BYTES, _MAX_PING_SIZES, _MAX_PACE_ERROR_S = 1200, 3, 0.1
_MIN_FLOOD_PINGS, _MAX_FLOOD_GAP_S = 1000, 0.02  # Only replies tell such pings from a tunnel.


def _by_target(candidates: Candidates) -> Array:
    """Ping sends one body once a second, and gets it back. A monitor inside may wait longer."""
    flows, pair = candidates.flows, candidates.by("src", "dst")
    packets, sent = pair.sum(flows["src_packets"]), pair.sum(flows["src_bytes"])
    size = flows["src_bytes"] / flows["src_packets"]  # A fraction shows that sizes differ.
    reply_size = flows["dst_bytes"] / np.maximum(flows["dst_packets"], 1)
    # Some servers cut every reply to one smaller size.
    is_no_echo = (reply_size != size) & ((reply_size > size) | (reply_size % 1 > 0))
    is_no_echo &= flows["dst_packets"] > 0
    returns_data = pair.sum(is_no_echo * flows["src_packets"]) > packets / 2
    is_varied = pair.sum((size % 1 > 0) * flows["src_packets"]) > packets / 2
    is_varied |= pair.distinct("size") > _MAX_PING_SIZES
    gap_s = _mean_gap_s(flows, pair, packets)
    pace_s = np.where(flows["dst_zone"] == Zone.INSIDE, np.round(gap_s).clip(1), 1)
    is_paced = np.abs(gap_s - pace_s) < _MAX_PACE_ERROR_S
    is_bulk = (sent >= _LARGE_PING_BYTES * packets) & (sent < _MTU_TEST_BYTES * packets) & ~is_paced
    is_flood = (packets >= _MIN_FLOOD_PINGS) & (gap_s < _MAX_FLOOD_GAP_S)
    found = returns_data | (is_varied | is_bulk) & ~is_flood
    found &= np.maximum(sent, pair.sum(np.nan_to_num(flows["dst_bytes"]))) >= _MIN_PING_DATA
    # A flood gains nothing by filling small pings with fresh data, as a quick upload does.
    is_upload = is_from(flows, Zone.INSIDE) & (flows["dst_zone"] != Zone.INSIDE)
    is_upload &= sent < _LARGE_PING_BYTES * packets
    found |= (pair.sum(flows["data_messages"]) > packets / 2) & (~is_flood | is_upload)
    return np.where(found & (packets >= _MIN_PINGS), 0, NO_LABEL)


def _mean_gap_s(flows: Flows, pair: Groups, packets: Array) -> Array:
    span_us = pair.max(ends_us(flows)) - pair.min(flows["start_us"])
    return np.asarray(span_us / SECOND_US / np.maximum(packets - 1, 1))


class IcmpTunnels(EntityDetector):
    classes = (ICMP_TUNNEL,)
    rules = (Rule(("src",), _by_target),)
    kept_by = ("src", "dst")
    overrules_model, takes_outsiders = True, False

    def is_candidate(self, batch: FlowBatch) -> Mask:
        chosen = is_icmp(batch.flows)
        flows = batch.flows.compress(chosen)
        sizes = (
            flows[f"{s}_bytes"] > _USUAL_PING_BYTES * flows[f"{s}_packets"] for s in ("src", "dst")
        )
        is_counted = (flows["src_packets"] > 0) & ~np.isnan(flows["src_bytes"])
        may_hold_data = np.logical_or(*sizes) | (flows["data_messages"] > 0)
        is_to_host = ~is_group_address(flows, "dst")  # Pings to a broadcast address are a smurf's.
        chosen[chosen] = is_icmp_request(flows) & is_counted & may_hold_data & is_to_host
        return chosen

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        text = "its pings differ in content or size, or are large and do not keep ping's pace"
        return (Reason("packets", incident.activity.count("packets"), SCORE, text),)
