"""What each dialect's columns mean."""

import gzip
import json
import re

import pandas as pd
import pytest

from nadscan.inputs.logs import text
from tests.helpers import EXAMPLE_PCAP, columns, exported, nadscan, read, saved

ZEEK_FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto duration orig_bytes resp_bytes "
    "conn_state history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
)
SHOWN = (
    "src_ip src_port dst_port protocol state duration src_packets dst_packets src_bytes dst_bytes"
)


def zeek_log(row, path="conn", fields=ZEEK_FIELDS):
    lines = [
        f"#path {path}",
        f"#fields {fields}",
        "#types time",
        f"1741089600.5 C1 {row}",
        "#close",
    ]
    return "\n".join(lines).replace(" ", "\t") + "\n"


def zeek_json(row):
    values = ["1741089600.5", "C1", *row.split()]
    pairs = zip(ZEEK_FIELDS.split(), values, strict=True)
    return json.dumps({k: float(v) if v.isdigit() else v for k, v in pairs if v != "-"})


def zeek_commas(row):
    return zeek_log(row).replace("\t", ",")


def zeek_semicolons_in_rows(row):
    return re.sub(r"(?m)^\d.*", lambda line: line[0].replace("\t", ";"), zeek_log(row))


@pytest.mark.parametrize("write", [zeek_log, zeek_json, zeek_commas, zeek_semicolons_in_rows])
@pytest.mark.parametrize(
    ("row", "flow"),
    [
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 80 tcp 2 10 20 SF ShADadFf 5 270 4 228",
            "192.0.2.1 40000 80 tcp SF 2 5 4 10 20",
            id="ordinary",
        ),
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 53 udp - - - S0 D 1 68 0 0",
            "192.0.2.1 40000 53 udp S0 0 1 0 40 0",
            id="one packet",
        ),
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 443 tcp 2 0 20 SHR ^hCadf 0 0 4 228",
            "192.0.2.1 40000 443 tcp SHR 2 - 4 - 20",
            id="checksum offload",
        ),
        pytest.param(
            "192.0.2.2 443 192.0.2.1 40000 tcp 2 20 0 OTH D 4 228 0 0",
            "192.0.2.1 40000 443 tcp OTH 2 0 4 0 20",
            id="from the server's side",
        ),
        pytest.param(
            "192.0.2.1 53 192.0.2.2 40000 tcp - - - S0 S 1 44 0 0",
            "192.0.2.1 53 40000 tcp S0 0 1 0 0 0",
            id="a SYN from port 53",
        ),
    ],
)
def test_zeek(tmp_path, write, row, flow):
    assert columns(read(saved(tmp_path, write(row))).flows, SHOWN) == [flow]


@pytest.mark.parametrize(
    "name", ["logs/zeek_tsv_2013.conn.log.gz", "logs/zeek_json_underscore-keys.conn.json.gz"]
)
def test_real_zeek_logs_add_up_as_pandas_reads_them(data, name):
    if "json" in name:
        frame = pd.read_json(data / name, lines=True)
    else:
        lines = gzip.decompress((data / name).read_bytes()).decode().splitlines()
        header = next(line for line in lines if line.startswith("#fields")).split("\t")[1:]
        frame = pd.read_csv(data / name, sep="\t", comment="#", names=header, na_values="-")
    flows = read(data / name).flows
    assert len(flows) == len(frame)
    assert flows["start_us"][0] == round(frame["ts"].min() * 1e6)
    packets = flows["src_packets"].sum() + flows["dst_packets"].sum()
    assert packets == frame["orig_pkts"].sum() + frame["resp_pkts"].sum()


def test_zeeks_other_logs_are_passed_over_in_a_folder_and_refused_by_name(tmp_path):
    row = "192.0.2.1 40000 192.0.2.2 53 udp"
    saved(tmp_path, zeek_log(row + " 1 30 90 SF Dd 1 58 1 118"), "conn.log")
    dns = saved(tmp_path, zeek_log(row, "dns", " ".join(ZEEK_FIELDS.split()[:7])), "dns.log")
    saved(tmp_path, zeek_json(row + " -" * 9), "ssl.json")
    reading = read(tmp_path)
    assert (len(reading.flows), reading.skipped.total(), reading.problems) == (1, 2, [])
    assert "only its conn log holds flows" in read(dns).problems[0]


@pytest.mark.parametrize("block_characters", [200, 10**6])
@pytest.mark.parametrize("order", ["conn dns", "dns conn", "dns conn dns conn"])
@pytest.mark.parametrize("is_json", [False, True])
def test_zeeks_logs_joined_into_one_give_their_connections(
    tmp_path, monkeypatch, is_json, order, block_characters
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    row, fields = "192.0.2.1 40000 192.0.2.2 53 udp", " ".join(ZEEK_FIELDS.split()[:7])
    conn = row + " 1 30 90 SF Dd 1 58 1 118"
    logs = {"conn": zeek_log(conn), "dns": zeek_log(row, "dns", fields)}
    if is_json:
        logs = {"conn": zeek_json(conn) + "\n", "dns": zeek_json(row + " -" * 9) + "\n"}
    reading = read(saved(tmp_path, "".join(logs[name] for name in order.split())))
    assert (len(reading.flows), reading.problems) == (order.count("conn"), [])
    assert reading.skipped == {"record of another Zeek log": order.count("dns")}


def test_a_linked_folder_is_read_once(tmp_path):
    for folder in ("logs", "spool"):
        (tmp_path / folder).mkdir()
    saved(tmp_path, zeek_log("192.0.2.1 1 192.0.2.2 53 udp 1 30 90 SF Dd 1 58 1 118"), "spool/conn")
    (tmp_path / "logs/current").symlink_to("../spool")
    (tmp_path / "spool/loop").symlink_to("../logs")
    assert len(read(tmp_path / "logs").flows) == 1


@pytest.mark.parametrize(
    ("names", "cells", "counts"),
    [
        pytest.param("packets_sent,packets_received,action", "0,0,allow", "- -", id="just allowed"),
        pytest.param("packets_sent,packets_received,action", "0,0,Deny", "1 0", id="denied"),
        pytest.param("action", "drop", "1 0", id="denied, and not counted"),
        pytest.param("packets_out,packets_in", "3,2", "3 2", id="from the source's side"),
        pytest.param("packets_out,packets_in", "0,3", "3 0", id="from the target's side"),
        pytest.param("IN_PKTS,OUT_PKTS", "3,2", "3 2", id="netflow"),
    ],
)
def test_a_firewalls_counts(tmp_path, names, cells, counts):
    log = f"time,src,dst,dport,{names}\n1741089600,192.0.2.1,192.0.2.2,22,{cells}"
    assert columns(read(saved(tmp_path, log)).flows, "src_packets dst_packets") == [counts]


@pytest.mark.parametrize("request_ports", ["8,0", "0,2048"])
def test_a_ping_is_paired_with_its_reply(tmp_path, request_ports):
    log = (
        "time,proto,src,dst,sport,dport,packets\n"
        "1741089600,icmp,192.0.2.9,192.0.2.1,0,0,2\n"
        f"1741089600,icmp,192.0.2.1,192.0.2.9,{request_ports},3\n"
    )
    flows = read(saved(tmp_path, log)).flows
    assert columns(flows, "src_ip src_port src_packets dst_packets") == ["192.0.2.1 8 3 2"]


@pytest.mark.parametrize(
    ("row", "flows"),
    [
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,80,FSPA_FSPA,9,900,500,5", ["tcp SF 80 5 4 400"]),
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,http,S_RA,2,114,60,1", ["tcp REJ 80 1 1 54"]),
        ("udp,192.0.2.1,40000, ->,192.0.2.2,53,INT,2,150,,", ["udp S0 53 2 0 0"]),
        ("udp,192.0.2.1,40000,<->,192.0.2.2,53,CON,2,150,,", ["udp SF 53 - - -"]),
        ("icmp,192.0.2.1,0x0303, ->,192.0.2.2,0x1234,URP,1,70,70,1", ["icmp OTH 3 1 0 0"]),
        ("arp,192.0.2.1,,who,192.0.2.2,,CON,2,106,64,1", []),
    ],
)
def test_argus(tmp_path, row, flows):
    header = (
        "StartTime,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts"
    )
    reading = read(saved(tmp_path, f"{header}\n2025/03/04 12:00:00.5,{row}\n"))
    shown = "protocol state dst_port src_packets dst_packets dst_bytes"
    assert (columns(reading.flows, shown), reading.problems) == (flows, [])


def test_cicflowmeter_counts_microseconds(tmp_path):
    log = (
        "Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,Tot Fwd Pkts,"
        "Tot Bwd Pkts,TotLen Fwd Pkts,TotLen Bwd Pkts,Flow IAT Mean\n"
        "192.0.2.1,40000,192.0.2.2,443,6,30/03/2025 08:57:56 PM,1500000,7,5,517.0,1.67E7,1.0\n"
    )
    assert columns(read(saved(tmp_path, log)).flows, f"start {SHOWN}") == [
        "2025-03-30T20:57:56.000000Z 192.0.2.1 40000 443 tcp - 1.5 7 5 517 16700000"
    ]


def test_one_way_records_are_paired_across_files(tmp_path):
    header = "first_seen,proto,src_addr,src_port,dst_addr,dst_port,packets,bytes\n"
    requests = [f"1741089600,tcp,192.0.2.1,40000,192.0.2.2,{port},3,300\n" for port in (7000, 7001)]
    saved(tmp_path, header + "".join(requests), "out")
    saved(tmp_path, header + "1741089600,tcp,192.0.2.2,7000,192.0.2.1,40000,2,900\n", "in")
    assert sorted(columns(read(tmp_path).flows, "src_ip dst_port src_bytes dst_bytes")) == [
        "192.0.2.1 7000 300 900",
        "192.0.2.1 7001 300 -",
    ]


def test_our_own_export_reads_back(tmp_path):
    export = saved(tmp_path, nadscan("flows", EXAMPLE_PCAP).stdout)
    assert exported(read(export).flows) == exported(read(EXAMPLE_PCAP).flows)
