"""Declare the three summaries: which flows each takes, and which classes are judged from it."""

from functools import partial

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.flow import Array, Flows, Mask, is_among
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domains_of, has_name
from nadscan.core.ports import SMTP_PORT
from nadscan.detectors import beacons, dns_tunnels, guessing, icmp_tunnels, probes, scans, sip, spam
from nadscan.detectors.classes import HOST_SWEEP, PASSWORD_GUESSING, PORT_SCAN
from nadscan.detectors.entities import EntityDetector
from nadscan.detectors.summaries import Summary
from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.features.predicates import is_to_login_port, is_unsolicited
from nadscan.features.window import NO, YES


def _tells_of_source(flows: Flows) -> Mask:
    return np.asarray(probes.is_drawn(flows) & ~is_group_address(flows, "dst"))


def _tells_of_destination(flows: Flows) -> Mask:
    is_mail_received = is_among(flows["dst_port"], [SMTP_PORT]) & (flows["outcome"] != YES)
    return np.asarray(probes.is_taken_for_reply(flows) | is_mail_received & ~is_unsolicited(flows))


def _tells_of_target(flows: Flows) -> Mask:
    return np.asarray(
        _tells_of_source(flows) & ((flows["outcome"] != NO) | is_to_login_port(flows))
    )


def _domain(flows: Flows) -> Array:
    return np.where(has_name(flows), domains_of(flows), key_hashes(flows, ("server",)))


def _client_of_domain(flows: Flows) -> Array:
    """A server without a name is one entity, as a flood may bring it millions of clients."""
    return combine_hashes(_domain(flows), host_hashes(flows, "src") * has_name(flows))


SOURCES = EntityDetector(
    Summary(
        name="sources",
        select=_tells_of_source,
        select_turned=_tells_of_destination,
        entity=partial(key_hashes, key=("src",)),
        conversation=CONVERSATION,
        partition=partial(key_hashes, key=("src_subnet",)),
        assessors=(
            scans.by_source,
            guessing.by_source,
            sip.by_source,
            icmp_tunnels.by_pair,
            spam.by_source,
        ),
    ),
    *(PORT_SCAN, HOST_SWEEP, scans.SUBNET_PORT_SCAN, scans.SUBNET_HOST_SWEEP),
    *(PASSWORD_GUESSING, sip.SIP_GUESSING, icmp_tunnels.ICMP_TUNNEL, spam.SPAM),
)
TARGETS = EntityDetector(
    Summary(
        name="targets",
        select=_tells_of_target,
        entity=partial(key_hashes, key=("dst",)),
        conversation=("protocol", "dst", "service"),
        partition=partial(key_hashes, key=("dst",)),
        assessors=(scans.by_target, guessing.by_service),
    ),
    *(scans.SHARED_PORT_SCAN, guessing.SHARED_GUESSING),
)
SERVERS = EntityDetector(
    Summary(
        name="servers",
        select=lambda flows: beacons.is_contact(flows) | dns_tunnels.is_telling(flows),
        takes_outsiders=False,
        entity=_client_of_domain,
        conversation=("src", "server"),
        partition=_domain,
        assessors=(beacons.by_server, dns_tunnels.by_domain),
        review=(beacons.BEACON, beacons.by_source),
    ),
    *(beacons.BEACON, beacons.WITH_MANY_PEERS, beacons.WITH_MANY_LEASES, dns_tunnels.DNS_TUNNEL),
)
