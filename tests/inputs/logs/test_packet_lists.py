"""Reading Wireshark's packet list and TShark's fields, whose rows are packets."""

import pytest

from tests.helpers import CLIENT, SERVER, columns, read, saved

SHOWN = "src_ip src_port dst_port protocol state src_packets dst_packets src_bytes dst_bytes"
OUT, BACK = f"{CLIENT}|{SERVER}", f"{SERVER}|{CLIENT}"


def read_list(tmp_path, *rows):
    lines = ["No.|Time|Source|Destination|Protocol|Length|Info"]
    lines += [f"{number}|{number / 10}|{row}" for number, row in enumerate(rows, 1)]
    return read(saved(tmp_path, "\n".join('"' + line.replace("|", '","') + '"' for line in lines)))


@pytest.mark.parametrize(
    "arrow",
    ["→", "\N{NO-BREAK SPACE}→", " > ", r"\xe2\x86\x92", "→".encode().decode("cp1252"), "?"],
)
@pytest.mark.parametrize("port", ["22", "ssh(22)"])
def test_ports_and_flags_come_from_the_info_column(tmp_path, arrow, port):
    loaded = read_list(
        tmp_path,
        f"{OUT}|TCP|58|[TCP Port numbers reused] 40000 {arrow} {port} [SYN] Seq=0 Win=1 Len=0",
        f"{BACK}|TCP|60|{port} {arrow} 40000 [RST, ACK] Seq=1 Ack=1 Win=0 Len=0",
    )
    assert columns(loaded.flows, SHOWN) == [f"{CLIENT} 40000 22 tcp REJ 1 1 0 0"]


def test_a_row_without_ports_joins_the_connection_between_its_hosts(tmp_path):
    loaded = read_list(
        tmp_path,
        f"{OUT}|TCP|74|40000 → 443 [SYN] Seq=0 Win=1 Len=0",
        f"{BACK}|TCP|74|443 → 40000 [SYN, ACK] Seq=0 Ack=1 Win=1 Len=0",
        f"{OUT}|TLSv1.3|571|Client Hello",
        f"{BACK}|TLSv1.3|1466|Server Hello, Change Cipher Spec",
        f"{OUT}|TCP|54|40000 → 443 [FIN, ACK] Seq=518 Ack=1401 Win=1 Len=0",
    )
    assert columns(loaded.flows, SHOWN) == [f"{CLIENT} 40000 443 tcp S2 3 2 517 1400"]


def test_udp_and_icmp_rows_are_read_and_unusable_rows_skipped(tmp_path):
    loaded = read_list(
        tmp_path,
        "Apple_12:34:56|Broadcast|ARP|42|Who has 192.0.2.9? Tell 192.0.2.1",
        f"{OUT}|DNS|72|Standard query 0x1 A 1 > 2 Len=3",
        f"{BACK}|DNS|142|Standard query response 0x1 A example.org",
        f"{OUT}|UDP|60|40000 → 9999 Len=3",
        f"{BACK}|ICMP|70|Destination unreachable (Port unreachable)",
        f"{OUT}|ICMP|98|Echo (ping) request  id=0x1, seq=1/256, ttl=64 (reply in 7)",
        f"{BACK}|ICMP|98|Echo (ping) reply    id=0x1, seq=1/256, ttl=64 (request in 6)",
        f"{OUT}|IPv4|42|Fragmented IP protocol (proto=TCP 6, off=0, ID=a76c)",
        f"example.org|{CLIENT}|TCP|54|443 → 40000 [ACK] Seq=1 Ack=1 Win=1 Len=0",
    )
    assert columns(loaded.flows, SHOWN) == [
        f"{CLIENT} - 53 udp SF 1 1 30 100",
        f"{CLIENT} 40000 9999 udp S0 1 0 3 0",
        f"{SERVER} 3 3 icmp OTH 1 0 28 0",
        f"{CLIENT} 8 0 icmp OTH 1 1 56 56",
    ]
    assert loaded.skipped == {"not IP": 1, "IP fragment": 1, "unreadable Source": 1}


def test_the_right_layer_of_a_tshark_field_is_read(tmp_path):
    outer = "203.0.113.1"
    lines = [
        "frame.time_epoch|ip.src|ip.dst|ip.proto|icmp.type|udp.srcport|udp.dstport",
        f"1741089600.1|{SERVER},{CLIENT}|{CLIENT},{SERVER}|1,17|3|40000|53",
        f"1741089600.2|{outer},{CLIENT}|{outer},{SERVER}|17,17||50000,40000|4789,53",
        f"1741089600.3|{outer},{CLIENT}|{outer},{SERVER}|47,1|8||",
        "1741089600.4||||||",
        "1741089600.5|||||40000|443",
    ]
    loaded = read(saved(tmp_path, "\n".join(lines)))
    assert columns(loaded.flows, "src_ip src_port protocol src_bytes") == [
        f"{SERVER} 3 icmp -",
        f"{CLIENT} 40000 udp -",
        f"{CLIENT} 8 icmp -",
    ]
    assert loaded.reports[0].problems == [
        "1 row skipped: no address. Add the fields ipv6.src and ipv6.dst (line 6)"
    ]


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("frame.time_epoch,ip.src,ip.dst,tcp.dstport", "80", "it has no source ports"),
        ("frame.time_relative,ip.src,ip.dst,tcp.srcport,tcp.dstport", "1,80", "previous packet"),
    ],
)
def test_a_list_without_source_ports_or_with_delta_times_is_refused(tmp_path, header, cells, cause):
    rows = [f"0.{number * 7 % 10},{CLIENT},{SERVER},{cells}" for number in range(30)]
    assert cause in read(saved(tmp_path, "\n".join([header, *rows]))).problems[0]
