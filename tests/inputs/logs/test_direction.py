"""A SYN, a denial or a stated direction outranks a guess from ports, and an answer is no probe."""

import json

import pytest

import nadscan as api
from nadscan.features.predicates import source_only_replies
from tests.detectors.traffic import hosts
from tests.helpers import CLIENT, NOON, SERVER, columns, pcap_bytes, read, saved, tcp
from tests.inputs.logs.device_logs import BSD, ISO, kernel, sophos
from tests.inputs.logs.test_device_logs import written

PORTS = range(2000, 62_000, 200)


def fortigate(port, action, protocol=6):
    return (
        f'date=2025-03-04 time=12:00:00 logid="0000000013" type="traffic" srcip={CLIENT} '
        f"srcport=53 dstip={SERVER} dstport={port} sessionid={port} proto={protocol} "
        f'action="{action}" duration=0 sentbyte=0 rcvdbyte=0 sentpkt=0 rcvdpkt=0'
    )


def palo_alto(port):
    time = "2025/03/04 12:00:00"
    return (
        f"{BSD(0)} PA 1,{time},0018,TRAFFIC,drop,2561,{time},{CLIENT},{SERVER},,,rule,,,"
        f"not-applicable,vsys1,out,in,e1,,log,{time},0,1,53,{port},0,0,0x0,tcp,deny,60,60,0,1,"
        f"{time},0,any,,1,0x0,US,US,,1,0"
    )


def gcp(port):
    connection = {"src_ip": CLIENT, "src_port": 53, "dest_ip": SERVER, "dest_port": port}
    payload = {"connection": connection | {"protocol": 6}, "disposition": "DENIED"}
    return json.dumps({"jsonPayload": payload, "timestamp": ISO(0)})


FROM_PORT_53 = {
    "a SYN that was let in": lambda port: f"{BSD(0)} gw kernel: {kernel('', port, src_port=53)}",
    "asa": lambda port: (
        f"{BSD(0)} fw : %ASA-4-106023: Deny tcp src outside:{CLIENT}/53 dst inside:{SERVER}/{port}"
    ),
    "fortigate": lambda port: fortigate(port, "deny"),
    "fortigate by UDP": lambda port: fortigate(port, "deny", 17),
    "palo alto": palo_alto,
    "sophos": lambda port: sophos(0, "Denied", port, "").replace("=40000", "=53"),
    "gcp": gcp,
}


@pytest.mark.parametrize("name", FROM_PORT_53)
def test_a_scan_from_port_53_keeps_its_source(tmp_path, name):
    log = written(tmp_path, list(map(FROM_PORT_53[name], PORTS)))
    assert set(columns(read(log).flows, "src_ip src_port")) == {f"{CLIENT} 53"}
    (alert,) = api.scan(log, home_net=SERVER).incidents
    assert (alert.class_name, alert.source.ip) == ("port-scan", CLIENT)


def test_a_stateful_firewalls_word_holds_for_an_allowed_session(tmp_path):
    flows = read(written(tmp_path, [fortigate(50_000, "accept")])).flows
    assert columns(flows, "src_ip") == [CLIENT]


def test_a_denied_packet_that_is_plainly_a_reply_is_still_turned_round(tmp_path):
    late = kernel("[UFW BLOCK] ", 40_000, "ACK FIN", SERVER, CLIENT, 443)
    assert columns(read(written(tmp_path, [f"{BSD(0)} gw kernel: {late}"])).flows, "src_ip") == [
        CLIENT
    ]


ZEEK = "ts,id.orig_h,id.orig_p,id.resp_h,id.resp_p,proto,conn_state,history,orig_pkts,resp_pkts"
ARGUS = "StartTime,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes"
NETFLOW = "start,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,TCP_FLAGS,IN_PKTS"
EVE = {"event_type": "flow", "src_ip": SERVER, "src_port": 25565, "dest_ip": CLIENT, "proto": "TCP"}
EVE |= {"dest_port": 40000, "tcp": {"tcp_flags_ts": "12", "tcp_flags_tc": "04"}}
EVE |= {"flow": {"start": ISO(0), "pkts_toserver": 1, "pkts_toclient": 1}}
RESET_SYN_ACKS = {
    "argus": f"{ARGUS}\n{NOON},tcp,{SERVER},25565,->,{CLIENT},40000,SA_R,2,120,60\n",
    "zeek": f"{ZEEK}\n{NOON},{SERVER},25565,{CLIENT},40000,tcp,RSTRH,Hr,1,1\n",
    "suricata": json.dumps(EVE),
    "netflow": (
        f"{NETFLOW}\n{NOON},{SERVER},25565,{CLIENT},40000,6,18,1\n"
        f"{NOON}.1,{CLIENT},40000,{SERVER},25565,6,4,1\n"
    ),
    "capture": pcap_bytes(
        [tcp("SA", reply=True, ports=(40000, 25565)), tcp("R", ports=(40000, 25565))]
    ),
}


@pytest.mark.parametrize("name", RESET_SYN_ACKS)
def test_a_syn_ack_that_is_reset_is_no_refused_connection(tmp_path, name):
    flows = read(saved(tmp_path, RESET_SYN_ACKS[name])).flows
    assert columns(flows, "dst_ip dst_port state") == [f"{SERVER} 25565 RSTO"]


def to_twenty_servers(flags, port):
    packets = (
        kernel("[UFW BLOCK] ", port, flags, SERVER, dst, 50_000 + n, 40)
        for n, dst in enumerate(hosts("192.0.2.1", 20))
    )
    return [f"{BSD(2 * n)} gw kernel: {packet}" for n, packet in enumerate(packets)]


@pytest.mark.parametrize("port", [443, 993])
@pytest.mark.parametrize(
    ("flags", "sweeps"), [("SYN", 1), ("RST", 0), ("ACK RST", 0), ("ACK FIN", 0)]
)
def test_late_resets_and_fins_are_no_sweep(tmp_path, flags, sweeps, port):
    report = api.scan(written(tmp_path, to_twenty_servers(flags, port)), home_net="192.0.2.0/24")
    assert [alert.class_name for alert in report.incidents] == ["host-sweep"] * sweeps


def test_a_capture_tells_a_late_fin_from_a_probe(tmp_path):
    frames = [tcp(flags, ports=(40000 + n, 22)) for n, flags in enumerate(("FA", "R", "F", "S"))]
    flows = read(saved(tmp_path, pcap_bytes(frames))).flows
    assert flows["is_teardown"].tolist() == [True, True, False, False]


@pytest.mark.parametrize(("state", "counts"), [("RST", "2,120,60"), ("ACC", "3,180,180")])
def test_argus_without_flags_does_not_take_a_syn_ack_for_a_probe(tmp_path, state, counts):
    log = f"{ARGUS}\n{NOON},tcp,{SERVER},80,->,{CLIENT},40000,{state},{counts}\n"
    flows = read(saved(tmp_path, log)).flows
    assert (columns(flows, "dst_port"), source_only_replies(flows).all()) == (["80"], True)


def test_blocked_retries_of_a_syn_ack_are_no_probe(tmp_path):
    packet = kernel("[UFW BLOCK] ", 40_000, "ACK SYN", SERVER, CLIENT, 25565)
    flows = read(written(tmp_path, [f"{BSD(n)} gw kernel: {packet}" for n in (0, 1, 3)])).flows
    assert columns(flows, "dst_ip src_packets dst_packets") == [f"{SERVER} 0 3"]
