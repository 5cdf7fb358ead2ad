"""List the recordings of infected hosts, and mix each into a harmless network."""

import hashlib
from ipaddress import IPv4Address

import numpy as np
from recordings import PATTERN, recordings

from nadscan.core import facts
from nadscan.core.addresses import PRIVATE_NETWORKS, is_within
from nadscan.core.flow import IPV4_PREFIX, SECOND_US, concat_flows
from nadscan.inputs.timeline import sort_flows
from nadscan.learning.datasets.download import data_folder

# Whole harmless days with names and protocol facts, whose hosts have private addresses.
NETWORKS = ("harmless_m57-office_24h_2009", "harmless_ubuntu_24h_ctu-sme11_2023")
NETWORKS += ("desktop_huntress_4h_2021",)
PLANTED = "sketchysite.github.io"  # The last of them has this beacon, which is taken out.


def listed(*names):
    return list(recordings(*(data_folder() / f"{name}-truth.tsv" for name in names)))


def set_aside(name):
    """Return every fourth group of a truth file, in the order of their names' hashes."""
    groups = {one.row["group"] for one in listed(name)}
    return set(sorted(groups, key=lambda group: hashlib.sha256(group.encode()).digest())[::4])


def harmless_days():
    days = [
        one.loaded for one in listed("compromise/train", "networks/train") if one.name in NETWORKS
    ]
    planted = [key for day in days for key, name in day.names.items() if name == PLANTED]
    return [day.flows[~np.isin(day.flows["name"], planted)] for day in days]


def host_of(choices):
    return PATTERN.fullmatch(choices.partition("|")[0])[2]


def mixed(flows, host, day):
    """Make the day's busiest host the infected one, in the midst of its own web traffic."""
    day, low = day.copy(), IPV4_PREFIX | int(IPv4Address(host))
    web = day[facts.has_any(day, facts.HTTP | facts.TLS) & is_within(day, "src", PRIVATE_NETWORKS)]
    sources, counts = np.unique(web["src_low"], return_counts=True)
    busiest = sources[counts.argmax()]
    for column in ("src_low", "dst_low"):
        day[column][day[column] == busiest] = low
    middle_us = int(np.median(web["start_us"][web["src_low"] == busiest]))
    day["start_us"] += flows["start_us"][0] - middle_us + SECOND_US
    return sort_flows(concat_flows([flows, day]))
