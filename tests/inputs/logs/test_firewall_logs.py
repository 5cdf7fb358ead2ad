"""Reading Palo Alto and FortiGate traffic logs."""

from zoneinfo import ZoneInfo

import pytest

from tests.helpers import CLIENT, NOON, SERVER, columns, read, saved

SHOWN = "start duration src_ip dst_port protocol src_packets dst_packets src_bytes dst_bytes"
FLOWS = [
    f"2025-03-04T12:00:00.000000Z 90 {CLIENT} 443 tcp 5 4 500 9000",
    f"2025-03-04T12:00:05.000000Z 0 {CLIENT} 23 tcp 1 0 0 0",
]

PAN_HEADER = (
    "Domain,Receive Time,Serial #,Type,Threat/Content Type,Config Version,Generate Time,"
    "Source address,Destination address,NAT Source IP,NAT Destination IP,Rule,Source User,"
    "Destination User,Application,Virtual System,Source Zone,Destination Zone,Inbound Interface,"
    "Outbound Interface,Log Action,Time Logged,Session ID,Repeat Count,Source Port,"
    "Destination Port,NAT Source Port,NAT Destination Port,Flags,IP Protocol,Action,Bytes,"
    "Bytes Sent,Bytes Received,Packets,Start Time,Elapsed Time (sec),Category,Padding,seqno,"
    "actionflags,Source Country,Destination Country,cpadding,pkts_sent,pkts_received"
)


def pan(kind, port, action, sizes, packets, second, elapsed):
    logged = "2025/03/04 12:09:00"
    return (
        f'1,{logged},0001,{kind},2816,{logged},{CLIENT},{SERVER},203.0.113.1,0.0.0.0,"in, out",,,'
        f"ssl,vsys1,a,b,e1,e2,fwd,{logged},77,1,40000,{port},1234,0,0x0,tcp,{action},0,{sizes},0,"
        f'2025/03/04 12:00:0{second},{elapsed},any,0,1,0x0,"Korea, Republic Of",x,0,{packets}'
    )


PAN = [
    pan("TRAFFIC,start", 443, "allow", "200,74", "3,1", 0, 0),
    pan("TRAFFIC,end", 443, "allow", "770,9216", "5,4", 0, 90),
    pan("THREAT,url", 443, "alert", "x,y", "z,", 0, 0),
    pan("TRAFFIC,drop", 23, "deny", "74,0", "1,0", 5, 0),
]
SYSTEM = "1,2025/03/04 12:09:00,0001,SYSTEM,general,2816,2025/03/04 12:09:00,,from 192.0.2.7"


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([SYSTEM, *PAN], id="bare"),
        pytest.param([f"<14>Mar  4 12:09:00 fw {line},tcp-fin,0" for line in PAN], id="syslog"),
        pytest.param([row.replace(",2816,", " , 2816.0 , ") for row in PAN], id="padded"),
        pytest.param([PAN_HEADER, *PAN], id="exported"),
    ],
)
def test_palo_alto_rows_give_the_same_flows_in_every_format(tmp_path, lines):
    loaded = read(saved(tmp_path, "\n".join(lines)))
    assert (columns(loaded.flows, SHOWN), loaded.problems) == (FLOWS, [])
    assert loaded.skipped["outdated by a later row"] == 1


@pytest.mark.parametrize("header", [[], [f"{PAN_HEADER},a,High Res Timestamp,b"]])
@pytest.mark.parametrize(
    ("stamp", "zone", "hour"),
    [
        ("2025-03-04T12:09:01.547+02:00", "UTC", "10:00"),
        ("2025-03-04T12:09:01.547-03:30", "Asia/Tokyo", "15:30"),
        ("2025/03/04 12:09:01 +0200", "UTC", "10:00"),
        ("1969-12-31T16:00:00.000-08:00", "UTC", "12:00"),
        ("", "Asia/Tokyo", "03:00"),
    ],
)
def test_palo_altos_times_are_in_the_zone_that_the_row_gives(tmp_path, header, stamp, zone, hour):
    log = saved(tmp_path, "\n".join([*header, f'{PAN[1]},"x,y",{stamp},no']))
    flows = read(log, zone=ZoneInfo(zone)).flows
    assert columns(flows, "start") == [f"2025-03-04T{hour}:00.000000Z"]


def test_an_export_without_start_times_is_timed_by_its_sessions_ends(tmp_path):
    log = "\n".join([PAN_HEADER.replace("Start Time", "Other"), PAN[1]])
    assert columns(read(saved(tmp_path, log)).flows, "start") == ["2025-03-04T12:07:30.000000Z"]


@pytest.mark.parametrize(("session", "flows"), [(77, 1), (78, 2)])
def test_a_session_in_two_exports_counts_once(tmp_path, session, flows):
    saved(tmp_path, PAN[3], "a")
    saved(tmp_path, f"{PAN_HEADER}\n{PAN[3].replace(',77,', f',{session},')}", "b")
    assert len(read(tmp_path).flows) == flows


def test_a_session_that_has_only_started_is_a_flow(tmp_path):
    assert columns(read(saved(tmp_path, PAN[0])).flows, "dst_port src_packets") == ["443 3"]


def test_packets_are_scaled_by_the_repeat_count(tmp_path):
    flows = read(saved(tmp_path, PAN[3].replace(",77,1,", ",77,900,"))).flows
    assert columns(flows, "src_packets src_bytes") == ["900 0"]


def test_a_syslog_line_that_was_cut_short_is_a_problem(tmp_path):
    (report,) = read(saved(tmp_path, f"{PAN[1]}\n{PAN[3][:-30]}\n")).reports
    assert report.problems == ["1 row skipped: wrong number of columns (line 2)"]


def fortigate(logid, second, rest):
    return (
        f"date=2025-03-04 time=13:0{second // 60}:{second % 60:02} "
        f'eventtime={NOON + second}000000000 tz="+0100" logid="00000000{logid}" type="traffic" '
        f'subtype="forward" vd="root" srcip={CLIENT} srcname="a dstip=203.0.113.66 b" '
        f"srcport=40000 dstip={SERVER} proto=6 {rest}"
    )


SESSION = "dstport=443 sessionid=7"
FORTIGATE = [
    f'date=2025-03-04 logid="0100032001" type="event" subtype="system" vd="root" srcip={CLIENT}',
    fortigate(15, 0, f'{SESSION} action="start" duration=0 sentpkt=0 rcvdpkt=0'),
    fortigate(20, 60, f'{SESSION} action="accept" duration=60 sentbyte=500 sentpkt=4 rcvdpkt=3'),
    fortigate(
        13,
        90,
        f'{SESSION} action="close" duration=90 sentbyte=700 rcvdbyte=9160 sentpkt=5 rcvdpkt=4',
    ),
    fortigate(
        13, 5, 'dstport=23 sessionid=8 action="deny" duration=0 sentbyte=0 rcvdbyte=0 sentpkt=0'
    ),
]


@pytest.mark.parametrize(
    ("change", "zone"),
    [
        pytest.param(lambda line: line, "UTC", id="as written"),
        pytest.param(lambda line: f"<189>Mar  4 13:00:00 fw {line}", "Asia/Tokyo", id="syslog"),
        pytest.param(lambda line: line.replace(" ", ","), "UTC", id="with commas"),
        pytest.param(lambda line: line.replace("000000000 ", " "), "UTC", id="in seconds"),
        pytest.param(lambda line: line.replace("eventtime", "x"), "Asia/Tokyo", id="by its zone"),
        pytest.param(
            lambda line: line.replace("eventtime", "x").replace("tz=", "y="), "CET", id="by ours"
        ),
    ],
)
def test_fortigate_rows_give_the_same_flows_in_every_format(tmp_path, change, zone):
    loaded = read(saved(tmp_path, "\n".join(map(change, FORTIGATE))), zone=ZoneInfo(zone))
    assert columns(loaded.flows, SHOWN) == [FLOWS[0], FLOWS[1].replace("1 0 0 0", "1 0 - 0")]
    assert loaded.skipped == {"outdated by a later row": 2, "record of another kind of log": 1}


def test_a_row_that_ends_before_its_addresses_is_a_problem(tmp_path):
    cut = FORTIGATE[3].partition("srcip")[0]
    (report,) = read(saved(tmp_path, f"{FORTIGATE[4]}\n{cut}\n")).reports
    assert report.problems == ['1 row skipped: unreadable srcip (line 2, "")']


def test_netfilters_lines_take_their_time_from_syslog(tmp_path):
    line = f"2025-03-04T13:00:00.5+01:00 host kernel: IN=eth0 SRC={CLIENT} DST={SERVER} DPT=23"
    flows = read(saved(tmp_path, line)).flows
    assert columns(flows, "start dst_port") == ["2025-03-04T12:00:00.500000Z 23"]


def test_fortigate_refusals_and_pings_are_recognised(tmp_path):
    counts = "duration=0 sentbyte=60 sentpkt=1 rcvdbyte=40 rcvdpkt=1"
    refused = fortigate(13, 1, f'dstport=23 action="server-rst" {counts}')
    ping = fortigate(13, 2, f'service="PING" action="accept" {counts}').replace(
        "proto=6", "proto=1"
    )
    flows = read(saved(tmp_path, f"{refused}\n{ping}\n")).flows
    assert columns(flows, "state src_port dst_port") == ["REJ 40000 23", "OTH 8 0"]
