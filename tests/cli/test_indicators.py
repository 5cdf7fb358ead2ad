"""Check `--indicators`, against the input and against what a state file remembers."""

import json
import shutil
from dataclasses import replace

import pytest
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, UDP

import nadscan as api
from nadscan.core.flow import State, concat_flows
from nadscan.pipeline.live.rounds import Rounds
from nadscan.pipeline.state.file import StateFile
from tests.conversations import OK, OTHER_PC, OUTSIDER, PC, Capture, request
from tests.detectors.traffic import (
    DESKTOP,
    HOME,
    IGNORED,
    VICTIM,
    exchange,
    hosts,
    log_text,
    spread,
)
from tests.helpers import (
    INFECTION,
    LINK,
    NOON,
    ROOT,
    events,
    make_flows,
    nadscan,
    pcap_bytes,
    saved,
    small_partitions,
    tshark_fields,
)
from tests.replay import Replay, cut

DAY_S, PAGE, CERT = 86_400, exchange(500, 9000, 10, 1), ROOT / "examples/cert-list.txt"


def matches(found):
    return [
        (one["nadscan"]["severity"], one["source"]["ip"], one.get("destination", {}).get("ip"))
        for one in found
        if one["rule"]["id"] == "indicator"
    ]


@pytest.fixture
def listed(tmp_path):
    return lambda *lines: ("--indicators", saved(tmp_path, "\n".join(lines), "list.txt"))


def scanned(*arguments):
    result = nadscan("scan", *arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return events(result.stdout)


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        (make_flows([0], DESKTOP, OUTSIDER, **PAGE), ("high", DESKTOP, OUTSIDER)),
        (make_flows([0], DESKTOP, OUTSIDER), ("medium", DESKTOP, OUTSIDER)),
        (make_flows([0], DESKTOP, OUTSIDER, **IGNORED), ("medium", DESKTOP, OUTSIDER)),
        (make_flows([0], OUTSIDER, VICTIM, **IGNORED), ("low", OUTSIDER, VICTIM)),
        (make_flows([0], OUTSIDER, VICTIM, state=State.RSTO), ("low", OUTSIDER, VICTIM)),
        (make_flows([0], OUTSIDER, VICTIM, **PAGE), ("medium", OUTSIDER, VICTIM)),
        (
            make_flows([0], OUTSIDER, VICTIM, dst_port=22, **exchange(90_000, 90_000, 200, 60)),
            ("high", OUTSIDER, VICTIM),
        ),
    ],
)
def test_the_severity_follows_who_began_and_whether_it_worked(scan, listed, flows, expected):
    assert matches(scan(flows, *listed("203.0.113.0/24"))) == [expected]


def test_a_blocked_probe_is_background(tmp_path, listed):
    line = "2026-03-17T09:00:00Z web kernel: [UFW BLOCK] IN=eth0 OUT= SRC=203.0.113.9 "
    log = saved(tmp_path, line + "DST=10.0.0.1 LEN=44 PROTO=TCP SPT=39192 DPT=23 SYN\n")
    report = api.scan(log, indicators=listed(OUTSIDER)[1])
    assert report.verdict.startswith("No attack was found")
    assert f"{OUTSIDER} on your lists sent only probes" in report.verdict


def test_a_sweep_of_a_listed_network_is_one_incident(scan, listed):
    sweep = spread(8, 0, 60, DESKTOP, hosts("203.0.113.1", 8), **IGNORED)
    assert matches(scan(sweep, *listed("203.0.113.0/24"))) == [("medium", DESKTOP, None)]


def look_ups():
    """One PC connects. The other asks for three names from one port, which makes one flow."""
    capture = Capture().look_up(0, "www.evil.com", OUTSIDER)
    capture.look_up(0.001, "www.evil.com", OUTSIDER, client="192.168.1.1", resolver="192.0.2.53")
    capture.talk(1, OUTSIDER, 80, request("GET /", "www.evil.com"), OK)
    capture._ports = iter([5353] * 3)
    for at_s, name in enumerate(("a.evil.com", "other.org", "worse.net"), 2):
        capture.look_up(at_s, name, f"198.51.100.{at_s}", client=OTHER_PC)
    return bytes(capture)


def by_name(found):
    return sorted(
        (*one, e["destination"]["domain"]) for one, e in zip(matches(found), found, strict=True)
    )


def test_every_look_up_counts_but_not_a_resolver_that_passes_it_on(tmp_path, listed, state):
    capture, options = saved(tmp_path, look_ups()), listed("evil.com", "worse.net", "198.51.100.3")
    expected = [
        ("high", PC, OUTSIDER, "www.evil.com"),
        ("medium", OTHER_PC, "192.168.1.1", "a.evil.com"),
        ("medium", OTHER_PC, "192.168.1.1", "worse.net"),
        ("medium", OTHER_PC, "198.51.100.3", "other.org"),
    ]
    assert by_name(found := scanned(capture, *options)) == expected
    with small_partitions(1):
        assert scanned(capture, *options) == found
    live = Replay(indicators=options[1]).write_all(cut(look_ups(), 4)).final_alerts
    assert len(live) == len(expected)
    scanned(capture, "--state", state)
    assert by_name(scanned(*options, "--state", state)) == expected[:3]


def test_a_proxy_hides_no_listed_address_and_a_borrowed_name_is_less_sure(tmp_path, listed):
    capture = Capture().talk(
        0, "192.168.1.2", 3128, request("CONNECT 198.51.100.7:443", "198.51.100.7:443"), OK
    )
    capture.look_up(1, "evil.com", OUTSIDER).talk(
        2, OUTSIDER, 4444, b"hello", b"hello", client=OTHER_PC
    )
    found = scanned(saved(tmp_path, bytes(capture)), *listed("198.51.100.7", "evil.com"))
    expected = {
        ("high", PC, "198.51.100.7"),
        ("medium", PC, "192.168.1.1"),
        ("medium", OTHER_PC, OUTSIDER),
    }
    assert set(matches(found)) == expected


def test_a_live_scan_searches_all_of_the_state(tmp_path, scan, listed, state):
    scan(day(5, OUTSIDER))
    with StateFile(state) as known:
        replay = Replay(indicators=listed(OUTSIDER)[1], home_net=HOME)
        replay.rounds = Rounds(
            replace(replay.config, state=known), replay.rounds._result.inputs, 600, 10
        )
        alerts = replay.write_all([log_text(day(4))]).alerts
    assert {(one.source.ip, one.destination.ip) for one in alerts} == {(DESKTOP, OUTSIDER)}
    assert len({one.id for one in alerts}) == 1


def test_all_remembered_servers_are_exported(scan, listed, state):
    servers = hosts("203.0.113.1", 9)
    scan(spread(9, 0, 600, DESKTOP, servers, **IGNORED))
    options = *listed("203.0.113.0/24"), "--state", state, "--home-net", HOME
    assert nadscan("scan", *options, "--format", "indicators").stdout.split() == servers


def test_the_allowlist_and_hostile_list_names(tmp_path):
    hostile = shutil.copy(CERT, tmp_path / "=<b>\x1b[31m.txt")
    allowed = saved(
        tmp_path, '[[allow]]\nsource = "192.168.1.21"\nclass = "indicator"\nreason = "x"'
    )
    options = (INFECTION, "--indicators", hostile, "--allowlist", allowed)
    assert matches(scanned(*options)) == [("high", PC, "203.0.113.40")]
    for form in ("table", "html", "csv", "cef", "eve"):
        result = nadscan("scan", *options, "--format", form)
        assert "x1b[31m.txt lists" in result.stdout
        assert "\x1b" not in result.stdout + result.stderr
        assert form != "html" or "=<b>" not in result.stdout


def test_real_names_and_addresses_are_found_as_tshark_shows_them(data, listed, needs_programs):
    needs_programs("tshark")
    capture = data / "intrusions/train/malware_hancitor_2017-10-26.pcap.gz"
    requests = tshark_fields(capture, "http.request", "ip.src", "ip.dst", "http.host")
    by_address = scanned(capture, *listed(*(server for _, server, _ in requests)))
    found = {
        (one["nadscan"]["severity"], one["source"]["ip"], server)
        for one in by_address
        for server in one["nadscan"]["destinations"]["sample"] * len(matches([one]))
    }
    assert found == {("high", host, server) for host, server, _ in requests}
    asked = {name for (name,) in tshark_fields(capture, "dns.flags.rcode == 0", "dns.qry.name")}
    asked = {name.lower() for name in asked if name.endswith((".com", ".ru", ".org"))}
    found = scanned(capture, *listed(*(name.replace(".", "[.]") for name in asked)))
    assert asked <= {name for one in found for name in one["related"].get("hosts", ())}


def test_a_new_indicator_meets_real_traffic_without_its_logs(data, listed, state):
    logs, server = data / "compromise/check/beacon_taidoor_24h_2020", "104.248.234.238"
    (direct,) = (one for one in scanned(logs, *listed(server)) if matches([one]))
    scanned(logs, "--state", state)
    (remembered,) = scanned(*listed(server), "--state", state)
    assert matches([remembered]) == [("high", "192.168.99.51", server)]
    for key in ("id", "start", "end"):
        assert remembered["event"][key] == direct["event"][key]
    again = [one for one in scanned(logs, *listed(server), "--state", state) if matches([one])]
    assert [one["nadscan"]["flows"] for one in again] == [direct["nadscan"]["flows"]]


def day(number, server="198.51.100.1", client=DESKTOP):
    return make_flows([number * DAY_S], client, server, **PAGE)


def test_an_old_contact_is_told_once_and_a_new_one_again(scan, listed):
    scan(day(0, OUTSIDER))
    options, match = (*listed(OUTSIDER), "--only-new"), [("high", DESKTOP, OUTSIDER)]
    told = [
        matches(scan(flows, *options)) for flows in (day(60), day(61), day(62, OUTSIDER), day(63))
    ]
    assert told == [match, [], match, []]


def test_contacts_expire_after_90_days(scan, listed):
    found = [scan(day(0, OUTSIDER)), *(scan(day(n), *listed(OUTSIDER)) for n in (89, 91, 92, 93))]
    assert list(map(len, found)) == [0, 1, 1, 1, 0]


def test_a_full_state_forgets_the_busiest_hosts_and_says_so(scan, listed, state, monkeypatch):
    monkeypatch.setattr("nadscan.pipeline.state.memory.MAX_CONTACTS", 50)
    busy = spread(200, DAY_S, 3600, VICTIM, hosts("198.18.0.1", 200), **PAGE)
    scan(concat_flows([day(0, OUTSIDER), busy]))
    result = nadscan("scan", *listed(OUTSIDER), "--state", state, "--summary", state.with_name("s"))
    text = " ".join(result.stdout.split())
    assert f"{DESKTOP} contacted a listed server" in text
    assert "50 contacts" in text
    assert "had to forget others, up to 2025-03-05" in text
    assert json.loads(state.with_name("s").read_text())["state"]["forgotten_until"]


def test_a_state_file_of_format_1_is_searched_too(data, listed, state):
    shutil.copy(data / "released/server-days-1-2.state.db", state)
    result = nadscan("scan", *listed("45.0.0.0/8", "185.0.0.0/8", "218.0.0.0/8"), "--state", state)
    assert (result.exit_code, "as the state file remembers" in " ".join(result.stdout.split())) == (
        0,
        True,
    )


def test_without_input_an_empty_state_is_no_clean_result(listed, state):
    result = nadscan("scan", *listed(OUTSIDER), "--state", state)
    assert (result.exit_code, "remembers no traffic" in result.stderr) == (2, True)


def alias_in_a_capture():
    records = [
        DNSRR(rrname="shop.example.com", type="CNAME", rdata="a.evil.example.com"),
        DNSRR(rrname="a.evil.example.com", rdata=OUTSIDER),
    ]
    reply = DNS(qr=1, qd=DNSQR(qname="shop.example.com"), an=records).compress()
    asked = IP(src=PC, dst="192.168.1.1") / UDP(sport=5000) / DNS(qd=reply.qd)
    return pcap_bytes(
        [LINK / asked, LINK / IP(src="192.168.1.1", dst=PC) / UDP(sport=53, dport=5000) / reply]
    )


ZEEK_ENDS = {"ts": NOON, "uid": "C1", "proto": "udp", "id.orig_h": PC, "id.orig_p": 5000}
ZEEK_ENDS |= {"id.resp_h": "192.168.1.1", "id.resp_p": 53}
ZEEK_DNS = {"trans_id": 1, "query": "shop.example.com", "qtype_name": "A"}
ZEEK_DNS |= {"answers": ["a.evil.example.com", OUTSIDER]}
EVE_ENDS = {"timestamp": "2025-03-04T12:00:00+0000", "proto": "UDP", "src_ip": PC}
EVE_ENDS |= {"src_port": 5000, "dest_ip": "192.168.1.1", "dest_port": 53}
EVE_DNS = {"rrname": "shop.example.com", "rrtype": "A", "type": "answer"}
EVE_DNS |= {"grouped": {"CNAME": ["a.evil.example.com"], "A": [OUTSIDER]}}
EVE_FLOW = {"pkts_toserver": 1, "pkts_toclient": 1, "start": EVE_ENDS["timestamp"]}
ALIASES = {
    "capture": [alias_in_a_capture()],
    "dnsmasq": [
        f"Mar  4 12:00:00 dnsmasq[8]: query[A] shop.example.com from {PC}\n"
        "Mar  4 12:00:00 dnsmasq[8]: reply shop.example.com is <CNAME>\n"
        f"Mar  4 12:00:00 dnsmasq[8]: reply a.evil.example.com is {OUTSIDER}\n"
    ],
    "zeek": [
        json.dumps(ZEEK_ENDS | {"conn_state": "SF", "orig_pkts": 1, "resp_pkts": 1}),
        json.dumps(ZEEK_ENDS | ZEEK_DNS),
    ],
    "suricata": [
        json.dumps(EVE_ENDS | {"event_type": "dns", "dns": EVE_DNS})
        + "\n"
        + json.dumps(EVE_ENDS | {"event_type": "flow", "flow": EVE_FLOW})
    ],
}


@pytest.mark.parametrize("kind", ALIASES)
def test_a_listed_domain_is_found_behind_an_alias(tmp_path, kind):
    paths = [saved(tmp_path, content, str(n)) for n, content in enumerate(ALIASES[kind])]
    (found,) = api.scan(paths, indicators=saved(tmp_path, "evil.example.com", "list")).incidents
    assert (found.source.ip, found.domain) == (PC, "a.evil.example.com")
    assert set(api.read_flows(paths)["name"]) == {"shop.example.com"}


@pytest.mark.parametrize(
    ("first", "line", "count"),
    [
        ("evil[.]example", "The malware also asks api.example.org for its address.", 1),
        ("evil.example", "The malware also asks api.example.org for its address.", 2),
        ("# as in hxxp://evil[.]example", "The malware then calls c2.example.org for orders.", 1),
        ("evil[.]example", "It then calls the server 203.0.113.200 for orders.", 2),
        ("evil[.]example", "Fake bank login page, bank.example.org", 2),
        ("evil[.]example", "Seen in mail as http://c2.example.org/a.php last week", 2),
    ],
)
def test_a_defanged_advisory_may_mention_a_harmless_name(tmp_path, first, line, count):
    listed = saved(tmp_path, f"{first}\n{line}\n")
    assert api.scan(INFECTION, indicators=listed).summary["indicators"][0]["entries"] == count
