"""Neither a victim's answers nor forged or reflecting addresses are presented as the attacker."""

import csv
import io
import json
import re

import numpy as np
import pytest
from scapy.layers.inet import ICMP as Icmp
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6DestUnreach, IPv6

import nadscan as api
from nadscan.core.flow import NO_PORT, State
from nadscan.core.protocols import ICMP
from nadscan.core.protocols import UDP as UDP_NUMBER
from nadscan.outputs.alert import to_alert
from nadscan.outputs.formats.cef import cef_line
from nadscan.outputs.formats.csv import CSV_HEADER, csv_line
from nadscan.outputs.formats.ecs import ecs_line
from nadscan.outputs.formats.eve import eve_line
from nadscan.pipeline.settings import load_model
from tests.helpers import CLIENT, LINK, ROOT, SERVER, make_flows, nadscan, pcap_bytes, saved
from tests.replay import Replay, alert_fields, cut
from tests.verdicts import FLOOD, HOST_SWEEP, REFLECTION, incidents_of

ROUTER, CLIENT_V6, SERVER_V6 = "198.51.100.254", "2001:db8::1", "2001:db8:1::2"
MANY_HOSTS = [f"203.0.113.{number % 250 + 1}" for number in range(1000)]
REQUEST, REPLY = IP(src=CLIENT, dst=SERVER), IP(src=SERVER, dst=CLIENT)
UNANSWERED = {"state": State.S0, "dst_packets": 0}

EXCHANGES = {
    "port unreachable": lambda n: (
        REQUEST / UDP(sport=n, dport=9999),
        REPLY / Icmp(type=3, code=3),
    ),
    "UDP scan": lambda n: (
        REQUEST / UDP(sport=50000, dport=n - 40000),
        REPLY / Icmp(type=3, code=3),
    ),
    "a router's refusal": lambda n: (
        REQUEST / TCP(sport=n, dport=80),
        IP(src=ROUTER, dst=CLIENT) / Icmp(type=3, code=13),
    ),
    "IPv6": lambda n: (
        IPv6(src=CLIENT_V6, dst=SERVER_V6) / UDP(sport=n, dport=9999),
        IPv6(src=SERVER_V6, dst=CLIENT_V6) / ICMPv6DestUnreach(code=4),
    ),
    "resets to SYN-ACKs": lambda n: (
        REQUEST / TCP(sport=443, dport=n, flags="SA"),
        REPLY / TCP(sport=n, dport=443, flags="R"),
    ),
}


def capture_of(exchange):
    frames = [LINK / packet for number in range(40001, 43001) for packet in exchange(number)]
    return pcap_bytes(frames, [number / 4000 for number in range(len(frames))])


@pytest.mark.slow
@pytest.mark.parametrize("kind", EXCHANGES)
def test_an_attack_that_is_answered_is_one_incident_against_its_victim(tmp_path, kind):
    content = capture_of(EXCHANGES[kind])
    (incident,) = api.scan(saved(tmp_path, content)).incidents
    sides = *incident.source.sample, incident.destination.ip
    assert sides == ((CLIENT_V6, SERVER_V6) if kind == "IPv6" else (CLIENT, SERVER))
    replay = Replay().write_all(cut(content, 5))
    assert (replay.final_alerts, len({alert.id for alert in replay.alerts})) == (
        alert_fields([incident]),
        1,
    )


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["SA", "A"])
def test_resetting_what_many_servers_send_is_no_sweep(tmp_path, flags):
    def exchange(port):
        other = f"2001:db8::{port:x}"
        yield IPv6(src=other, dst=SERVER_V6) / TCP(sport=443, dport=port, flags=flags)
        yield IPv6(src=SERVER_V6, dst=other) / TCP(sport=port, dport=443, flags="R")

    found = api.scan(saved(tmp_path, capture_of(exchange))).incidents
    assert [alert.message for alert in found if SERVER_V6 in alert.source.sample] == []


def test_a_real_udp_flood_with_unreachables_is_one_incident(data):
    (flood,) = api.scan(data / "cases/udp-flood-with-unreachables.conn.log.gz").incidents
    assert (flood.protocol, flood.destination.ip) == ("udp", "192.0.2.14")


def test_the_sender_of_lone_syn_acks_is_the_server(tmp_path):
    header = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,SrcPkts,DstPkts"
    log = saved(tmp_path, f"{header}\n1741089600,3,tcp,{SERVER},80,->,{CLIENT},40000,SA_,2,0\n")
    assert list(api.read_flows(log)["src_ip"]) == [CLIENT]


@pytest.mark.slow
def test_a_live_scan_reports_errors_that_nothing_provoked_within_seconds():
    replay = Replay()
    replay.write(capture_of(lambda n: [REPLY / Icmp(type=3, code=3)] * 2))
    (alert,) = replay.write(b"", idle_s=11)
    assert (alert.class_name, alert.destination.ip, replay.write(None)) == ("flood", CLIENT, [])


def icmp(time_s, message_type=3, packets=3000, **fields):
    ends = {"src": SERVER, "dst": CLIENT, "src_port": message_type, "dst_port": 3, "label": FLOOD}
    counts = {"src_packets": packets, "dst_packets": 0, "duration_s": 3}
    return make_flows(time_s, protocol=ICMP, state=State.OTH, **ends | counts | fields)


def datagrams(time_s, packets=3000, **fields):
    return make_flows([time_s], protocol=UDP_NUMBER, src_packets=packets, **UNANSWERED | fields)


@pytest.mark.parametrize("chunk_flows", [1, 1000])
@pytest.mark.parametrize("message_type", [3, NO_PORT])
@pytest.mark.parametrize(
    ("sent", "floods"),
    [
        (datagrams(0), 0),
        (datagrams(-9000, duration_s=9003, dst_packets=50, state=State.SF), 0),
        (datagrams(0, packets=40), 1),
        (datagrams(-600), 1),
        (datagrams(0, src="192.0.2.9"), 1),
        (make_flows([0], state=State.SF, src_packets=9000, dst_packets=9000, dst_bytes=10**7), 1),
    ],
    ids=["as many", "a service that fails", "too few", "earlier", "by another", "a download"],
)
def test_errors_are_a_flood_unless_their_receiver_provoked_them(
    sent, floods, message_type, chunk_flows
):
    assert len(incidents_of(sent, icmp([0.1], message_type), chunk_flows=chunk_flows)) == floods


def test_errors_to_many_hosts_are_no_sweep():
    times_s = np.arange(1000) / 100
    errors, pings = (icmp(times_s, kind, 1, dst=MANY_HOSTS, label=HOST_SWEEP) for kind in (3, 8))
    assert (len(incidents_of(errors)), len(incidents_of(pings))) == (0, 1)


@pytest.mark.parametrize(("packets", "sweeps"), [(1, 0), (2, 1), (30, 0)])
def test_only_a_syn_and_a_reset_are_a_probe(packets, sweeps):
    counts = {"src_packets": packets, "dst_packets": packets}
    flows = make_flows(range(1000), dst=MANY_HOSTS, state=State.RSTO, label=HOST_SWEEP, **counts)
    assert len(incidents_of(flows)) == sweeps


def flood(**fields):
    return make_flows(np.arange(1000) / 100, **{"label": FLOOD} | fields)


def named_as_attacker(alert):
    """Return the attacker's address in each of ECS, CEF, CSV and EVE."""
    event, cef = json.loads(ecs_line(alert)), re.search(r" (src|c6a2)=(\S+)", cef_line(alert))
    (row,) = csv.DictReader(io.StringIO(CSV_HEADER + csv_line(alert)))
    eve = json.loads(eve_line(alert))["src_ip"]
    return event.get("source", {}).get("ip"), cef and cef[2], row["source"] or None, eve


REPLIES = {
    "protocol": UDP_NUMBER,
    "src_port": 53,
    "src_bytes": 1400,
    "label": REFLECTION,
} | UNANSWERED
CONNECTIONS = {"state": State.SF, "src_packets": 6, "dst_packets": 5, "dst_bytes": 900}


@pytest.mark.parametrize(
    ("flows", "label", "evidence"),
    [
        (
            flood(src=MANY_HOSTS),
            "250 unverified addresses",
            "sources (203.0.113.0/24) may be forged",
        ),
        (flood(src=SERVER), "1 unverified address", f"source ({SERVER}) may be forged"),
        (icmp([0]), "1 unverified address", f"sent them ({SERVER}) may be a bystander"),
        (flood(src_packets=0), "1 unverified address", f"sent them ({SERVER}) may be a bystander"),
        (flood(**REPLIES), "1 reflector", f"from 1 reflector ({CLIENT})"),
        (
            flood(src=MANY_HOSTS, **REPLIES),
            "250 reflectors",
            "from 250 reflectors (203.0.113.0/24)",
        ),
    ],
    ids=["spoofed", "the victim's own", "errors", "resets", "one reflector", "many reflectors"],
)
def test_no_format_names_a_bystander_as_the_attacker(flows, label, evidence):
    alert = to_alert(*incidents_of(flows), load_model("traffic"))
    assert named_as_attacker(alert) == (None, None, None, "0.0.0.0")
    assert f" from {label} to " in alert.message
    assert alert.evidence.endswith(evidence)
    sources = json.loads(ecs_line(alert))["nadscan"]["sources"]
    assert (sources["role"] in label, bool(sources["sample"])) == (True, True)


def test_an_ipv6_flood_gets_the_unspecified_address_of_its_own_version():
    sources = [f"2001:db8::{number + 1:x}" for number in range(1000)]
    alert = to_alert(*incidents_of(flood(src=sources, dst=SERVER_V6)), load_model("traffic"))
    assert named_as_attacker(alert) == (None, None, None, "::")


@pytest.mark.parametrize(
    ("flows", "named"),
    [
        (flood(), (CLIENT,) * 4),
        (flood(src=MANY_HOSTS, **CONNECTIONS), (None, None, "203.0.113.0/24", "203.0.113.1")),
    ],
    ids=["one sender", "whole connections"],
)
def test_a_floods_real_senders_are_named(flows, named):
    assert named_as_attacker(to_alert(*incidents_of(flows), load_model("traffic"))) == named


@pytest.mark.parametrize("form", ["table", "html"])
@pytest.mark.parametrize(
    ("name", "label"),
    [("dns-amplification", "15 reflectors"), ("spoofed-syn-flood", "unverified addresses")],
)
def test_a_report_for_people_says_who_the_sources_are(form, name, label):
    shown = nadscan("scan", ROOT / f"tests/recordings/{name}.pcap.gz", "--format", form).stdout
    assert re.search(rf"{label} +(to )?\d", shown)
