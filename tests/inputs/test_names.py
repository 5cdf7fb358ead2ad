"""Check that flows get their names from captures, Zeek's logs and Suricata's events."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, TCP, UDP

from nadscan.core.names import NAMELESS, NO_DOMAIN, parse_name
from tests.helpers import CLIENT, LINK, NOON, SERVER, pcap_bytes, read, saved
from tests.named_packets import RESOLVER, client_hello, http_request, look_up, to_server

NAME = "www.example.org"


def names_of(*paths):
    """Return each flow's destination port and name."""
    inputs = read(*paths)
    pairs = inputs.flows[["dst_port", "name"]].tolist()
    return [(port, inputs.names.get(name, name)) for port, name in pairs]


def capture(folder, frames, times_s=None):
    return saved(folder, pcap_bytes(frames, times_s), "names.pcap")


@pytest.mark.parametrize(
    ("raw", "text", "domain", "data_size"),
    [
        ("WWW.Example.org.", NAME, "example.org", 3),
        ("www.example.org:8080", NAME, "example.org", 3),
        ("a.bc.example.co.uk", "a.bc.example.co.uk", "example.co.uk", 3),
        ("someone.duckdns.org", "someone.duckdns.org", "someone.duckdns.org", 0),
        ("www.example.org.local", "www.example.org.local", "example.org", 3),
        ("s3.amazonaws.com", "s3.amazonaws.com", "amazonaws.com", 2),
        ("printer.lan", "printer.lan", NO_DOMAIN, 10),
        ("4.3.2.1.zen.example.org", "4.3.2.1.zen.example.org", "example.org", 0),
        ("192.0.2.7:80", "192.0.2.7:80", "", 0),
        ("=1+\x1b[m<b>.example.org", "%3d1%2b%1b%5bm%3cb%3e.example.org", "example.org", 9),
    ],
)
def test_a_name_is_normalised_and_split(raw, text, domain, data_size):
    name = parse_name(raw)
    assert (name.text, name.domain, name.data_size) == (text, domain, data_size)


@pytest.mark.parametrize("payload", [client_hello(NAME), http_request(NAME)], ids=["TLS", "HTTP"])
def test_a_connection_names_its_server(tmp_path, payload):
    assert names_of(capture(tmp_path, [to_server(payload)])) == [(443, NAME)]


def test_an_answer_names_later_connections_and_leaves_others_nameless(tmp_path):
    frames = [to_server(b"", 1), *look_up(NAME, SERVER), to_server(b"", 2)]
    frames.append(to_server(b"", 3, "203.0.113.5"))
    found = names_of(capture(tmp_path, frames, [0, 10, 11, 20, 30]))
    assert found == [(443, 0), (53, NAME), (443, NAME), (443, NAMELESS)]


def test_an_alias_and_an_ipv6_answer_lead_back_to_the_question(tmp_path):
    records = [
        DNSRR(rrname=NAME, type="CNAME", rdata="edge.cdn.net"),
        DNSRR(rrname="edge.cdn.net", type="AAAA", rdata="2001:db8::1"),
        DNSRR(rrname="edge.cdn.net", rdata=SERVER),
    ]
    answer = DNS(qr=1, qd=DNSQR(qname=NAME), an=records).compress()
    reply = LINK / IP(src=RESOLVER, dst=CLIENT) / UDP(sport=53, dport=5000) / answer
    assert names_of(capture(tmp_path, [reply, to_server(b"")]))[-1] == (443, NAME)


def test_questions_in_one_flow_are_counted_once_each(tmp_path):
    names = ["aaaa.t.org", "bb.c1.t.org", "aaaa.t.org", "7.2.0.192.in-addr.arpa"]
    frames = [frame for name in names for frame in look_up(name, kind="TXT")]
    (flow,) = read(capture(tmp_path, frames)).flows
    assert (flow["questions"], flow["question_bytes"], flow["data_messages"]) == (2, 8, 2)


def test_dns_over_tcp_is_read(tmp_path):
    frame = (
        LINK / IP(src=CLIENT, dst=RESOLVER) / TCP(dport=53, flags="PA") / DNS(qd=DNSQR(qname=NAME))
    )
    assert names_of(capture(tmp_path, [frame])) == [(53, NAME)]


def test_a_connection_is_resolved_only_after_an_answer_gave_its_address(tmp_path):
    hello = client_hello(NAME)
    frames = [to_server(hello, 1), *look_up(NAME, SERVER), to_server(hello, 2)]
    frames += [to_server(hello, 3, "203.0.113.5"), to_server(hello, 4)]
    flows = read(capture(tmp_path, frames, [0, 10, 11, 20, 30, 9000])).flows
    assert flows["is_resolved"].tolist() == [False, False, True, False, True]


@pytest.mark.parametrize(
    "file", ["beacon_curl-loop_2024.pcap.gz", "harmless_lockly-hub_7d_2021.pcap.gz"]
)
def test_tshark_finds_the_same_names(data, needs_programs, file):
    needs_programs("tshark")
    path = data / "compromise/train" / file
    fields = ("dns.qry.name", "tls.handshake.extensions_server_name", "http.host")
    command = ["tshark", "-r", path, "-Y", "!mdns", "-Tfields", *(f"-e{f}" for f in fields)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    expected = {name for name in map(parse_name, set(printed.split())) if name.domain}
    assert expected
    assert set(read(path).names.values()) == {t for n in expected for t in (n.text, n.domain)}


VALID = [
    (53, bytes(look_up(NAME, SERVER)[1][DNS])),
    (443, client_hello(NAME)),
    (80, http_request(NAME)),
]


@settings(max_examples=300)
@given(
    st.sampled_from(VALID),
    st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=4), st.integers(0, 4)), max_size=4),
    st.integers(0, 400),
)
def test_damaged_messages_give_a_flow_and_only_plain_names(tmp_path, valid, edits, size):
    port, payload = valid
    for at, new, removed in edits:
        payload = payload[:at] + new + payload[at + removed :]
    layers = (UDP(sport=5000, dport=port), TCP(sport=5000, dport=port, flags="PA"))
    frames = [LINK / IP(src=CLIENT, dst=SERVER) / layer / payload[:size] for layer in layers]
    inputs = read(capture(tmp_path, frames))
    assert len(inputs.flows) == 2
    for text in set(inputs.names.values()) - {NO_DOMAIN}:
        assert set(text) <= set("abcdefghijklmnopqrstuvwxyz0123456789._*-%")


@pytest.mark.parametrize(("port", "payload"), VALID, ids=["DNS", "TLS", "HTTP"])
def test_a_message_that_is_cut_anywhere_never_gives_part_of_a_name(tmp_path, port, payload):
    layer = UDP if port == 53 else TCP
    frames = [
        LINK / IP(src=CLIENT, dst=SERVER) / layer(sport=5000 + size, dport=port) / payload[:size]
        for size in range(len(payload) + 1)
    ]
    assert set(read(capture(tmp_path, frames)).names.values()) == {NAME, "example.org"}


def zeek_row(time_s, src_port, dst, dst_port, **fields):
    ends = {"id.orig_h": CLIENT, "id.orig_p": src_port, "id.resp_h": dst, "id.resp_p": dst_port}
    return {"ts": NOON + time_s, "uid": f"C{src_port}"} | ends | fields


def zeek_json(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def zeek_tsv(rows):
    lines = (
        "\t".join(",".join(v) if type(v) is list else str(v) for v in r.values()) for r in rows
    )
    return "#separator \\x09\n#fields\t" + "\n".join(["\t".join(rows[0]), *lines, ""])


@pytest.mark.parametrize("write", [zeek_json, zeek_tsv])
@pytest.mark.parametrize("ssl_key", ["established", "cipher"])  # Old versions lack the first.
def test_zeeks_logs_name_its_connections(tmp_path, write, ssl_key):
    ends = [
        (0, 1, RESOLVER, 53),
        (5, 2, SERVER, 22),
        (6, 3, "10.0.0.1", 443),
        (7, 4, "10.0.0.2", 80),
    ]
    done = {"duration": 1, "conn_state": "SF", "orig_pkts": 3, "resp_pkts": 3}
    question = {"proto": "udp", "trans_id": 1, "query": NAME, "qtype_name": "A"}
    logs = {
        "conn": [zeek_row(*e, proto="udp" if e[3] == 53 else "tcp", **done) for e in ends],
        "dns": [zeek_row(*ends[0], **question, answers=["edge.cdn.net", SERVER])],
        "ssl": [zeek_row(*ends[2], server_name="a.example.com", **{ssl_key: "T"})],
        "http": [zeek_row(*ends[3], trans_depth=1, host="b.example.com")],
    }
    for name, rows in logs.items():
        saved(tmp_path, write(rows), f"{name}.log")
    expected = [(53, NAME), (22, NAME), (443, "a.example.com"), (80, "b.example.com")]
    assert names_of(tmp_path) == expected


@pytest.mark.parametrize(
    "dns",
    [
        {"type": "answer", "rrname": NAME, "rrtype": "A", "grouped": {"A": [SERVER]}},
        {"queries": [{"rrname": NAME, "rrtype": "A"}], "answers": [{"rdata": SERVER}]},
    ],
    ids=["version 2", "version 3"],
)
def test_suricatas_events_name_its_flows(tmp_path, dns):
    def event(second, port, dst, kind, content):
        time = f"2025-03-04T12:00:0{second}.000000+0000"
        if kind == "flow":
            content = {"pkts_toserver": 3, "pkts_toclient": 3, "start": time, "end": time}
        ends = {"src_ip": CLIENT, "src_port": 5000, "dest_ip": dst, "dest_port": port}
        head = {"timestamp": time, "flow_id": port, "event_type": kind}
        return head | ends | {"proto": "UDP" if port == 53 else "TCP", kind: content}

    rows = [event(0, 53, RESOLVER, "dns", dns), event(2, 443, "10.0.0.1", "tls", {"sni": "a.org"})]
    rows += [event(1, 22, SERVER, "flow", None), event(2, 443, "10.0.0.1", "flow", None)]
    assert names_of(saved(tmp_path, zeek_json(rows))) == [(22, NAME), (443, "a.org")]
