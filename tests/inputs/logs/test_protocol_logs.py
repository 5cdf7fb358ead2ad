"""Check the facts that Zeek's and Suricata's rows on protocols give their connection."""

import json

import pytest

from nadscan.core import facts as f
from nadscan.core.addresses import pack_address
from tests.conversations import DIRECTORY, OUTSIDER, PC
from tests.helpers import NOON, read, saved, small_partitions

AGENT = "Mozilla/4.0 (compatible; MSIE 7.0)"
POSTED = f.HTTP | f.POST | f.SCRIPT_PATH | f.NOT_FOUND | f.BROWSER_AGENT | f.OUTDATED_AGENT
OWN = f.TLS | f.NO_SERVER_NAME | f.SELF_SIGNED | f.DEFAULT_SUBJECT
REQUEST = {"trans_depth": 1, "method": "GET", "host": "a.org", "uri": "/a.exe?b.php"}
HANDSHAKE = {"version": "TLSv12", "cipher": "TLS_AES", "established": True}
ZEEK = {
    "post": (
        REQUEST | {"method": "POST", "uri": "/a.php", "user_agent": AGENT, "status_code": 404},
        POSTED,
    ),
    "download": (
        REQUEST | {"referrer": "x", "resp_mime_types": ["application/x-dosexec"]},
        f.HTTP | f.NO_AGENT | f.REFERRER | f.PROGRAM_PATH | f.PROGRAM,
    ),
    "subject": (HANDSHAKE | {"subject": "CN=localhost", "issuer": "CN=localhost"}, OWN),
    "x509": (HANDSHAKE | {"cert_chain_fps": ["ab12", "cd34"]}, OWN),
    "validated": (
        HANDSHAKE | {"server_name": "a.org", "validation_status": "ok"},
        f.TLS | f.CA_SIGNED,
    ),
    "server's half": (HANDSHAKE | {"ssl_history": "sxn"}, f.TLS),
    "quic": ({"version": "1", "client_initial_dcid": "ab", "server_name": "a.org"}, f.TLS),
    "dns": ({"trans_id": 1, "query": "a.org", "rcode_name": "NXDOMAIN"}, f.NO_SUCH_NAME),
    "share": ({"path": r"\\pc\ADMIN$", "share_type": "DISK"}, f.ADMIN_SHARE),
    "file": (
        {"action": "SMB::FILE_WRITE", "path": r"\\pc\C$", "name": "a.exe", "times.modified": 1.0},
        f.ADMIN_SHARE | f.PROGRAM_COPY,
    ),
    "rpc": ({"endpoint": "svcctl", "operation": "CreateServiceW"}, f.SERVICES | f.SERVICE_CALL),
    "smtp": ({"trans_depth": 1, "helo": "pc", "mailfrom": "a@a.org", "subject": "hi"}, f.SENT),
    "ftp": ({"user": "a", "command": "STOR", "reply_code": 226}, f.LOGIN | f.SENT),
}
CERTIFICATE = {"ts": NOON, "fingerprint": "ab12", "certificate.serial": "01"}
CERTIFICATE |= {"certificate.subject": "CN=localhost", "certificate.issuer": "CN=localhost"}
ENDS = {
    "uid": "C" * 18,
    "id.orig_h": PC,
    "id.orig_p": 50_000,
    "id.resp_h": OUTSIDER,
    "id.resp_p": 7,
}
CONN = {"ts": NOON + 0.5, **ENDS, "proto": "tcp", "duration": 9000.0, "conn_state": "SF"}
CONN |= {"history": "ShADadFf", "orig_pkts": 9, "resp_pkts": 9, "missed_bytes": 0}


def as_json(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_tsv(*rows):
    def cell(value):
        return ",".join(value) if isinstance(value, list) else str(value).replace("\\", "\\\\")

    lines = [["#fields", *rows[0]], *([*map(cell, row.values())] for row in rows)]
    return "#separator \\x09\n" + "".join("\t".join(line) + "\n" for line in lines)


def facts_in(folder):
    inputs = read(folder)
    assert (inputs.problems, inputs.passed_over) == ([], "")
    return inputs.flows["facts"].tolist()


@pytest.mark.parametrize("written", [as_json, as_tsv])
@pytest.mark.parametrize("name", ZEEK)
def test_zeeks_logs_give_facts(tmp_path, name, written):
    fields, expected = ZEEK[name]
    saved(tmp_path, written(CONN), "conn.log")
    saved(tmp_path, written({"ts": NOON + 1.5, **ENDS, **fields}), "other.log")
    saved(tmp_path, written(CERTIFICATE), "x509.log")
    assert facts_in(tmp_path) == [expected]


def test_a_call_late_in_a_long_session_counts(tmp_path):
    others = [CONN | {"ts": NOON + 10.0 * n, "id.orig_p": n, "duration": 1.0} for n in range(1, 99)]
    saved(tmp_path, as_json(CONN, *others), "conn.log")
    saved(tmp_path, as_json({"ts": NOON + 8000.5, **ENDS, **ZEEK["rpc"][0]}), "dce_rpc.log")
    with small_partitions(10):
        assert facts_in(tmp_path) == [ZEEK["rpc"][1], *[0] * len(others)]


@pytest.mark.parametrize(
    ("service", "missed", "expected"), [("ssl", 0, f.OPENING), ("ssl", 500, 0), (None, 0, 0)]
)
def test_no_service_means_unknown_only_if_zeek_could_have_told(tmp_path, service, missed, expected):
    web = [
        CONN | {"ts": NOON + n, "id.orig_p": n, "id.resp_p": 443, "service": service}
        for n in range(1, 9)
    ]
    saved(tmp_path, as_json(CONN | {"missed_bytes": missed}, *web), "conn.log")
    assert facts_in(tmp_path)[0] == expected


HTTP = {"hostname": "a.org", "url": "/a.php", "http_method": "POST", "http_user_agent": AGENT}
SURICATA = {
    "http": ([HTTP | {"status": 404, "protocol": "HTTP/1.0"}], POSTED | f.HTTP_1_0),
    "tls": ([{"version": "TLS 1.2", "subject": "CN=localhost", "issuerdn": "CN=localhost"}], OWN),
    "dns": ([{"rrname": "a.org", "rcode": "NXDOMAIN"}], f.NO_SUCH_NAME),
    "smb": (
        [{"share": r"\\pc\ADMIN$"}, {"filename": "a.exe", "disposition": "FILE_OVERWRITE_IF"}],
        f.ADMIN_SHARE | f.PROGRAM_COPY,
    ),
    "dcerpc": (
        [{"interfaces": [{"uuid": DIRECTORY}]}, {"req": {"opnum": 3}}],
        f.DIRECTORY | f.REPLICATION_CALL,
    ),
    "smtp": ([{"mail_from": "<a@a.org>"}], f.SENT),
    "ftp": ([{"command": "STOR"}], f.LOGIN | f.SENT),
}


@pytest.mark.parametrize("kind", SURICATA)
def test_suricatas_events_give_facts(tmp_path, kind):
    ends = {"timestamp": "2025-03-04T12:00:01.000000+0000", "flow_id": 1, "proto": "TCP"}
    ends |= {"src_ip": PC, "src_port": 50_000, "dest_ip": OUTSIDER, "dest_port": 7}
    flow = {"pkts_toserver": 9, "pkts_toclient": 9, "start": "2025-03-04T12:00:00.000000+0000"}
    flow |= {"end": "2025-03-04T12:00:09.000000+0000"}
    rows = [ends | {"event_type": kind, kind: fields} for fields in SURICATA[kind][0]]
    last = ends | {"event_type": "flow", "app_proto": "failed", "flow": flow}
    saved(tmp_path, as_json(*rows, last), "eve.json")
    assert facts_in(tmp_path) == [SURICATA[kind][1] | f.OPENING]


HARDWARE = "02:00:00:00:00:0a"
DHCP = {"ts": NOON + 0.5, "uids": ["C1"], "mac": HARDWARE, "host_name": "PC7", "assigned_addr": PC}
EVE_DHCP = {"timestamp": "2025-03-04T12:00:00.500000+0000", "flow_id": 1, "event_type": "dhcp"}
EVE_DHCP |= {"src_ip": "192.168.1.1", "dest_ip": PC, "src_port": 67, "dest_port": 68}
EVE_DHCP["dhcp"] = {
    "dhcp_type": "ack",
    "client_mac": HARDWARE,
    "assigned_ip": PC,
    "hostname": "PC7",
}


@pytest.mark.parametrize("text", [as_json(DHCP), as_tsv(DHCP), as_json(EVE_DHCP)])
def test_a_log_of_dhcp_names_the_machine(tmp_path, text):
    inputs = read(saved(tmp_path, as_json(CONN), "conn.log"), saved(tmp_path, text))
    found = [
        inputs.machines.hardware_at(pack_address(PC), (NOON + s) * 10**6) for s in (0, 1, 10**6)
    ]
    assert (found, inputs.problems) == ([None, HARDWARE, None], [])
    assert inputs.machines.name_of(HARDWARE) == "pc7"
