"""Read real vendors' lines, from other parsers' public tests, and simulated ones of rarer forms."""

import json

import pytest

import nadscan as api
from tests.helpers import CLIENT, SERVER, columns, read, saved
from tests.inputs.logs.device_logs import BSD, ISO
from tests.inputs.logs.test_device_logs import written

ENDS = "src_ip src_port dst_ip dst_port"
COUNTS = "start duration src_packets dst_packets"
# For each file: its number of flows, some columns, and their values in one of the flows.
READINGS = {
    "iptables-syn-from-8080.log": (1, ENDS, "195.54.160.107 8080 51.15.166.67 8123"),
    "asa-deny-from-80.log": (1, "src_port dst_port dst_packets", "80 8277 0"),
    "sophos-deny-from-3389.log": (1, "src_port dst_port state", "3389 64465 S0"),
    "gcp-firewall-deny-from-80.log": (1, "src_port dst_port state", "80 57794 S0"),
    "asa-no-hostname.log": (2, "src_port dst_port", "4952 443"),
    "asa-np-identity.log": (1, ENDS, "100.66.48.1 67 255.255.255.255 68"),
    "asa-teardown-user.log": (1, ENDS, "10.123.1.35 52925 192.0.2.222 53"),
    "iptables-deny-no-host.log": (1, "dst_packets", "0"),
    "proxmox.log": (10, "start dst_port state", "2022-06-20T11:09:25.000000Z 3306 S0"),
    "cef-forcepoint.log": (3, "dst_ip dst_packets", "192.168.1.1 0"),
    "cef-unifi.log": (1, "dst_port dst_packets", "443 0"),
    "cef-fortigate-long-prefix.log": (1, COUNTS, "2019-10-30T21:44:16.000000Z 20 1 3"),
    "cef-fortianalyzer.log": (1, COUNTS, "2022-10-12T10:46:03.000000Z 268 3 1"),
    "cef-sonicwall-opened.log": (1, "src_bytes dst_bytes", "12 -"),
    "leef-watchguard-deny.log": (1, "dst_packets", "0"),
    "cisco-ios.log": (31, "protocol src_packets dst_packets", "icmp 32 0"),
    "stormshield.log": (1, "start dst_packets", "2023-11-23T05:49:20.000000Z 0"),
    "aws-network-firewall.log": (1, "dst_port state src_bytes", "5060 S0 0"),
    "azure-firewall.log": (1, "start protocol", "2024-03-20T23:39:59.849437Z tcp"),
    "asa-nsel.nfcapd": (8, "src_port duration src_bytes dst_bytes", "61775 0.06 81 763"),
    "mikrotik-ipfix.nfcapd": (26, "start dst_port", "2027-01-02T18:00:19.724000Z 22"),
}


@pytest.mark.parametrize("name", READINGS)
def test_a_vendors_own_lines_are_read_right(data, needs_programs, name):
    needs_programs(*["nfdump"] * name.endswith("nfcapd"))
    count, names, values = READINGS[name]
    loaded = read(data / "vendors" / name)
    assert (len(loaded.flows), loaded.problems) == (count, [])
    assert values in columns(loaded.flows, names)


def test_junipers_screen_alerts_are_no_sessions(data):
    (problem,) = read(data / "vendors/srx-ids.log").problems
    assert "something other than flows" in problem


def test_filebeats_csv_of_zeeks_logs_gives_names(data):
    loaded = read(data / "networks/train/windows-vm_6h_2025")
    assert "array601.prod.do.dsp.mp.microsoft.com" in loaded.names.values()
    assert (len(loaded.flows), loaded.flows["is_resolved"].any()) == (5512, True)


_AZURE = {"resourceId": "/A", "time": ISO(0), "category": "AzureFirewallNetworkRule"}
_SENTENCE = f"TCP request from {CLIENT}:40000 to {SERVER}:23. Action: Deny."
_IOS = f"list 101 denied tcp {CLIENT}(40000) (Vlan1 0000.5e00.5301) -> {SERVER}(23), 1 packet"


@pytest.mark.parametrize(
    "line",
    [
        json.dumps({"records": [_AZURE | {"properties": {"msg": _SENTENCE}}]}),
        f"<190>12: *{BSD(0)}.123 UTC: %SEC-6-IPACCESSLOGP: {_IOS}",
        f"{BSD(0)} router 12: {BSD(0)}.1: %FMANFP-6-IPACCESSLOGP: F0: fman_fp_image: {_IOS}",
        f'<13>1 {ISO(0)} sn asqd - - - id=firewall time="2025-03-04 13:00:00" fw="sn" tz=+0100 '
        f'startime="2025-03-04 13:00:00" ipproto=tcp src={CLIENT} srcport=40000 dst={SERVER} '
        'dstport=23 action=block logtype="filter"',
    ],
)
def test_other_forms_of_a_denial(tmp_path, line):
    flows = read(written(tmp_path, [line])).flows
    assert columns(flows, f"{ENDS} dst_packets") == [f"{CLIENT} 40000 {SERVER} 23 0"]


def test_the_report_says_that_googles_flow_logs_are_sampled(tmp_path):
    connection = {"src_ip": CLIENT, "dest_ip": SERVER, "dest_port": 443, "protocol": 6}
    record = {"connection": connection, "reporter": "SRC", "start_time": ISO(0)}
    report = api.scan(saved(tmp_path, json.dumps({"jsonPayload": record})))
    assert "flow logs are sampled" in report.render()
