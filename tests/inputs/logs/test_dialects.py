"""Reading each dialect's columns into flows."""

import gzip
import json
import re

import pandas as pd
import pytest

from nadscan.core.flow import Label
from nadscan.inputs.logs.syntax import text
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


def zeek_without_header(row):
    endpoints, sizes, history = row.split()[:5], row.split()[5:9], row.split()[9:]
    cells = ["1741089600.5", "CHhAvVGS1DHFjwGM9", *endpoints, "-", *sizes, "T", "F", "0", *history]
    return "\t".join(cells)


@pytest.mark.parametrize(
    "write", [zeek_log, zeek_json, zeek_commas, zeek_semicolons_in_rows, zeek_without_header]
)
@pytest.mark.parametrize(
    ("row", "flow"),
    [
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 80 tcp 2 10 20 SF ShADadFf 5 270 4 228",
            "192.0.2.1 40000 80 tcp SF 2 5 4 10 20",
            id="ordinary",
        ),
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 80 tcp 1 0 1500000000 RSTR SrRr 2 84 2 80",
            "192.0.2.1 40000 80 tcp RSTR 1 2 2 0 0",
            id="a reset with any sequence number",
        ),
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 80 tcp 9 10 30000000 SF ShADadgFf 900 36010 40 50000",
            "192.0.2.1 40000 80 tcp SF 9 900 40 10 30000000",
            id="packets that the sensor missed",
        ),
        pytest.param(
            "192.0.2.1 40000 192.0.2.2 53 udp - - - S0 D 1 68 0 0",
            "192.0.2.1 40000 53 udp S0 0 1 0 40 0",
            id="one packet",
        ),
        pytest.param(
            "2001:db8::1 40000 2001:db8::2 53 udp - - - S0 D 1 88 0 0",
            "2001:db8::1 40000 53 udp S0 0 1 0 40 0",
            id="one IPv6 packet",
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
def test_zeek_rows_give_the_same_flow_in_every_format(tmp_path, write, row, flow):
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


def test_labels_appended_to_the_last_column_are_read(tmp_path):
    row = "192.0.2.1 {} 192.0.2.2 53 udp 1 30 90 SF Dd 1 58 1 118 -___{}___-"
    fields = ZEEK_FIELDS + " tunnel_parents___label___detailed-label"
    logs = [zeek_log(row.format(*one), fields=fields) for one in ((1, "Benign"), (2, "Malicious"))]
    flows = read(saved(tmp_path, "".join(logs).replace("___", "   "))).flows
    assert flows["label"].tolist() == [Label.HARMLESS, Label.FIRST_ATTACK]


@pytest.mark.parametrize("block_characters", [200, 10**6])
@pytest.mark.parametrize("order", ["conn dns", "dns conn", "dns conn dns conn"])
@pytest.mark.parametrize("is_json", [False, True])
def test_concatenated_zeek_logs_give_only_their_connections(
    tmp_path, monkeypatch, is_json, order, block_characters
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    row, fields = "192.0.2.1 40000 192.0.2.2 53 udp", " ".join(ZEEK_FIELDS.split()[:7])
    conn = row + " 1 30 90 SF Dd 1 58 1 118"
    logs = {"conn": zeek_log(conn), "dns": zeek_log(row, "dns", fields)}
    if is_json:
        logs = {"conn": zeek_json(conn) + "\n", "dns": zeek_json(row + " -" * 9) + "\n"}
    loaded = read(saved(tmp_path, "".join(logs[name] for name in order.split())))
    assert (len(loaded.flows), loaded.problems) == (order.count("conn"), [])
    assert loaded.skipped == {"record of another kind of log": order.count("dns")}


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
def test_firewall_packet_counts_are_corrected(tmp_path, names, cells, counts):
    log = f"time,src,dst,dport,{names}\n1741089600,192.0.2.1,192.0.2.2,22,{cells}"
    assert columns(read(saved(tmp_path, log)).flows, "src_packets dst_packets") == [counts]


@pytest.mark.parametrize(
    ("row", "flows"),
    [
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,80,FSPA_FSPA,9,900,500,5", ["tcp SF 80 5 4 184"]),
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,http,S_RA,2,114,60,1", ["tcp REJ 80 1 1 0"]),
        ("udp,192.0.2.1,40000, ->,192.0.2.2,53,INT,2,150,,", ["udp S0 53 2 0 0"]),
        ("udp,192.0.2.1,40000,<->,192.0.2.2,53,CON,2,150,,", ["udp SF 53 1 1 -"]),
        ("icmp,192.0.2.1,0x0303, ->,192.0.2.2,0x1234,URP,1,70,70,1", ["icmp OTH 3 1 0 0"]),
        ("icmp,192.0.2.1,0x0000, <-,192.0.2.2,0x1234,ECR,1,1042,,", ["icmp OTH 0 0 1 1000"]),
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,80,REQ,2,148,,", ["tcp S0 80 2 0 0"]),
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,80,RST,2,108,,", ["tcp REJ 80 1 1 0"]),
        ("tcp,192.0.2.1,40000,<?>,192.0.2.2,80,RST,2,108,,", ["tcp - 80 1 1 0"]),
        ("tcp,192.0.2.1,40000, ->,192.0.2.2,80,FIN,9,900,,", ["tcp SF 80 - - -"]),
        ("tcp,192.0.2.2,80,<?>,192.0.2.1,40000,CON,9,900,,", ["tcp - 80 - - -"]),
        ("arp,192.0.2.1,,who,192.0.2.2,,CON,2,106,64,1", []),
    ],
)
def test_argus_rows_give_states_and_counts_for_each_side(tmp_path, row, flows):
    header = (
        "StartTime,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts"
    )
    loaded = read(saved(tmp_path, f"{header}\n2025/03/04 12:00:00.5,{row}\n"))
    shown = "protocol state dst_port src_packets dst_packets dst_bytes"
    assert (columns(loaded.flows, shown), loaded.problems) == (flows, [])


@pytest.mark.parametrize(
    "names",
    [
        "Src IP,Src Port,Dst IP,Dst Port,Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,TotLen Bwd Pkts",
        " Source IP, Source Port, Destination IP, Destination Port, Total Fwd Packets, "
        "Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets",
        "Src IP,Src Port,Dst IP,Dst Port,Total Fwd Packet,Total Bwd packets,"
        "Total Length of Fwd Packet,Total Length of Bwd Packet",
    ],
)
def test_cicflowmeter_counts_microseconds_and_payload(tmp_path, names):
    log = (
        f"{names},Protocol,Timestamp,Flow Duration,Flow IAT Mean\n"
        "192.0.2.1,40000,192.0.2.2,443,7,50,517.0,1.67E7,6,30/03/2025 08:57:56 PM,1500000,1.0\n"
    )
    assert columns(read(saved(tmp_path, log)).flows, f"start {SHOWN}") == [
        "2025-03-30T20:57:56.000000Z 192.0.2.1 40000 443 tcp - 1.5 7 50 517 16700000"
    ]


def test_cicflowmeter_s_source_always_sent_a_packet(tmp_path):
    log = (
        "Src IP,Src Port,Dst IP,Dst Port,Tot Fwd Pkts,Tot Bwd Pkts,Protocol,Timestamp,"
        "Flow Duration,Flow IAT Mean\n"
        "192.0.2.1,40000,192.0.2.2,443,0,2,6,30/03/2025 20:57:56,14,14\n"
    )
    assert columns(read(saved(tmp_path, log)).flows, "src_packets dst_packets") == ["1 1"]


def eve(kind, **fields):
    endpoints = {"src_ip": "192.0.2.1", "dest_ip": "192.0.2.2", "flow_id": 1}
    return json.dumps(
        {"timestamp": "2025-03-04T15:00:00.0+0100", "event_type": kind} | endpoints | fields
    )


def eve_counts(*counts):
    names = ("pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient")
    times = {"start": "2025-03-04T13:00:00.250000+0100", "end": "2025-03-04T13:00:02.250000+0100"}
    return dict(zip(names, counts, strict=True)) | times


TCP_80 = {"proto": "TCP", "src_port": 40000, "dest_port": 80}
EVE_OTHERS = [
    json.dumps(
        {"timestamp": "2025-03-04T15:00:00.0+0100", "event_type": "stats", "stats": {"uptime": 8}}
    ),
    eve("http", **TCP_80, http={"content_range": {"start": 0, "end": 9}}),
    eve("alert", **TCP_80, flow=eve_counts(1, 0, 74, 0)),
]
EVE_FLOWS = [
    eve("flow", proto="ICMP", icmp_type=8, icmp_code=0, flow=eve_counts(2, 1, 196, 98)),
    eve(
        "flow",
        **TCP_80,
        flow=eve_counts(1, 1, 74, 60),
        tcp={"tcp_flags_ts": "02", "tcp_flags_tc": "14"},
    ),
    eve(
        "flow",
        **TCP_80,
        flow=eve_counts(5, 4, 770, 9216),
        tcp={"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"},
    ),
]


@pytest.mark.parametrize("block_characters", [1, 10**6])
def test_suricata_gives_its_flow_events(tmp_path, monkeypatch, block_characters):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    loaded = read(saved(tmp_path, "\n".join(EVE_OTHERS + EVE_FLOWS + EVE_OTHERS)))
    assert columns(loaded.flows, f"start {SHOWN}") == [
        "2025-03-04T12:00:00.250000Z 192.0.2.1 40000 80 tcp REJ 2 1 1 0 0",
        "2025-03-04T12:00:00.250000Z 192.0.2.1 8 0 icmp OTH 2 2 1 112 56",
        "2025-03-04T12:00:00.250000Z 192.0.2.1 40000 80 tcp SF 2 5 4 500 9000",
    ]
    assert (loaded.skipped, loaded.problems) == ({"record of another kind of log": 6}, [])


@pytest.mark.parametrize("others", [[], EVE_FLOWS[1:2]], ids=["alone", "beside the flow event"])
def test_suricatas_netflow_events_count_once(tmp_path, others):
    times = {name: eve_counts(0, 0, 0, 0)[name] for name in ("start", "end")}
    back = {"src_ip": "192.0.2.2", "dest_ip": "192.0.2.1", "src_port": 80, "dest_port": 40000}
    halves = [
        eve(
            "netflow",
            **TCP_80 | endpoints,
            netflow=times | {"pkts": 1, "bytes": 60},
            tcp={"tcp_flags": flags},
        )
        for endpoints, flags in ((back, "14"), ({}, "02"))
    ]
    flows = read(saved(tmp_path, "\n".join(halves + others))).flows
    assert columns(flows, SHOWN) == ["192.0.2.1 40000 80 tcp REJ 2 1 1 0 0"]


def test_an_unpaired_suricata_netflow_event_is_unanswered(tmp_path):
    counts = {name: eve_counts(0, 0, 0, 0)[name] for name in ("start", "end")}
    probe = eve("netflow", **TCP_80 | {"proto": "UDP"}, netflow=counts | {"pkts": 1, "bytes": 82})
    flows = read(saved(tmp_path, probe)).flows
    assert columns(flows, SHOWN) == ["192.0.2.1 40000 80 udp S0 2 1 0 40 0"]


@pytest.mark.parametrize(("stage", "outcome"), [("new", "S0 0"), ("established", "SF 1")])
def test_an_icmp_error_that_suricata_counts_is_not_a_reply(tmp_path, stage, outcome):
    probe = eve(
        "flow", **TCP_80 | {"proto": "UDP"}, flow=eve_counts(1, 1, 82, 110) | {"state": stage}
    )
    assert columns(read(saved(tmp_path, probe)).flows, "state dst_packets") == [outcome]


def test_records_of_another_dialect_in_one_file_are_a_problem(tmp_path):
    connection = zeek_json("192.0.2.1 40000 192.0.2.2 53 udp 1 30 90 SF Dd 1 58 1 118")
    assert read(saved(tmp_path, "\n".join([connection, *EVE_FLOWS]))).problems


def test_an_eve_log_without_flow_events_is_refused_with_the_reason(tmp_path):
    assert "Suricata's flow events" in read(saved(tmp_path, "\n".join(EVE_OTHERS))).problems[0]


@pytest.mark.parametrize(
    ("protocol", "packets", "size", "payload"),
    [
        pytest.param(17, 2, 2 * 142, "200", id="udp"),
        pytest.param(17, 1, 60, "-", id="a padded frame"),
        pytest.param(6, 1, 74, "0", id="a SYN's options"),
        pytest.param(6, 10, 540, "0", id="nothing but headers"),
        pytest.param(6, 10, 700, "-", id="options or payload"),
        pytest.param(6, 10, 5540, "5000", id="payload"),
        pytest.param(6, 10, 300, "-", id="counted some other way"),
    ],
)
def test_frame_sizes_become_payload_sizes_or_unknown(tmp_path, protocol, packets, size, payload):
    log = (
        "bidirectional_first_seen_ms,src_ip,dst_ip,dst_port,protocol,src2dst_packets,src2dst_bytes,"
        f"dst2src_packets\n1741089600000,192.0.2.1,192.0.2.2,80,{protocol},{packets},{size},1"
    )
    assert columns(read(saved(tmp_path, log)).flows, "src_bytes") == [payload]


@pytest.mark.parametrize("name", ["flows.csv", "flows.parquet"])
def test_our_own_export_reads_back(tmp_path, name):
    assert nadscan("flows", EXAMPLE_PCAP, "--output", tmp_path / name).exit_code == 0
    assert exported(read(tmp_path / name).flows) == exported(read(EXAMPLE_PCAP).flows)
