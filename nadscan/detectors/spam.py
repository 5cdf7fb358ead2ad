"""Find a host that is no mail server, and yet delivers mail to many."""

from collections.abc import Iterator

import numpy as np

from nadscan.core.flow import Zone, is_among
from nadscan.core.names import has_name
from nadscan.core.ports import SMTP_PORT
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import Precedence
from nadscan.detectors.groups import Assessment, Sample, ratio
from nadscan.detectors.signs import YES_OR_NO, Sign
from nadscan.features.window import NO, YES
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.severity import Severity

SPAM = IncidentClass(
    name="spam",
    max_gap_s=86_400,
    severities=((1, Severity.HIGH),),
    evidence=evidence.of_spam,
    technique=techniques.SPAM,
    is_exclusive=True,
    precedence=Precedence.COMPROMISE,
)
_SUBMISSION_PORTS, _MAX_REJECTED_BYTES = (465, 587), 400


def by_source(sample: Sample) -> Iterator[Assessment]:
    """A relay receives mail, delivers only to port 25, and nearly all servers take its mail."""
    flows = sample.flows
    is_sent = is_among(flows["dst_port"], (SMTP_PORT, *_SUBMISSION_PORTS)) & (
        flows["dst_zone"] != Zone.INSIDE
    )
    is_mail = np.where(sample["is_turned"], flows["src_port"] == SMTP_PORT, is_sent) & (
        flows["protocol"] == TCP
    )
    if not (is_mail := is_mail & (flows["src_zone"] != Zone.OUTSIDE)).any():
        return
    sample = sample.where(is_mail)
    flows, outcome, host = sample.flows, sample["outcome"], sample.by("src")
    sent = host.where(~sample["is_turned"])
    servers, networks = sent.distinct("dst"), sent.distinct("network")
    # Counting servers, not flows, keeps a relay's retries at a dead server from deciding.
    accepted = sent.where((outcome != YES) & ~(flows["src_bytes"] < _MAX_REJECTED_BYTES)).distinct(
        "dst"
    )
    providers = sent.where(flows["dst_port"] != SMTP_PORT).distinct("network")
    # A sweep tries addresses in a row or at random, and few of them have a name or a server.
    is_blind = ratio(sent.where((outcome == NO) | has_name(flows)).distinct("dst"), servers) < 0.2
    signs = [
        Sign(
            "networks",
            networks,
            (8, 25),
            7,
            "contacts mail servers in {:,.0f} networks, and receives no mail",
        ),
        Sign(
            "turned_away",
            1 - ratio(accepted, servers),
            (0.2, 0.45),
            3.5,
            "{:.0%} of the servers take no mail from it",
        ),
        Sign("providers", providers, (4, 12), 10, "logs in to mail providers in {:,.0f} networks"),
        Sign("relay", host.sum(sample["is_turned"]) > 0, YES_OR_NO, -20, "it receives mail too"),
        Sign(
            "random",
            servers * is_blind,
            (800, 2500),
            -14,
            "hardly any of its {:,.0f} targets is a mail server",
        ),
        Sign(
            "dense",
            ratio(servers, sent.distinct("subnet")) * is_blind,
            (3, 10),
            -14,
            "it tries {:,.0f} addresses in each subnet",
        ),
    ]
    yield Assessment(SPAM, sent, -8, signs)
