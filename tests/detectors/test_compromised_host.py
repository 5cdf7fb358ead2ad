"""Follow a simulated host's beacon and tunnel from a capture to every output."""

import csv
import io
import random
import tomllib

import numpy as np
import pytest

import nadscan as api
from nadscan.core.flow import concat_flows
from nadscan.outputs.options import Format
from tests.detectors.test_compromise import calls, sleeps
from tests.detectors.traffic import hosts, log_text
from tests.helpers import CLIENT, EXAMPLE_CSV, events, nadscan, pcap_bytes, saved, small_partitions
from tests.named_packets import connection, http_request, kept_open, look_up
from tests.replay import Replay, alert_fields, cut

HOME = "192.0.2.0/23"
HOSTILE, SHOWN = "=\x1b[31m<b>|.cdn-check.org", "%3d%1b%5b31m%3cb%3e%7c.cdn-check.org"


def compromised_capture():
    rng, timed = random.Random(0), []
    for n in range(60):
        frames = connection(http_request(HOSTILE), n, f"198.51.100.{2 + n % 2}")
        frames += look_up(f"{rng.randbytes(25).hex()}.t.tunnel.org", kind="TXT", port=5000 + n)
        timed += [(60 * n + step / 50, frame) for step, frame in enumerate(frames)]
    times_s, frames = zip(*timed, strict=True)
    return pcap_bytes(frames, times_s)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("host"), compromised_capture())


def scanned(*arguments):
    result = nadscan("scan", *arguments, "--home-net", HOME)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def domains(*arguments):
    found = events(scanned(*arguments, "--format", "json"))
    return [(e["rule"]["id"], e["source"]["ip"], e["destination"]["domain"]) for e in found]


def test_the_source_is_the_host_and_the_domain_is_the_servers(capture):
    assert domains(capture) == [("dns-tunnel", CLIENT, "tunnel.org"), ("beacon", CLIENT, SHOWN)]
    rows = csv.DictReader(io.StringIO(scanned(capture, "--format", "csv")))
    assert [row["domain"] for row in rows] == ["tunnel.org", SHOWN]


@pytest.mark.parametrize("form", [form for form in Format if not form.is_list])
def test_a_hostile_name_stays_text_in_every_format(capture, form):
    text = scanned(capture, "--format", form)
    assert (SHOWN in text, "tunnel.org" in text, "\x1b[31m<" in text) == (True, True, False)


@pytest.mark.parametrize(
    ("domain", "left"),
    [
        ("Tunnel.org.", ["beacon"]),
        ("t.tunnel.org", ["beacon"]),
        ("*.cdn-check.org", ["dns-tunnel"]),
        ("check.org", ["dns-tunnel", "beacon"]),
    ],
)
def test_the_allowlist_covers_a_domain_and_the_names_under_it(capture, tmp_path, domain, left):
    path = saved(tmp_path, f'[[allow]]\ndomain = "{domain}"\nreason = "ours"\n')
    assert [kind for kind, *_ in domains(capture, "--allowlist", path)] == left
    replay = Replay(home_net=HOME, allowlist=path).write_all(cut(capture.read_bytes(), 10))
    assert sorted(alert[2].split()[0] for alert in replay.final_alerts) == sorted(left)


def test_a_printed_entry_allows_the_name(capture, tmp_path):
    beacon = api.scan(capture, home_net=HOME).incidents[1]
    entry = scanned(capture, "--allow-entry", beacon.id)
    assert f'domain = "{SHOWN}"' in entry
    assert len(domains(capture, "--allowlist", saved(tmp_path, entry))) == 1


def test_partitions_and_live_rounds_give_the_same_incidents(capture):
    report = api.scan(capture, home_net=HOME)
    with small_partitions(10):
        assert api.scan(capture, home_net=HOME).render("json") == report.render("json")
    replay = Replay(home_net=HOME).write_all(cut(capture.read_bytes(), 30))
    assert replay.final_alerts == alert_fields(report.incidents)


def one_connection(payload, gaps_s):
    times_s = np.repeat(np.cumsum([0, *gaps_s]), 2) + np.resize([0, 0.03], 2 * len(gaps_s) + 2)
    return pcap_bytes(kept_open(payload, len(gaps_s)), times_s.tolist())


REQUEST = http_request("198.51.100.2") + bytes(200)


def test_requests_within_one_connection_are_a_beacon(tmp_path):
    content = one_connection(REQUEST, np.tile([8, 10, 12], 30))
    (incident,) = api.scan(saved(tmp_path, content), home_net=HOME).incidents
    assert "89 requests, every 10 s; usually 2" in incident.evidence
    alerts = Replay(home_net=HOME).write_all(cut(content, 10)).final_alerts
    assert [alert[2].split()[0] for alert in alerts] == ["beacon"]


@pytest.mark.parametrize(
    ("payload", "gaps_s"),
    [(bytes(40), [10] * 90), (REQUEST, np.random.default_rng(0).exponential(10, 300))],
    ids=["keep-alives", "random requests"],
)
def test_other_traffic_within_one_connection_is_none(tmp_path, payload, gaps_s):
    assert not api.scan(saved(tmp_path, one_connection(payload, gaps_s)), home_net=HOME).incidents


def test_a_rules_finding_does_not_carry_the_models_name(capture):
    rules = {
        (e["rule"]["ruleset"], e["rule"]["version"])
        for e in events(scanned(capture, "--format", "json"))
    }
    assert rules == {("rules", api.__version__)}
    assert {
        event["rule"]["ruleset"] for event in events(scanned(EXAMPLE_CSV, "--format", "json"))
    } == {"traffic"}


def printed_entry(log, folder):
    """Return the allowlist entry for the one incident, after checking that it covers that."""
    (event,) = events(scanned(log, "--format", "json"))
    entry = scanned(log, "--allow-entry", event["event"]["id"])
    assert not scanned(log, "--format", "json", "--allowlist", saved(folder, entry, "allow.toml"))
    return tomllib.loads(entry)["allow"][0]


@pytest.mark.parametrize(
    "name", ["a.b.com;x", "*.com", "a..example.com", "a" * 70 + ".example.com"]
)
def test_the_entry_for_an_odd_name_is_one_that_the_allowlist_reads(tmp_path, name):
    _, *rows = log_text(calls(sleeps(60, 60))).decode().splitlines()
    header = "ts,duration,id.orig_h,id.orig_p,id.resp_h,id.resp_p,proto,conn_state"
    header += ",orig_pkts,resp_pkts,orig_bytes,resp_bytes"
    (folder := tmp_path / "zeek").mkdir()
    saved(folder, "\n".join([header, *rows, ""]), "conn.csv")
    hellos = (",".join([cells[0], *cells[2:6], name, "T"]) for cells in csv.reader(rows))
    header = "ts,id.orig_h,id.orig_p,id.resp_h,id.resp_p,server_name,established"
    saved(folder, "\n".join([header, *hellos, ""]), "ssl.csv")
    assert printed_entry(folder, tmp_path).keys() & {"domain", "destination"}


def test_the_entry_for_a_beacon_to_ten_servers_lists_them(tmp_path):
    servers = hosts("11.0.0.1", 10, 2**24 + 1)
    flows = concat_flows(
        [calls(sleeps(60, 60), one, start_s=n, dst_port=4444) for n, one in enumerate(servers)]
    )
    assert printed_entry(saved(tmp_path, log_text(flows)), tmp_path)["destination"] == servers
