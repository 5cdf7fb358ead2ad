"""Find TCP scans from a server's port, such as `nmap -sA -g 80`, which firewalls take for replies.

The readers take most of the probes for replies too. Those to ports where servers listen give the
scan away, since no client would use many of them.
"""

import numpy as np

from nadscan.core.flow import Array, Flows, Mask, State, swap_sides
from nadscan.core.ports import is_service_port
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.classes import PORT_SCAN
from nadscan.detectors.entities.base import NO_LABEL, SCORE, Candidates, EntityDetector, Rule
from nadscan.features.predicates import is_unsolicited, source_only_replies
from nadscan.incidents.incident import Incident, Reason

_MIN_SERVICE_PORTS, _MAX_PACKETS = 10, 2
_MIN_SERVICE_SHARE = 0.05  # Backscatter goes to random ports, of which under 2% are servers'.
_MAX_PEERS = 5000  # Of either host. More are a flood, whose flows would be too many to keep.
_STRAY_STATES = (State.UNKNOWN, State.OTH, State.SH, State.SHR, State.RSTRH, State.RSTR)


def _is_taken_for_reply(flows: Flows) -> Mask:
    is_answered_stray = source_only_replies(flows) & ~is_service_port(flows["src_port"])
    return np.asarray(
        is_service_port(flows["dst_port"]) & (is_answered_stray | is_unsolicited(flows))
    )


def _by_source(candidates: Candidates) -> Array:
    scan = candidates.by("src", "dst", "src_port")
    services = scan.where(is_service_port(candidates.flows["dst_port"])).distinct("service")
    is_disguised = services >= np.maximum(
        _MIN_SERVICE_PORTS, _MIN_SERVICE_SHARE * scan.distinct("service")
    )
    return np.where(is_disguised, 0, NO_LABEL)


class DisguisedScans(EntityDetector):
    classes = (PORT_SCAN,)
    rules = (Rule(("src",), _by_source),)
    overrules_model = True  # It takes a burst of such replies for a flood.

    def is_candidate(self, batch: FlowBatch) -> Mask:
        column = batch.column
        chosen = (column("is_tcp") == 1) & (column("to_service_port") == 1)
        chosen &= np.fmax(column("src_packets"), column("dst_packets")) <= _MAX_PACKETS
        chosen &= column("visitors_2s_distinct") <= _MAX_PEERS
        chosen &= column("peers_60s_distinct") <= _MAX_PEERS
        flows = batch.flows.compress(chosen)
        is_stray = np.isin(flows["state"], _STRAY_STATES)
        is_probe = is_service_port(flows["src_port"]) & ~source_only_replies(flows)
        chosen[chosen] = is_stray & (is_probe | _is_taken_for_reply(flows))
        return np.asarray(chosen)

    def prepare(self, flows: Flows) -> None:
        swap_sides(flows, is_turned := _is_taken_for_reply(flows))
        flows["state"][is_turned] = np.where(flows["dst_packets"] > 0, State.RSTRH, State.OTH)[
            is_turned
        ]

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        port = int(incident.activity.top_flows["src_port"][0])
        return (
            Reason(
                "src_port", port, SCORE, f"sent from port {port}, to pass as a server's replies"
            ),
        )
