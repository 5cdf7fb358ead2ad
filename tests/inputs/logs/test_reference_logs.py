"""Reading real logs that other tools wrote."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers import columns, nadscan, read, saved

# Each log's kind, and its numbers of used rows, skipped rows and flows.
COUNTS = {
    "argus_comma.binetflow.gz": ("Argus log", 200, 0, 200),
    "argus_ra_m57.csv.gz": ("Argus log", 112, 88, 112),
    "argus_tab.binetflow.gz": ("Argus log", 196, 4, 196),
    "aws_vpc_cloudwatch-export.csv.gz": ("AWS VPC flow log", 198, 0, 166),
    "aws_vpc_v2_v5.log.gz": ("AWS VPC flow log", 4, 0, 4),
    "cicflowmeter_v4.csv.gz": ("CICFlowMeter log", 100, 0, 100),
    "fortigate_traffic.log.gz": ("FortiGate traffic log", 2, 0, 2),
    "nfdump_1.7.1_old-form.csv.gz": ("nfdump log", 4593, 3, 2398),
    "nfdump_1.7.6_HEADER-ONLY.csv.gz": ("nfdump log", 0, 0, 0),
    "paloalto_traffic_syslog.csv.gz": ("Palo Alto traffic log", 1, 0, 1),
    "wireshark_export_2019.csv.gz": ("Wireshark packet list", 70, 0, 21),
    "zeek_json.conn.json.gz": ("Zeek conn log in JSON", 28, 1, 28),  # One row is there twice.
    "zeek_json_underscore-keys.conn.json.gz": ("Zeek conn log in JSON", 100, 0, 100),
    "zeek_tsv.conn.log.gz": ("Zeek conn log", 200, 0, 200),
    "zeek_tsv_2013.conn.log.gz": ("Zeek conn log", 360, 0, 360),
}


def test_every_sample_is_read_whole(data):
    found = {}
    for path in (data / "logs").iterdir():
        loaded = read(path)
        (report,) = loaded.reports
        assert report.problems == []
        found[path.name] = (report.kind, report.used, report.skipped.total(), len(loaded.flows))
    assert found == COUNTS


def test_all_the_traffic_is_read_without_a_problem(data):
    for path in (data / "traffic").glob("*/*"):
        loaded = read(path).timed()
        assert (len(loaded.flows) > 0, loaded.problems) == (True, [])


def lines_of(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def eve_packets(path):
    flows = [json.loads(line)["flow"] for line in lines_of(path)]
    return sum(flow["pkts_toserver"] + flow["pkts_toclient"] for flow in flows)


PACKETS = {
    "logs/argus_comma.binetflow.gz": lambda path: pd.read_csv(path)["TotPkts"].sum(),
    "logs/aws_vpc_cloudwatch-export.csv.gz": lambda path: sum(
        int(line.split()[8]) for line in lines_of(path)[1:]
    ),
    "logs/cicflowmeter_v4.csv.gz": lambda path: (
        pd.read_csv(path).filter(like="Tot ").iloc[:, :2].to_numpy().sum()
    ),
    "logs/nfdump_1.7.1_old-form.csv.gz": lambda path: int(lines_of(path)[-1].split(",")[2]),
    "logs/wireshark_export_2019.csv.gz": lambda path: len(pd.read_csv(path)),
    "traffic/check/slips_exposed-host_2021.eve.json.gz": eve_packets,
}


@pytest.mark.parametrize("name", PACKETS)
def test_no_packet_is_lost_or_counted_twice(data, name):
    flows = read(data / name).flows
    assert np.nansum([flows["src_packets"], flows["dst_packets"]]) == PACKETS[name](data / name)


def test_nfdumps_replies_do_not_make_the_server_a_source(data):
    flows = read(data / "logs/nfdump_1.7.1_old-form.csv.gz").flows
    assert 902 not in flows["src_port"]
    assert len(set(columns(flows[flows["dst_port"] == 902], "src_ip dst_ip"))) == 1


def test_a_firewall_flow_starts_with_its_session_not_when_it_is_logged(data):
    pan, fortigate = (read(*(data / "logs").glob(f"{name}*")) for name in ("palo", "forti"))
    cells = lines_of(data / "logs/paloalto_traffic_syslog.csv.gz")[0].split(",")
    assert pan.flows["start_us"][0] == pd.Timestamp(cells[35] + cells[102][-6:]).value // 1000
    pairs = lines_of(data / "logs/fortigate_traffic.log.gz")[0].split(",")
    values = dict(pair.split("=") for pair in pairs)
    start_s = int(values["eventtime"]) - int(values["duration"])
    assert fortigate.flows["start_us"][0] / 1e6 == start_s


@pytest.mark.parametrize("name", ["home-lan_2020.conn.log.gz", "kihy_nmap_2020.cicflow.csv.gz"])
def test_an_export_of_real_flows_reads_back(data, tmp_path, name):
    export = nadscan("flows", data / "traffic/check" / name).stdout
    assert nadscan("flows", saved(tmp_path, export)).stdout == export
