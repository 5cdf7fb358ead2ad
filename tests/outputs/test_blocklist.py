"""Check that a blocklist holds the attackers, and nobody whom an attacker could frame."""

import subprocess

import numpy as np
import pytest

from nadscan.core.flow import concat_flows
from nadscan.core.protocols import UDP
from tests.detectors.traffic import (
    ATTACKER,
    DESKTOP,
    HOME,
    IGNORED,
    VICTIM,
    exchange,
    hosts,
    log_text,
    spread,
)
from tests.helpers import EXAMPLE_PCAP, doc_block, nadscan, saved

OTHER = "198.51.100.7"
PORTS = np.arange(1, 301)


def scan_from(source, dst=VICTIM):
    return spread(300, 0, 1, source, dst, dst_port=PORTS)


FRAMED = {
    "your own": [scan_from(DESKTOP)],
    "used by your hosts": [
        scan_from(OTHER),
        spread(1, 900, 1, DESKTOP, OTHER, **exchange(40, 90, 1, 0), protocol=UDP, dst_port=53),
    ],
    "unproven or a reflector": [spread(5000, 600, 5, OTHER, **IGNORED), scan_from(OTHER)],
    "attacked": [scan_from(OTHER), scan_from(ATTACKER, OTHER)],
}


def listed(folder, batches, *options):
    log = saved(folder, log_text(concat_flows([scan_from(ATTACKER), *batches])))
    result = nadscan("scan", log, "--format", "blocklist", "--home-net", HOME, *options)
    return result.stdout.split(), result.stderr


@pytest.mark.parametrize("reason", FRAMED)
def test_a_host_that_is_unsafe_to_block_is_left_out_and_counted(tmp_path, reason):
    expected = [ATTACKER], f"nadscan: 1 listed, 1 left out: 1 {reason}\n"
    assert listed(tmp_path, FRAMED[reason]) == expected


def test_an_allowlisted_host_is_left_out_for_any_class(tmp_path):
    entry = f'[[allow]]\nsource = "{OTHER}"\nclass = "flood"\nreason = "a load test"\n'
    options = ("--allowlist", saved(tmp_path, entry, "allow.toml"))
    assert listed(tmp_path, [scan_from(OTHER)], *options)[0] == [ATTACKER]


def test_reflectors_are_left_out_even_if_they_seem_to_scan(tmp_path):
    reflectors = hosts("198.51.100.1", 200)
    replies = {"protocol": UDP, "src_port": 123, "src_packets": 50, "src_bytes": 22_000}
    flood = spread(200, 600, 2, reflectors, **IGNORED, **replies)
    assert listed(tmp_path, [flood, scan_from(OTHER)])[0] == [ATTACKER]


def test_a_flood_of_whole_connections_is_listed(tmp_path):
    requests = spread(20_000, 600, 40, OTHER, **exchange(120, 900, 6, 0.01))
    assert listed(tmp_path, [requests])[0] == [OTHER, ATTACKER]


def test_nobody_is_listed_while_the_own_hosts_are_unknown():
    result = nadscan("scan", EXAMPLE_PCAP, "--format", "blocklist")
    assert (result.stdout, "--home-net would tell" in result.stderr) == ("", True)


@pytest.mark.parametrize("least", ["low", "critical"])
def test_nft_loads_the_sets_twice(tmp_path, needs_programs, least):
    needs_programs("nft", "unshare")
    options = ("--home-net", "192.0.2.0/24,2001:db8:1::/48", "--min-severity", least)
    assert nadscan("scan", EXAMPLE_PCAP, "-o", tmp_path / "set.nft", *options).exit_code == 0
    saved(tmp_path, doc_block("outputs.md", "nft"), "chain.nft")
    script = (
        "nft -c -f set.nft && nft -f chain.nft && nft -f set.nft && nft -f set.nft && "
        "nft list ruleset"
    )
    command = ["unshare", "--net", "--map-root-user", "sh", "-c", script]
    rules = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    elements = ("198.51.100.66 timeout 3d", "2001:db8:bad::7 timeout 1d")
    assert [element in rules for element in elements] == [least == "low"] * 2


def test_a_live_scan_is_refused():
    result = nadscan("scan", "--follow", EXAMPLE_PCAP, "--format", "nft")
    assert (result.exit_code, "needs finished input" in result.stderr) == (2, True)
