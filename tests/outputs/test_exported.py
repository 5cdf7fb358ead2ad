"""Check `--format indicators` and `stix`."""

import json

import pytest
from stix2validator import ValidationOptions, validate_string

from tests.conversations import OK, OUTSIDER, PC, Capture, request
from tests.detectors.test_compromised_host import compromised_capture
from tests.helpers import EXAMPLE_CSV, events, nadscan, saved

BOT = "User-Agent: Mozilla/4.0 (compatible)"


def exported(*arguments):
    result = nadscan("scan", *arguments, "--format", "indicators")
    assert result.exit_code == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("intrusions/train/exfil_android-rat_2020", "147.32.83.234"),
        ("intrusions/train/dga_zloader_2020.pcap.gz", "bqistgtcmrrcfpmbtcgn.com"),
        ("intrusions/train/beacon_trickbot_2020.pcap.gz", "203.176.135.102"),
    ],
)
def test_a_real_export_is_valid_and_finds_the_same_host_again(tmp_path, data, name, wanted):
    values = exported(data / name)
    assert wanted in values
    bundle = nadscan("scan", data / name, "--format", "stix").stdout
    assert validate_string(bundle, ValidationOptions(version="2.1", strict=True)).is_valid
    assert [one["name"] for one in json.loads(bundle)["objects"]] == values
    for text in (bundle, "\n".join(values)):
        result = nadscan(
            "scan", data / name, "--indicators", saved(tmp_path, text), "--format", "json"
        )
        hosts = [
            {
                e["source"]["ip"]
                for e in events(result.stdout)
                if (e["rule"]["id"] == "indicator") is is_listed
            }
            for is_listed in (True, False)
        ]
        assert (hosts[0], result.stderr) == (hosts[1], "")
        assert not any(host in text for host in hosts[0])


def test_a_real_tunnels_resolver_and_a_real_lateral_movements_target_are_left_out(data):
    assert exported(data / "compromise/train/tunnel_dns2tcp-txt_via-resolver_2022.pcap.gz") == []
    (domain,) = exported(data / "compromise/check/tunnel_sods_2023.pcap.gz")
    assert domain[-1].isalpha()
    assert exported(data / "intrusions/train/lateral_metasploit-psexec_2017.pcap.gz") == []


def test_victims_are_no_indicators_and_an_empty_bundle_is_valid():
    options = EXAMPLE_CSV, "--home-net", "192.0.2.23"
    bundle = nadscan("scan", *options, "--format", "stix").stdout
    assert (exported(*options), validate_string(bundle).is_valid) == ([], True)


def posts(capture, server, port, line, name="sync.example.net"):
    for minute in range(40):
        capture.talk(10 + 61 * minute, server, port, request(line, name, BOT), OK)
    return capture


def resolved():
    return Capture().look_up(0, "sync.example.net", OUTSIDER)


@pytest.mark.parametrize(
    ("capture", "expected"),
    [
        (posts(resolved(), OUTSIDER, 80, "POST /a.php"), [OUTSIDER, "sync.example.net"]),
        # Proxies, inside and outside.
        (posts(Capture(), "192.168.1.2", 3128, "POST http://a/a.php"), ["sync.example.net"]),
        (posts(Capture(), OUTSIDER, 3128, "POST http://a/a.php"), ["sync.example.net"]),
        # A shared address, and a false name.
        (
            posts(resolved(), OUTSIDER, 80, "POST /a.php").talk(
                1, OUTSIDER, 80, request("GET /", "shop.org"), OK, client="192.168.1.9"
            ),
            ["sync.example.net"],
        ),
        (posts(resolved(), "198.51.100.7", 80, "POST /a.php"), ["198.51.100.7"]),
    ],
)
def test_only_what_is_the_attackers_is_exported(tmp_path, capture, expected):
    assert exported(saved(tmp_path, bytes(capture))) == expected


def test_own_hosts_and_hostile_names_are_left_out_even_if_listed(tmp_path):
    capture = saved(tmp_path, compromised_capture())
    listed = saved(tmp_path, f"0.0.0.0/1\n192.0.0.0/3\n{PC}\ncdn-check.org", "list")
    values = exported(capture, "--indicators", listed, "--home-net", "192.0.2.0/24")
    assert "tunnel.org" in values
    assert not [one for one in values if "%" in one or one.startswith("192.0.2.")]


@pytest.mark.parametrize(
    ("name", "own", "decoy"),
    [
        ("beacon_ramnit-sweep_2017", "atw82ye63ymdp.com", "google.com"),
        ("malware_smokeloader_2017-11-02", "eeaglelifedd.com", "www.adobe.com"),
    ],
)
def test_real_decoys_are_named_but_not_exported(data, name, own, decoy):
    result = nadscan("scan", data / f"intrusions/train/{name}.pcap.gz", "--format", "indicators")
    values = result.stdout.split()
    assert (own in values, decoy in values, decoy in result.stderr) == (True, False, True)


def test_a_name_that_only_points_to_a_listed_address_is_not_exported(tmp_path):
    capture = saved(tmp_path, bytes(Capture().look_up(0, "news.example.com", OUTSIDER)))
    assert exported(capture, "--indicators", saved(tmp_path, OUTSIDER, "list")) == [OUTSIDER]


def test_a_note_says_that_leads_are_left_out(data):
    capture = data / "intrusions/train/malware_trickbot_2017-08-11.pcap.gz"
    result = nadscan("scan", capture, "--format", "indicators")
    assert ("23.95.9.152" in result.stdout, "of 1 lead," in result.stderr) == (False, True)
