"""Add up what a host did at different servers within a short time.

A download, a look at its own address and a few posts are each common. Together they are not.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nadscan.core import facts
from nadscan.core.facts import has_any
from nadscan.core.flow import SECOND_US, Array, is_among
from nadscan.core.ports import FTP_PORT, MAIL_SENDING_PORTS, is_odd_port
from nadscan.detectors import command
from nadscan.detectors.beacons import BEACON
from nadscan.detectors.signs import Sign
from nadscan.detectors.summaries import Assessment
from nadscan.features.groups import Groups, Sample

KINDS = (*command.KINDS, BEACON)
_NEAR_US, _MAX_BETWEEN = 600 * SECOND_US, 16
_MAX_CHECKS = 3  # A client of dynamic DNS asks for its address again and again.
_FILE_ODDS = 0.3  # That a large file which no page led to is a dropper's encrypted program.


def by_source(sample: Sample) -> Iterator[Assessment]:
    """The sample has the servers against which something speaks, however little."""
    flows, choice = sample.flows, sample["reviewed"]
    host, pair = sample.by("src"), sample.by("src", "server").split(choice)
    odds, is_beacon = np.exp2(sample["points"].clip(max=20)), choice == KINDS.index(BEACON)
    is_check = pair.any(has_any(flows, facts.ADDRESS_CHECK))
    marks = [has_any(flows, fact) for fact in (facts.POST, facts.SELF_SIGNED, facts.SENT)]
    marks.append(facts.is_shell(flows) | facts.is_unknown_protocol(flows))
    ways = [pair.any(mark) & ~is_check for mark in marks]
    is_marked = np.any(ways, axis=0)
    is_download = pair.any(facts.is_program_download(flows)) & ~is_marked
    is_channel = ~is_download & ~is_check & (is_marked | ~pair.any(has_any(flows, facts.HTTP)))
    is_file = pair.any(facts.is_file_download(flows)) & ~is_marked
    worth = np.maximum(odds * is_download, _FILE_ODDS * is_file)
    early, late = _near_in_time(pair)
    before = partial(_highest, pair, own=late, others=early)
    around = partial(_highest, pair, own=np.append(late, early), others=np.append(early, late))
    download, is_after_check = before(worth), before(is_check) > 0
    # A service with several servers looks alike at each, which is no further evidence.
    other = np.max([around(odds * way) * ~way for way in ways], axis=0)
    is_report = before(is_check & (pair.size() <= _MAX_CHECKS)) > 0
    is_mail = pair.any(is_among(flows["dst_port"], (*MAIL_SENDING_PORTS, FTP_PORT)))
    relays = host.where(is_mail).distinct("site") * is_mail
    is_odd = is_odd_port(flows["dst_port"])
    peers = host.where(is_odd).distinct("network") * pair.any(is_odd)
    others = pair.median(sample["peers"] * 1.0)
    # A beacon's own signs have already counted its host's other peers and servers.
    peers, others, download = peers * ~is_beacon, others * ~is_beacon, download * is_channel
    signs = [
        Sign("after_download", download, "the host had just fetched a program or a large file"),
        Sign(
            "after_check", is_after_check & is_channel, "it had just looked up its public address"
        ),
        Sign("report", is_report & is_mail, "it sent data straight afterwards, as stealers do"),
        Sign("other_channel", other, "the host was using another suspect server too"),
        Sign("is_check", is_check, "the server only tells the host its public address"),
        Sign("relay", relays, "it sends mail to {:,.0f} servers, as a mail server does"),
        Sign("peers", peers, "it has peers in {:,.0f} networks, as file sharing does"),
        Sign("busy_host", others, "the host has hundreds of servers, as a gateway does"),
    ]
    least = np.where(is_beacon, -np.inf, 0)  # Beacons have a further review.
    yield Assessment("infection", pair, signs, KINDS, choice, min_points=least)


def _near_in_time(pair: Groups) -> tuple[Array, Array]:
    """Return the earlier and the later row, wherever a host first met two sites in a short time."""
    hosts, sites = pair.sample.keys["src",], pair.sample.keys["site",]
    rows, times_us = np.flatnonzero(pair.firsts()), pair.sample.flows["start_us"]
    rows, found = rows[hosts[rows].argsort(stable=True)], []
    for distance in range(1, _MAX_BETWEEN + 1):
        early, late = rows[:-distance], rows[distance:]
        is_near = (hosts[early] == hosts[late]) & (sites[early] != sites[late])
        is_near &= times_us[late] - times_us[early] <= _NEAR_US
        found.append(np.stack([early[is_near], late[is_near]]))
    early, late = np.hstack(found)
    return early, late


def _highest(pair: Groups, values: Array, own: Array, others: Array) -> Array:
    """Give the server of each row in `own` the highest value among its rows in `others`."""
    best = np.zeros(len(values))
    np.maximum.at(best, own, values[others])
    return pair.max(best)
