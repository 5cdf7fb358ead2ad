"""Find data that is carried in DNS questions and answers."""

import numpy as np

from nadscan.core.flow import Array, Mask
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domains_of, has_name, has_public_name
from nadscan.core.ports import DNS_PORT
from nadscan.core.protocols import UDP
from nadscan.detectors.base import FlowBatch
from nadscan.detectors.entities.base import NO_LABEL, SCORE, Candidates, EntityDetector, Rule
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import HARMLESS, IncidentClass
from nadscan.incidents.incident import Incident, Reason
from nadscan.incidents.severity import Severity

DNS_TUNNEL = IncidentClass(
    name="dns-tunnel",
    group_by=("src", "name"),
    max_gap_s=86_400,
    severities=((1, Severity.HIGH),),
    evidence=evidence.of_dns_tunnel,
    technique=techniques.DNS_TUNNEL,
    names_domains=True,
    is_exclusive=True,
    precedence=3,  # Its flows may look like a flood, or like reflection.
)

# Distinct names under one domain, and their mean size. A CDN's names reach about 40 characters.
_MIN_NAMES, _MIN_SIZE, _MIN_SIZE_IF_USED = 50, 25, 60
# Without names. An ordinary question, with its header and options, stays under 100 bytes.
_MIN_UNNAMED_PACKETS, _MIN_UNNAMED_BYTES = 100, 150


def _by_domain(candidates: Candidates) -> Array:
    flows = candidates.flows
    is_dns = flows["dst_port"] == DNS_PORT
    asked = candidates.by("src", "domain").where(is_dns & candidates.by("src", "name").is_first())
    names, size = asked.sum(flows["questions"]), asked.sum(flows["question_bytes"])
    # The names of a CDN are looked up in order to connect to them.
    is_used = (candidates.by("domain").sum(~is_dns) > 0) & has_public_name(flows)
    is_long = size >= names * np.where(is_used, _MIN_SIZE_IF_USED, _MIN_SIZE)
    # A company's own names are under no public domain too, and some are long.
    is_long &= has_public_name(flows) | (size >= names * _MIN_SIZE_IF_USED)
    asks_for_data = (2 * asked.sum(flows["data_messages"]) > names) & ~is_used
    is_tunnel = is_dns & has_name(flows) & (names >= _MIN_NAMES) & (is_long | asks_for_data)
    is_tunnel |= _is_large_without_names(candidates)

    sources, targets = (
        combine_hashes(host_hashes(flows, s), domains_of(flows)) for s in ("src", "dst")
    )
    is_resolver = np.isin(sources, targets[is_tunnel & (sources != targets)])
    return np.select([is_tunnel & is_resolver, is_tunnel], [1, 0], NO_LABEL)


def _is_large_without_names(candidates: Candidates) -> Mask:
    flows = candidates.flows
    is_unnamed = ~has_name(flows) & (flows["dst_port"] == DNS_PORT)
    pair = candidates.by("src", "dst").where(is_unnamed)
    return np.asarray(is_unnamed & (pair.sum(flows["src_packets"]) >= _MIN_UNNAMED_PACKETS))


class DnsTunnels(EntityDetector):
    classes = (DNS_TUNNEL, HARMLESS)  # A resolver only passes on what its client asks.
    rules = (Rule(("domain",), _by_domain),)
    kept_by = ("src", "domain")
    overrules_model, takes_outsiders = True, False

    def is_candidate(self, batch: FlowBatch) -> Mask:
        """Connections to named servers are candidates too, as they speak for their domain."""
        flows = batch.flows
        is_dns, is_named = flows["dst_port"] == DNS_PORT, has_name(flows)
        is_large = flows["src_bytes"] >= _MIN_UNNAMED_BYTES * flows["src_packets"]
        is_large &= (flows["protocol"] == UDP) & (flows["src_packets"] > 0)
        is_large &= 2 * flows["dst_bytes"] >= flows["src_bytes"]  # An answer repeats its question.
        is_telling = is_named & (~is_dns | (flows["questions"] > 0))
        return np.asarray(is_telling | ~is_named & is_dns & is_large)

    def reasons(self, incident: Incident) -> tuple[Reason, ...]:
        if names := incident.activity.count("questions"):
            text = "keeps asking for new names under one domain, which are long or can return data"
            return (Reason("names", names, SCORE, text),)
        text = "its questions are far larger than names need; the input does not show them"
        return (Reason("packets", incident.activity.count("packets"), SCORE, text),)
