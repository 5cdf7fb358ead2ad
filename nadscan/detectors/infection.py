"""Add up what a host did at different servers within a short time.

A download, a look at its own address and a few posts are each common. Together they are not.
"""

from collections.abc import Iterator

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_any
from nadscan.core.flow import SECOND_US, Array, Mask
from nadscan.core.ports import is_odd_port
from nadscan.detectors.beacons import BEACON
from nadscan.detectors.command import COMMAND
from nadscan.detectors.exfiltration import EXFILTRATION
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Groups, Sample

KINDS = (COMMAND, EXFILTRATION, BEACON)
_NEAR_US = 600 * SECOND_US


def by_source(sample: Sample) -> Iterator[Assessment]:
    flows, points = sample.flows, sample["points"].astype(float)
    host, pair = sample.by("src"), sample.by("src", "server")
    is_download = pair.any(facts.is_program_download(flows))
    is_check = pair.any(has_any(flows, facts.ADDRESS_CHECK))
    is_talk = has_any(flows, facts.POST | facts.TLS | facts.SENT) | facts.is_unknown_protocol(flows)
    is_channel = (pair.any(is_talk) | ~is_download) & ~is_check
    kinds = is_download, is_check, is_channel
    download, check, channel = (_best_nearby(host, pair, points, which) for which in kinds)
    peers = host.where(is_odd_port(flows["dst_port"])).distinct("network")
    peers = peers * pair.any(is_odd_port(flows["dst_port"]))
    is_beacon = sample["reviewed"] == KINDS.index(BEACON)
    signs = [
        Sign("after_download", download + 5, "at about that time, it fetched a program elsewhere"),
        Sign(
            "after_check",
            ~np.isnan(check) & is_channel,
            "at about that time, it asked for its own address",
        ),
        Sign("other_channel", channel + 5, "at about that time, it had another suspect server"),
        Sign("is_check", is_check, "the server only tells the host its address"),
        Sign("peers", peers * ~is_beacon, "it has peers in {:,.0f} networks, as with file sharing"),
        Sign(
            "busy_host",
            pair.median(sample["peers"] * 1.0) * ~is_beacon,
            "the host has hundreds of other servers",
        ),
    ]
    yield Assessment(
        "infection",
        pair.split(sample["reviewed"]),
        signs,
        KINDS,
        sample["reviewed"],
        min_points=np.where(is_beacon, -np.inf, 0),
    )


def _best_nearby(host: Groups, pair: Groups, points: Array, which: Mask) -> Array:
    """Return the most points of the host's other such sites that it first met at about that time.

    It is NaN if there is none.
    """
    sites, times_us = pair.sample.keys["site",], pair.sample.flows["start_us"]
    rows = np.flatnonzero(pair.firsts())
    rows = rows[host.ids[rows].argsort(stable=True)]
    best = np.full(len(points), np.nan)
    for distance in range(1, 17):
        early, late = rows[:-distance], rows[distance:]
        is_near = (host.ids[early] == host.ids[late]) & (sites[early] != sites[late])
        is_near &= times_us[late] - times_us[early] <= _NEAR_US
        for own, other in ((early, late), (late, early)):
            best[own] = np.fmax(best[own], np.where(is_near & which[other], points[other], np.nan))
    return pair.max(best)
