"""Check that a blocklist holds the attackers, and nobody whom an attacker could frame."""

import re
import subprocess

import numpy as np
import pytest

from nadscan.core.flow import State, concat_flows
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
    "forgeable or a reflector": [spread(5000, 600, 5, OTHER, **IGNORED), scan_from(OTHER)],
    "attacked": [scan_from(OTHER), scan_from(ATTACKER, OTHER)],
}


def guessing_from(source, count=40):
    return spread(count, 0, 900, source, **exchange(1300, 1900, 14, 3.1), dst_port=22)


def listed(folder, batches, *options):
    log = saved(folder, log_text(concat_flows([guessing_from(ATTACKER), *batches])))
    result = nadscan("scan", log, "--format", "blocklist", "--home-net", HOME, *options)
    return result.stdout.split(), result.stderr


@pytest.mark.parametrize("reason", FRAMED)
def test_a_host_that_is_unsafe_to_block_is_left_out_and_counted(tmp_path, reason):
    expected = [ATTACKER], f"nadscan: 1 listed, 1 left out: 1 {reason}\n"
    assert listed(tmp_path, FRAMED[reason], "--block-unverified") == expected


def test_an_allowlisted_host_is_left_out_for_any_class(tmp_path):
    entry = f'[[allow]]\nsource = "{OTHER}"\nclass = "flood"\nreason = "a load test"\n'
    options = ("--allowlist", saved(tmp_path, entry, "allow.toml"), "--block-unverified")
    assert listed(tmp_path, [scan_from(OTHER)], *options)[0] == [ATTACKER]


def test_reflectors_are_left_out_even_if_they_seem_to_scan(tmp_path):
    reflectors = hosts("198.51.100.1", 200)
    replies = {"protocol": UDP, "src_port": 123, "src_packets": 50, "src_bytes": 22_000}
    flood = spread(200, 600, 2, reflectors, **IGNORED, **replies)
    assert listed(tmp_path, [flood, scan_from(OTHER)], "--block-unverified")[0] == [ATTACKER]


def test_a_flood_of_whole_connections_is_listed(tmp_path):
    requests = spread(20_000, 600, 40, OTHER, **exchange(120, 900, 6, 0.01))
    assert listed(tmp_path, [requests])[0] == [OTHER, ATTACKER]


def test_nobody_is_listed_while_the_own_hosts_are_unknown():
    result = nadscan("scan", EXAMPLE_PCAP, "--format", "blocklist")
    assert (result.stdout, "name them with --home-net" in result.stderr) == ("", True)


@pytest.mark.parametrize("least", ["low", "critical"])
def test_nft_loads_the_sets_twice(tmp_path, needs_programs, least):
    needs_programs("nft", "unshare")
    options = ("--home-net", "192.0.2.0/24,2001:db8:1::/48", "--min-severity", least)
    options += ("--block-unverified",)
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


def test_syns_are_listed_only_on_request(tmp_path):
    found, note = listed(tmp_path, [scan_from(OTHER)])
    assert (found, "1 without a TCP handshake (--block-unverified" in note) == ([ATTACKER], True)
    assert listed(tmp_path, [scan_from(OTHER)], "--block-unverified")[0] == [OTHER, ATTACKER]


@pytest.mark.parametrize("fields", [IGNORED | {"protocol": UDP}, IGNORED | {"state": State.SH}])
def test_datagrams_and_stray_segments_are_never_listed(tmp_path, fields):
    scan = spread(300, 0, 1, OTHER, dst_port=PORTS, **fields)
    found, note = listed(tmp_path, [scan], "--block-unverified")
    assert (found, "1 forgeable" in note) == ([ATTACKER], True)


@pytest.mark.parametrize(
    ("state", "sent", "got", "is_listed"),
    [
        (State.RSTO, 3, 1, True),
        (State.SF, 4, 2, True),
        (State.RSTO, 2, 1, False),
        (State.S1, 2, 3, False),
    ],
)
def test_a_scan_is_listed_if_it_connected_to_an_open_port(tmp_path, state, sent, got, is_listed):
    scan = scan_from(OTHER)
    scan["state"][200], scan["src_packets"][200], scan["dst_packets"][200] = state, sent, got
    assert (OTHER in listed(tmp_path, [scan])[0]) == is_listed


def test_a_clients_own_connections_do_not_vouch_for_a_scan_in_its_name(tmp_path):
    visits = spread(20, 0, 2, OTHER, **exchange(700, 20_000, 20, 0.5), dst_port=443)
    assert listed(tmp_path, [scan_from(OTHER), visits])[0] == [ATTACKER]


def roaming():
    flows = spread(
        400,
        0,
        3600,
        hosts("2001:db8:bad::1", 100, 2**40),
        "2001:db8:1::1",
        dst_port=22,
        **exchange(1300, 1900, 14, 3.1),
    )
    return flows, ("--home-net", "2001:db8:1::/48")


def test_a_guesser_that_roams_a_64_is_listed_as_that_network(tmp_path):
    flows, home = roaming()
    assert listed(tmp_path, [flows], *home)[0] == [ATTACKER, "2001:db8:bad::/64"]


def test_a_64_that_another_client_uses_is_not_listed(tmp_path):
    flows, home = roaming()
    visit = spread(1, 0, 1, "2001:db8:bad::beef", "2001:db8:1::1", **exchange(700, 20_000, 20, 0.5))
    found, _ = listed(tmp_path, [flows, visit], *home)
    assert (len(found), any("/" in entry for entry in found)) == (101, False)


def test_loading_the_sets_again_renews_their_timeouts(tmp_path, needs_programs):
    needs_programs("nft", "unshare")
    flows, home = roaming()
    log = saved(tmp_path, log_text(concat_flows([flows, guessing_from(ATTACKER)])))
    assert (
        nadscan("scan", log, "-o", tmp_path / "set.nft", "--home-net", HOME, *home).exit_code == 0
    )
    text = (tmp_path / "set.nft").read_text()
    saved(tmp_path, re.sub(r"timeout \dd", "timeout 1d expires 1m", text), "expiring.nft")
    script = "nft -f expiring.nft && nft -f set.nft && nft list ruleset"
    command = ["unshare", "--net", "--map-root-user", "sh", "-c", script]
    rules = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    for element in (ATTACKER, "2001:db8:bad::/64"):
        assert re.search(rf"{element} timeout \dd expires \d+[dh]", rules)


@pytest.mark.parametrize("state", ["SRPA_SPA", "FSPA_SRPA"])
def test_a_guesser_in_an_argus_log_without_each_sides_packets_is_listed(tmp_path, state):
    header = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes"
    rows = [
        f"{1741089600 + 23 * n + n % 7},19,tcp,{ATTACKER},{2000 + n},->,{VICTIM},3389,{state},"
        f"100,{13_000 + 900 * (n % 3)},4800"
        for n in range(21)
    ]
    log = saved(tmp_path, "\n".join([header, *rows, ""]))
    result = nadscan("scan", log, "--home-net", HOME, "--format", "blocklist")
    assert result.stdout.split() == [ATTACKER]
