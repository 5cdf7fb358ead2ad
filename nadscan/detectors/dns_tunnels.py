"""Find data that is carried in DNS questions and answers."""

from collections.abc import Iterator

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.flow import Flows, Mask
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import domains_of, has_name, has_public_name
from nadscan.core.ports import DNS_PORT
from nadscan.core.protocols import UDP
from nadscan.detectors.classes import Precedence
from nadscan.detectors.groups import Assessment, Sample, ratio
from nadscan.detectors.signs import MOSTLY, YES_OR_NO, Sign
from nadscan.incidents import evidence, techniques
from nadscan.incidents.classes import IncidentClass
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
    precedence=Precedence.COMPROMISE,
)
_MIN_NAMES = 10
_MIN_UNNAMED_BYTES = 150  # An ordinary question, with its header and options, stays under 100.


def is_telling(flows: Flows) -> Mask:
    """Connections to named servers count too, as they speak for their domain."""
    is_dns, is_named = flows["dst_port"] == DNS_PORT, has_name(flows)
    is_large = flows["src_bytes"] >= _MIN_UNNAMED_BYTES * flows["src_packets"]
    is_large &= (flows["protocol"] == UDP) & (flows["src_packets"] > 0)
    is_large &= 2 * flows["dst_bytes"] >= flows["src_bytes"]  # An answer repeats its question.
    return np.asarray(
        np.where(is_named, ~is_dns | (flows["questions"] > 0), is_dns & is_large)
        & ~is_group_address(flows, "dst")
    )


def by_domain(sample: Sample) -> Iterator[Assessment]:
    flows = sample.flows
    if not (is_dns := flows["dst_port"] == DNS_PORT).any():
        return
    pair = sample.by("src", "dst").where(is_dns & ~has_name(flows))
    text = "{:,.0f} questions are far larger than names need; the input does not show them"
    yield Assessment(
        DNS_TUNNEL,
        pair,
        -3.9,
        [Sign("large_questions", pair.sum(flows["src_packets"]), (30, 100), 4, text)],
    )

    is_new = sample.by("src").where(is_dns & has_name(flows)).firsts("name")
    names = sample.by("src", "domain").sum(flows["questions"] * is_new)
    if not (is_wanted := sample.by("domain").max(names) >= _MIN_NAMES).any():
        return
    sample, is_dns, is_new, names = (
        sample.where(is_wanted),
        is_dns[is_wanted],
        is_new[is_wanted],
        names[is_wanted],
    )
    flows, asked, domain = (
        sample.flows,
        sample.by("src", "domain").where(is_dns),
        sample.by("domain"),
    )
    size = ratio(asked.sum(flows["question_bytes"] * is_new), names)
    is_used = (domain.sum(~is_dns) > 0) & has_public_name(flows)
    data = ratio(asked.sum(flows["data_messages"] * is_new), names) * ~is_used
    sources, targets = (
        combine_hashes(host_hashes(flows, s), domains_of(flows)) for s in ("src", "dst")
    )
    is_asking = is_dns & (names >= _MIN_NAMES)
    is_resolver = np.isin(
        sources, targets[is_asking & (sources != targets) & (2 * names >= domain.max(names))]
    )
    others = (domain.where(is_asking & ~is_resolver).distinct("src") - 1).clip(0)
    signs = [
        Sign(
            "names",
            names,
            (_MIN_NAMES, 60),
            12,
            "asked for {:,.0f} or more new names under one domain",
        ),
        Sign("length", size, (18, 28), 4.5, "their subdomains have {:.0f} characters on average"),
        Sign("long", size, (35, 70), 3, "that is more than a CDN's names need"),
        Sign(
            "data_types",
            data,
            MOSTLY,
            4.5,
            "{:.0%} of the questions are of a type that can return data",
        ),
        # A CDN's names are looked up in order to connect, and some of a company's own are long.
        Sign(
            "in_use",
            is_used | ~has_public_name(flows),
            YES_OR_NO,
            -3.2,
            "the domain is in use, or is no public one",
        ),
        Sign(
            "other_hosts",
            others,
            (0, 3),
            -6,
            "{:,.0f} other hosts ask for such names, as with a security product",
        ),
        Sign("resolver", is_resolver, YES_OR_NO, -20, "it only passes on what its client asks"),
    ]
    yield Assessment(DNS_TUNNEL, asked.where(has_name(flows)), -15.5, signs)
