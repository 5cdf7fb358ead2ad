"""Find a host that is no mail server, and yet delivers mail to many."""

import numpy as np

from nadscan.core.flow import Array, Mask, Zone, is_among
from nadscan.core.hashes import host_hashes
from nadscan.core.names import has_name
from nadscan.core.ports import SMTP_PORT
from nadscan.core.protocols import TCP
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.entities.base import NO_LABEL, SCORE, Candidates, EntityDetector, Rule
from nadscan.detectors.entities.groups import is_from
from nadscan.features import window
from nadscan.features.predicates import unanswered
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.severity import Severity

SPAM = IncidentClass(
    name="spam",
    max_gap_s=86_400,
    severities=((1, Severity.HIGH),),
    evidence=evidence.of_spam,
    technique=techniques.SPAM,
    is_exclusive=True,
    precedence=3,  # Its flows may look like a sweep, or like guessing.
)

_SUBMISSION_PORTS = (465, 587)
_MIN_NETWORKS, _MIN_SUBMISSION_NETWORKS = 20, 10
_MIN_REAL_SHARE, _MIN_TURNED_AWAY_SHARE, _MAX_REJECTED_BYTES = 0.2, 0.3, 400
_MAX_RATE = 50_000  # Flows an hour.


def _by_source(candidates: Candidates) -> Array:
    """A relay delivers only to port 25, and nearly all servers take its mail."""
    flows = candidates.flows
    outcome = unanswered(flows)
    is_answered = outcome == window.NO
    receivers = host_hashes(flows, "dst")[outcome != window.YES]
    takes_mail = np.isin(host_hashes(flows, "src"), receivers)
    is_delivery = ~is_from(flows, Zone.OUTSIDE) & (flows["dst_zone"] != Zone.INSIDE) & ~takes_mail
    source = candidates.by("src").where(is_delivery)
    submissions = source.where(is_among(flows["dst_port"], _SUBMISSION_PORTS))
    # Counting servers, not flows, keeps a relay's retries at a dead server from deciding.
    accepted = source.where((outcome != window.YES) & ~(flows["src_bytes"] < _MAX_REJECTED_BYTES))
    servers = source.distinct("dst")
    is_turned_away = servers - accepted.distinct("dst") >= _MIN_TURNED_AWAY_SHARE * servers
    found = (source.distinct("network") >= _MIN_NETWORKS) & is_turned_away
    found |= submissions.distinct("network") >= _MIN_SUBMISSION_NETWORKS
    # A sweep tries addresses at random, and few of them have a name or a server.
    real = source.where(is_answered | has_name(flows))
    found &= real.distinct("dst") >= _MIN_REAL_SHARE * servers
    return np.where(found & is_delivery, 0, NO_LABEL)


class Spam(EntityDetector):
    classes = (SPAM,)
    rules = (Rule(("protocol",), _by_source),)  # One task, as a host's incoming mail counts too.
    overrules_model = True

    def is_candidate(self, batch: FlowBatch) -> Mask:
        flows = batch.flows
        is_mail = is_among(flows["dst_port"], (SMTP_PORT, *_SUBMISSION_PORTS))
        is_mail &= (flows["protocol"] == TCP) & (batch.column("hosts_3600s_flows") <= _MAX_RATE)
        return np.asarray(is_mail & (batch.column("visitors_60s_marked") <= _MAX_RATE))

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        text = (
            "it receives no mail, and logs in to many providers or is turned away by many servers"
        )
        return (Reason("servers", incident.activity.count("targets"), SCORE, text),)
