"""Find a host that is not a mail server, and yet sends mail to many."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core.flow import Zone, is_among
from nadscan.core.names import has_name
from nadscan.core.ports import MAIL_SENDING_PORTS, SMTP_PORT
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import COMPROMISE
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample, ratio
from nadscan.features.window import NO, YES
from nadscan.incidents import evidence, techniques

SPAM = replace(COMPROMISE, name="spam", evidence=evidence.of_spam, technique=techniques.SPAM)
_MAX_REJECTED_BYTES = 400


def by_source(sample: Sample) -> Iterator[Assessment]:
    """A relay receives mail, delivers only to port 25, and nearly all servers take its mail."""
    flows = sample.flows
    is_sent = is_among(flows["dst_port"], MAIL_SENDING_PORTS) & (flows["dst_zone"] != Zone.INSIDE)
    is_mail = np.where(sample["is_turned"], flows["src_port"] == SMTP_PORT, is_sent)
    is_mail &= (flows["protocol"] == TCP) & (flows["src_zone"] != Zone.OUTSIDE)
    if not (sample := sample.where(is_mail)):
        return
    flows, outcome, host = sample.flows, sample["outcome"], sample.by("src")
    sent = host.where(~sample["is_turned"])
    servers, networks = sent.distinct("dst"), sent.distinct("network")
    # Counting servers, not flows, keeps a relay's retries at a dead server from deciding.
    accepted = sent.where((outcome != YES) & ~(flows["src_bytes"] < _MAX_REJECTED_BYTES))
    turned_away = 1 - ratio(accepted.distinct("dst"), servers)
    providers = sent.where(flows["dst_port"] != SMTP_PORT).distinct("network")
    # A sweep tries addresses in a row or at random, and few of them have a name or a server.
    tried = servers * (5 * sent.where((outcome == NO) | has_name(flows)).distinct("dst") < servers)
    # Scanners get a banner from any open port. The sides of an incoming flow are swapped.
    received = host.sum(sample["is_turned"] & ~(flows["dst_bytes"] < _MAX_REJECTED_BYTES))
    signs = [
        Sign("networks", networks, "it contacts mail servers in {:,.0f} networks"),
        Sign("turned_away", turned_away, "{:.0%} of the servers refuse or ignore its mail"),
        Sign("providers", providers, "it logs in to mail providers in {:,.0f} networks"),
        Sign("relay", received, "it receives mail too"),
        Sign("random", tried, "hardly any of its {:,.0f} targets is a mail server"),
        Sign("dense", ratio(tried, sent.distinct("subnet")), "it tries {:,.0f} hosts of a subnet"),
    ]
    yield Assessment("spam", sent, signs, [SPAM])
