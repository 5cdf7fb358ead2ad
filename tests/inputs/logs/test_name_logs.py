"""Check the logs of resolvers and proxies: those that the programs wrote, and real traffic."""

import json
import re
from datetime import UTC, datetime

import pytest

import nadscan as api
from tests.conversations import Capture
from tests.helpers import NOON, ROOT, events, nadscan, saved, tshark_fields
from tests.replay import Replay, alert_fields

LOGS = ROOT / "tests/recordings/names"
PC, WEB = "192.168.1.20", "203.0.113.9"
ASKED = ["9.113.0.203.in-addr.arpa", "ads.example.org", "data.example.net", "edge.example.net"]
ASKED += ["missing.example.org", *["www.example.com"] * 3]
RESOLVERS = ["dnsmasq", "dnsmasq-extra", "unbound-queries", "unbound-replies", "bind"]
FIREWALL = (
    "Jan  4 12:57:20 gw kernel: [UFW BLOCK] IN=eth0 OUT= SRC=203.0.113.9 DST=192.168.1.1 LEN=44 "
    "PROTO=TCP SPT=39192 DPT=23 SYN\n"
)


def text_of(name):
    return (LOGS / f"{name}.log").read_text()


def in_syslog(name):
    """Syslog has its own header in place of the program's."""
    program = {"bind": "named"}.get(name, name.partition("-")[0])
    own_header = r"(?m)^(.*(dnsmasq\[\d+\]:|unbound(?=\[))|\S+ \S+ queries: info:|(?=\d)) ?"
    return re.sub(own_header, f"2027-01-04T12:57:20+00:00 gw {program}[7]: ", text_of(name))


@pytest.mark.parametrize("name", RESOLVERS)
@pytest.mark.parametrize("read", [text_of, in_syslog])
def test_each_query_is_one_flow(tmp_path, name, read):
    flows = api.read_flows(saved(tmp_path, read(name)))
    assert sorted(flows["name"]) == ASKED
    assert (set(flows["src_ip"]), set(flows["dst_port"])) == ({PC, "fd00::30"}, {53})
    assert set(flows["start"].dt.strftime("%m-%d %H:%M")) == {"01-04 12:57"}


@pytest.mark.parametrize("name", ["squid", "squid-combined"])
@pytest.mark.parametrize("read", [text_of, in_syslog])
def test_each_request_is_one_flow(tmp_path, name, read):
    flows = api.read_flows(saved(tmp_path, read(name))).fillna({"name": ""})
    assert sorted(flows[["name", "dst_port", "state", "dst_bytes"]].itertuples(False, None)) == [
        ("", 80, "SF", 640),
        ("ads.example.org", 80, "S0", 0),
        ("ads.example.org", 443, "S0", 0),
        ("edge.example.net", 80, "SF", 897),
        ("missing.example.org", 80, "S0", 0),
        ("www.example.com", 80, "SF", 612),
    ]


def severities(log, tmp_path, *lines):
    report = api.scan(log, indicators=saved(tmp_path, "\n".join(lines), "list"))
    return {
        (one.source.ip, one.domain, one.destination.ip): one.severity for one in report.incidents
    }


@pytest.mark.parametrize("name", ["dnsmasq", "dnsmasq-extra"])
def test_answers_aliases_failures_and_blocks(tmp_path, name):
    assert severities(LOGS / f"{name}.log", tmp_path, "2001:db8::9", "example.org") == {
        (PC, "www.example.com", "2001:db8::9"): "high",
        (PC, None, None): "medium",
    }


def test_pi_hole_beside_flows_with_local_times(tmp_path):
    lines = [
        "dnsmasq-dhcp[1]: DHCPACK(eth0) 192.168.1.20 02:00:00:00:00:07 Laptop",
        "dnsmasq[1]: query[A] ads.example.org from 192.168.1.20",
        "dnsmasq[1]: gravity blocked ads.example.org is NXDOMAIN",
        "dnsmasq[1]: query[A] www.example.com from 192.168.1.20",
        f"dnsmasq[1]: cached-stale www.example.com is {WEB}",
    ]
    log = saved(tmp_path, "".join(f"2026-07-01 14:00:00 {line}\n" for line in lines), "pihole.log")
    flows = saved(tmp_path, f"start,src_ip,dst_ip,dst_port\n2026-07-01T12:00:01Z,{PC},{WEB},443\n")
    result = nadscan(
        "show", "laptop", log, flows, "--timezone", "Europe/Berlin", "--format", "json"
    )
    found = json.loads(result.stdout)
    assert [one["name"] for one in found["peers"] if one["ip"] == WEB] == ["www.example.com"]
    names = {one["name"]: (one["addresses"], one["exists"]) for one in found["names"]}
    assert names == {"ads.example.org": ([], None), "www.example.com": ([WEB], True)}


def test_lines_quoted_by_another_program_are_no_queries(tmp_path):
    quoted = [text_of(name).splitlines()[-4] for name in (*RESOLVERS, "squid", "squid-combined")]
    lines = "".join(f"Jan  4 12:57:20 gw sshd[1]: Invalid user {line}\n" for line in quoted)
    report = api.scan(saved(tmp_path, FIREWALL + lines))
    assert (report.summary["flows"], report.problems) == (1, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Jan  4 12:57:20 dnsmasq[1]: query[A] ok.org from 10.0.0.9 x.evil.org"
            " from 192.168.1.20",
            [(PC, "ok.org%20from%2010.0.0.9%20x.evil.org")],
        ),
        (
            '192.168.1.20 - - [04/Jan/2027:12:57:37 +0000] "GET http://evil.org/ HTTP/1.1" 200 9 '
            '"-" "1799067458.000 4 10.0.0.9 TCP_MISS/200 6 GET http://ok.org/ - HIER_NONE/- x" '
            "TCP_MISS:HIER_DIRECT",
            [(PC, "evil.org")],
        ),
        (
            '10.0.0.9 - - [04/Jan/2027:12:57:37 +0000] "GET http://evil.org/ HTTP/1.1" 200 9 '
            '"-" "x\\" TCP_MISS:HIER_DIRECT"',
            [],
        ),
        ("Jan  4 12:57:19 gw ftpd[8]: USER 1 unbound[1:0] info: 10.0.0.9 evil.org. A IN", []),
    ],
)
@pytest.mark.filterwarnings("ignore::nadscan.InputWarning")
def test_a_clients_text_forges_no_record(tmp_path, text, expected):
    flows = api.read_flows(saved(tmp_path, f"{FIREWALL}{text}\n")).query("dst_port != 23")
    assert list(zip(flows["src_ip"], flows.get("name", ()), strict=True)) == expected


def test_a_reply_finds_its_query_in_a_live_scan(tmp_path):
    listed, lines = (
        saved(tmp_path, f"{WEB}\nmissing.example.org", "list"),
        text_of("dnsmasq").encode(),
    )
    parts = re.split(rb"(?m)(?=^.* (?:query\[|reply (?:www|missing)))", lines)
    live = Replay(indicators=listed).write_all(filter(None, parts)).final_alerts
    assert live == alert_fields(api.scan(LOGS / "dnsmasq.log", indicators=listed).incidents)


def test_a_look_up_without_a_logged_reply_is_medium_and_its_resolver_is_not_blamed(tmp_path):
    line = f"[{NOON}] unbound[1:0] info: {PC} evil.org. A IN\n"
    forwarded = Capture().look_up(0.5, "evil.org", WEB, client="192.168.1.1", resolver="192.0.2.53")
    inputs = [saved(tmp_path, line), saved(tmp_path, bytes(forwarded), "border")]
    assert severities(inputs, tmp_path, "evil.org") == {(PC, "evil.org", None): "medium"}


def test_a_urls_password_and_path_reach_no_output(tmp_path):
    line = text_of("squid").replace(
        "http://www.example.com/page?", "http://a:b@hush@www.example.com/hush"
    )
    options = saved(tmp_path, line), "--indicators", saved(tmp_path, "example.com", "list")
    for command in (["scan"], ["overview"], ["show", PC]):
        text = nadscan(*command, *options, "--format", "json").stdout
        assert ("www.example.com" in text, "hush" in text) == (True, False)


def as_dnsmasq(capture):
    fields = "frame.time_epoch", "ip.dst", "dns.qry.name", "dns.qry.type", "dns.flags.rcode"
    for time, client, name, kind, code in tshark_fields(
        capture, "dns.flags.response == 1 && !icmp", *fields
    ):
        head = f"{datetime.fromtimestamp(float(time), UTC):%Y-%m-%dT%H:%M:%SZ} gw dnsmasq[1]:"
        kind = {"1": "A", "15": "MX", "16": "TXT"}.get(kind, "CNAME")
        yield f"{head} query[{kind}] {name} from {client}\n"
        yield f"{head} reply {name} is {'NXDOMAIN' if code == '3' else 'NODATA'}\n"


@pytest.mark.parametrize(
    ("name", "expected", "step"),
    [
        ("compromise/check/tunnel_sods_2023.pcap.gz", [("dns-tunnel", "192.168.1.17")], 1),
        ("intrusions/train/dga_zloader_2020.pcap.gz", [("generated-domains", "192.168.56.101")], 1),
        ("intrusions/train/dga_zloader_2020.pcap.gz", [("generated-domains", "192.168.56.101")], 2),
        ("compromise/check/harmless_blocklist-lookups_2024.pcap.gz", [], 1),
    ],
)
def test_real_look_ups_in_a_resolvers_log(tmp_path, data, needs_programs, name, expected, step):
    """With a step of 2, the log has no replies."""
    needs_programs("tshark")
    log = saved(tmp_path, "".join(list(as_dnsmasq(data / name))[::step]))
    found = events(nadscan("scan", log, "--format", "json", "--min-severity", "medium").stdout)
    assert [(one["rule"]["id"], one["source"]["ip"]) for one in found] == expected
    assert "0.0.0.0" not in json.dumps(found)


def test_a_real_beacon_in_a_proxys_log(tmp_path, data):
    flows = api.read_flows(data / "compromise/check/beacon_taidoor_24h_2020").query(
        "dst_port in (80, 443)"
    )
    lines = (
        f"{one.start.timestamp():.3f} 0 {one.src_ip} TCP_TUNNEL/200 300 CONNECT {one.name}:443 "
        f"- HIER_DIRECT/{one.dst_ip} -\n"
        for one in flows.fillna({"name": flows["dst_ip"]}).itertuples()
    )
    best = api.scan(saved(tmp_path, "".join(lines))).incidents[0]
    assert (best.class_name, best.destination.ip) == ("beacon", "104.248.234.238")


@pytest.mark.parametrize(("reply", "count"), [(WEB, 1), ("0.0.0.0", 0)])
def test_regular_look_ups_are_a_lead_unless_they_are_blocked(tmp_path, reply, count):
    heads = (
        f"{datetime.fromtimestamp(1.7e9 + 97 * n + n * n % 23, UTC):%Y-%m-%d %H:%M:%S} dnsmasq[1]:"
        for n in range(200)
    )
    lines = (
        f"{at} query[A] a.example.net from {PC}\n{at} reply a.example.net is {reply}\n"
        for at in heads
    )
    found = api.scan(saved(tmp_path, "".join(lines))).incidents
    assert [(one.class_name, one.severity, one.domain) for one in found] == [
        ("beacon", "low", "a.example.net")
    ] * count


SQUID = "1772442000.123 1 192.168.1.20 {} 0 CONNECT evil.example.com:443 - HIER_NONE/- -\n".format
QUERY = "Mar  2 09:00:00 dnsmasq[1]: query[A] evil.example.com from 192.168.1.20\n"
REPLY = (QUERY + "Mar  2 09:00:00 dnsmasq[1]: {} evil.example.com is {}\n").format


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (SQUID("NONE_NONE/200") + SQUID("TCP_TUNNEL/200"), "high"),
        (SQUID("NONE_NONE/200") + SQUID("NONE_NONE/403"), "medium"),
        (SQUID("TCP_TUNNEL/503"), "medium"),
        (
            REPLY("dnssec-query[DS] com to 192.0.2.1\nMar  2 09:00:00 dnsmasq[1]: reply", WEB),
            "high",
        ),
        (REPLY("reply", "NODATA-IPv4"), "medium"),
        (REPLY("config", "127.0.0.1"), "medium"),
        (QUERY, "medium"),
    ],
)
def test_only_a_contact_that_worked_is_high(tmp_path, text, severity):
    (listed := tmp_path / "list.txt").write_text("evil.example.com")
    report = api.scan(saved(tmp_path, text), indicators=listed)
    assert [(str(one.severity), one.flows) for one in report.result.incidents] == [(severity, 1)]
    assert not report.result.inputs.problems
