"""Compare the flows of real captures with the output of TShark and Zeek."""

import csv
import subprocess

import pytest

from tests.helpers import columns, exported, read


def tshark(path, *fields):
    command = ["tshark", "-n", "-r", path, "-Tfields", *(f"-e{field}" for field in fields)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def tuples(rows, protocol):
    return {
        frozenset([(row["src_ip"], row["src_port"]), (row["dst_ip"], row["dst_port"])])
        for row in rows
        if row["protocol"] == protocol
    }


def test_packets_and_tuples_equal_tsharks(data):
    with (data / "captures/expected.tsv").open() as file:
        table = list(csv.DictReader(file, delimiter="\t"))
    found, expected = {}, {}
    for row in table:
        loaded = read(data / "captures" / row["file"])
        rows, ip_packets = exported(loaded.flows), loaded.packets - loaded.skipped["not IP"]
        ip_packets -= loaded.skipped["unsupported link type 253"]
        found[row["file"]] = [loaded.packets, ip_packets]
        found[row["file"]] += [len(tuples(rows, protocol)) for protocol in ("tcp", "udp")]
        expected[row["file"]] = [
            int(row[name]) for name in ("packets", "ip_packets", "tcp_tuples", "udp_tuples")
        ]
    assert len(found) == 55
    assert found == expected


def test_every_packet_is_in_a_flow_or_counted_as_skipped(data):
    paths = [path for path in (data / "captures").rglob("*.pcap*") if ".conn.log" not in path.name]
    assert paths
    for path in paths:
        loaded = read(path)
        in_flows = loaded.flows["src_packets"].sum() + loaded.flows["dst_packets"].sum()
        assert in_flows + loaded.skipped.total() == loaded.packets, path.name


ZEEK_KEY = "id.orig_h id.orig_p id.resp_h id.resp_p proto"
ZEEK_VALUES = "conn_state orig_pkts resp_pkts orig_bytes resp_bytes"
OURS = "src_ip src_port dst_ip dst_port protocol state src_packets dst_packets src_bytes dst_bytes"

# Zeek's row and ours, where they differ. docs/inputs.md gives the rules.
DIFFERENCES = {
    "pcap-le-web.pcap": ["80 6705 tcp OTH 1 0 - - / 6705 80 tcp OTH 0 1 0 0"],
    "pppoe.pcap": ["547 546 udp S0 2 0 192 0 / 546 547 udp SHR 0 2 0 192"],
    "sctp.pcap": ["0 0 unknown_transport OTH 37 37 0 0 / 7 7 sctp OTH 37 37 32516 32784"],
    "tun-gtp-outer-frag.pcap": [
        "1923 80 tcp SF 27 41 2100 56702 / 1923 80 tcp SF 27 45 2100 56702"
    ],
}


def zeek_rows(path):
    lines = path.read_text().splitlines()
    header = next(line for line in lines if line.startswith("#fields")).replace("id_", "id.")
    rows = (line for line in lines if line[0] != "#")
    for row in csv.DictReader(rows, header.split()[1:], delimiter="\t"):
        if row["service"] not in ("vxlan", "geneve", "gtpv1"):  # It also logs the outer flow.
            yield [row[name] for name in f"{ZEEK_KEY} {ZEEK_VALUES}".split()]


def endpoints(row):
    return {tuple(row[:2]), tuple(row[2:4])}


def whole_connections(rows):
    """Rejoin connections, which Zeek splits 5 s after a SYN to which it sees no answer."""
    whole = {}
    for row in sorted(rows, key=lambda row: row[5] != "S0"):
        if earlier := whole.get(key := frozenset(endpoints(row))):
            row[6:] = [str(int(a) + int(b)) for a, b in zip(earlier[6:], row[6:], strict=True)]
        whole[key] = row
    return list(whole.values())


def test_direction_state_and_sizes_equal_zeeks(data):
    logs, differences, compared = sorted((data / "captures").glob("*.conn.log")), {}, 0
    for log in logs:
        capture = log.with_name(log.name.removesuffix(".conn.log"))
        ours = [flow.split() for flow in columns(read(capture).flows, OURS)]
        theirs = whole_connections(zeek_rows(log))
        assert len(ours) == len(theirs), log.name
        for row in theirs:
            (flow,) = [flow for flow in ours if endpoints(flow) == endpoints(row)] or ours
            compared += 1
            # Zeek gives no sizes for a flow of one packet.
            if any(cell not in ("-", own) for cell, own in zip(row, flow, strict=True)):
                texts = [" ".join([cells[1], cells[3], *cells[4:]]) for cells in (row, flow)]
                differences.setdefault(capture.name, []).append(" / ".join(texts))
    assert (compared, differences) == (99, DIFFERENCES)


def test_a_syn_recorded_after_its_answer_still_names_the_client(data):
    capture = data / "captures/tcp-handshake-reordered.pcap"
    zeeks = capture.with_suffix(".pcap.conn.log.cut").read_text().splitlines()[-1].split()[:5]
    assert [flow.split()[:5] for flow in columns(read(capture).flows, OURS)] == [zeeks]


@pytest.mark.parametrize(
    "name", ["pcap-be-nano.pcap", "ng-merged-two-hosts.pcapng", "ng-many-interfaces.pcapng"]
)
def test_timestamps_equal_tsharks(data, needs_programs, name):
    needs_programs("tshark")
    path = data / "captures" / name
    printed = tshark(path, "frame.time_epoch")
    times_us = {int(line.replace(".", "")) // 1000 for line in printed.split()}
    starts_us = set(read(path).flows["start_us"].tolist())
    assert starts_us <= times_us
    assert min(starts_us) == min(times_us)


@pytest.mark.parametrize(
    "name", ["snaplen-68.pcap", "tso-iplen0.pcap", "tcp-retransmissions.pcapng"]
)
def test_payload_equals_tsharks_without_retransmissions(data, needs_programs, name):
    needs_programs("tshark")
    path = data / "captures" / name
    printed = tshark(path, "tcp.srcport", "tcp.seq", "tcp.len")
    sent = {}
    for port, first, size in (map(int, line.split()) for line in printed.splitlines()):
        sent.setdefault(port, set()).update(range(first, first + size))
    (flow,) = read(path).flows
    for side in ("src", "dst"):
        assert flow[f"{side}_bytes"] == len(sent.get(flow[f"{side}_port"], ()))


def test_a_link_type_that_is_not_decoded_is_a_problem(data):
    (report,) = read(data / "captures/link-netlink-be.pcap").reports
    assert report.problems == ["13 packets skipped: unsupported link type 253 (first at packet 1)"]
