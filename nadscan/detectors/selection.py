"""Declare the summaries: which flows each takes, and which classes are judged from it."""

from functools import partial

import numpy as np

from nadscan.core.addresses import HYPERVISOR_ADDRESSES, is_group_address, is_within
from nadscan.core.facts import is_from_name_log
from nadscan.core.flow import Array, Flows, Mask, Zone, is_among, is_icmp
from nadscan.core.hashes import combine_hashes, host_hashes, host_pair_hashes, scrambled
from nadscan.core.icmp import is_icmp_request, is_untyped_icmp
from nadscan.core.names import domains_of, has_name
from nadscan.core.ports import EVERYDAY_PORTS, SMTP_PORT
from nadscan.core.protocols import TCP
from nadscan.detectors import (
    beacons,
    command,
    exfiltration,
    generated_domains,
    guessing,
    infection,
    lateral,
    mining,
    probes,
    scans,
    spam,
    tunnels,
)
from nadscan.detectors.classes import PASSWORD_GUESSING
from nadscan.detectors.entities import EntityDetector
from nadscan.detectors.summaries import Summary
from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.features.predicates import is_large, is_to_login_port, is_unsolicited
from nadscan.features.window import NO, UNKNOWN, YES

_DRAWN_ONE_IN = 16


def _is_outbound(flows: Flows) -> Mask:
    return np.asarray((flows["src_zone"] == Zone.INSIDE) & (flows["dst_zone"] == Zone.OUTSIDE))


def _of_sources(flows: Flows) -> Array:
    """Floods, and everyday traffic that works, count only as a share of what a host does."""
    may_be_syn = (flows["protocol"] == TCP) & ~is_large(flows, "src") & ~_is_outbound(flows)
    may_have_failed = (flows["outcome"] == YES) | (flows["outcome"] == UNKNOWN) & may_be_syn
    is_everyday = is_among(flows["dst_port"], EVERYDAY_PORTS) & ~may_have_failed
    is_internal = (flows["src_zone"] == Zone.INSIDE) & (flows["dst_zone"] == Zone.INSIDE)
    may_be_check = is_internal & (flows["protocol"] == TCP)
    is_plentiful = is_everyday & (flows["scan_score"] == 0) & ~may_be_check
    is_plentiful |= (flows["flood_score"] > 0) & (flows["ports"] < probes.MIN_FAN_OUT)
    is_drawn = (scrambled(key_hashes(flows, CONVERSATION)) >> 20) % _DRAWN_ONE_IN == 0
    weights = np.where(is_plentiful, _DRAWN_ONE_IN * is_drawn, 1)
    weights = np.where(is_icmp(flows), is_icmp_request(flows) | is_untyped_icmp(flows), weights)
    is_left_out = is_unsolicited(flows) | is_group_address(flows, "dst") | is_from_name_log(flows)
    return np.asarray(weights * ~is_left_out)


def _of_destinations(flows: Flows) -> Mask:
    is_mail = (flows["dst_port"] == SMTP_PORT) & (flows["outcome"] != YES) & ~is_unsolicited(flows)
    return np.asarray(probes.is_taken_for_reply(flows) | is_mail & ~_is_outbound(flows))


def _of_targets(flows: Flows) -> Array:
    is_telling = ((flows["outcome"] != NO) | is_to_login_port(flows)) & ~_is_outbound(flows)
    return np.asarray(_of_sources(flows) * is_telling)


def _of_servers(flows: Flows) -> Mask:
    found = beacons.is_contact(flows) & (flows["flood_score"] == 0)
    found |= command.is_telling(flows) | exfiltration.is_upload(flows)
    found &= ~is_within(flows, "dst", HYPERVISOR_ADDRESSES)
    found |= tunnels.tells_of_dns(flows) | generated_domains.has_failed(flows)
    return np.asarray(found & (flows["src_zone"] != Zone.OUTSIDE))


def _domain(flows: Flows) -> Array:
    return np.where(has_name(flows), domains_of(flows), key_hashes(flows, ("server",)))


def _client_of_domain(flows: Flows) -> Array:
    """A server without a name is one entity, as a crowd may bring it millions of clients."""
    return combine_hashes(_domain(flows), host_hashes(flows, "src") * has_name(flows))


SOURCES = EntityDetector(
    Summary(
        name="sources",
        select=_of_sources,
        select_turned=_of_destinations,
        entity=partial(key_hashes, key=("src",)),
        conversation=CONVERSATION,
        partition=partial(key_hashes, key=("src_subnet",)),
        assessors=(
            scans.by_source,
            guessing.by_source,
            guessing.by_sip_source,
            tunnels.by_ping,
            spam.by_source,
        ),
    ),
    *scans.KINDS["src"],
    *scans.KINDS["src_subnet"],
    *(PASSWORD_GUESSING, guessing.SIP_GUESSING, tunnels.ICMP_TUNNEL, spam.SPAM),
)
TARGETS = EntityDetector(
    Summary(
        name="targets",
        select=_of_targets,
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
        select=_of_servers,
        select_turned=command.is_bind_shell,
        entity=_client_of_domain,
        conversation=("src", "server"),
        partition=_domain,
        assessors=(
            *(command.by_server, exfiltration.by_server, beacons.by_server, mining.by_server),
            *(tunnels.by_domain, generated_domains.by_domain),
        ),
        reviews=(
            ([generated_domains.GENERATED_DOMAINS], generated_domains.by_source),
            (infection.KINDS, infection.by_source),
            ([beacons.BEACON], beacons.by_source),
        ),
    ),
    *(beacons.BEACON, beacons.WITH_MANY_PEERS, beacons.WITH_MANY_LEASES, tunnels.DNS_TUNNEL),
    *command.KINDS,
    mining.MINING,
    generated_domains.GENERATED_DOMAINS,
)
NEIGHBOURS = EntityDetector(
    Summary(
        name="neighbours",
        select=lateral.is_telling,
        entity=partial(key_hashes, key=("src",)),
        conversation=CONVERSATION,
        partition=host_pair_hashes,
        assessors=(lateral.by_pair,),
        reviews=(([lateral.LATERAL_MOVEMENT], lateral.by_source),),
    ),
    lateral.LATERAL_MOVEMENT,
)
