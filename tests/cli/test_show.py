"""Check `nadscan show`, and the options that narrow a report or an export."""

import csv
import io
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from scapy.layers.inet import IP, UDP
from scapy.utils import RawPcapReader

import nadscan as api
from tests.detectors.test_compromised_host import compromised_capture
from tests.helpers import (
    CLIENT,
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    NOON,
    SERVER,
    nadscan,
    outline,
    pcap_bytes,
    pcapng_section,
    saved,
    tcp,
)

SCANNER, VICTIM = "198.51.100.66", "192.0.2.80"
ROWS = list(csv.DictReader(io.StringIO(EXAMPLE_CSV.read_text())))


def shown(*arguments):
    result = nadscan("show", *arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_an_address_has_its_incidents_and_all_its_flows():
    found = shown(VICTIM, EXAMPLE_CSV, "--top", 0)
    rows = [row for row in ROWS if VICTIM in (row["src_ip"], row["dst_ip"])]
    assert [event["rule"]["id"] for event in found["incidents"]] == [
        "port-scan",
        "host-sweep",
        "flood",
    ]
    assert found["flows"] == sum(found["timeline"]["flows"]) == len(rows)
    assert found["first_seen"][:26] == min(row["start"] for row in rows).replace(" ", "T")
    peers = {row[side] for row in rows for side in ("src_ip", "dst_ip")} - {VICTIM}
    assert {peer["ip"] for peer in found["peers"]} == peers
    sent = sum(int(row["src_bytes" if row["src_ip"] == VICTIM else "dst_bytes"]) for row in rows)
    assert (
        found["bytes_sent"] == sum(service["bytes_sent"] for service in found["services"]) == sent
    )
    largest = found["sessions"][0]
    assert largest["bytes_sent"] + largest["bytes_received"] == max(
        int(r["src_bytes"]) + int(r["dst_bytes"]) for r in rows
    )


def test_a_network_and_an_id():
    assert len(shown("2001:db8::/32", EXAMPLE_PCAP)["incidents"]) == 1
    found = shown("9E5E", EXAMPLE_PCAP)
    assert (found["subject"][:8], found["flows"]) == ("9e5e4c5b", 1000)
    assert found["service_count"] == 1000
    assert [peer["ip"] for peer in found["peers"]] == [VICTIM]


def test_the_table_has_every_section(tmp_path):
    text = nadscan("show", CLIENT, saved(tmp_path, compromised_capture())).stdout
    for part in (
        "Seen ",
        "Timeline",
        "dns-tunnel",
        "Peers (3)",
        "Services (2)",
        "cdn-check.org",
        "Largest sessions",
    ):
        assert part in text


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (("10.9.9.9", EXAMPLE_CSV), 0, "is in no flow"),
        (("abcdef", EXAMPLE_CSV), 2, "no reported incident has this id"),
        ((EXAMPLE_CSV, VICTIM), 2, "Name that before the inputs"),
        ((VICTIM, "missing.log"), 3, "No such file"),
        ((VICTIM, EXAMPLE_CSV, "--pcap", "out.pcap"), 2, "needs a capture"),
        ((VICTIM, EXAMPLE_CSV, "--pcap", EXAMPLE_PCAP), 2, "that file exists"),
        ((VICTIM, "-", "--pcap", "out.pcap"), 2, "cannot be piped"),
    ],
)
def test_what_cannot_be_shown_has_a_message(tmp_path, monkeypatch, arguments, status, text):
    monkeypatch.chdir(tmp_path)
    result = nadscan("show", *arguments)
    assert (result.exit_code, text in result.output, list(tmp_path.iterdir())) == (status, True, [])


def packets(path):
    with RawPcapReader(str(path)) as reader:
        return [(data, meta.sec, meta.usec, meta.wirelen) for data, meta in reader]


@pytest.mark.parametrize(
    ("subject", "display_filter"),
    [
        (SCANNER, f"ip.addr == {SCANNER}"),
        ("9e5e4c5b", f"ip.addr == {SCANNER}"),
        (
            "26021313",
            "ip.addr == 203.0.113.0/24 && frame.time_epoch >= 1773738480 && "
            "frame.time_epoch < 1773738484 && ip.addr == 192.0.2.80",
        ),
        ("2001:db8::/32", "ipv6.addr == 2001:db8::/32"),
    ],
)
def test_the_packets_are_those_that_tshark_writes(
    tmp_path, needs_programs, subject, display_filter
):
    needs_programs("tshark")
    command = [
        "tshark",
        "-r",
        EXAMPLE_PCAP,
        "-Y",
        display_filter,
        "-F",
        "pcap",
        "-w",
        tmp_path / "theirs",
    ]
    subprocess.run(command, check=True, capture_output=True)
    shown(subject, EXAMPLE_PCAP, "--pcap", tmp_path / "ours")
    assert packets(tmp_path / "ours") == packets(tmp_path / "theirs") != []


def test_nanoseconds_and_link_types_survive_and_captures_are_merged(tmp_path, needs_programs):
    needs_programs("tshark")
    ticks = [(NOON * 10**9 + n * 10**9 + 123_456_789, tcp("S", ports=(n + 1, 80))) for n in (0, 2)]
    raw = pcap_bytes([IP(src=CLIENT, dst=SERVER) / UDP(dport=9)], [1.5], link_type=101)
    inputs = saved(tmp_path, pcapng_section(ticks, resolution=9), "a"), saved(tmp_path, raw, "b")
    for name, files, fractions in (
        ("one", inputs[:1], ["123456789"] * 2),
        ("two", inputs, ["123456789", "500000000", "123456789"]),
    ):
        shown(CLIENT, *files, "--pcap", tmp_path / name)
        command = ["tshark", "-r", tmp_path / name, "-Y", "ip", "-Tfields", "-eframe.time_epoch"]
        times = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
        assert [time[-9:] for time in times] == fractions


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--since", "2026-03-17T09:07"), [0, 3]),
        (("--since", "2026-03-17 10:07", "--timezone", "Europe/Berlin"), [0, 3]),
        (("--until", "2026-03-17T10:02:00+01:00"), [1]),
        (("--since", "2026-03-17", "--until", "2026-03-18"), [0, 1, 2, 3]),
        (("--host", SCANNER, "--host", "2001:db8::/32"), [1, 3]),
        (("--host", "203.0.113.7"), [0]),
    ],
)
def test_a_selection_keeps_whole_incidents(options, expected):
    result = nadscan("scan", EXAMPLE_PCAP, "--format", "json", *options)
    assert outline(result.stdout) == [EXAMPLE_INCIDENTS[number] for number in expected]


def test_what_is_not_selected_is_counted_but_does_not_fail_the_scan():
    result = nadscan("scan", EXAMPLE_PCAP, "--host", SCANNER, "--fail-on", "high")
    assert (result.exit_code, "3 outside --since" in " ".join(result.stdout.split())) == (0, True)


@pytest.mark.parametrize("schema", ["flow", "behaviour"])
def test_an_export_is_narrowed_after_its_features_are_computed(schema):
    options = ("flows", EXAMPLE_CSV, "--schema", schema)
    header, *rows = nadscan(*options).stdout.splitlines()
    kept = [row for row in rows if f",{SCANNER}," in row and row >= "2026-03-17T09:01:35.5"]
    narrowed = nadscan(*options, "--host", SCANNER, "--since", "2026-03-17T09:01:35.5").stdout
    assert (narrowed.splitlines(), 0 < len(kept) < 1000) == ([header, *kept], True)


def test_times_may_be_relative(tmp_path):
    times = (datetime.now(UTC) - timedelta(hours=hours) for hours in (50, 30, 1))
    rows = "".join(f"{time.isoformat()},{CLIENT},{SERVER},80\n" for time in times)
    log = saved(tmp_path, "start,src_ip,dst_ip,dst_port\n" + rows)
    assert [len(api.read_flows(log, since=since)) for since in ("90min", "2d", "1w")] == [1, 2, 3]
    assert len(api.read_flows(log, since="yesterday")) in (1, 2)


@pytest.mark.parametrize(
    "options",
    [
        ("--since", "03/04/2026"),
        ("--host", "printer"),
        ("--since", "1h", "--until", "2h"),
        ("--only-new",),
    ],
)
def test_a_bad_option_is_named(options):
    result = nadscan("scan", EXAMPLE_CSV, *options)
    assert (result.exit_code, result.stderr.split()[1].rstrip(":")) == (2, options[0])


def test_argus_totals_are_used_and_marked_as_lower_bounds(tmp_path):
    header = "StartTime,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes"
    rows = (
        f"{NOON},tcp,{CLIENT},40000,<?>,{SERVER},443,PA_PA,3000,3100000,70000",
        f"{NOON},tcp,{CLIENT},40001,->,{SERVER},443,S_,1,60,60",
    )
    log = saved(tmp_path, "\n".join([header, *rows, ""]))
    (peer,) = shown(CLIENT, log)["peers"]
    assert (peer["answered"], peer["bytes_sent"], peer["flows_with_unknown_size"]) == (1, None, 1)
    assert 2_800_000 < peer["bytes_received"] < 3_030_000
    assert "unknown sent, at least 2.9 MB received" in nadscan("show", CLIENT, log).stdout
