"""Check hosts' names, addresses, roles and owners, and the stories that `show` tells of them."""

import csv
import io
import json

import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

import nadscan as api
from tests.conversations import OK, OUTSIDER, PC, Capture, request
from tests.detectors.test_intrusions import whole_infection
from tests.helpers import EXAMPLE_CSV, INFECTION, events, nadscan, pcap_bytes, saved, tshark_fields

LAPTOP, PHONE, ROUTER = (f"02:00:00:00:00:0{number}" for number in (1, 2, 3))
REAL = "intrusions/train/malware_hancitor_2017-10-26.pcap.gz"


def shown(*arguments):
    result = nadscan("show", *arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def syn(hardware, source, hops=0):
    is_v6, link = ":" in source, Ether(src=hardware, dst=ROUTER) / Dot1Q(vlan=7)
    network = IPv6(dst="2001:db8::9", hlim=64 - hops) if is_v6 else IP(dst=OUTSIDER, ttl=64 - hops)
    network.src = source
    return link / network / TCP(sport=40000, dport=443)


def test_a_real_host_is_as_tshark_shows_it(data, needs_programs):
    needs_programs("tshark")
    fields = "ip.src", "eth.src", "ip.dst", "tcp.dstport", "http.host", "http.user_agent"
    requests = tshark_fields(data / REAL, "http.request", *fields)
    found = shown(requests[0][0], data / REAL, "--top", 0)
    assert {found["mac"]} == {row[1] for row in requests}
    assert set(found["user_agents"]) == {row[5] for row in requests} - {""}
    peers, names = (
        {one["ip"]: one for one in found["peers"]},
        {n["name"]: n for n in found["names"]},
    )
    for _, _, server, port, *_ in requests:
        assert (int(port) in peers[server]["ports"], peers[server]["is_inside"]) == (True, False)
    for name, answers in tshark_fields(data / REAL, "dns.a", "dns.qry.name", "dns.a"):
        assert set(answers.split(",")) <= set(names[name.lower()]["addresses"])
    for part, key in (("story", "time"), ("peers", "first_seen"), ("names", "first_seen")):
        times = [one[key] for one in found[part]]
        assert (times == sorted(times), len(times) > 1) == (True, True)

    name = requests[0][4]
    of_domain = shown(f"hxxp://{name.replace('.', '[.]')}/a", data / REAL)
    assert [one["ip"] for one in of_domain["peers"]] == [requests[0][0]]
    rows = csv.DictReader(io.StringIO(nadscan("flows", data / REAL).stdout))
    assert (rows.fieldnames[-1], sum(row["name"] == name for row in rows)) == (
        "name",
        of_domain["flows"],
    )


def test_names_are_a_last_column_only_where_the_input_has_them(tmp_path):
    capture = saved(tmp_path, bytes(Capture().look_up(0, "-2+3.example.com")))
    assert list(api.read_flows(capture)["name"]) == ["%2d2%2b3.example.com"]
    assert "name" not in api.read_flows(EXAMPLE_CSV)


def test_a_machine_is_followed_across_leases_and_temporary_addresses(tmp_path):
    uses = [(0, LAPTOP, PC), (1, LAPTOP, "fd00::a"), (2, PHONE, "192.168.1.31")]
    uses += [
        (9000, LAPTOP, "192.168.1.31"),
        (9001, LAPTOP, "fd00::b"),
        (9002, ROUTER, "10.0.0.7", 1),
    ]
    capture = saved(tmp_path, pcap_bytes([syn(*use[1:]) for use in uses], [use[0] for use in uses]))
    found = shown(PC, capture)
    assert (found["mac"], found["flows"]) == (LAPTOP, 4)
    assert found["addresses"] == [PC, "fd00::a", "192.168.1.31", "fd00::b"]
    assert (shown(PHONE.upper(), capture)["flows"], shown("10.0.0.7", capture)["mac"]) == (1, None)
    listed = saved(tmp_path, f"{OUTSIDER}\n2001:db8::9", "list")
    hosts = json.loads(nadscan("overview", capture, "--format", "json").stdout)["hosts"]
    assert [(one["mac"], one["flows"]) for one in hosts] == [(LAPTOP, 4), (PHONE, 1), (None, 1)]
    table = nadscan("scan", capture, "--indicators", listed, "--top", 0).stdout
    assert (table.count("\nHost "), table.count(LAPTOP)) == (3, 1)


def test_hardware_that_sends_from_many_addresses_names_no_host(tmp_path):
    capture = saved(tmp_path, pcap_bytes([syn(ROUTER, f"10.0.0.{n}") for n in (1, 2)]))
    assert (shown("10.0.0.1", capture)["mac"], shown("10.0.0.1", capture)["flows"]) == (None, 1)


def test_a_state_file_remembers_the_name_but_no_user_agent(tmp_path, state):
    nadscan("scan", INFECTION, "--state", state)
    lines = "start,src_ip,dst_ip,dst_port\n2026-03-19 09:00:00,192.168.1.20,198.51.100.1,80\n"
    found = shown("reception", saved(tmp_path, lines), "--state", state)
    assert (found["flows"], found["mac"], found["user_agents"]) == (1, "00:00:5e:00:53:20", [])


def test_an_odd_name_stays_the_same_from_scan_to_scan(tmp_path, state):
    first = saved(tmp_path, bytes(Capture().lease(0, b"\2\0\0\0\0\7", "Bob's PC")), "first")
    later = saved(tmp_path, bytes(Capture().talk(9, OUTSIDER, 80)), "later")
    for capture in (first, later, later):
        nadscan("scan", capture, "--state", state)
    assert shown(PC, later, "--state", state)["name"] == "bob%27s%20pc"


def test_a_hostile_user_agent_stays_text(tmp_path):
    capture = Capture().talk(
        0, OUTSIDER, 80, request("GET /", "a.org", "User-Agent: \x1b[2J[b]x"), OK
    )
    assert "  \\x1b[2J[b]x\n" in nadscan("show", PC, saved(tmp_path, bytes(capture))).stdout


def with_host(tmp_path, capture, text, *options):
    config = saved(
        tmp_path, f'home-net = "192.0.2.0/24,192.168.0.0/16"\n[[host]]\n{text}', "site.toml"
    )
    return nadscan("scan", capture, "--config", config, *options)


@pytest.mark.parametrize(
    ("role", "hidden"), [("admin", {"lateral-movement"}), ("gateway", set()), ("scanner", set())]
)
def test_a_role_hides_only_what_it_explains(tmp_path, role, hidden):
    capture = saved(tmp_path, bytes(whole_infection()))
    text = f'address = "{PC}"\nname = "Desk <1>"\nrole = "{role}"'
    found = events(with_host(tmp_path, capture, text, "--format", "json").stdout)
    plain = {one.class_name for one in api.scan(capture).incidents}
    assert plain - {one["rule"]["id"] for one in found} == hidden
    assert {one["source"]["domain"] for one in found} == {"Desk <1>"}
    risk = float(with_host(tmp_path, capture, text).stdout.partition(": risk ")[2][:4])
    assert (risk < 0.6) == (role == "gateway")
    assert "Desk &lt;1&gt;" in with_host(tmp_path, capture, text, "--format", "html").stdout


def test_a_scanner_may_sweep(tmp_path):
    text = with_host(tmp_path, EXAMPLE_CSV, 'address = "192.0.2.23"\nrole = "Scanner"').stdout
    assert ("swept" in text, "1 incident suppressed" in text) == (False, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('name = "a"', "say which host"),
        ('address = "x"', "not an address"),
        ("adress = 1", "not a key"),
        ('address = "::1"\nrole = "boss"', "none of gateway"),
    ],
)
def test_a_wrong_host_entry_is_refused(tmp_path, text, cause):
    result = with_host(tmp_path, EXAMPLE_CSV, text)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def database(tmp_path, record, network="203.0.113.0/24", **options):
    (writer := MMDBWriter(**options)).insert_network(IPSet([network]), record)
    writer.to_db_file(str(tmp_path / "asn.mmdb"))
    return "--asn-db", tmp_path / "asn.mmdb"


@pytest.mark.parametrize(
    "record",
    [
        {"autonomous_system_number": 64500, "autonomous_system_organization": "Host\x1bers"},
        {"asn": "AS64500", "as_name": "Host\x1bers", "country": "NL"},
    ],
)
def test_the_owner_is_shown_by_every_command(tmp_path, record):
    options = INFECTION, *database(tmp_path, record)
    (event,) = events(nadscan("scan", *options, "--format", "json").stdout)
    assert event["destination"]["as"] == {"number": 64500, "organization": {"name": "Host\\x1bers"}}
    for command in (["scan"], ["overview"], ["show", PC], ["show", "203.0.113.77"]):
        assert "AS64500 Host\\x1bers" in nadscan(*command, *options, env={"COLUMNS": "200"}).stdout


def test_the_owner_of_a_real_server(tmp_path, data):
    options = database(
        tmp_path, {"asn": 64501}, "104.248.0.0/16", ip_version=6, ipv4_compatible=True
    )
    text = nadscan("scan", data / "compromise/check/beacon_taidoor_24h_2020", *options).stdout
    assert "owner: AS64501" in " ".join(text.split())


def test_another_file_is_refused_as_a_database(tmp_path):
    for options in (
        database(tmp_path, {"city": "Delft"}),
        ("--asn-db", EXAMPLE_CSV),
        ("--asn-db", "x"),
    ):
        result = nadscan("scan", INFECTION, *options)
        assert (result.exit_code, "--asn-db" in result.stderr) == (2, True)


def lease_and_look_up(day, hardware, name):
    start = f"2026-03-0{day}T09:00:00Z gw dnsmasq"
    return (
        f"{start}-dhcp[1]: DHCPACK(br0) 192.168.1.20 {hardware} {name}\n"
        f"{start}[1]: query[A] evil.example.com from 192.168.1.20\n"
        f"{start}[1]: reply evil.example.com is 203.0.113.9\n"
    )


def test_the_next_holder_of_an_address_has_an_incident_of_its_own(tmp_path):
    days = lease_and_look_up(2, LAPTOP, "laptop"), lease_and_look_up(3, PHONE, "phone")
    (listed := tmp_path / "list.txt").write_text("evil.example.com")

    def named(text, *options):
        options = "--indicators", listed, "--format", "json", *options
        found = nadscan("scan", saved(tmp_path, text), *options).stdout
        assert "returning" not in found
        return [name for name in ("laptop", "phone") if name in found]

    assert named("".join(days)) == ["laptop", "phone"]
    options = "--state", tmp_path / "state.db", "--only-new"
    assert [named(one, *options) for one in days] == [["laptop"], ["phone"]]


def test_an_address_that_only_dns_gave_shows_who_asked(tmp_path):
    found = shown("203.0.113.9", saved(tmp_path, lease_and_look_up(2, LAPTOP, "laptop")))
    assert [one["ip"] for one in found["peers"]] == ["192.168.1.20"]
    assert [one["name"] for one in found["names"]] == ["evil.example.com"]


def test_a_real_story_begins_with_the_download(data):
    found = shown("10.12.21.102", data / "intrusions/train/malware_hancitor_2017-12-21.pcap.gz")
    assert found["story"][0]["event"].endswith("from utahrates.com (119.28.100.108)")
