"""Find malware that looks up many generated domains, of which its operator registers only a few."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_any
from nadscan.core.flow import Flows, Mask, State, Zone
from nadscan.core.names import has_public_name
from nadscan.core.ports import DNS_PORT
from nadscan.detectors.classes import INTRUSION
from nadscan.detectors.messages import is_relayed_question
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample, ratio
from nadscan.incidents import evidence, techniques

GENERATED_DOMAINS = replace(
    INTRUSION,
    name="generated-domains",
    evidence=evidence.of_generated_domains,
    technique=techniques.GENERATED_DOMAINS,
    names_domains=True,
)
_MIN_ALIKE = 10


def has_failed(flows: Flows) -> Mask:
    is_missing = has_any(flows, facts.NO_SUCH_NAME) & (flows["dst_port"] == DNS_PORT)
    return np.asarray((is_missing | _may_have_failed(flows)) & has_public_name(flows))


def _may_have_failed(flows: Flows) -> Mask:
    """Without replies in a resolver's log, only a bare domain that looks random is suspect."""
    is_untold = (flows["name_length"] > 0) & (flows["state"] == State.UNKNOWN)
    is_bare = flows["question_bytes"] <= len("www")
    return np.asarray(is_untold & is_bare & has_any(flows, facts.RANDOM_NAME))


def by_domain(sample: Sample) -> Iterator[Assessment]:
    """Pass on the domains that do not seem to exist at all. Only `by_source` can count them."""
    if not (is_failed := has_failed(sample.flows)).any():
        return
    is_alive = sample.by("domain").any(sample.flows["dst_port"] != DNS_PORT)
    if not (sample := sample.where(is_failed & ~is_alive)):
        return
    flows, pair = sample.flows, sample.by("src", "domain")

    # Blocklists and search domains fail for name after name under one domain.
    signs = [
        Sign("subdomains", pair.distinct("name"), "it asks for {:,.0f} names under the domain"),
        Sign("resolver", is_relayed_question(flows), "it only forwards a client's queries"),
    ]
    yield Assessment("failed_domain", pair, signs, [GENERATED_DOMAINS])


def by_source(sample: Sample) -> Iterator[Assessment]:
    """A day of browsing meets dead domains too, but seldom one after another."""
    is_untold = _may_have_failed(sample.flows)
    if untold := sample.where(is_untold):
        burst = untold.by("src").runs(max_pause_s=300)
        text = "it asked for {:,.0f} random domains; the log does not show whether they exist"
        signs = [Sign("domains", burst.distinct("domain"), text)]
        yield Assessment("generated_domains_without_replies", burst, signs, [GENERATED_DOMAINS])
    if not (sample := sample.where(~is_untold)):
        return
    flows, burst = sample.flows, sample.by("src").runs(max_pause_s=1800)
    domains = burst.where(burst.firsts("domain"))
    count, is_random = domains.size(), has_any(flows, facts.RANDOM_NAME)
    random = ratio(domains.sum(is_random), count)
    sizes = np.round(ratio(flows["src_bytes"], flows["src_packets"]))  # Of each one's question.
    sizes = np.where(flows["name_length"] > 0, flows["name_length"], sizes)
    alike = ratio(domains.sum(sizes == domains.median(sizes)), count)
    signs = [
        Sign("same_length", alike * (count >= _MIN_ALIKE), "{:.0%} of them have the same length"),
        Sign("unplaced", flows["src_zone"] == Zone.UNKNOWN, "it may be somebody else's resolver"),
        Sign("domains", count, "it asked for {:,.0f} domains that do not exist"),
        Sign("random", random, "{:.0%} of them look random"),
    ]
    yield Assessment("generated_domains", burst, signs, [GENERATED_DOMAINS])
