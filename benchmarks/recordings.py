"""List the recordings of the truth files, and judge incidents as `score-traffic` does."""

import csv
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address, ip_network
from pathlib import Path

from nadscan.core.addresses import address_text, parse_network
from nadscan.incidents.findings import Site
from nadscan.inputs.loader import read_sources
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import find_sources

PATTERN = re.compile(r"([^/@]+)(?:/[^@]+)?@([^>]+)(?:>(.+))?")


@dataclass
class Recording:
    path: Path
    row: dict

    @property
    def name(self):
        return self.path.name.partition(".")[0]

    @property
    def is_judged_whole(self):
        return self.row["others"] == "false"

    @property
    def expected(self):
        return self.row["expected"].split()

    @property
    def options(self):
        words = shlex.split(self.row.get("options") or "")
        return dict(zip(words[::2], words[1::2], strict=True))

    @property
    def site(self):
        networks = filter(None, self.options.get("--home-net", "").split(","))
        return Site(list(map(parse_network, networks)))

    @cached_property
    def loaded(self):
        rate = self.options.get("--sampling")
        options = ReadOptions(sampling=int(rate)) if rate else ReadOptions()
        return read_sources(find_sources([str(self.path)]), options).timed()

    def allows(self, *incident):
        listed = self.expected + (self.row.get("allowed") or "").split()
        return any(matches(choices, *incident) for choices in listed)

    def is_infected(self, sources):
        """The older truth files list a bot's beacons and spam, but not its other channels."""
        parts = (
            PATTERN.fullmatch(one).groups() for one in "|".join(self.expected).split("|") if one
        )
        return any(kind in ("beacon", "spam") and host in sources for kind, host, _ in parts)


def recordings(*truth_files):
    for truth in map(Path, truth_files):
        with truth.open() as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        yield from (Recording(truth.parent / row["file"], row) for row in rows)


def outline(incident):
    """Return its class, its busiest sources and its busiest targets."""
    tallies = (incident.activity.tallies[side] for side in ("sources", "targets"))
    return incident.class_name, *([*map(address_text, t.commonest(10).tolist())] for t in tallies)


def matches(choices, class_name, sources, targets):
    sides = (targets, sources) if class_name in ("flood", "reflection") else (sources, targets)

    def holds(network, addresses):
        if network in (None, "*"):
            return True
        return any(ip_address(one) in ip_network(network, strict=False) for one in addresses)

    parts = (PATTERN.fullmatch(choice).groups() for choice in choices.split("|"))
    return any(kind in ("*", class_name) and all(map(holds, ends, sides)) for kind, *ends in parts)
