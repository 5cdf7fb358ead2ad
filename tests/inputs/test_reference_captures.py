"""Real captures, held to what TShark and Zeek make of them."""

import csv
import subprocess
from collections import Counter

import pytest

from tests.helpers import columns, exported, read

NOT_DECODED = ("netlink", "ppp", "nflog", "ieee-802-11-radiotap")


def tuples(rows, protocol):
    return {
        frozenset([(row["src_ip"], row["src_port"]), (row["dst_ip"], row["dst_port"])])
        for row in rows
        if row["protocol"] == protocol
    }


def test_packets_and_tuples_equal_tsharks(data):
    with (data / "captures/expected.tsv").open() as file:
        table = list(csv.DictReader(file, delimiter="\t"))
    found, wanted = {}, {}
    for row in table:
        if row["link_type"] in NOT_DECODED or row["file"].startswith("tun-"):
            continue
        reading = read(data / "captures" / row["file"])
        rows, ip_packets = exported(reading.flows), reading.packets - reading.skipped["not IP"]
        found[row["file"]] = [reading.packets, ip_packets]
        found[row["file"]] += [len(tuples(rows, protocol)) for protocol in ("tcp", "udp")]
        wanted[row["file"]] = [
            int(row[name]) for name in ("packets", "ip_packets", "tcp_tuples", "udp_tuples")
        ]
    assert len(found) > 40
    assert found == wanted


def test_every_packet_is_in_a_flow_or_counted_as_skipped(data):
    paths = [path for path in (data / "captures").rglob("*.pcap*") if ".conn.log" not in path.name]
    assert paths
    for path in paths:
        reading = read(path)
        in_flows = reading.flows["src_packets"].sum() + reading.flows["dst_packets"].sum()
        assert in_flows + reading.skipped.total() == reading.packets, path.name


@pytest.mark.parametrize(
    "name",
    [
        "pcap-le-web.pcap",
        "ipv6-ftp.pcap",
        "ng-merged-two-hosts.pcapng",
        "qinq.pcap",
        "tcp-eth-padding.pcap",
        "tcp-missing-syn.pcap",
        "udp-dhcp-broadcast.pcap",
        "vlan-mpls-mixed.pcap",
    ],
)
def test_direction_state_and_sizes_equal_zeeks(data, name):
    lines = (data / "captures" / f"{name}.conn.log").read_text().splitlines()
    header = (
        next(line for line in lines if line.startswith("#fields")).replace(".", "_").split()[1:]
    )
    zeek = csv.DictReader((line for line in lines if line[0] != "#"), header, delimiter="\t")
    flows = Counter(
        tuple(row.split())
        for row in columns(
            read(data / "captures" / name).flows,
            "src_ip src_port dst_ip dst_port protocol state src_packets dst_packets "
            "src_bytes dst_bytes",
        )
    )
    fields = "id_orig_h id_orig_p id_resp_h id_resp_p proto conn_state orig_pkts resp_pkts"
    wanted, found = [], []
    for row in zeek:
        if row["history"].lower() == "h":  # Zeek takes a lone SYN-ACK's sender for the source.
            for one, other in (
                ("id_orig_h", "id_resp_h"),
                ("id_orig_p", "id_resp_p"),
                ("orig_pkts", "resp_pkts"),
            ):
                row[one], row[other] = row[other], row[one]
        # Zeek gives no sizes for a flow of one packet.
        sizes = [] if row["orig_bytes"] == "-" else [row["orig_bytes"], row["resp_bytes"]]
        wanted.append((*(row[field] for field in fields.split()), *sizes))
        found += [flow[: len(wanted[-1])] for flow in flows if flow[:5] == wanted[-1][:5]]
    assert found == wanted
    assert flows.total() == len(wanted)


@pytest.mark.parametrize(
    "name", ["pcap-be-nano.pcap", "ng-merged-two-hosts.pcapng", "ng-many-interfaces.pcapng"]
)
def test_clocks_equal_tsharks(data, needs_programs, name):
    needs_programs("tshark")
    path = data / "captures" / name
    command = ["tshark", "-n", "-r", path, "-T", "fields", "-e", "frame.time_epoch"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    times_us = {int(line.replace(".", "")) // 1000 for line in printed.split()}
    starts_us = set(read(path).flows["start_us"].tolist())
    assert starts_us <= times_us
    assert min(starts_us) == min(times_us)


def test_a_link_type_that_is_not_decoded_is_a_problem(data):
    (report,) = read(data / "captures/link-netlink-be.pcap").reports
    assert report.problems == ["13 packets skipped: unsupported link type 253"]
