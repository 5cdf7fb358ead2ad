"""Find a host that works for a mining pool."""

from collections.abc import Iterator
from dataclasses import replace

from nadscan.core import facts
from nadscan.core.facts import has_any
from nadscan.core.flow import Zone, if_unknown
from nadscan.core.ports import is_odd_port
from nadscan.core.protocols import TCP
from nadscan.detectors.classes import INTRUSION
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Sample, ratio
from nadscan.incidents import techniques

MINING = replace(INTRUSION, name="mining", technique=techniques.MINING, precedence=2)


def by_server(sample: Sample) -> Iterator[Assessment]:
    """Logs and TLS hide the login. A pool's name and its trickle of jobs may still show."""
    flows = sample.flows
    is_hinted = has_any(flows, facts.MINING | facts.POOL_NAME) & (flows["protocol"] == TCP)
    is_hinted = is_hinted & (flows["dst_bytes"] > 0) | has_any(flows, facts.MINING)
    if not (sample := sample.where(is_hinted)):
        return
    flows, pair = sample.flows, sample.by("src", "server")
    is_stratum, seconds = pair.any(has_any(flows, facts.MINING)), if_unknown(flows["duration_s"])
    pace = ratio(pair.sum(if_unknown(flows["dst_bytes"])), pair.sum(seconds).clip(60))
    is_other = has_any(flows, facts.HTTP | facts.OTHER_PROTOCOL)
    is_other |= flows["dst_zone"] == Zone.INSIDE
    signs = [
        Sign("stratum", is_stratum, "it speaks Stratum, the protocol of mining pools"),
        Sign("pool_name", pair.any(has_any(flows, facts.POOL_NAME)), "the name is like a pool's"),
        Sign("odd_port", pair.any(is_odd_port(flows["dst_port"])), "the port is unusual"),
        Sign("held", pair.max(seconds) / 60, "a connection stays open for {:,.0f} minutes"),
        Sign("pace", pace * ~is_stratum, "it gets {:,.0f} bytes a second, too much for mining"),
        Sign("other", pair.any(is_other) & ~is_stratum, "it is another protocol, or stays inside"),
    ]
    yield Assessment("mining", pair, signs, [MINING])
