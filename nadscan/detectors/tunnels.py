"""Find data that is carried in DNS questions and answers, or in pings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.facts import is_from_name_log
from nadscan.core.flow import SECOND_US, Array, Flows, Mask, Zone
from nadscan.core.icmp import is_icmp_request
from nadscan.core.names import domains_of, has_name, has_public_name
from nadscan.core.ports import DNS_PORT
from nadscan.core.protocols import UDP
from nadscan.detectors.classes import COMPROMISE
from nadscan.detectors.messages import is_relayed_question
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample, ratio
from nadscan.incidents import evidence, techniques

DNS_TUNNEL = replace(
    COMPROMISE,
    name="dns-tunnel",
    group_by=("src", "name"),
    evidence=evidence.of_dns_tunnel,
    technique=techniques.DNS_TUNNEL,
    names_domains=True,
)
ICMP_TUNNEL = replace(
    COMPROMISE,
    name="icmp-tunnel",
    group_by=("src", "dst"),
    evidence=evidence.of_icmp_tunnel,
    technique=techniques.ICMP_TUNNEL,
)
_MIN_NAMES, _MAX_RETRY_US, _MAX_ASKED_AGAIN = 10, 120 * SECOND_US, 0.1
_MIN_UNNAMED_BYTES = 150  # An ordinary question, with its header and options, stays under 100.
_USUAL_PING_BYTES, _LARGE_PING_BYTES = 72, 256  # Linux sends 56, Windows 32 and Cisco 72.
_MTU_TEST_BYTES, _MAX_PING_SIZES, _MAX_PACE_ERROR_S = 1200, 3, 0.1
_MIN_FLOOD_PINGS, _MAX_FLOOD_GAP_S = 1000, 0.02  # Only replies tell such pings from a tunnel.


def tells_of_dns(flows: Flows) -> Mask:
    """Connections to named servers count too, as they speak for their domain."""
    is_dns = flows["dst_port"] == DNS_PORT
    is_large = flows["src_bytes"] >= _MIN_UNNAMED_BYTES * flows["src_packets"]
    is_large &= (flows["protocol"] == UDP) & (flows["src_packets"] > 0)
    is_large &= 2 * flows["dst_bytes"] >= flows["src_bytes"]  # An answer repeats its question.
    found = np.where(has_name(flows), ~is_dns | (flows["questions"] > 0), is_dns & is_large)
    return np.asarray(found & ~is_group_address(flows, "dst"))


def by_domain(sample: Sample) -> Iterator[Assessment]:
    if not (asked := sample.where(sample.flows["dst_port"] == DNS_PORT)):
        return
    flows, is_named = asked.flows, has_name(asked.flows)
    pair = asked.by("src", "dst").where(~is_named)
    text = "{:,.0f} DNS queries are unusually large; the input does not show their names"
    signs = [Sign("large_questions", pair.sum(flows["src_packets"]), text)]
    yield Assessment("dns_tunnel_without_names", pair, signs, [DNS_TUNNEL])

    entity, domain = asked.by("src", "domain").where(is_named), asked.by("domain")
    new = entity.where(entity.firsts("name"))
    names, is_public = new.sum(flows["questions"]), has_public_name(flows)
    used = domains_of(sample.flows)[sample.flows["dst_port"] != DNS_PORT]
    is_used, is_asking = np.isin(domains_of(flows), used) & is_public, names >= _MIN_NAMES
    # A resolver's log shows no connections. But a tunnel never asks for a name again much later.
    name = asked.by("src", "name")
    is_asked_again = name.max(flows["start_us"]) - name.min(flows["start_us"]) > _MAX_RETRY_US
    is_used |= is_from_name_log(flows) & (new.mean(is_asked_again * 1.0) > _MAX_ASKED_AGAIN)
    is_resolver = is_relayed_question(flows, 2 * names >= domain.max(names))
    others = (domain.where(is_asking & ~is_resolver).distinct("src") - 1).clip(0)
    length, data = (ratio(new.sum(flows[c]), names) for c in ("question_bytes", "data_messages"))
    signs = [
        Sign("names", names, "it asked for at least {:,.0f} names under one domain"),
        Sign("length", length, "their subdomains have {:.0f} characters on average"),
        Sign("data_types", data * ~is_used, "{:.0%} of the queries are for types such as TXT"),
        # A CDN's names are looked up in order to connect, and some of a company's own are long.
        Sign("in_use", is_used | ~is_public, "hosts connect to the domain, or it is not public"),
        Sign("other_hosts", others, "{:,.0f} other hosts ask for such names too"),
        Sign("resolver", is_resolver, "it only forwards a client's queries"),
    ]
    yield Assessment("dns_tunnel", entity.where(is_asking), signs, [DNS_TUNNEL])


def _ping_sizes(flows: Flows) -> list[Array]:
    """Return the mean size of each flow's pings and replies. A fraction shows that they differ."""
    return [flows[f"{side}_bytes"] / flows[f"{side}_packets"].clip(1) for side in ("src", "dst")]


def by_ping(sample: Sample) -> Iterator[Assessment]:
    """Ping sends one body once a second, and gets it back. A monitor inside may wait longer."""
    may_be_own = sample.flows["src_zone"] != Zone.OUTSIDE
    sample = sample.where(is_icmp_request(sample.flows) & may_be_own)
    flows, (size, reply) = sample.flows, _ping_sizes(sample.flows)
    may_hold_data = (np.fmax(size, reply) > _USUAL_PING_BYTES) | (flows["data_messages"] > 0)
    may_hold_data |= (size % 1 > 0) & (reply % 1 > 0) & (size != reply)
    if not (sample := sample.where(may_hold_data & (flows["src_packets"] > 0) & (size >= 0))):
        return
    flows, pair, (size, reply) = sample.flows, sample.by("src", "dst"), _ping_sizes(sample.flows)
    pings, sent = pair.sum(flows["src_packets"]), pair.sum(flows["src_bytes"])
    # Some servers cut every reply to one smaller size.
    is_no_echo = (reply != size) & ((reply > size) | (reply % 1 > 0)) & (flows["dst_packets"] > 0)
    no_echoes = pair.sum(is_no_echo * flows["src_packets"]) / pings
    varied = pair.sum((size % 1 > 0) * flows["src_packets"]) / pings
    changing, is_inside = pair.sum(flows["data_messages"]) / pings, flows["dst_zone"] == Zone.INSIDE
    gap_s = pair.active_s(max_pause_s=3600) / (pings - 1).clip(1)
    is_paced = np.abs(gap_s - np.where(is_inside, np.round(gap_s).clip(1), 1)) < _MAX_PACE_ERROR_S
    is_small = sent < _LARGE_PING_BYTES * pings
    is_odd = ~is_small & (sent < _MTU_TEST_BYTES * pings) & ~is_paced
    is_odd |= pair.distinct("size") > _MAX_PING_SIZES
    # A flood gains nothing by filling small pings with fresh data, as a quick upload does.
    is_upload = (flows["src_zone"] == Zone.INSIDE) & ~is_inside & is_small & (changing > 0.5)
    is_fast = (pings >= _MIN_FLOOD_PINGS) & (gap_s < _MAX_FLOOD_GAP_S) & ~is_upload
    is_echoed = no_echoes < 0.5
    signs = [
        Sign("no_echoes", no_echoes, "{:.0%} of the replies do not match their pings"),
        Sign("changing", changing, "{:.0%} of the pings differ in content from the one before"),
        Sign(
            "odd_sizes", np.fmax(varied, is_odd), "the pings vary in size, or are large and uneven"
        ),
        Sign("volume", np.fmax(sent, pair.sum(flows["dst_bytes"])), "they carry {:,.0f} bytes"),
        Sign("pings", pings, "there are only {:,.0f} pings"),
        Sign("sparse", gap_s * is_echoed, "they are {:,.0f} s apart, as tests of a link are"),
        Sign("flood", is_fast & is_echoed, "they come as fast as a flood"),
    ]
    yield Assessment("icmp_tunnel", pair, signs, [ICMP_TUNNEL])
