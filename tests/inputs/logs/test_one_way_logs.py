"""Reading NetFlow and VPC records: pairing, direction, reply visibility and sampling."""

import pandas as pd
import pytest

from tests.helpers import CLIENT, NOON, SERVER, columns, nadscan, outline, read, saved

OLD = "ts,td,sa,sp,da,dp,pr,flg,ipkt,ibyt,opkt,obyt"
NEW = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
SHOWN = "src_ip dst_port state src_packets dst_packets src_bytes dst_bytes"


def record(flags, packets=1, size=44, at=0, length=0, *, ports=(40000, 80), hosts=(CLIENT, SERVER)):
    """Flags in capitals come from the client, and in lower case from the server."""
    sides = [*zip(hosts, ports, strict=True)][:: -1 if flags.islower() else 1]
    cells = [NOON + at, length, *sides[0], *sides[1], "TCP", flags.upper(), packets, size, 0, 0]
    return ",".join(map(str, cells))


def nfdump(tmp_path, records, header=OLD):
    return read(saved(tmp_path, "\n".join([header, *records])))


@pytest.mark.parametrize(
    ("records", "flows"),
    [
        pytest.param([record("ar", size=40), record("S")], ["80 REJ 1 1 0 0"], id="refused"),
        pytest.param([record("SR", 2, 84), record("sa")], ["80 RSTO 2 1 0 0"], id="half open"),
        pytest.param([record("S", 3, 180)], ["80 S0 3 - 0 -"], id="ignored"),
        pytest.param(
            [record("sapf", 4, 9160), record("SAPF", 5, 700)], ["80 SF 5 4 500 9000"], id="whole"
        ),
        pytest.param(
            [record("sapf", 4, 9160), record("SAPF", 5, 700, at=0.001)],
            ["80 SF 5 4 500 9000"],
            id="the reply stamped first",
        ),
        pytest.param([record("SAPF", 5, 700)], ["80 - 5 - 500 -"], id="one direction only"),
        pytest.param([record("sa", ports=(7000, 9000))], ["9000 - - 1 - 0"], id="backscatter"),
        pytest.param(
            [record("ar", size=40, ports=(53, 50000)), record("S", ports=(53, 50000))],
            ["50000 REJ 1 1 0 0"],
            id="the flags outrank the ports",
        ),
        pytest.param(
            [
                *(record(flags, 10, 1400, 0, 299) for flags in ("SAP", "sap")),
                *(record(flags, 10, 1400, 300, 9) for flags in ("APF", "apf")),
            ],
            ["80 SF 20 20 2000 2000"],
            id="cut by the active timeout",
        ),
        pytest.param(
            [record("S"), record("ar", size=40), record("S", at=2), record("ar", size=40, at=2)],
            ["80 REJ 1 1 0 0"] * 2,
            id="tried again",
        ),
    ],
)
def test_flags_give_direction_and_state(tmp_path, records, flows):
    assert columns(nfdump(tmp_path, records).flows, SHOWN) == [f"{CLIENT} {f}" for f in flows]


def test_no_record_means_no_reply_only_where_replies_are_logged(tmp_path):
    lone = record("F", size=40, ports=(40001, 81))
    pair = [record("S"), record("ar", size=40)]
    half_seen = [record("SAPF", 9, 2000, ports=(41000 + n, 443)) for n in range(20)]

    def replies(records):
        flows = nfdump(tmp_path, [lone, *records]).flows
        return columns(flows[flows["dst_port"] == 81], "dst_packets")

    assert (replies([]), replies(pair), replies(pair + half_seen)) == (["-"], ["0"], ["-"])


@pytest.mark.parametrize("source_port", [53, 40000])
def test_without_flags_a_scans_replies_do_not_make_its_victim_a_source(tmp_path, source_port):
    records = [
        line
        for port in range(20, 65536, 100)
        for line in (
            f"{NOON},0,6,{SERVER},{port},{CLIENT},{source_port},1,40,1",
            f"{NOON},0,6,{CLIENT},{source_port},{SERVER},{port},1,44,1",
        )
    ]
    assert set(columns(nfdump(tmp_path, records, NEW).flows, "src_ip src_port")) == {
        f"{CLIENT} {source_port}"
    }


def test_replies_with_ambiguous_ports_follow_those_with_service_ports(tmp_path):
    ports = [*range(20, 30), *range(30000, 30010)]
    records = [f"{NOON},0,6,{SERVER},{port},{CLIENT},40000,1,40,1" for port in ports]
    assert set(columns(nfdump(tmp_path, records, NEW).flows, "src_ip")) == {CLIENT}


@pytest.mark.parametrize(
    ("header", "row", "request_ports", "reply_ports"),
    [
        ("time,proto,src,dst,sport,dport,packets", "{0},icmp,{1},{2},{3},{4}", "8,0", "0,0"),
        ("time,proto,src,dst,sport,dport,packets", "{0},icmp,{1},{2},{3},{4}", "0,2048", "0,0"),
        ("ts,pr,sa,da,sp,dp,ipkt", "{0},ICMP,{1},{2},{3},{4}", "0,2048", "0,0"),
        (NEW, "{0},0,1,{1},0,{2},{3},{4},200,1", "8.0", "0.0"),
        (NEW, "{0},0,1,{1},0,{2},{3},{4},200,1", "8", "0"),
    ],
)
def test_a_ping_is_paired_with_its_reply(tmp_path, header, row, request_ports, reply_ports):
    rows = [
        row.format(NOON, SERVER, CLIENT, reply_ports, 2),
        row.format(NOON, CLIENT, SERVER, request_ports, 3),
    ]
    flows = nfdump(tmp_path, rows, header).flows
    assert columns(flows, "src_ip src_port src_packets dst_packets") == [f"{CLIENT} 8 3 2"]


def test_ipv6_pings_are_paired_and_icmp_codes_are_read(tmp_path):
    rows = [
        f"{NOON},0,58,2001:db8::2,0,2001:db8::1,129.0,1,104,1",
        f"{NOON},0,58,2001:db8::1,0,2001:db8::2,128.0,1,104,1",
        f"{NOON + 1},0,1,{SERVER},0,{CLIENT},3.10,1,56,1",
    ]
    assert columns(nfdump(tmp_path, rows, NEW).flows, "src_ip src_port dst_port dst_bytes") == [
        "2001:db8::1 128 129 56",
        f"{SERVER} 3 10 -",
    ]


def test_one_way_rows_of_a_generic_log_are_paired_across_files(tmp_path):
    header = "first_seen,proto,src_addr,src_port,dst_addr,dst_port,packets,bytes\n"
    requests = [f"1741089600,tcp,192.0.2.1,40000,192.0.2.2,{port},3,300\n" for port in (7000, 7001)]
    saved(tmp_path, header + "".join(requests), "out")
    saved(tmp_path, header + "1741089600,tcp,192.0.2.2,7000,192.0.2.1,40000,2,900\n", "in")
    assert sorted(columns(read(tmp_path).flows, "src_ip dst_port src_bytes dst_bytes")) == [
        "192.0.2.1 7000 300 900",
        "192.0.2.1 7001 300 -",
    ]


def test_ipfix_columns_are_read_for_both_ip_versions(tmp_path):
    header = (
        "flowStartMilliseconds,sourceIPv4Address,destinationIPv4Address,sourceIPv6Address,"
        "destinationIPv6Address,destinationTransportPort,protocolIdentifier,packetDeltaCount,"
        "octetDeltaCount"
    )
    rows = [
        f"{NOON}000,{CLIENT},{SERVER},::,::,53,17,1,100",
        f"{NOON}001,0.0.0.0,0.0.0.0,2001:db8::1,2001:db8::2,53,17,1,100",
    ]
    flows = nfdump(tmp_path, rows, header).flows
    assert columns(flows, "src_ip src_bytes") == [f"{CLIENT} 72", "2001:db8::1 52"]


STRAYS = [
    record("AP", 1, 200 + n, n, hosts=(f"203.0.113.{n}", f"198.51.100.{n}")) for n in range(30)
]
COMPLETE = [record("SAPF", 9, 2001, hosts=(f"192.0.2.{n}", f"192.0.2.{n + 99}")) for n in range(20)]


@pytest.mark.parametrize(
    ("header", "records", "given"),
    [
        pytest.param(f"{OLD},sampling_rate", [record("AP", 1, 140) + ",512"], None, id="stated"),
        pytest.param(f"{OLD},sampling", [record("AP", 1, 140) + ",1:512"], 9, id="as a ratio"),
        pytest.param(f"{OLD},sampling", [record("AP", 512, 71680) + ",512"], None, id="applied"),
        pytest.param(OLD, [record("AP", 1, 140)], 512, id="given"),
        pytest.param(OLD, [record("AP", 512, 71680, 99 * n) for n in range(30)], None, id="shown"),
    ],
)
def test_sampled_counts_are_scaled_up_once(tmp_path, header, records, given):
    loaded = read(saved(tmp_path, "\n".join([header, *records])), sampling=given)
    assert set(columns(loaded.flows, "src_packets src_bytes dst_packets")) == {"512 51200 -"}
    assert "sampling shows only large floods" in loaded.blind_spots[0]
    export = tmp_path / "flows.csv"
    nadscan("flows", tmp_path / "input", "-o", export, *(["--sampling", given] if given else []))
    again = read(export).flows
    assert (set(again["sampling"]), set(again["src_packets"])) == ({512}, {512})


def test_sampled_records_without_a_rate_are_refused_with_the_remedy(tmp_path):
    saved(tmp_path, "\n".join([OLD, *STRAYS]), "sampled")
    saved(tmp_path, "\n".join([f"{OLD},sampling_rate", *(row + ",1" for row in COMPLETE)]), "whole")
    loaded = read(tmp_path)
    assert (len(loaded.flows), loaded.skipped) == (20, {"sampled traffic": len(STRAYS)})
    assert "Give the rate with --sampling N" in loaded.problems[0]
    assert len(read(tmp_path, sampling=1).flows) == 50


@pytest.mark.parametrize("direction", [1, -1], ids=["flood", "sweep"])
def test_an_attack_of_stray_packets_is_not_mistaken_for_sampling(tmp_path, direction):
    pairs = [(f"2001:db8::{n:x}", "2001:db8:1::1")[::direction] for n in range(900)]
    attack = [record("A", 1, 1400, hosts=pair) for pair in pairs]
    assert nfdump(tmp_path, attack + COMPLETE).problems == []


@pytest.mark.parametrize(
    ("more", "cells", "outcome"),
    [
        ("", f"{NOON},{NOON + 9}", "2025-03-04T12:00:00.000000Z 9"),
        ("", "86400000,86400500", "its times are the exporter's uptime"),
        ("", "1234567890,1234599999", "its times are the exporter's uptime"),
        (",timestamp", f"86400000,86400500,{NOON}", "2025-03-04T12:00:00.000000Z -"),
    ],
)
def test_an_exporters_uptime_is_not_taken_for_a_date(tmp_path, more, cells, outcome):
    header = f"IPV4_SRC_ADDR,IPV4_DST_ADDR,L4_DST_PORT,FIRST_SWITCHED,LAST_SWITCHED{more}"
    loaded = nfdump(tmp_path, [f"{CLIENT},{SERVER},80,{cells}"], header)
    assert outcome in (loaded.problems or columns(loaded.flows, "start duration"))[0]


def test_aggregated_records_are_refused(tmp_path):
    loaded = nfdump(tmp_path, [f"{NOON},9,{CLIENT},0,{SERVER},0,0,,900,90000,0,0"])
    assert (len(loaded.flows), "aggregated" in loaded.problems[0]) == (0, True)


VPC_HEADER = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start "
    "end action log-status"
)
ATHENA_HEADER = (
    "version account interfaceid sourceaddress destinationaddress sourceport destinationport "
    "protocol numpackets numbytes starttime endtime action logstatus"
)
VPC = [
    f"2 123456789012 eni-0a1b {SERVER} {CLIENT} 443 40000 6 4 9160 {NOON} {NOON + 50} ACCEPT OK",
    f"2 123456789012 eni-0a1b {CLIENT} {SERVER} 40000 443 6 5 700 {NOON + 1} {NOON + 50} ACCEPT OK",
    f"2 123456789012 eni-0a1b 203.0.113.9 {SERVER} 50000 23 6 1 44 {NOON + 9} {NOON + 9} REJECT OK",
    f"2 123456789012 eni-0a1b - - - - - - - {NOON} {NOON + 50} - NODATA",
]
VPC_FORMS = {
    "bare": "\n".join(VPC),
    "from s3": "\n".join([VPC_HEADER, *VPC]),
    "joined from s3": "\n".join([VPC_HEADER, *VPC[:2], VPC_HEADER, *VPC[2:]]),
    "headed late": "\n".join([*VPC[:2], VPC_HEADER, *VPC[2:]]),
    "with commas": "\n".join(VPC).replace(" ", ","),
    "from cloudwatch": "\n".join(["timestamp;message", *(f'1,7E+12;"{row}"' for row in VPC)]),
    "exported to s3": "\n".join(f"2025-03-04T12:01:00.000Z {row} vpc-1 -" for row in VPC),
    "from athena": "\n".join([ATHENA_HEADER, *VPC]).replace(" ", ","),
    "at both interfaces": "\n".join([*VPC, *(row.replace("0a1b", "0c2d") for row in VPC[:2])]),
    "in parquet": pd.DataFrame(
        [row.split() for row in VPC], columns=VPC_HEADER.replace("-", "_").split()
    ).to_parquet(),
}


@pytest.mark.parametrize("form", VPC_FORMS)
def test_vpc_logs_give_the_same_flows_in_every_delivery_format(tmp_path, form):
    loaded = read(saved(tmp_path, VPC_FORMS[form]))
    assert columns(loaded.flows, f"duration {SHOWN}") == [
        f"- {CLIENT} 443 - 5 4 500 9000",
        "0 203.0.113.9 23 - 1 0 0 0",
    ]
    assert (loaded.skipped["interval with no traffic"], loaded.problems) == (1, [])


def test_an_interval_that_aws_did_not_record_is_a_problem(tmp_path):
    (report,) = read(saved(tmp_path, VPC_FORMS["bare"].replace("NODATA", "SKIPDATA"))).reports
    assert report.problems == ["1 row skipped: interval that AWS did not record (line 4)"]


def test_a_custom_vpc_format_gives_flags_and_the_hosts_behind_a_gateway(tmp_path):
    log = (
        "start interface-id srcaddr pkt-srcaddr dstaddr srcport dstport protocol packets "
        "tcp-flags\n"
        f"{NOON} eni-1 {SERVER} - {CLIENT} 50000 22 6 1 18\n"
        f"{NOON} eni-1 192.0.2.99 {CLIENT} {SERVER} 22 50000 6 2 6\n"
    )
    flows = read(saved(tmp_path, log)).flows
    assert columns(flows, "src_ip dst_port state") == [f"{CLIENT} 50000 RSTO"]


V9 = "start,IPV4_SRC_ADDR,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,IN_PKTS,IN_BYTES"
IPFIX = "flowStartSeconds,sourceIPv4Address,destinationIPv4Address,dport,proto"
VPC_FIELDS = "start,srcaddr,dstaddr,srcport,dstport,protocol,packets,bytes,end,tcp-flags,log-status"


@pytest.mark.parametrize(
    ("header", "rows", "shown", "flow"),
    [
        (f"{V9},OUT_PKTS,OUT_BYTES", ["161,17,1,60,1,60"], "dst_packets", "-"),
        (f"{V9},OUT_PKTS,OUT_BYTES", ["161,17,1,60,1,90"], "dst_packets", "1"),
        (f"{V9},ICMP_TYPE", ["0,1,1,60,2048"], "src_port dst_port", "8 0"),
        (
            f"{IPFIX},packetTotalCount,octetTotalCount",
            ["53,17,5,900", "53,17,9,1800"],
            "src_packets",
            "9",
        ),
        (VPC_FIELDS, [f"40000,22,6,1,52,{NOON + 58},2,OK"], "duration", "0"),
        (VPC_FIELDS, [f"40000,22,6,20,4000,{NOON + 58},3,OK"], "duration", "-"),
        (VPC_FIELDS, [f"40000,22,6,90000,9000000,{NOON + 58},2,OK"], "duration", "58"),
    ],
)
def test_netflow_and_vpc_fields_follow_their_specifications(tmp_path, header, rows, shown, flow):
    loaded = nfdump(tmp_path, [f"{NOON},{CLIENT},{SERVER},{row}" for row in rows], header)
    assert (columns(loaded.flows, shown), loaded.problems) == ([flow], [])


def test_aws_intervals_do_not_make_cron_logins_look_like_guessing(tmp_path):
    rows = [
        f"{NOON + 60 * n},{direction},6,21,4540,{NOON + 60 * n + 58},-,OK"
        for n in range(200)
        for direction in (f"{CLIENT},{SERVER},{40000 + n},22", f"{SERVER},{CLIENT},22,{40000 + n}")
    ]
    result = nadscan("scan", saved(tmp_path, "\n".join([VPC_FIELDS, *rows])), "--format", "json")
    assert (outline(result.stdout), result.exit_code) == ([], 0)


def test_the_meaning_of_out_counts_is_inferred_from_all_files(tmp_path):
    for name, row in {"a": "123,17,1,76,1,76", "b": "53,17,1,60,1,90"}.items():
        saved(tmp_path, f"{V9},OUT_PKTS,OUT_BYTES\n{NOON},{CLIENT},{SERVER},{row}\n", name)
    assert columns(read(tmp_path).flows, "dst_packets") == ["1", "1"]


@pytest.mark.parametrize(
    ("other", "flow"), [("3.3", f"{CLIENT} 8 - 30"), ("0.0", f"{SERVER} - 30 -")]
)
def test_icmp_type_zero_is_a_reply_if_the_exporter_gives_types(tmp_path, other, flow):
    saved(tmp_path, f"{NEW}\n{NOON},2,1,{SERVER},0,{CLIENT},0.0,30,30840,1\n", "a")
    saved(tmp_path, f"{NEW}\n{NOON + 9},0,1,203.0.113.1,0,{CLIENT},{other},1,56,1\n", "b")
    assert columns(read(tmp_path).flows, "src_ip src_port src_packets dst_packets")[0] == flow


def test_icmp_conventions_are_inferred_for_each_router(tmp_path):
    ping = f"{NOON},0,1,{CLIENT},0,{SERVER},0.0,1,84,1,203.0.113.1"
    error = f"{NOON + 9},0,1,203.0.113.9,0,{CLIENT},3.3,1,56,1,203.0.113.2"
    flows = nfdump(tmp_path, [ping, error], f"{NEW},routerIP").flows
    assert columns(flows, "src_ip src_port")[0] == f"{CLIENT} -"


def test_egress_counts_are_not_read_as_replies_when_a_packet_is_dropped(tmp_path):
    rows = [f"{NOON},{CLIENT},{SERVER},{row}" for row in ("7,17,1,60,1,60", "9,17,9,900,8,800")]
    flows = nfdump(tmp_path, rows, f"{V9},OUT_PKTS,OUT_BYTES").flows
    assert columns(flows, "dst_packets") == ["-", "-"]


def test_an_interval_without_flags_does_not_erase_those_of_an_aws_connection(tmp_path):
    sides = (f"{CLIENT},{SERVER},40000,22", f"{SERVER},{CLIENT},22,40000")
    rows = [
        f"{NOON + 60 * n},{direction},6,9,9000,{NOON + 60 * n + 59},{flags},OK"
        for direction, opening in zip(sides, (2, 18), strict=True)
        for n, flags in enumerate((opening, 0, 1))
    ]
    assert columns(nfdump(tmp_path, rows, VPC_FIELDS).flows, "state src_packets") == ["SF 27"]


def test_nfdumps_json_lines_are_refused_with_the_reason(tmp_path):
    line = f'{{"first":"2025-03-04T12:00:00.000","in_packets":1,"src4_addr":"{CLIENT}"}}'
    assert "nfdump's output, but not its CSV" in nfdump(tmp_path, [], line).problems[0]
